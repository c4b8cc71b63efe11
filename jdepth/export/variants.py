"""Each precision's file, and its measured error against JAX."""

import logging
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from jdepth.errors import UserError
from jdepth.export import half, int8, onnx_file, tracing
from jdepth.onboard import backends, pixels
from jdepth.onboard.export_folder import FILES, relative_error

_MAX_FLOAT32_ERROR = 1e-3
_MAX_MEAN_ERROR, _NOTABLE_MEAN_ERROR = 0.1, 0.03
# A board's kernels round differently, so it is allowed this multiple of the error seen here, and at least
# these mean and largest errors.
_BOARD_SLACK = 3
_LEAST_LIMITS = {"float32": (5e-4, 5e-3), "float16": (1e-2, 1e-1), "int8": (1e-2, 1e-1)}

log = logging.getLogger(__name__)


class Trial(NamedTuple):
    """uint8 frames at the network's size, and JAX's depth for each. The first is the reference."""

    images: Sequence[np.ndarray]
    depths: np.ndarray
    max_depth_m: float

    def errors(self, content: bytes) -> np.ndarray:
        network = backends.as_network(backends.session(content))
        found = np.stack([network(pixels.to_input(image))[0, 0] for image in self.images])
        return relative_error(found, self.depths, self.max_depth_m)


def build(
    forward: Callable[[jax.Array], jax.Array],
    trial: Trial,
    calibration: Sequence[np.ndarray],
    keep: Callable[[str, bytes], None],
) -> dict[str, dict[str, Any]]:
    """Hands each variant's file to `keep`, and returns their descriptions. One far off is left out."""
    described = {}

    def add(name: str, content: bytes, errors: np.ndarray | None = None) -> None:
        errors = trial.errors(content) if errors is None else errors
        if _is_usable(name, errors):
            keep(FILES[name], content)
            described[name] = {"file": FILES[name], "bytes": len(content), **_describe(name, errors)}

    # Each graph and each file is as large as the weights, so none outlives its step.
    graph = tracing.trace(forward, trial.depths.shape[1:])
    add("float32", onnx_file.checked(graph))
    half_errors = trial.errors(onnx_file.serialise(half.emulate(graph)))
    add("float16", onnx_file.checked(half.convert(graph)), half_errors)
    if calibration:
        graph, seen = int8.calibrate(graph, calibration)
        for name in ("int8", "int8-tensorrt"):
            add(name, onnx_file.checked(int8.convert(graph, seen, for_tensorrt=name != "int8")))
    return described


def _is_usable(name: str, errors: np.ndarray) -> bool:
    mean = float(errors.mean())
    if name == "float32" and not errors.max() <= _MAX_FLOAT32_ERROR:
        raise UserError(
            f"The ONNX model differs from JAX's depth by up to {errors.max():.2%}, and the limit is "
            f"{_MAX_FLOAT32_ERROR:.1%}. Nothing was exported. Check that the model predicts sensible depth."
        )
    if not mean <= _MAX_MEAN_ERROR:
        fault = f"it is off by {mean:.0%} on average" if np.isfinite(mean) else "it overflows"
        log.warning("The %s variant is left out: %s.", name, fault)
        return False
    if mean > _NOTABLE_MEAN_ERROR:
        log.warning("The %s variant is off by %.1f%% on average. Score it before use.", name, 100 * mean)
    return True


def _describe(name: str, errors: np.ndarray) -> dict[str, dict[str, float]]:
    least_mean, least_max = _LEAST_LIMITS[name.partition("-")[0]]
    return {
        "error": {
            "mean": float(errors.mean()),
            "p99": float(np.quantile(errors, 0.99)),
            "max": float(errors.max()),
        },
        "limit": {
            "mean": max(least_mean, _BOARD_SLACK * float(errors[0].mean())),
            "max": max(least_max, _BOARD_SLACK * float(errors[0].max())),
        },
    }
