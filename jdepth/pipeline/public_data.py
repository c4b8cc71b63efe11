"""A public data set for the stages. A split that training reads is prepared through its TFDS builder."""

import importlib
from collections.abc import Sequence
from typing import Any

from ml_collections import ConfigDict

from jdepth.data import public, splits
from jdepth.pipeline.dataset import Dataset, Selection


def open_public(data: ConfigDict) -> Dataset:
    """Until `prepare` is called, frames come straight from the files: one pass gains nothing from a copy."""
    name, known = data.name, public.SETS[data.name]
    split = known.split_as(data)
    builders: dict[str, Any] = {}

    def prepare(training: bool) -> None:
        for side in ("train", "test") if training else ("test",):
            if getattr(split, side) and side not in builders:
                # Loading TFDS takes time that the simulator and folders do not need.
                module = importlib.import_module(f"jdepth.tfds_builders.{name}")
                builder = getattr(module, f"Jdepth{name.capitalize()}")({side: getattr(split, side)})
                builder.prepare(other_frames=split.test if side == "train" else split.train)
                builders[side] = builder

    def read(side: str, indices: Sequence[int]) -> Selection:
        if builder := builders.get(side):
            return Selection(builder.as_data_source(side), indices, builder.to_sample)
        return Selection(getattr(split, side), indices, known.read)

    labelled = [index for index, frame in enumerate(split.train) if frame.labelled]
    return Dataset(
        title=known.title,
        identity={"name": name},
        rule=split.rule,
        truth=known.truth,
        fingerprint=splits.fingerprint(split.train, split.test),
        labelled_count=len(labelled),
        footage_count=len(split.train),
        test_count=len(split.test),
        labelled=lambda _: read("train", labelled),
        footage=lambda _: read("train", range(len(split.train))),
        test=lambda _: read("test", range(len(split.test))),
        prepare=prepare,
        protocols=known.protocols,
        camera_height_m=known.camera_height_m,
    )
