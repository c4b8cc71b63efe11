import json
import os
import subprocess
import sys

import numpy as np
import pytest

from tests.depth.layouts import write_kitti, write_nyu
from tests.inputs.makers import flat, save


@pytest.fixture
def evaluate(command, predict):
    """A metre for each level of red. Naming a back end takes the model from `jdepth.load`."""
    return lambda *words: command("evaluate", "street", *words, "--backend", "auto")


def test_errors_by_distance_and_where_nothing_is_scored(evaluate, tmp_path):
    truth = np.zeros((48, 64), np.float32)
    truth[12:24], truth[24:30], truth[30:] = 100, 30, 5
    save(tmp_path / "a.png", flat(6))
    np.save(tmp_path / "a.npy", truth)
    scores = json.loads(evaluate(tmp_path, "--json")[1])["protocols"]["full"]
    bands = [
        (one["from_m"], one["to_m"], one["share"], one["abs_rel"]["model"]) for one in scores["by_distance"]
    ]
    np.testing.assert_allclose(bands, [(0, 10, 0.75, 0.2), (20, 40, 0.25, 0.8)], rtol=1e-5)
    assert scores["unscaled"]["model"]["abs_rel"] == pytest.approx(0.35)
    shares = [scores[f"{name}_share"] for name in ("scored", "unscored_top", "beyond_range")]
    assert shares == pytest.approx([1 / 2, 1 / 2, 1 / 3])
    text = evaluate(tmp_path)[1]
    assert all(part in text for part in ("20-40 m", "top 50%", "33% of the readings", "model ×0.83"))


def test_all_scores_the_training_and_the_test_frames(evaluate, tmp_path):
    root = write_nyu(tmp_path, "h5")
    found = [json.loads(evaluate(root, "--json", *options)[1]) for options in ((), ("--all",))]
    assert [scores["protocols"]["full"]["frames"] for scores in found] == [2, 6]


def test_real_nuscenes_is_recognised(evaluate, shared_data):
    scores = json.loads(evaluate(shared_data / "nuscenes", "--json")[1])
    assert (scores["data"], scores["protocols"]["full"]["frames"]) == ("nuScenes", 1)


def test_preparing_a_data_set_prints_nothing_from_libraries(tmp_path):
    program = (
        "import sys; from tests.depth.layouts import prepared\n"
        "for _ in range(2): prepared('kitti', sys.argv[1]).test(None)[0]"
    )
    ran = subprocess.run(
        [sys.executable, "-c", program, write_kitti(tmp_path / "kitti")],
        capture_output=True,
        env=os.environ | {"JDEPTH_CACHE": str(tmp_path / "cache"), "PYTHONPATH": os.pathsep.join(sys.path)},
    )
    assert (ran.returncode, ran.stdout, ran.stderr) == (0, b"", b"")
