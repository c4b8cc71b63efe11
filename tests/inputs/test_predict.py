import json
import subprocess
import sys

import numpy as np
import plyfile
import pytest
from PIL import Image

import jdepth
from jdepth.data.folder import has_depth_images
from jdepth.geometry import point_cloud
from jdepth.onboard import pixels
from jdepth.report import colours
from jdepth.runtime import model_folder
from jdepth.types import Camera
from tests.inputs.makers import BARREL, CARD, RedIsDepth, flat, listing, noise, ros_yaml, save, video


def manifest(folder):
    return json.loads((folder / "prediction.json").read_text())


def test_by_default_each_frame_gets_metres_and_a_preview_at_its_size(predict, tmp_path):
    save(tmp_path / "in/a.v2.png", flat(2, (30, 50)))
    save(tmp_path / "in/b.png", flat(70), orientation=6)
    assert predict(tmp_path / "in")[0] == 0
    out = tmp_path / "out"
    assert listing(out) == ["a.v2.npy", "a.v2.preview.jpg", "b.npy", "b.preview.jpg", "prediction.json"]
    np.testing.assert_array_equal(np.load(out / "a.v2.npy"), np.full((30, 50), 2, np.float32), strict=True)
    assert np.load(out / "b.npy").shape == (64, 48)
    with Image.open(out / "a.v2.preview.jpg") as near, Image.open(out / "b.preview.jpg") as far:
        assert np.mean(near) > 200 > 30 > np.mean(far)
    assert [camera["assumed"] for camera in manifest(out)["cameras"]] == [True, True]


def test_png_and_cloud_hold_the_same_metres(predict, tmp_path):
    image = flat((70, 5, 6))
    image[:, :20], image[:10] = (4, 7, 8), (200, 0, 0)  # A near wall, and sky.
    camera = ros_yaml(tmp_path / "c.yaml")
    predict(save(tmp_path / "a.png", image), "--camera", camera, "--format", "PNG16, ply")
    out = tmp_path / "out"
    assert listing(out) == ["a.ply", "a.png", "prediction.json"]
    with Image.open(out / "a.png") as codes:
        metres = np.asarray(codes) / manifest(out)["outputs"]["png16"]["units_per_metre"]
    np.testing.assert_array_equal(metres, image[..., 0].clip(max=80))

    cloud = plyfile.PlyData.read(out / "a.ply", mmap=False)
    vertices = cloud["vertex"].data
    assert not cloud.text
    assert (
        len(vertices) == 38 * 62 - 19
    )  # Without the sky, and a pixel on each side of the near wall's edges.
    assert vertices[-1].tolist() == pytest.approx((32 / 60 * 70, 22.5 / 62 * 70, 70, 70, 5, 6))


def test_a_wide_lens_lowers_the_range_limit_of_the_cloud(predict, tmp_path):
    image = flat(40)  # As far as the model sees with half its own focal length.
    image[24:] = 39
    camera = ros_yaml(tmp_path / "c.yaml", [30, 0, 31, 0, 30, 24, 0, 0, 1])
    predict(save(tmp_path / "a.png", image), "--camera", camera, "--format", "ply")
    assert set(plyfile.PlyData.read(tmp_path / "out/a.ply", mmap=False)["vertex"]["z"]) == {39}


def test_depth_from_a_distorted_image_lies_on_its_own_pixels(predict, tmp_path):
    image = flat(0)
    image[..., 0] = np.arange(64) + 10
    camera = ros_yaml(tmp_path / "c.yaml", distortion=BARREL)
    predict(save(tmp_path / "a.png", image), "--camera", camera, "--format", "npy,ply")
    depth = np.load(tmp_path / "out/a.npy")
    assert depth[0, 0] == 0
    assert (depth > 0).mean() > 0.85
    np.testing.assert_allclose(depth[depth > 0], image[..., 0][depth > 0], atol=1)
    assert manifest(tmp_path / "out")["cameras"][0]["distortion"] == BARREL


def test_a_video_keeps_its_order_and_times(predict, tmp_path):
    predict(video(tmp_path / "a.mp4", [flat(8 * index) for index in range(9)]), "--format", "npy")
    frames = manifest(tmp_path / "out")["frames"]
    assert [frame["time_s"] for frame in frames] == pytest.approx(np.arange(9) / 10)
    depths = [np.load(tmp_path / "out" / f"{frame['name']}.npy").mean() for frame in frames]
    assert depths == pytest.approx(8 * np.arange(9), abs=3)


def test_predictions_beside_the_frames_are_not_taken_for_labels(predict, tmp_path):
    assert predict(save(tmp_path / "a.png", flat(3)).parent, out=tmp_path / "depth")[0] == 0
    assert not has_depth_images(tmp_path)


def test_a_real_model_scales_with_the_lens_and_says_once_what_it_assumed(command, tmp_path):
    from jdepth.models import functions, hardware

    variables = functions.initialise(functions.build(CARD, hardware.choose()), 0, (1, 32, 64, 3))
    model = model_folder.Model(CARD, functions.to_weights(variables), np.ones((32, 64), np.float32))
    model_folder.save(model, tmp_path / "model")
    for seed in (0, 1):
        save(tmp_path / f"in/{seed}.png", noise(seed))
    wide = ros_yaml(tmp_path / "c.yaml", [30, 0, 31.5, 0, 30, 23.5, 0, 0, 1])
    run = ("predict", tmp_path / "model", tmp_path / "in", "--out")
    assert command(*run, tmp_path / "own")[2].count("no calibration") == 1
    assert "no calibration" not in command(*run, tmp_path / "wide", "--camera", wide)[2]
    own, halved = (np.load(tmp_path / name / "1.npy") for name in ("own", "wide"))
    assert np.median(halved / own) == pytest.approx(0.5)


def test_depth_at_the_end_of_the_range_is_counted_and_warned_of(predict, tmp_path):
    image = flat(5)
    image[:12] = 200
    assert "end of the model's range" not in predict(save(tmp_path / "a.png", image))[2]
    assert manifest(tmp_path / "out")["frames"][0]["at_limit"] == 0.25
    image[:36] = 200
    assert "75% of the pixels are at the end" in predict(save(tmp_path / "a.png", image))[2]


@pytest.mark.parametrize(
    ("image", "camera", "cause"),
    [
        (flat(1).transpose(2, 0, 1), None, r"not uint8 \(3, 48, 64\)"),
        (flat(1) / 255, None, "not float64"),
        (flat(1)[..., 0], None, "read_image"),
        (Image.fromarray(flat(1)), None, "not Image"),
        (np.broadcast_to(np.uint8(0), (9000, 9000, 3)), None, "more than 80,000,000 pixels"),
        (flat(1), np.eye(3), "Camera.from_matrix"),
        (flat(1), Camera(4, 4, 32, 24, 48, 64), "not millimetres"),
        (flat(1), Camera(np.nan, -60, 32, 24, 48, 64), "implausible"),
        (flat(1), Camera(60, 60, 32, 24, 64, 48), "is for 48×64 images"),
    ],
)
def test_python_refuses_what_it_could_misread(image, camera, cause):
    with pytest.raises(jdepth.UserError, match=cause):
        RedIsDepth().predict(image, camera)


def test_png16_never_wraps():
    assert [pixels.png_scale(limit) for limit in (10, 65.5, 80, 300)] == [1000, 1000, 256, 100]
    assert pixels.to_png16(np.array([0, 1e-5, 1.2346, 65.534, 70]), 1000).tolist() == [0, 1, 1235, 65534, 0]


def test_the_edge_filter_keeps_ground_and_drops_a_blurred_edge():
    camera = Camera(700, 700, 10, 0, 200, 20)
    ground = np.tile(700 * 1.65 / np.arange(1, 201)[:, None], 20).astype(np.float32)
    assert point_cloud.trusted(ground, camera, 80)[ground < 28].all()
    edge = np.tile(np.interp(np.arange(20), [6, 12], [10, 20]), (200, 1)).astype(np.float32)
    assert set(edge[point_cloud.trusted(edge, camera, 80)]) == {10, 20}


def test_the_colour_scale_is_fixed_and_logarithmic():
    strip = colours.legend_strip()[0]
    depths = np.array([0.1, 2, 2 * 40**0.2, 80, np.inf, 0, np.nan])
    expected = [*strip[[0, 0, 51, 255, 255]], colours.NO_READING, colours.NO_READING]
    np.testing.assert_array_equal(colours.colourise(depths, 80), expected)
    ticks = dict(colours.legend_ticks(80))
    assert list(ticks) == [2, 5, 10, 20, 50, 80]
    assert (ticks[2], ticks[20], ticks[80]) == pytest.approx((0, 0.6242, 1), abs=1e-4)


def test_reading_and_writing_need_no_jax_and_no_pyplot():
    modules = ", ".join(f"jdepth.cli.{name}" for name in ("predict", "check", "evaluate", "scale"))
    modules += ", jdepth.report.overlay"
    loaded = "sorted({'jax', 'matplotlib.pyplot', 'av', 'rosbags', 'plyfile'} & set(sys.modules))"
    assert (
        subprocess.check_output([sys.executable, "-c", f"import sys, {modules}; print({loaded})"]) == b"[]\n"
    )
