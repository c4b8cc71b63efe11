"""Finding the teacher that a spec names."""

import logging
from pathlib import Path

from ml_collections import ConfigDict

from jdepth import files, spec
from jdepth.errors import UserError
from jdepth.labelling.dino import DinoTeacher, UnavailableError
from jdepth.labelling.onnx_teacher import OnnxTeacher
from jdepth.pipeline.dataset import Dataset
from jdepth.runtime.model_folder import Model

Teacher = DinoTeacher | OnnxTeacher

log = logging.getLogger(__name__)


def fingerprint(name: str) -> str:
    path = Path(name).expanduser()
    if _is_onnx(name):
        if not path.is_file():
            raise UserError(f"There is no teacher {path}.")
        return files.digest([files.signature(path)])
    return files.digest(map(files.signature, sorted(path.glob("*.safetensors")) if name else ()))


def open_teacher(
    settings: ConfigDict, model: Model, source: Dataset | None, bfloat16: bool
) -> Teacher | None:
    """None, with a warning, if the default one cannot be had. One that the user named must open."""
    name = settings.teacher
    if not name:
        return None
    if _is_onnx(name):
        return OnnxTeacher(
            Path(name).expanduser(), settings.teacher_input == "imagenet", settings.teacher_output == "metres"
        )
    if not model.teacher_head and not source:
        log.warning("The teacher is skipped: the model has no teacher head, and its source data is not here.")
        return None
    try:
        teacher = DinoTeacher(name, model.card, model.teacher_head, bfloat16)
    except UnavailableError as error:
        if name != spec.DEFAULT_TEACHER or settings.method == "teacher":
            raise
        log.warning("%s Going on without it.", error)
        return None
    if source and not model.teacher_head:
        teacher.fit(source.labelled(model.card.assumed_camera))
    return teacher


def _is_onnx(name: str) -> bool:
    return name.lower().endswith(".onnx")
