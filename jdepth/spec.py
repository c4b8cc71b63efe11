"""A run's settings: the locked defaults, spec files, overrides and their checks. See docs/specs.md."""

import ast
import importlib.resources
import math
import re
import runpy
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from jdepth import distill_settings, files
from jdepth.errors import UserError, suggestion

STAGES = ("pretrain", "adapt", "distill", "evaluate", "export")
METHODS = ("auto", "motion", "teacher", "adversarial", "supervised")
DEFAULT_TEACHER = "facebook/dinov2-small"
RESOLVED, FORMAT_VERSION = "spec.json", 1  # In a run's folder.
_MAX_INPUT_PIXELS = 4096 * 4096
_MAX_WHOLE_NUMBER = 2**31 - 2  # Steps are counted, and seeds kept, in 32 bits.

_DATA_NAMES = ("streets", "kitti", "vkitti", "nyu", "diml", "nuscenes", "folder")
_OPTIMIZERS = ("adam", "sgd")
_AUGMENTATIONS = ("none", "paper", "light", "colour", "strong")
_CHOICES = {
    "precision": ("auto", "float32", "bfloat16"),
    "model.name": ("fastdepth", "resnet_upproj"),
    "model.output": ("log", "linear"),
    "model.framing": ("whole", "paper", "paper_indoor"),
    "pretrain.optimizer": _OPTIMIZERS,
    "pretrain.schedule": ("cosine", "quarters"),
    "pretrain.loss": ("log", "log_and_root", "l1"),
    "pretrain.augmentation": _AUGMENTATIONS,
    "adapt.method": METHODS,
    "adapt.teacher_input": ("imagenet", "unit"),
    "adapt.teacher_output": ("relative", "metres"),
    "adapt.optimizer": _OPTIMIZERS,
    "adapt.augmentation": _AUGMENTATIONS,
    "adapt.batch_statistics": ("frozen", "adapted", "all"),
    "source.name": _DATA_NAMES,
    "target.name": _DATA_NAMES,
}
_MAY_BE_ZERO = ("seed", "weight_decay", "consistency_weight", "checkpoint_every_s", "replay", "pictures")

# What `adapt` settings that are left unset become. The adversarial ones are the paper's, outdoors.
_FITTING: dict[str, Any] = {
    "num_samples": 100,
    "batch_size": 8,
    "epochs": 40,
    "learning_rate": 1e-3,
    "augmentation": "colour",
}
_ADVERSARIAL = {
    "num_samples": 100,
    "batch_size": 4,
    "epochs": 10,
    "learning_rate": 1e-5,
    "augmentation": "none",
}
_METHOD_DEFAULTS = {"adversarial": _ADVERSARIAL, "supervised": _FITTING | {"num_samples": None}}


def defaults() -> ConfigDict:
    """Every setting. The result is locked, so a misspelt key fails at once."""
    config = ConfigDict()
    config.stages = ("pretrain", "adapt", "evaluate")
    config.seed = 0
    config.init = ""
    config.precision = "auto"
    config.checkpoint_every_s = 60.0
    config.model = ConfigDict(
        {
            "name": "fastdepth",
            "width": 1.0,
            "image_hw": (128, 320),
            "max_depth_m": 80.0,
            "output": "log",
            "framing": "whole",
        }
    )
    config.source = _data(seed=0)
    config.target = _data(seed=1)
    config.pretrain = ConfigDict(
        {
            "steps": placeholder(int),
            "epochs": 20,
            "batch_size": 8,
            "accumulation": 1,
            "optimizer": "adam",
            "learning_rate": 3e-3,
            "schedule": "cosine",
            "weight_decay": 1e-2,
            "loss": "log",
            "augmentation": "strong",
            "teacher": "",
            "encoder": "",
        }
    )
    config.adapt = ConfigDict(
        {
            "method": "auto",
            "steps": placeholder(int),
            "epochs": placeholder(int),
            "num_samples": placeholder(int),
            "batch_size": placeholder(int),
            "accumulation": 1,
            "learning_rate": placeholder(float),
            "augmentation": placeholder(str),
            "batch_statistics": "frozen",
            "replay": 0.2,
            "guard": True,
            "teacher": DEFAULT_TEACHER,
            "teacher_input": "imagenet",
            "teacher_output": "relative",
            "optimizer": "sgd",
            "latent_learning_rate": 1e-5,
            "depth_learning_rate": 1e-5,
            "consistency_weight": 0.7,
        }
    )
    config.distill = ConfigDict(distill_settings.defaults())
    config.evaluate = ConfigDict({"protocols": (), "pictures": 4})
    config.sweep = ConfigDict({"rows": (), "seeds": (), "pooled": (), "isolate": True})
    return config.lock()


def _data(seed: int) -> ConfigDict:
    return ConfigDict(
        {
            "name": "streets",
            "root": "",
            "hold_out": True,
            "train_list": "",
            "test_list": "",
            "camera": "",
            "camera_height_m": placeholder(float),
            "depth_scale": placeholder(float),
            "topic": "",
            "version": "",
            "cameras": ("CAM_FRONT",),
            "sweeps": 0,
            "weather": "any",
            "condition": "day",
            "frames": 1000,
            "test_frames": 50,
            "drive": False,
            "varied_cameras": False,
            "seed": seed,
        }
    )


def load(path: Path) -> ConfigDict:
    """Runs a spec file, which is a program, or reads a run's `spec.json`.

    `specs/NAME.py` and `NAME` also find the bundled ones.
    """
    path = path if path.is_file() else _bundled(path)
    stored = read_resolved(path)["spec"] if path.suffix == ".json" else None
    try:
        settings = dict(flatten(runpy.run_path(str(path))["get_config"]() if stored is None else stored))
        config = defaults()
        config.update_from_flattened_dict(
            {key: tuple(value) if isinstance(value, list) else value for key, value in settings.items()}
        )
    except Exception as error:
        raise UserError(_failure(path, error)) from None
    return config


def read_resolved(path: Path) -> dict[str, Any]:
    """A run's `spec`, and the fingerprints of its `inputs`."""
    stored = files.read_versioned(path, FORMAT_VERSION)
    if not all(isinstance(stored.get(name), dict) for name in ("spec", "inputs")):
        raise UserError(f"{path} is not the {RESOLVED} of a run.")
    return stored


def _bundled(path: Path) -> Path:
    folder = Path(str(importlib.resources.files("jdepth.specs")))
    names = sorted(file.stem for file in folder.glob("[!_]*.py"))
    if path.parent not in (Path(), Path("specs")) or path.stem not in names:
        advice = suggestion(path.stem, names) or f"The bundled specs are {', '.join(names)}."
        raise UserError(f"There is no spec file {path}. {advice}")
    return folder / f"{path.stem}.py"


def _failure(path: Path, error: Exception) -> str:
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
    if isinstance(error, SyntaxError):
        return f"{path}, line {error.lineno}, is not Python: {error.msg}."
    words = " ".join(str(error).split())
    if unknown := re.search(r'Key "(\w+)" does not exist|instead of "(\w+)"', words):  # ConfigDict's is long.
        name, known = unknown[1] or unknown[2], re.findall(r"\w+", " ".join(dict(flatten(defaults()))))
        reason = f"The spec has no key {name}. {suggestion(name, known) or 'See docs/specs.md.'}"
    else:
        reason = f"{type(error).__name__}: {words.rstrip('.')}."
    if frames:
        return f"{path}, line {frames[-1].lineno}: {reason}"
    return f"{path}: {reason} Its get_config() must return jdepth.spec.defaults() with your changes."


def override(config: ConfigDict, key: str, text: str) -> None:
    """Sets `key`, such as `adapt.steps`, from text as typed on a command line."""
    keys = dict(flatten(config))
    if key not in keys:
        named = [known for known in keys if known.endswith(f".{key}")]  # Typed without its section.
        advice = f"Did you mean {' or '.join(named)}?" if named else suggestion(key, keys)
        raise UserError(f"The spec has no key {key}. {advice or 'See docs/specs.md.'}")
    section, _, name = key.rpartition(".")
    parent = config[section] if section else config
    kind = parent.get_type(name)
    try:
        parent[name] = _PARSERS[kind](text)
    except (ValueError, SyntaxError, KeyError):
        raise UserError(f"{key} takes {_KINDS[kind]}, not {text!r}.") from None


def _parse_tuple(text: str) -> tuple:
    words = (word.strip("'\" ") for word in text.strip("()[] ").split(","))
    return tuple(ast.literal_eval(word) if word[0].isdigit() else word for word in words if word)


_PARSERS: dict[type, Callable[[str], Any]] = {
    str: str,
    int: int,
    float: float,
    tuple: _parse_tuple,
    bool: lambda text: {"true": True, "1": True, "false": False, "0": False}[text.lower()],
}
_KINDS = {
    int: "a whole number",
    float: "a number",
    tuple: "values separated by commas",
    bool: "true or false",
}


def flatten(config: ConfigDict | dict, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in config.items():
        if isinstance(value, ConfigDict | dict):
            yield from flatten(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def resolve(config: ConfigDict) -> ConfigDict:
    """A checked copy with absolute paths, in which the adaptation method's own defaults are filled in."""
    config = config.copy_and_resolve_references()
    for name, value in _METHOD_DEFAULTS.get(config.adapt.method, _FITTING).items():
        if config.adapt[name] is None:
            config.adapt[name] = value
    make_paths_absolute(config)
    _check(config)
    return config


def make_paths_absolute(config: ConfigDict) -> None:
    for data in (config.source, config.target):
        for name in ("root", "train_list", "test_list", "camera"):
            data[name] = data[name] and str(Path(data[name]).expanduser().resolve())


def _check(config: ConfigDict) -> None:
    distill_settings.check(config.distill)
    usual = dict(flatten(defaults()))
    for key, value in flatten(config):
        if key in _CHOICES and value not in _CHOICES[key]:
            raise UserError(f"{key} is {value!r}. Choose from {', '.join(_CHOICES[key])}.")
        if value is None and usual[key] is not None:
            raise UserError(f"{key} is None. Give it a value, or leave it out.")
        if type(value) in (int, float):
            zero = key.endswith((*_MAY_BE_ZERO, *distill_settings.MAY_BE_ZERO, "sweeps"))
            if not (math.isfinite(value) and (value > 0 or (zero and value == 0))):
                raise UserError(f"{key} is {value}. It must be {'zero or more' if zero else 'above zero'}.")
            if type(value) is int and value > _MAX_WHOLE_NUMBER:
                raise UserError(f"{key} is {value}. It can be {_MAX_WHOLE_NUMBER:,} at most.")
    if not config.stages or set(config.stages) - set(STAGES):
        raise UserError(f"stages is {config.stages}. Choose one or more of {', '.join(STAGES)}.")
    if "pretrain" not in config.stages and not config.init:
        raise UserError("There is no model to start from. Add the pretrain stage, or set init to a model.")
    size = config.model.image_hw
    if len(size) != 2 or not all(type(side) is int and side >= 32 for side in size):
        raise UserError(
            f"model.image_hw is {size}. Give a height and a width of at least 32, such as 128,320."
        )
    if math.prod(size) > _MAX_INPUT_PIXELS or config.model.width > 8:
        raise UserError("model.image_hw is limited to 4096×4096 pixels in all, and model.width to 8.")
    if config.adapt.replay > 0.9:
        raise UserError("adapt.replay is the share of source frames in training. It can be 0.9 at most.")
    for stage in ("pretrain", "adapt"):
        if config[stage].batch_size % config[stage].accumulation:
            raise UserError(f"{stage}.batch_size must be a multiple of {stage}.accumulation.")
