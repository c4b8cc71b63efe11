import json

import numpy as np
import pytest
from PIL import Image

from jdepth.data import check
from jdepth.report import colours
from tests.inputs.makers import BagMaker, flat, noise, ros_yaml, save, video


@pytest.fixture
def report_of(command):
    def run(*words, status=0):
        found, printed, _ = command("check", *words, "--json")
        assert found == status
        return json.loads(printed)

    return run


def test_a_sound_video(report_of, command, tmp_path):
    path = video(tmp_path / "a.mp4", [noise(seed) for seed in range(6)])
    camera = ros_yaml(tmp_path / "c.yaml", [32, 0, 31.5, 0, 24 * 3**0.5, 23.5, 0, 0, 1])
    report = report_of(path, "--camera", camera)
    assert (report["kind"], report["frames"], report["sizes"]) == ("video", 6, {"64x48": 6})
    assert report["cameras"][0]["field_of_view_degrees"] == pytest.approx([90, 60])
    assert report["time"] == pytest.approx({"span_s": 0.5, "rate_hz": 10})
    assert report["warnings"] == report["problems"] == []
    assert "field of view 90 x 60 degrees" in command("check", path, "--camera", camera)[1]


def test_a_bag_says_where_its_speed_comes_from(command, tmp_path):
    bag = BagMaker("mcap")
    for index, speed in enumerate([1, 2, 6]):
        bag.image("/image", index, noise(index))
        bag.odometry("/odom", index, (speed, 0, 0))
    assert "1.0 to 6.0 m/s, median 2.0, from /odom" in command("check", bag.write(tmp_path))[1]


def test_dark_repeated_and_unreadable_frames_are_all_named(report_of, tmp_path):
    for index, image in enumerate([noise(1), noise(1), noise(2), flat(3), flat(3), noise(3)]):
        save(tmp_path / f"f{index}.png", image)
    for name in ("f2b.png", "f9.jpg"):
        (tmp_path / name).write_text("not an image")
    report = report_of(tmp_path, status=2)
    assert (report["frames"], report["frames_read"]) == (8, 6)
    unknown, dark, repeated = report["warnings"]
    assert "Give --camera" in unknown
    assert dark == "Nearly black frames: 2, such as f3."
    assert repeated == "Frames that repeat the one before: 1, such as f1."
    assert ["f2b.png" in report["problems"][0], "f9.jpg" in report["problems"][1]] == [True, True]


def test_a_long_recording_is_sampled_unless_all_is_asked_for(report_of, tmp_path, monkeypatch):
    monkeypatch.setattr(check, "MAX_FRAMES_READ", 3)
    path = video(tmp_path / "a.mp4", [noise(seed) for seed in range(9)])
    assert report_of(path)["frames_read"] == 3
    assert report_of(path)["time"] == pytest.approx({"span_s": 0.8, "rate_hz": 10})
    assert report_of(path, "--all")["frames_read"] == 9


def test_a_labelled_folder_and_its_unit(report_of, tmp_path):
    codes = np.full((48, 64), 2000, np.uint16)
    codes[:12], codes[12, :2] = 0, (500, 4000)
    save(tmp_path / "rgb/1.png", noise())
    save(tmp_path / "depth/1.png", codes)
    ros_yaml(tmp_path / "camera.yaml")
    report = report_of(tmp_path, "--depth-scale", 1000)
    assert (report["depth_m"], report["depth_coverage"]) == ({"min": 0.5, "median": 2, "max": 4}, 0.75)
    assert report["warnings"] == []
    for options in ([], ["--depth-scale", 1], ["--depth-scale", 256]):
        (warning,) = report_of(tmp_path, *options)["warnings"]
        assert "2 m at 1000, 7.81 m at 256, 0.4 m at 5000" in warning
    save(tmp_path / "depth/1.png", flat(9)[..., 0])
    assert "8-bit" in report_of(tmp_path, status=2)["problems"][0]


def test_kitti_with_a_hand_placed_point(report_of, command, tmp_path):
    date, picture = tmp_path / "2011_09_26", tmp_path / "overlay.png"
    drive = date / "2011_09_26_drive_0001_sync"
    (drive / "velodyne_points/data").mkdir(parents=True)
    (date / "calib_velo_to_cam.txt").write_text("R: 0 -1 0 0 0 -1 1 0 0\nT: 0 0 0\n")
    (date / "calib_cam_to_cam.txt").write_text(
        "S_rect_02: 64 48\nR_rect_00: 1 0 0 0 1 0 0 0 1\nP_rect_02: 60 0 32 0 0 60 24 0 0 0 1 0\n"
    )
    for number in range(10):
        save(drive / f"image_02/data/{number:010d}.png", noise(number))
        np.float32([10, 2, -1, 0]).tofile(drive / f"velodyne_points/data/{number:010d}.bin")
    report = report_of(tmp_path, "--overlay", picture)
    assert (report["kind"], report["labelled_frames"], report["split"]["test"]) == ("KITTI raw", 10, 2)
    with Image.open(picture) as image:
        pixels = np.asarray(image)[:48]
    assert np.argwhere(np.ptp(pixels, axis=-1)).tolist() == [[30, 20]]  # 1 m down and 2 m left, at 10 m.
    assert pixels[30, 20].tolist() == colours.colourise(np.array([10.0]), 10)[0].tolist()
    assert "exists already" in command("check", tmp_path, "--overlay", picture)[2]

    (drive / "velodyne_points/data/0000000004.bin").write_bytes(b"cut")
    assert "0000000004.bin is not a KITTI scan" in report_of(drive, status=2)["problems"][0]


def test_virtual_kitti_leaves_sky_out(report_of, tmp_path):
    centimetres = np.full((48, 64), 1250, np.uint16)
    centimetres[:24] = 65535
    save(tmp_path / "Scene01/clone/frames/rgb/Camera_0/rgb_00000.jpg", noise())
    save(tmp_path / "Scene01/clone/frames/depth/Camera_0/depth_00000.png", centimetres)
    report = report_of(tmp_path)
    assert (report["kind"], report["depth_m"]["max"], report["depth_coverage"]) == (
        "Virtual KITTI",
        12.5,
        0.5,
    )


def test_an_overlay_needs_depth(command, tmp_path):
    status, _, message = command("check", save(tmp_path / "a.png", noise()), "--overlay", tmp_path / "o.png")
    assert (status, "no overlay" in message, (tmp_path / "o.png").exists()) == (2, True, False)


def test_real_lidar_read_as_millimetres_is_doubted(report_of, shared_data):
    def doubted(scale):
        return "unit may be wrong" in str(
            report_of(shared_data / "kitti_depth_annotated", "--depth-scale", scale)
        )

    assert (doubted(256), doubted(1000)) == (False, True)
