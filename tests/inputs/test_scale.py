import json

import numpy as np
import pytest

import jdepth
from jdepth.data.streets.simulator import Streets
from jdepth.runtime import model_folder, rescaling
from tests.inputs.makers import BARREL, flat, ros_yaml, save

HEADER = "frame,x,y,distance_m\n"


@pytest.fixture
def scale(command, predict, tmp_path):
    """Of a model that sees 10 m in frame 007 and 20 m in frame b."""
    save(tmp_path / "in/007.png", flat(10))
    save(tmp_path / "in/b.jpg", flat(20))
    camera = ros_yaml(tmp_path / "c.yaml", [60, 0, 15, 0, 60, 24, 0, 0, 1])

    def run(table, *options):
        (tmp_path / "d.csv").write_bytes(table.encode())
        given = options or ("--distances", tmp_path / "d.csv", "--camera", camera)
        return command("scale", "street", tmp_path / "in", "--out", tmp_path / "scaled", "--json", *given)

    return run


@pytest.mark.parametrize(
    "table",
    [
        HEADER + "007.png,15,24,15\n007,60,24,18.75\nb.jpg,15,24,30\n",  # The second ray is 3-4-5.
        "\ufeffYard\r\n\r\nImage;X;Y;Distance (m)\r\n7;15;24;15\r\n;;;\r\n7;60;24;18,75\r\nB;15;24;30\r\n",
        "depth_m\tname\ty\tx\n15\t007\t24\t15\n15\t007\t24\t60\n30\tb\t24\t15\n",
    ],
)
def test_distances_along_the_ray_become_depth(scale, table):
    found = json.loads(scale(table)[1])
    assert (found["points"], found["frames"]) == (3, 2)
    assert (found["scale"], found["before"], found["after"]) == pytest.approx((1.5, 1 / 3, 0), abs=1e-6)


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("007,15,24,15\n", "needs the header"),
        ("frame,x,y,distance_cm\n007,15,24,15\n", "needs the header"),
        (HEADER + "007,15,24,15\nc,1,1,5\n", "line 3: 'c' is not one frame"),
        (HEADER + "007,64,24,15\n", "line 2: the point is outside"),
        (HEADER + "007,15,24,15000\n", "not a likely distance"),
        (HEADER + "007,15,24,900\n", "within the model's range"),
        (HEADER + "007,15,24,0.015\n", "0.0015 times"),
    ],
)
def test_a_wrong_table_is_refused_and_nothing_is_written(scale, tmp_path, table, cause):
    status, _, message = scale(table)
    assert (status, cause in message, (tmp_path / "scaled").exists()) == (2, True, False), message


def test_sparse_depth_through_a_distorted_lens(scale, tmp_path):
    sparse = np.zeros((48, 64), np.uint16)
    sparse[20:30:3, 20:40:3] = 10_000
    save(tmp_path / "lidar/b.png", sparse)
    camera = ros_yaml(tmp_path / "c.yaml", distortion=BARREL)
    found = json.loads(
        scale("", "--sparse-depth", tmp_path / "lidar", "--depth-scale", 1000, "--camera", camera)[1]
    )
    assert (found["scale"], found["points"], found["frames"]) == (pytest.approx(0.5), 28, 1)


def test_the_residual_is_of_points_left_out():
    found = rescaling.fit([np.array([1.0, 4.0])])
    assert (found.scale, found.before, found.after) == pytest.approx((2, 0.375, (3 + 0.75) / 2))
    assert rescaling.fit([np.array([1.0] * 5), np.array([4.0] * 5)]).after == pytest.approx(found.after)
    assert rescaling.fit([np.array([3.0])]).after is None


def test_the_saved_model_gives_the_measured_depth(command, tmp_path):
    image = Streets(1, size_hw=(96, 160))[0].image
    before = jdepth.load("street").predict(image)
    (tmp_path / "d.csv").write_text(f"x,y,depth_m\n80,90,{0.6 * before[90, 80]}\n")
    words = (
        "street",
        save(tmp_path / "a.png", image),
        "--distances",
        tmp_path / "d.csv",
        "--out",
        tmp_path / "m",
    )
    assert "Scale   0.600" in command("scale", *words)[1]
    after, near = jdepth.load(tmp_path / "m").predict(image), before < 30
    np.testing.assert_allclose(after[near], 0.6 * before[near], rtol=1e-4)
    assert "Scaled by 0.6" in model_folder.load(tmp_path / "m").card.origin[-1]
    assert "exists already" in command("scale", *words)[2]
