"""The data sets that a spec can name. Opening one only looks; frames are read or prepared later."""

import dataclasses
import functools
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from jdepth import files
from jdepth.data import public
from jdepth.data.streets import simulator
from jdepth.errors import UserError
from jdepth.geometry.framing import FRAMINGS
from jdepth.pipeline import public_data
from jdepth.pipeline.dataset import Dataset, Selection
from jdepth.pipeline.own_data import open_own
from jdepth.runtime.model_folder import Card

_SIMULATOR_SETTINGS = ("condition", "frames", "test_frames", "drive", "varied_cameras", "seed")


def model_settings(card: Card) -> dict[str, Any]:
    """A spec's `model` section for a model that exists."""
    names = ("width", "image_hw", "max_depth_m", "output", "framing")
    return {"name": card.architecture} | {name: getattr(card, name) for name in names}


def open_dataset(data: ConfigDict, model: ConfigDict, role: str, with_depth: bool = True) -> Dataset:
    """`data` is a spec's source or target, and `role` says which."""
    if data.name == "streets":
        if data.root:
            raise UserError(
                f"{role}.root is set, but {role}.name is streets, the simulator. Set {role}.name too."
            )
        dataset = _streets(data, model, role)
    else:
        advice = public.SETS[data.name].help if data.name in public.SETS else ""
        if not data.root:
            raise UserError(f"The {role} data, {data.name}, needs --spec.{role}.root=ROOT. {advice}".strip())
        if not Path(data.root).exists():
            raise UserError(f"The {role} data is missing: there is no {data.root}. {advice}".strip())
        dataset = open_own(data, with_depth) if data.name == "folder" else public_data.open_public(data)
    return dataclasses.replace(dataset, camera_height_m=data.camera_height_m or dataset.camera_height_m)


def _streets(data: ConfigDict, model: ConfigDict, role: str) -> Dataset:
    if data.condition not in simulator.CONDITIONS:
        raise UserError(
            f"{role}.condition is {data.condition!r}. Choose from {', '.join(simulator.CONDITIONS)}."
        )
    full, crop_height = simulator.CAMERA, FRAMINGS[model.framing].height

    def at_height(height: int) -> tuple[int, int]:
        return height, full.width * height // full.height

    # Rendering is the cost, so labelled frames have no more pixels than training uses.
    training_hw = at_height(crop_height) if crop_height else tuple(model.image_hw)
    viewing_hw = at_height(crop_height or min(full.height, max(188, model.image_hw[0])))
    streets = functools.partial(
        simulator.Streets,
        condition=data.condition,
        varied_cameras=data.varied_cameras,
        cache=files.cache_dir() / "streets",
    )
    train = streets(data.frames, (data.seed, 0), drive=data.drive, size_hw=training_hw)
    height_m = train.street(0).camera_height_m if data.drive else None
    settings = {name: data[name] for name in _SIMULATOR_SETTINGS}
    return Dataset(
        title=f"simulated streets ({data.condition})",
        identity={"name": "streets", **settings},
        rule="stills of other streets",
        truth="rendered depth",
        fingerprint=train.fingerprint,
        labelled_count=data.frames,
        footage_count=data.frames,
        test_count=data.test_frames * data.hold_out,
        labelled=lambda _: train,
        footage=lambda _: Selection(dataclasses.replace(train, size_hw=viewing_hw), range(data.frames)),
        test=lambda _: streets(
            data.test_frames, (data.seed, 1), size_hw=viewing_hw, camera_height_m=height_m
        ),
        camera_height_m=height_m,
        nominal_camera=full,
    )
