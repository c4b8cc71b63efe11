"""Monocular depth that adapts to its surroundings on the device."""

import importlib
from typing import Any

__version__ = "0.1.0"

# Imported on first use, so that what needs no JAX starts without it.
_EXPORTS = {
    "load": "api",
    "LidarPredictor": "lidar_api",
    "read_image": "data.images",
    "open_recording": "data.recording",
    "Smoother": "geometry.smoothing",
    "Camera": "types",
    "UserError": "errors",
}


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module 'jdepth' has no attribute {name!r}")
    return getattr(importlib.import_module(f"jdepth.{_EXPORTS[name]}"), name)


def __dir__() -> list[str]:
    return ["__version__", *_EXPORTS]
