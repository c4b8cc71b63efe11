import cv2
import numpy as np
import pytest

import jdepth
from tests.inputs.makers import flat, noise, save

SCENE = cv2.resize(noise(0, (16, 40)), (320, 128), interpolation=cv2.INTER_CUBIC)


def wall(metres):
    return np.full((128, 320), metres, np.float32)


def test_a_still_camera_gets_a_running_mean_of_log_depth_until_reset():
    smoother = jdepth.Smoother(0.5)
    found = [smoother(SCENE, wall(metres)).mean() for metres in (10, 12.1, 11)]
    assert found == pytest.approx([10, 11, 11], rel=1e-3)
    smoother.reset()
    assert smoother(SCENE, wall(12)).mean() == 12


def test_a_cut_and_a_jump_in_depth_leave_no_trace():
    smoother = jdepth.Smoother()
    smoother(SCENE // 4, wall(10))
    assert smoother(SCENE // 4 + 150, wall(11)) == pytest.approx(wall(11))
    assert smoother(SCENE // 4 + 150, wall(30)) == pytest.approx(wall(30))


def test_depth_does_not_lag_behind_an_approaching_wall():
    smoother = jdepth.Smoother()
    for metres in np.arange(10, 7.9, -0.4):  # A plain running mean would end 7% too far.
        image = cv2.warpAffine(SCENE, cv2.getRotationMatrix2D((160, 64), 0, 10 / metres), (320, 128))
        found = smoother(image, wall(metres))
    assert np.median(found) == pytest.approx(8, rel=0.02)


def test_the_command_smooths_only_on_request_and_not_across_a_gap(predict, tmp_path):
    names = ["1700000000.0", "1700000000.1", "1700000005.0"]
    for name, level in zip(names, (25, 28, 25), strict=True):
        save(tmp_path / f"in/{name}.png", flat(level))
    for options, expected in (((), [25, 28, 25]), (("--smooth", 0.5), [25, (25 * 28) ** 0.5, 25])):
        assert predict(tmp_path / "in", *options)[0] == 0
        assert [np.load(tmp_path / f"out/{name}.npy").mean() for name in names] == pytest.approx(
            expected, rel=1e-4
        )
    assert "below 1" in predict(tmp_path / "in", "--smooth", 1)[2]
