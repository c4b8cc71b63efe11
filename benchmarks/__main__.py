"""Prints the table of docs/speed.md: each job beside its peer, every run in a process of its own."""

import argparse
import compileall
import importlib
import re
import sys
import tempfile
from pathlib import Path

from benchmarks import table

# Each names a module of `benchmarks.jobs` that has `jobs(scratch, options)`.
GROUPS = ("data", "training", "adaptation", "lidar", "prediction", "export", "detection")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"of {', '.join(GROUPS)}; by default all")
    parser.add_argument("--only", default="", metavar="REGEX", help="run the jobs whose names match")
    parser.add_argument("--python", default=sys.executable, help="run JAX in this other environment")
    parser.add_argument("--tiny", action="store_true", help="shrink the inputs, to check that it all runs")
    options = parser.parse_args()
    if unknown := set(options.groups) - set(GROUPS):
        parser.error(f"no such group: {', '.join(sorted(unknown))}")
    compileall.compile_dir(Path(__file__).parents[1] / "jdepth", quiet=1)  # As pip does when it installs.
    print(table.HEADER, flush=True)
    for group in options.groups or GROUPS:
        with tempfile.TemporaryDirectory() as scratch:
            for job in importlib.import_module(f"benchmarks.jobs.{group}").jobs(Path(scratch), options):
                if re.search(options.only, job.name):
                    print(*table.rows(job), sep="\n", flush=True)


if __name__ == "__main__":
    main()
