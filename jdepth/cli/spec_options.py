"""What the commands that run a spec share: `--spec.KEY=VALUE`, and the closing summary."""

import argparse
from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from ml_collections import ConfigDict

from jdepth import spec, sweep
from jdepth.errors import UserError
from jdepth.stages import process

_PREFIX = "--spec."


def path(text: str) -> Path:
    """Shells leave the tilde of `--out=~/mine` as it is."""
    return Path(text).expanduser()


def parse(parser: argparse.ArgumentParser, argv: Sequence[str]) -> tuple[argparse.Namespace, dict[str, str]]:
    parser.epilog = (
        "Any setting of docs/specs.md can be changed with --spec.KEY=VALUE, such as --spec.adapt.steps=50. "
        "Run the same command again to resume."
    )
    overrides, others, words = {}, [], iter(argv)
    for word in words:
        if word.startswith(_PREFIX):
            key, equals, value = word.removeprefix(_PREFIX).partition("=")
            if not equals and (value := next(words, "--")).startswith("--"):
                parser.error(f"{word} needs a value, as in {word}=VALUE")
            overrides[key] = value
        else:
            others.append(word)
    return parser.parse_args(others), overrides


def apply(config: ConfigDict, overrides: dict[str, str], swept: Collection[str] = ()) -> None:
    for key, text in overrides.items():
        spec.override(config, key, text)
    for stage in ("pretrain", "adapt"):  # Epochs that are typed win over a spec file's steps.
        if f"{stage}.epochs" in (*overrides, *swept) and f"{stage}.steps" not in overrides:
            config[stage].steps = None
    # What is typed holds for every row, and a number of steps overrides the rows' epochs.
    epochs = [key.replace(".steps", ".epochs") for key in overrides]
    config.sweep.rows = sweep.without(config, [*overrides, *epochs])


def resumable(command: str) -> AbstractContextManager[None]:
    return process.ending_on_ctrl_c(f"jdepth {command}: interrupted. Run the same command to resume.")


def run(config: ConfigDict, folder: Path) -> None:
    if sweep.is_sweep(config):
        _run_sweep(config, folder)
        return
    config = spec.resolve(config)  # Finds mistakes before anything slow is loaded.
    from jdepth.report import lidar, tables
    from jdepth.stages import runner

    results = runner.run(config, folder)
    for side, evaluation in results.get("evaluate", {}).items():
        print(f"\n{side.capitalize()}: {tables.as_text(evaluation)}")
    if "distill" in results:
        print(f"\nLiDAR: {lidar.as_text(results['distill'])}")
    if "adapt" in results:
        print(f"\n{results['adapt']['summary']}")
    print(f"\nModel:  {folder / 'model'}\nReport: {folder / 'report.html'}")


def _run_sweep(config: ConfigDict, folder: Path) -> None:
    sweep.runs(config)  # Finds mistakes before anything slow is loaded.
    from jdepth.report import sweep as report
    from jdepth.stages import sweep as stage

    result = stage.run(config, folder)
    print(f"{report.as_text(result)}\n\nTable:  {folder / 'table.csv'}\nReport: {folder / 'report.html'}")
    if failed := [one for one in result["runs"] if one["state"] == "failed"]:
        raise UserError(
            f"{len(failed)} of {len(result['runs'])} runs failed. "
            f"The first was {folder / failed[0]['folder']}: {failed[0]['remark']}"
        )
