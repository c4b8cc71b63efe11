"""Dense depth from a network's prediction and sparse returns, in a few milliseconds and without JAX.

Each cell has several candidate depths: the returns above and below it, the ground through them, the network's
shape through them, and so on. A small mixer, trained on the simulator alone, weighs them.
"""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from jdepth import memory
from jdepth.geometry import fusion_cues
from jdepth.metrics.depth import MIN_DEPTH_M
from jdepth.types import Camera

MIXER_FILE = Path(__file__).with_name("fusion_mixer.safetensors")
LAYERS = 3
_ROWS_AT_ONCE = 8
_MAX_LOGIT = 30
_keep_scratch_once = functools.cache(memory.keep_scratch)


def fuse(
    image: np.ndarray,
    depth: np.ndarray,
    points: np.ndarray,
    camera: Camera,
    max_depth_m: float,
    limit_m: float,
) -> np.ndarray:
    """Metres on `fusion_cues.GRID_HW`.

    Args:
        image: [h, w, 3] uint8, the whole view at about the grid's size.
        depth: The network's float32 metres for the whole view, up to `limit_m`. Its scale may be wrong.
        points: [N, 3] float32 column, row and metres in `camera`'s image: at least one, and all valid.
    """
    _keep_scratch_once()
    base, stack = fusion_cues.gather(image, depth, points, camera, max_depth_m, limit_m)
    rows = stack.transpose(1, 0, 2)
    # Products of one row stay in the cache, and are too small for BLAS to start threads that would spin.
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        base[start : start + _ROWS_AT_ONCE] += mix(np, _mixer(), rows[start : start + _ROWS_AT_ONCE])
    return (np.exp(base) * max_depth_m).clip(MIN_DEPTH_M, max_depth_m)


def mix(xp: Any, mixer: Mapping[str, Any], cues: Any) -> Any:
    """[..., CUES, N] to [..., N], the candidates' weighted mean. `xp` is NumPy, or JAX's in training."""
    hidden = cues
    for layer in range(LAYERS):
        hidden = mixer[f"kernel{layer}"] @ (hidden.clip(0, np.inf) if layer else hidden)
        hidden += mixer[f"bias{layer}"]
    weights = xp.exp(hidden.clip(-_MAX_LOGIT, _MAX_LOGIT))
    candidates = cues[..., : fusion_cues.CANDIDATES, :]
    return xp.einsum("...kn,...kn->...n", weights, candidates) / weights.sum(axis=-2)


@functools.cache
def _mixer() -> dict[str, np.ndarray]:
    """Biases are repeated along a row, since NumPy adds whole arrays faster than it broadcasts."""
    arrays = safetensors.numpy.load(MIXER_FILE.read_bytes())
    columns = fusion_cues.GRID_HW[1]
    return {name: array.repeat(columns, 1) if "bias" in name else array for name, array in arrays.items()}
