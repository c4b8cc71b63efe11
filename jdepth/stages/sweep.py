"""A sweep from end to end. Each of its runs is an ordinary run, in a folder of its own."""

import logging
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from jdepth import files, sweep
from jdepth.errors import UserError
from jdepth.metrics import published, summary
from jdepth.report import sweep as report
from jdepth.stages import kept, process, runner, workdir, worker
from jdepth.stages.workdir import Result

log = logging.getLogger(__name__)


def run(config: ConfigDict, folder: Path) -> Result:
    """Runs or resumes the sweep. A run that fails is recorded in the result, and the others go on."""
    planned, call = sweep.runs(config), worker.call if config.sweep.isolate else _call_here
    for advice in dict.fromkeys(filter(None, (published.advice(one.config) for one in planned))):
        log.warning(advice)
    call(check, planned)
    with claimed(config, folder):
        workdir.intact(folder / kept.RESULTS, lambda path: files.read_versioned(path, summary.FORMAT_VERSION))
        jobs = {first.place: first for one in planned if (first := one.pretraining)}
        jobs |= {one.place: one for one in planned}
        finished = [one for one in jobs.values() if (folder / one.place / kept.RESULTS).exists()]
        # Opening the finished runs again refuses inputs that have changed since.
        outcomes = call(_run_all, finished, folder) if finished else {}
        result = _write(config, planned, outcomes, folder)
        for number, one in enumerate(jobs.values(), 1):
            if one.place in outcomes:
                continue
            log.info("\nRun %d of %d: %s", number, len(jobs), folder / one.place)
            if one.pretraining and "error" in outcomes[one.pretraining.place]:
                outcomes[one.place] = outcomes[one.pretraining.place]
            else:
                try:
                    outcomes |= call(_run_all, [one], folder)
                except Exception as error:
                    expected = isinstance(error, UserError | OSError)
                    reason = process.explained(error) if expected else repr(error)
                    log.error("The run failed: %s", reason, exc_info=not expected)
                    outcomes[one.place] = {"error": reason}
            result = _write(config, planned, outcomes, folder)
    return result


def check(planned: Sequence[sweep.Run]) -> None:
    """Finds missing or bad data for any row, before the first is trained."""
    for one in planned:
        if one.seed == planned[0].seed:
            runner.run(one.config, Path(), until="checked")


def claimed(config: ConfigDict, folder: Path) -> AbstractContextManager[None]:
    """Rows and seeds are no part of the folder's identity, so a sweep can be extended."""
    return workdir.claimed(folder, sweep.common(config), {"layout (one run or a sweep)": "sweep"})


def _call_here(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*arguments)


def _run_all(planned: Sequence[sweep.Run], folder: Path) -> dict[str, Result]:
    outcomes = {}
    for one in planned:
        config = one.config.copy_and_resolve_references()
        if one.pretraining:
            config.init = str((folder / one.pretraining.place / "model").resolve())
            config.stages = tuple(stage for stage in config.stages if stage != "pretrain")
        outcomes[one.place] = summary.essentials(runner.run(config, folder / one.place))
    return outcomes


def _write(
    config: ConfigDict, planned: Sequence[sweep.Run], outcomes: dict[str, Result], folder: Path
) -> Result:
    result = summary.of(planned, outcomes, config.sweep.pooled, config.sweep.isolate)
    files.write_text(folder / "table.csv", report.as_csv(result))
    files.write_text(folder / kept.REPORT, report.render(result))
    files.write_json(folder / kept.RESULTS, result)
    return result
