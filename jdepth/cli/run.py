"""`jdepth run`."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from jdepth import spec, sweep
from jdepth.cli import spec_options
from jdepth.errors import UserError
from jdepth.stages import cluster


def main(parser: argparse.ArgumentParser, argv: Sequence[str]) -> None:
    parser.add_argument(
        "--spec",
        type=spec_options.path,
        required=True,
        help="a spec file, the name of a bundled one such as demo, or a run's spec.json",
    )
    parser.add_argument(
        "--workdir",
        type=spec_options.path,
        metavar="DIR",
        help="where the run is kept (default: runs/ and the spec's name)",
    )
    parser.add_argument(
        "--sweep",
        nargs="+",
        action="append",
        default=[],
        metavar=("KEY", "VALUE"),
        help="run once with each value of a setting; repeat it for every combination of several",
    )
    hosts = parser.add_argument_group(
        "pretraining on several hosts", "Run the same command on each, with a --workdir that they share."
    )
    hosts.add_argument(
        "--coordinator", metavar="HOST:PORT", help="of process 0, or auto under Slurm or Open MPI"
    )
    hosts.add_argument("--processes", type=int, metavar="COUNT", help="on all hosts together")
    hosts.add_argument("--process-id", type=int, metavar="NUMBER", help="this one's, from 0")
    options, overrides = spec_options.parse(parser, argv)

    config = spec.load(options.spec)
    is_stored = options.spec.name == spec.RESOLVED
    folder = options.workdir or (options.spec.parent if is_stored else Path("runs") / options.spec.stem)
    spec_options.apply(config, overrides, [key for key, *_ in options.sweep])
    for key, *values in options.sweep:
        if key in overrides:
            raise UserError(f"{key} is both set and swept. Leave out --spec.{key}.")
        axis = sweep.typed_axis(config, key, values)
        config.sweep.rows = sweep.grid(sweep.without(config, [key]) or [{}], axis)
    place = cluster.Place(options.coordinator, options.processes, options.process_id)
    with spec_options.resumable("run"):
        if not any(value is not None for value in place) or cluster.pretrain(place, config, folder):
            spec_options.run(config, folder)
