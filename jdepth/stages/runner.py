"""A spec from end to end: check the inputs, run the stages, write the model, the results and the report.

Each stage is imported when its turn comes, so that training has no report or exporter in memory beside it.
"""

import logging
from pathlib import Path
from typing import TYPE_CHECKING

from ml_collections import ConfigDict

import jdepth
from jdepth import files
from jdepth.errors import UserError
from jdepth.pipeline import catalogue
from jdepth.runtime.model_folder import Model
from jdepth.stages import kept, opening, workdir
from jdepth.stages.workdir import Result

if TYPE_CHECKING:
    from jdepth.report.pictures import Comparison

log = logging.getLogger(__name__)


def run(config: ConfigDict, folder: Path, until: str = "finished") -> Result:
    """Runs `config` in `folder`, or resumes it there, and returns what `results.json` holds.

    It stops early if `until` is "checked" (the inputs), "claimed" (the folder) or "pretrained".
    """
    opened = opening.open_inputs(config)
    if until == "checked":
        opened.prepare()
        return {}
    with workdir.claimed(folder, opened.config, opened.fingerprints):
        if until == "claimed":
            return {}
        if results := kept.finished(folder):
            log.info("%s has finished already.", folder)
            return results
        opened.prepare()
        try:
            return _run_stages(opened, folder, until)
        except (MemoryError, RuntimeError) as error:
            if isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in str(error):
                raise UserError(
                    "Memory ran out. Raise the stage's accumulation, or lower its batch_size or "
                    "model.image_hw."
                ) from None
            raise


def _run_stages(opened: opening.Opened, folder: Path, until: str) -> Result:
    from jdepth.models import hardware

    hardware.choose()
    results: Result = {
        "format_version": kept.FORMAT_VERSION,
        "jdepth": jdepth.__version__,
        "device": hardware.device_name(),
    }
    config, first, source, target = opened.config, opened.initial, opened.source, opened.target
    if first is None:
        from jdepth.stages import pretrain

        assert source is not None
        first, results["pretrain"] = kept.once(
            folder, "pretrain", lambda: pretrain.run(config, source, folder)
        )
    if until == "pretrained":
        return results
    models = {"source": first}
    if "adapt" in config.stages:
        from jdepth.stages import adapt

        assert target is not None
        models["adapted"], results["adapt"] = kept.once(
            folder, "adapt", lambda: adapt.run(config, models["source"], source, target, folder)
        )
    final = models.get("adapted", first)
    kept.publish(final, folder)
    results["model"] = _describe(final)
    pictures = _put_to_use(opened, models, folder, results)

    from jdepth.report import run as report

    files.write_text(folder / kept.REPORT, report.render(results, pictures, config.to_dict()))
    files.write_json(folder / kept.RESULTS, results)
    return results


def _put_to_use(
    opened: opening.Opened, models: dict[str, Model], folder: Path, results: Result
) -> dict[str, list["Comparison"]]:
    """The stages that follow training. They add to `results`, and give the report's pictures."""
    from jdepth.stages import evaluate, metering

    config, target, pictures = opened.config, opened.target, {}
    *_, final = models.values()
    if "distill" in config.stages:
        from jdepth.stages import distill

        results["distill"], pictures["lidar"] = distill.run(config, final, folder)
    for side, dataset in (("target", target), ("source", opened.source)):
        if dataset and dataset.test_count and "evaluate" in config.stages:
            with metering.metered() as cost:
                scores, pictures[side] = evaluate.run(
                    models, dataset, config.evaluate.protocols, config.evaluate.pictures
                )
            results.setdefault("evaluate", {})[side] = scores | cost
    if "export" in config.stages:
        from jdepth.stages import export

        results["export"] = export.run(final, target or opened.source, folder)
    if target and "adapted" in models and "target" not in pictures:
        pictures["target"] = evaluate.compare_unlabelled(models, target, config.evaluate.pictures)
    return pictures


def _describe(model: Model) -> Result:
    card = model.card
    parameters = sum(array.size for name, array in model.weights.items() if name.startswith("params/"))
    return catalogue.model_settings(card) | {"parameters": parameters, "origin": card.origin}
