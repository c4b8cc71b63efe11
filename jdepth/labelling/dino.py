"""The default teacher: frozen DINOv2 with a linear depth head that was fitted on the source domain."""

from collections.abc import Iterable

import numpy as np
import safetensors
import safetensors.numpy
from tqdm import tqdm

from jdepth.errors import UserError
from jdepth.geometry import lidar
from jdepth.geometry.framing import FRAMINGS, resize_smooth
from jdepth.geometry.spreading import interpolate_at
from jdepth.models import dinov2, hardware
from jdepth.pipeline.dataset import spread
from jdepth.runtime import hub
from jdepth.runtime.model_folder import Arrays, Card
from jdepth.types import Camera, Sample, Samples

_PATCHES = 500
_SUBDIVISION = 2  # Depths along each side of a patch.
_ROW_KNOTS = 7
_HEAD_FRAMES = 300
_SOURCE_RIDGE = 0.3  # Far more than suits the source itself: a freer head learns the simulator's looks.
_TARGET_RIDGE = 0.1


class UnavailableError(UserError):
    """The backbone cannot be fetched. Adaptation can go on without it."""


class DinoTeacher:
    def __init__(self, name: str, card: Card, head: Arrays | None = None, bfloat16: bool = False) -> None:
        hardware.choose()
        aspect = card.image_hw[1] / card.image_hw[0]
        self._grid = round((_PATCHES / aspect) ** 0.5), round((_PATCHES * aspect) ** 0.5)
        self._size_hw = self._grid[0] * dinov2.PATCH, self._grid[1] * dinov2.PATCH
        self._card, self._bfloat16, weights = card, bfloat16, _read_backbone(name)
        try:
            self._variables = dinov2.from_hub_layout(weights, self._size_hw)
        except (KeyError, ValueError, TypeError):
            raise UserError(
                f"{name} is not a DINOv2 model. Use facebook/dinov2-small or a copy of it."
            ) from None
        self.head = {"backbone": weights["embeddings.cls_token"].ravel()[:16].astype(np.float32)}
        if head and not np.allclose(head["backbone"], self.head["backbone"], rtol=1e-2, atol=1e-4):
            raise UserError(
                f"The model's teacher head was fitted to {card.teacher}, and {name} has other weights."
            )
        self.head |= head or {}
        self._shift = np.zeros((), np.float32)  # What the target adds to the weights. It is not stored.

    def look(self, image: np.ndarray) -> np.ndarray:
        """The costly part, done once a frame."""
        features = dinov2.features(self._variables, resize_smooth(image, self._size_hw), self._bfloat16)
        return np.asarray(features).astype(np.float16)

    def depth(self, features: np.ndarray, camera: Camera, own: np.ndarray) -> np.ndarray:
        """Metres at the size of `own`, the student's prediction."""
        rows, columns = self._grid
        logs = _inputs(features) @ (self.head["weights"] + self._shift)
        logs = logs.reshape(rows, columns, _SUBDIVISION, -1).swapaxes(1, 2).reshape(rows * _SUBDIVISION, -1)
        logs = resize_smooth(logs, (own.shape[0], own.shape[1]))
        return np.exp(logs) * np.float32(self._card.metres_per_unit(camera))

    def refit(self, frames: Iterable[tuple[np.ndarray, np.ndarray, Sample]]) -> None:
        """Moves the head towards samples' points. Each comes after its features and its depth so far."""
        ridge = _Ridge()
        for features, depth, sample in frames:
            assert sample.points is not None
            ratios = sample.points[:, 2] / interpolate_at(depth, sample.points, sample.camera)
            ridge.add(features, *_mean_log(sample.points[:, :2], ratios, sample.camera, self._grid))
        self._shift = self._shift + ridge.solve(_TARGET_RIDGE)

    def fit(self, samples: Samples) -> None:
        ridge, cells = _Ridge(), (self._grid[0] * _SUBDIVISION, self._grid[1] * _SUBDIVISION)
        for index in tqdm(
            spread(len(samples), _HEAD_FRAMES), "teacher head", unit="frame", leave=False, disable=None
        ):
            image = (sample := samples[index]).image
            sample = FRAMINGS["whole"].apply(sample, self._size_hw)
            depth = np.minimum(lidar.depth_map(sample), self._card.max_depth_m)
            depth /= self._card.metres_per_unit(sample.camera)
            logs, known = _mean_log(np.argwhere(depth > 0)[:, ::-1], depth[depth > 0], sample.camera, cells)
            logs, known = (_by_patch(array, self._grid) for array in (logs, known))
            # Sparse labels leave cells empty, and those take the mean of their patch.
            means = logs.sum(axis=1, keepdims=True) / np.maximum(known.sum(axis=1, keepdims=True), 1)
            ridge.add(self.look(image), np.where(known, logs, means), known.max(axis=1, keepdims=True))
        self.head["weights"] = ridge.solve(_SOURCE_RIDGE)


def fit_head(name: str, samples: Samples, card: Card) -> Arrays:
    teacher = DinoTeacher(name, card)
    teacher.fit(samples)
    return teacher.head


class _Ridge:
    """Ridge regression from patches to log depth, summed frame by frame."""

    def __init__(self) -> None:
        self._gram = self._moments = np.zeros(())
        self._count = 0

    def add(self, features: np.ndarray, targets: np.ndarray, known: np.ndarray) -> None:
        inputs = _inputs(features)[known[:, 0]]
        self._gram = self._gram + inputs.T @ inputs
        self._moments = self._moments + inputs.T @ targets[known[:, 0]].astype(np.float32)
        self._count += len(inputs)

    def solve(self, penalty: float) -> np.ndarray:
        damping = penalty * max(self._count, 1) * np.eye(len(self._gram))
        return np.linalg.solve(self._gram + damping, self._moments).astype(np.float32)


def _inputs(features: np.ndarray) -> np.ndarray:
    """Each patch's features, its height in the image and a constant. Large values escape the penalty."""
    rows, columns, _ = features.shape
    heights = np.linspace(0, _ROW_KNOTS - 1, rows).repeat(columns)[:, None]
    hats = 10 * np.maximum(0, 1 - np.abs(heights - np.arange(_ROW_KNOTS)))
    return np.hstack([features.reshape(len(hats), -1), hats, np.full_like(heights, 30)], dtype=np.float32)


def _mean_log(
    pixels: np.ndarray, values: np.ndarray, camera: Camera, cells: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """The mean logarithm in each cell of a grid over the image, and whether it has any: both [cells, 1]."""
    column, row = ((pixels + 0.5) * cells[::-1] / (camera.width, camera.height)).astype(int).T
    totals, counts = (
        np.bincount(row * cells[1] + column, w, cells[0] * cells[1]) for w in (np.log(values), None)
    )
    return (totals / np.maximum(counts, 1))[:, None], (counts > 0)[:, None]


def _by_patch(cells: np.ndarray, grid: tuple[int, int]) -> np.ndarray:
    return (
        cells.reshape(grid[0], _SUBDIVISION, grid[1], _SUBDIVISION)
        .swapaxes(1, 2)
        .reshape(-1, _SUBDIVISION**2)
    )


def _read_backbone(name: str) -> Arrays:
    path = hub.locate(name)
    if path is None:
        raise UnavailableError(
            f"The teacher {name} is not a folder, and it cannot be fetched from the Hugging Face hub. "
            f"Copy its {hub.WEIGHTS_FILE} into a folder and give that as the teacher."
        )
    try:
        return safetensors.numpy.load_file(path)
    except (OSError, safetensors.SafetensorError) as error:
        raise UserError(
            f"Cannot read the teacher's weights, {path} ({error}). Download them again."
        ) from None
