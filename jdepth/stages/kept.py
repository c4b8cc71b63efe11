"""What a run keeps in its folder, so that a second command does only what is missing or damaged."""

import contextlib
import logging
import logging.handlers
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from jdepth import files
from jdepth.errors import UserError
from jdepth.runtime import model_folder
from jdepth.runtime.model_folder import Model
from jdepth.stages.workdir import Result, intact

FORMAT_VERSION = 1
MODEL, REPORT, RESULTS = "model", "report.html", "results.json"
_RECORD = "result.json"

log = logging.getLogger(__name__)


def once(folder: Path, name: str, stage: Callable[[], tuple[Model, Result]]) -> tuple[Model, Result]:
    """Runs and meters a stage unless it has finished before. What it warns of becomes its `notes`."""
    from jdepth.stages import metering  # It loads JAX, which a finished run does not need.

    place = folder / "stages" / name
    if found := intact(place, _read_stage):
        return found
    with _warnings() as notes, metering.metered() as cost:
        model, result = stage()
    result |= {"notes": notes} | cost | metering.of_inference(model)
    with files.staged(place) as partial:
        model_folder.save(model, partial / MODEL)
        files.write_json(partial / _RECORD, {"format_version": FORMAT_VERSION, **result})
    return _read_stage(place)


def publish(model: Model, folder: Path) -> None:
    """Makes `model` the run's own, so that the results never stand beside another."""
    place = folder / MODEL
    if present := intact(place, model_folder.load):
        if present.fingerprint == model.fingerprint:
            return
        log.warning("%s was not this run's model. It is now %s.", place, files.set_aside(place))
    model_folder.save(model, place)


def finished(folder: Path) -> Result | None:
    """The results, if they and all that they speak of are there and whole."""
    results = intact(folder / RESULTS, _read_results)
    whole = [intact(folder / MODEL, model_folder.load), intact(folder / REPORT, _read_page)]
    exported = not results or "export" not in results or (folder / "export").exists()
    return results if all(whole) and exported else None


def _read_stage(place: Path) -> tuple[Model, Result]:
    return model_folder.load(place / MODEL), files.read_versioned(place / _RECORD, FORMAT_VERSION)


def _read_results(path: Path) -> Result:
    results = files.read_json(path)
    files.check_version(results, path, FORMAT_VERSION)
    if "model" not in results:
        raise UserError(f"{path} describes no model.")
    return results


def _read_page(path: Path) -> bytes:
    if b"</html>" not in (page := path.read_bytes()):
        raise UserError(f"{path} is cut short.")
    return page


@contextlib.contextmanager
def _warnings() -> Iterator[list[str]]:
    """Yields a list that gets the block's warnings when the block ends."""
    notes: list[str] = []
    root, handler = logging.getLogger("jdepth"), logging.handlers.BufferingHandler(sys.maxsize)
    handler.setLevel(logging.WARNING)
    root.addHandler(handler)
    try:
        yield notes
    finally:
        root.removeHandler(handler)
    notes.extend(record.getMessage() for record in handler.buffer)
