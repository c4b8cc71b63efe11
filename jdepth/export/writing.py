"""Writes an export folder, having checked each ONNX file in it against JAX. See docs/export.md."""

import dataclasses
import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.export
import numpy as np
from flax import traverse_util

import jdepth
from jdepth import files, onboard
from jdepth.errors import UserError
from jdepth.export import destination, lens_files, tracing, variants
from jdepth.export.frames import Frames
from jdepth.geometry.framing import FRAMINGS
from jdepth.geometry.lens import Lens, undistortion
from jdepth.inference import Predictor
from jdepth.models import functions
from jdepth.models.hardware import Compute
from jdepth.onboard import export_folder as names
from jdepth.onboard import pixels
from jdepth.runtime import model_folder
from jdepth.runtime.model_folder import Model

_MAX_WEIGHT_BYTES = 2_000_000_000  # An ONNX file is one protobuf message.
_SCRIPT = f'''#!/usr/bin/env python3
"""Depth in metres from this folder's model. See `python3 run.py --help`."""

import sys
from pathlib import Path

from {destination.RUNNER}.command import main

sys.exit(main(Path(__file__).resolve().parent))
'''


def write(model: Model, out: Path, frames: Frames, lens: Lens | None = None) -> dict[str, Any]:
    """Returns what `export.json` holds. The graph gives metres for `lens`, or else for the model's camera."""
    card, fingerprint = model.card, model.fingerprint
    if sum(array.nbytes for array in model.weights.values()) > _MAX_WEIGHT_BYTES:
        raise UserError("The model's weights exceed the 2 GB that an ONNX file holds. Lower model.width.")
    camera = undistortion(lens).camera if lens else card.camera
    gain = np.float32(card.metres_per_unit(camera))
    # A network's output is a fraction of its range, so another range is all that the camera changes.
    in_metres = dataclasses.replace(card, max_depth_m=card.max_depth_m * float(gain))
    network = functions.build(in_metres, Compute(native=True))
    forward: Any = functools.partial(network.apply, traverse_util.unflatten_dict(model.weights, sep="/"))

    checksums = {}
    with destination.filling(out, fingerprint) as stage:

        def keep(name: str, content: bytes) -> None:
            files.write_bytes(stage / name, content)
            checksums[name] = hashlib.sha256(content).hexdigest()

        trial = variants.Trial(frames.measuring, gain * _outputs(model, frames), card.max_depth_m)
        keep(destination.JAX, _jax_artifact(forward, card.image_hw))
        described = variants.build(forward, trial, frames.calibration, keep)
        keep(names.REFERENCE_INPUT, pixels.to_npy(pixels.to_input(trial.images[0])))
        keep(names.REFERENCE_OUTPUT, pixels.to_npy(trial.depths[:1, None]))
        if lens:
            keep(names.CAMERA, lens_files.as_yaml(lens))
        if lens and lens.distorts:
            keep(names.LENS, lens_files.as_maps(lens))
        for path in sorted(Path(onboard.__file__).parent.glob("*.py")):
            keep(f"{destination.RUNNER}/{path.name}", path.read_bytes())
        keep(destination.SCRIPT, _SCRIPT.encode())
        model_folder.save(model, stage / destination.MODEL)
        summary = {
            "format": destination.FORMAT,
            "format_version": names.FORMAT_VERSION,
            "jdepth": jdepth.__version__,
            "jax": jax.__version__,
            "fingerprint": fingerprint,
            "model": dataclasses.asdict(dataclasses.replace(card, camera=camera)),
            "calibrated": lens is not None,
            "nearest_resize": FRAMINGS[card.framing].nearest,
            "macs": tracing.count_macs(card),
            "frames": {
                "origin": frames.origin,
                "measuring": len(frames.measuring),
                "calibration": len(frames.calibration),
            },
            "variants": described,
            "sha256": checksums,
        }
        files.write_json(stage / names.DESCRIPTION, summary)
    return summary


def _outputs(model: Model, frames: Frames) -> np.ndarray:
    """By the kernels that `jdepth predict` uses, which the traced graph has no part in."""
    predictor = Predictor(model)
    outputs = np.stack([predictor.network_output(image) for image in frames.measuring])
    if not np.isfinite(outputs).all():
        raise UserError("The model's depth is not finite, so nothing was exported. Train it again.")
    return outputs


def _jax_artifact(forward: Callable[[jax.Array], jax.Array], image_hw: tuple[int, int]) -> bytes:
    """The function that the ONNX files are traced from, with their input and output."""
    image = jax.ShapeDtypeStruct((1, 3, *image_hw), np.float32)
    channels_first = jax.jit(lambda image: forward(image.transpose(0, 2, 3, 1))[:, None])
    # The artifact names source files, which must not give away this machine's folders.
    setting = "jax_hlo_source_file_canonicalization_regex"
    usual = jax.config.values[setting]
    jax.config.update(setting, r".*[/\\]")
    try:
        return bytes(jax.export.export(channels_first, platforms=("cpu", "cuda"))(image).serialize())
    finally:
        jax.config.update(setting, usual)
