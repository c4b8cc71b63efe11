"""The table of speeds: its arithmetic, and that every group still runs. No test judges a time."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from benchmarks import table
from benchmarks.__main__ import GROUPS
from benchmarks.compile_clock import covered_s

CHECKOUT = Path(__file__).parents[2]


def test_nested_spans_count_once():
    assert covered_s([(5, 6), (0, 3), (1, 2), (2, 4)]) == 5


def test_speeds_are_relative_to_the_fastest_peer():
    def side(name, seconds, **more):
        statement = f"import benchmarks.table as t; t.report(steady_s={seconds})"
        return table.Side(name, ["timeit", "-n1", "-r1", statement], **more)

    sides = [side("slow", 4, peer=True), side("fast", 2, peer=True), side("ours", 0.5)]
    rows = [row.strip("| ").split(" | ")[-2:] for row in table.rows(table.Job("job", sides, "step"))]
    assert rows == [["4000 ms a step", "0.50×"], ["2000 ms a step", "1.00×"], ["500 ms a step", "4.00×"]]


def test_a_sides_peak_is_its_own(tmp_path):
    ballast = np.ones(40_000_000)
    cost = table.measure(table.Side("small", ["timeit", "-n1", "-r1", "b'x' * int(1e8)"]), tmp_path)
    assert 0.1 < cost.peak_gb < 0.2 < ballast.nbytes / 1e9


def test_a_side_that_fails_gives_no_figure(tmp_path):
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        table.measure(table.Side("broken", ["timeit", "1 / 0"]), tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("group", GROUPS)
def test_each_group_runs(group):
    command = [sys.executable, "-m", "benchmarks", group, "--tiny"]
    done = subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    rows = [line.split("|") for line in done.stdout.splitlines()[2:]]
    assert rows
    assert all(float(row[3]) > 0 and float(row[6]) > 0 for row in rows)
