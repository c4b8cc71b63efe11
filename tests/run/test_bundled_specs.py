"""Runs, shrunk, each bundled spec that tests/paper, tests/lidar and tests/docs do not."""

import math
from pathlib import Path

import pytest

from jdepth import files
from jdepth.cli.main import main
from tests.docs import stand_ins
from tests.paper.test_specs import SHRUNK

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("quick_compilation")]

FEW = ("source.frames=4", "source.test_frames=2", "target.frames=4", "target.test_frames=2")
BRIEF = ("distill.ring_choices=1", "evaluate.pictures=0", "target.test_frames=1", "distill.frames=test")


@pytest.fixture(autouse=True)
def _with_a_tiny_street(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stand_ins.provide(tmp_path, "street")


def run(name, *settings):
    assert main(["run", "--spec", name, "--workdir", "run", *(f"--spec.{one}" for one in settings)]) == 0
    return files.read_json(Path("run/results.json"))


@pytest.mark.parametrize(
    ("name", "side", "row"), [("street", "source", "source"), ("street2streets", "target", "adapted")]
)
def test_a_simulated_spec(name, side, row):
    scores = run(name, *SHRUNK, *FEW)["evaluate"][side]["protocols"]["full"]
    assert scores["frames"] == 2
    assert math.isfinite(scores["unscaled"][row]["rmse"])


@pytest.mark.parametrize(
    ("name", "fixed", "runs"),
    [
        ("sobti_batch_size", ("distill.batch_size=1",), 1),
        ("sobti_blur", (), 5),
        ("sobti_group_size", ("distill.group_size=10",), 1),
        ("sobti_iterations", ("distill.iterations=2",), 1),
        ("sobti_modes", (), 4),
        ("sobti_noise", ("distill.noise_m=0.5", "sweep.seeds=0"), 3),
        ("sobti_scaling", ("distill.estimator=median",), 3),
    ],
)
def test_a_study_on_kitti(tmp_path, shared_data, name, fixed, runs):
    (tmp_path / "one.txt").write_text("2011_09_26_drive_0048_sync 0 l\n")
    result = run(name, f"target.root={shared_data / 'kitti_raw'}", "target.test_list=one.txt", *BRIEF, *fixed)
    assert [one["state"] for one in result["runs"]] == ["finished"] * runs


@pytest.mark.parametrize(
    ("name", "fixed", "runs"),
    [
        ("sobti_data_sets", ("target.cameras=CAM_FRONT",), 3),
        ("sobti_weather", ("distill.estimator=huber",), 4),
    ],
)
def test_a_study_across_data(tmp_path, shared_data, name, fixed, runs):
    (tmp_path / "data").symlink_to(shared_data)
    assert [one["state"] for one in run(name, *BRIEF, *fixed)["runs"]] == ["finished"] * runs


def test_kitti2nuscenes(tmp_path, shared_data):
    stand_ins.provide(tmp_path, "KITTI_RAW")
    data = ("source.root=KITTI_RAW", f"target.root={shared_data / 'nuscenes'}")
    rows = run("kitti2nuscenes", *SHRUNK, *data, *BRIEF[:2])["distill"]["rows"]
    assert rows["fusion fast"]["abs_rel"] < rows["camera"]["abs_rel"]
