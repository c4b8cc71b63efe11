"""A model on disk: a versioned description and plain arrays. Nothing is pickled. See docs/formats.md."""

import dataclasses
import json
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from jdepth import files
from jdepth.errors import UserError
from jdepth.geometry.framing import FRAMINGS
from jdepth.types import Camera

FORMAT_VERSION = 1
BUNDLED = Path(__file__).parents[1] / "bundled"
_CARD, _WEIGHTS, _SOURCE = "model.json", "weights.safetensors", "source.safetensors"
_TEACHER_PREFIX = "teacher/"
_MAX_INPUT_PIXELS = 4096 * 4096

Arrays = dict[str, np.ndarray]


@dataclasses.dataclass(frozen=True)
class Card:
    """What a model is.

    Attributes:
        camera: The camera of the frames that it last learnt from, at their own size.
        focal_px: The vertical focal length, at the network's input size, for which its output is metres.
        source: The domain that it was pretrained on: `name`, and the settings if that is the simulator.
        teacher: The backbone that its teacher head was fitted to, if it has one.
        origin: How it came about, a sentence for each stage.
        pixels: What it turns images into first: "symmetric" ([-1, 1]), "unit" ([0, 1]) or "imagenet".
    """

    architecture: str
    width: float
    output: str
    image_hw: tuple[int, int]
    max_depth_m: float
    framing: str
    camera: Camera
    focal_px: float
    source: dict[str, Any]
    teacher: str
    origin: tuple[str, ...]
    pixels: str = "symmetric"

    def assumed_camera(self, height: int, width: int) -> Camera:
        """For an image without a calibration."""
        return self.camera.for_size(height, width)

    def metres_per_unit(self, camera: Camera) -> float:
        """The factor from the network's output to metres, for a whole image from `camera`.

        A longer lens makes everything look nearer. Only the vertical focal length counts: a network
        reads distance from how tall things are and how far below the horizon they stand.
        """
        return camera.resized(*self.image_hw).fy / self.focal_px


@dataclasses.dataclass(frozen=True)
class Model:
    """`mean_depth` is the source's mean depth map, in the network's unit and at its input size."""

    card: Card
    weights: Arrays
    mean_depth: np.ndarray
    teacher_head: Arrays = dataclasses.field(default_factory=dict)

    @property
    def fingerprint(self) -> str:
        arrays = self.weights | self._source_arrays()
        return files.digest([self.card, *(arrays[name].tobytes() for name in sorted(arrays))])

    def successor(self, weights: Arrays, camera: Camera, origin: str) -> "Model":
        card = dataclasses.replace(self.card, camera=camera, origin=(*self.card.origin, origin))
        return dataclasses.replace(self, card=card, weights=weights)

    def with_teacher(self, name: str, head: Arrays) -> "Model":
        return dataclasses.replace(self, card=dataclasses.replace(self.card, teacher=name), teacher_head=head)

    def _source_arrays(self) -> Arrays:
        head = {_TEACHER_PREFIX + name: array for name, array in self.teacher_head.items()}
        return {"mean_depth": self.mean_depth} | head


def save(model: Model, folder: Path) -> None:
    """`folder` appears whole or not at all. It must not exist yet."""
    with files.staged(folder) as partial:
        files.write_json(
            partial / _CARD, {"format_version": FORMAT_VERSION, **dataclasses.asdict(model.card)}
        )
        for name, arrays in ((_WEIGHTS, model.weights), (_SOURCE, model._source_arrays())):
            contiguous = {key: np.asarray(array, np.float32, order="C") for key, array in arrays.items()}
            files.write_bytes(
                partial / name, safetensors.numpy.save(contiguous, {"crc32": checksum(contiguous)})
            )


def checksum(arrays: Arrays) -> str:
    """Neither safetensors nor Orbax notices a flipped bit, and boards keep their files on memory cards."""
    total = 0
    for name in sorted(arrays):
        total = zlib.crc32(arrays[name].ravel().view(np.uint8).data, total)
    return f"{total:08x}"


def load(name: str | Path) -> Model:
    """Opens a model folder, a run's folder that holds one, or a bundled model."""
    folder = _locate(name)
    card = parse_card(files.read_versioned(folder / _CARD, FORMAT_VERSION), folder / _CARD)
    weights, source = _read_arrays(folder / _WEIGHTS), _read_arrays(folder / _SOURCE)
    if np.ndim(source.get("mean_depth", 0)) != 2:
        raise UserError(f"{folder / _SOURCE} has no mean depth map. Copy the model folder again.")
    mean_depth = source.pop("mean_depth")
    return Model(
        card, weights, mean_depth, {key.removeprefix(_TEACHER_PREFIX): source[key] for key in source}
    )


def _locate(name: str | Path) -> Path:
    bundled = {path.parent.name: path.parent for path in BUNDLED.glob(f"*/{_CARD}")}
    for folder in (Path(name).expanduser(), Path(name).expanduser() / "model"):
        if (folder / _CARD).is_file():
            return folder
    if str(name) in bundled:
        return bundled[str(name)]
    if (Path(name).expanduser() / "spec.json").is_file():
        raise UserError(f"{name} has no model yet. Run its command again, or name one run of a sweep.")
    raise UserError(
        f"{name} is not a model. Name a folder with a {_CARD}, or a bundled model: {', '.join(bundled)}."
    )


def parse_card(fields: dict[str, Any], path: Path) -> Card:
    try:
        fields = fields | {name: float(fields[name]) for name in ("width", "max_depth_m", "focal_px")}
        fields["image_hw"], fields["origin"] = tuple(map(int, fields["image_hw"])), tuple(fields["origin"])
        fields["camera"] = Camera(**fields["camera"])
        return _checked(Card(**fields))
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        reason = f"no {json.dumps(error.args[0])}" if isinstance(error, KeyError) else error
        raise UserError(f"{path} is damaged ({reason}). Copy the model folder again.") from None


def _checked(card: Card) -> Card:
    (height, width), camera = card.image_hw, card.camera
    sizes = (height, width, card.width, card.max_depth_m, card.focal_px, camera.fx, camera.fy)
    if not all(0 < size < np.inf for size in (*sizes, camera.height, camera.width)):
        raise ValueError("sizes must be positive")
    right = {
        "image_hw": height * width <= _MAX_INPUT_PIXELS,
        "camera": np.isfinite([camera.cx, camera.cy]).all(),
        "framing": card.framing in FRAMINGS,
        "output": card.output in ("log", "linear"),
        "source": isinstance(card.source, dict),
    } | {name: isinstance(getattr(card, name), str) for name in ("architecture", "teacher", "pixels")}
    if wrong := [name for name in right if not right[name]]:
        raise ValueError(f"its {wrong[0]} is not valid")
    return card


def _read_arrays(path: Path) -> Arrays:
    try:
        with safetensors.safe_open(path, "np") as file:
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            stored = (file.metadata() or {}).get("crc32")  # Other programs write none.
    except (OSError, TypeError, safetensors.SafetensorError) as error:
        raise UserError(f"Cannot read {path} ({error}). Copy the model folder again.") from None
    if stored and stored != checksum(arrays):
        raise UserError(f"{path} does not match its checksum. Copy the model folder again.")
    if not all(array.dtype == np.float32 for array in arrays.values()):
        raise UserError(f"{path} holds arrays that are not float32. Save them as float32.")
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise UserError(f"{path} holds values that are not finite. Copy the model folder again.")
    return arrays
