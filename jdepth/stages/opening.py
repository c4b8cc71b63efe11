"""A spec's model and data, opened and checked. JAX is loaded last, so most mistakes are named at once."""

import dataclasses
import logging

from ml_collections import ConfigDict

from jdepth import spec
from jdepth.errors import UserError
from jdepth.metrics.protocols import PROTOCOLS
from jdepth.pipeline import catalogue
from jdepth.pipeline.dataset import Dataset
from jdepth.runtime import model_folder
from jdepth.runtime.model_folder import Card, Model

_SEE_CHECK = "`jdepth check` says what it holds."
_USUAL_HEIGHT_M = 5

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Opened:
    """`config` is resolved, and `fingerprints` has one for each thing that is read."""

    config: ConfigDict
    initial: Model | None
    source: Dataset | None
    target: Dataset | None
    fingerprints: dict[str, str]

    def prepare(self) -> None:
        """Reads the data through, which finds any bad file before training does."""
        for used in filter(None, (self.source, self.target)):
            used.prepare("adapt" in self.config.stages or (used is self.source and not self.initial))


def open_inputs(config: ConfigDict) -> Opened:
    config = spec.resolve(config)
    if unknown := [name for name in config.evaluate.protocols if name not in PROTOCOLS]:
        raise UserError(f"There is no protocol {unknown[0]!r}. Choose from {', '.join(PROTOCOLS)}.")
    initial = model_folder.load(config.init) if config.init else None
    if initial:
        _take_shape(config, initial.card)
    _check_height(config.target.camera_height_m or 0, config.model.max_depth_m)
    source = _remembered_source(config, initial.card) if initial else _pretraining_source(config)
    target = _target(config, source)
    fingerprints = {
        "source files": _of_files(config.source, source.fingerprint if source else ""),
        "target files": _of_files(config.target, target.fingerprint if target else ""),
        "initial weights": initial.fingerprint if initial else "",
    }
    if "adapt" in config.stages:
        from jdepth.stages import adapt

        fingerprints["teacher files"] = adapt.check(config)
    if "distill" in config.stages:
        from jdepth.stages import distill

        lidar = distill.check(config)
        fingerprints["LiDAR files"] = lidar if config.distill.boxes else _of_files(config.target, lidar)
    if not initial and config.pretrain.encoder:
        from jdepth.stages import pretrain

        fingerprints["encoder weights"] = pretrain.check(config)
    return Opened(config, initial, source, target, fingerprints)


def _of_files(data: ConfigDict, fingerprint: str) -> str:
    """The spec says all about simulated data. Its own fingerprint changes with any edit to the simulator."""
    return "" if data.name == "streets" else fingerprint


def _take_shape(config: ConfigDict, card: Card) -> None:
    usual = spec.defaults().model
    for name, value in catalogue.model_settings(card).items():
        if config.model[name] not in (value, usual[name]):
            log.warning("model.%s is ignored, because %s has %s.", name, config.init, value)
        config.model[name] = value


def _check_height(height_m: float, max_depth_m: float) -> None:
    """Every depth would be wrong by the same factor as a height typed in centimetres."""
    if height_m >= max_depth_m:
        raise UserError(
            f"From a camera height of {height_m:g} m the ground is beyond the model's range, "
            f"{max_depth_m:g} m. Give the height in metres."
        )
    if height_m > _USUAL_HEIGHT_M:
        log.warning("The camera is taken to be %g metres above the ground. Check the unit.", height_m)


def _pretraining_source(config: ConfigDict) -> Dataset:
    source = catalogue.open_dataset(config.source, config.model, "source")
    if not source.labelled_count:
        raise UserError(f"{source.title} has no training frames with depth to pretrain on. {_SEE_CHECK}")
    return source


def _remembered_source(config: ConfigDict, card: Card) -> Dataset | None:
    """The data that an `init` model was pretrained on, if the spec names it or the simulator can redo it."""
    domain = card.source.get("name")
    if domain == "streets":
        try:
            config.source.update(card.source | {"root": ""})
        except (KeyError, TypeError):
            raise UserError(f"The source of {config.init} is damaged. Copy the model folder again.") from None
    elif config.source.name != domain or not config.source.root:
        return None
    return catalogue.open_dataset(config.source, config.model, "source")


def _target(config: ConfigDict, source: Dataset | None) -> Dataset | None:
    adapts, scores = "adapt" in config.stages, "evaluate" in config.stages
    if not (adapts or scores) or (not adapts and source and config.target == spec.defaults().target):
        return None
    supervised = adapts and config.adapt.method == "supervised"
    target = catalogue.open_dataset(config.target, config.model, "target", with_depth=scores or supervised)
    if adapts and not (target.labelled_count if supervised else target.footage_count):
        raise UserError(
            f"{target.title} has no training frames{' with depth' * supervised} to adapt on. {_SEE_CHECK}"
        )
    if scores and not target.test_count:
        if not adapts:
            raise UserError(f"{target.title} has no withheld frames with depth to score.")
        log.warning("%s has no withheld frames with depth, so it will not be scored.", target.title)
    return target
