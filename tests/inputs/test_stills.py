import numpy as np
import pytest
from PIL import Image

from jdepth.data import images
from jdepth.data.recording import open_recording
from jdepth.errors import UserError
from jdepth.types import Camera
from tests.inputs.makers import BARREL, flat, noise, ros_yaml, save


def names(path):
    return [frame.name for frame in open_recording(path).frames()]


def test_a_folder_is_read_in_natural_order_without_clutter(tmp_path):
    for name, size_hw in (("frame10.PNG", (20, 30)), ("frame2.jpg", (48, 64)), ("frame1.bmp", (5, 7))):
        save(tmp_path / name, flat(100, size_hw))
    for name in (".DS_Store", "._frame2.jpg", "notes.txt"):
        (tmp_path / name).write_bytes(b"\0")
    recording = open_recording(tmp_path)
    found = [(frame.index, frame.name, frame.image.shape[0], frame.camera) for frame in recording.frames()]
    assert found == [(0, "frame1", 5, None), (1, "frame2", 48, None), (2, "frame10", 20, None)]
    assert (recording.kind, recording.calibrated) == ("folder", False)


def test_names_that_are_time_stamps_give_order_and_time(tmp_path):
    for stem in ("1305031102.5", "1305031102.25", "1305031103.0"):
        save(tmp_path / f"{stem}.png", flat(0))
    assert [frame.time_s for frame in open_recording(tmp_path).frames()] == [0, 0.25, 0.75]


@pytest.mark.parametrize("mode", ["L", "LA", "P", "RGBA", "CMYK", "I;16"])
def test_every_kind_of_pixel_becomes_rgb(mode, tmp_path):
    grey = Image.fromarray(flat(102))
    image = Image.fromarray(np.full((48, 64), 102 * 257, np.uint16)) if mode == "I;16" else grey.convert(mode)
    image.save(tmp_path / "a.TIF")
    np.testing.assert_array_equal(
        next(open_recording(tmp_path / "a.TIF").frames()).image, flat(102), strict=True
    )


def test_frames_not_asked_for_are_not_read(tmp_path):
    for index in (0, 2):
        save(tmp_path / f"{index}.png", noise(index))
    (tmp_path / "1.png").write_bytes((tmp_path / "0.png").read_bytes()[:500])
    recording = open_recording(tmp_path)
    assert [frame.index for frame in recording.frames(np.array([2, 0, 2]))] == [0, 2]
    with pytest.raises(UserError, match=r"Cannot read the image .*1\.png"):
        list(recording.frames())
    with pytest.raises(IndexError):
        recording.frames([3])


def test_depth_files_are_never_opened(tmp_path, monkeypatch):
    colour = [save(tmp_path / name, noise()) for name in ("a.color.png", "depth_cam_rgb_1.png", "c.png")]
    for name in ("a.depth.png", "syncDepth1.png", "c_disp.png", "aligned_depth_to_color_1.png"):
        save(tmp_path / name, np.ones((48, 64), np.uint16))
    seen, real_open = set(), Image.open
    monkeypatch.setattr(Image, "open", lambda path, **more: seen.add(path) or real_open(path, **more))
    assert names(tmp_path) == ["a.color", "c", "depth_cam_rgb_1"]
    assert seen == set(colour)


@pytest.mark.parametrize(
    ("folder", "expected"),
    [
        ("7scenes", ["frame-000150.color", "frame-000175.color", "frame-000199.color"]),
        ("nyu/millimetres", ["rgb_00000", "rgb_00050"]),
        ("nyu/over_5000", ["000464"]),
        ("nyu/relative_8bit", ["00000"]),
        ("kitti_depth_annotated", ["0000000005"]),
    ],
)
def test_real_folders_yield_only_their_colour_images(shared_data, folder, expected):
    frames = list(open_recording(shared_data / folder).frames())
    assert [frame.name for frame in frames] == expected
    assert all((frame.image[..., 0] != frame.image[..., 2]).any() for frame in frames)


def test_a_kitti_drive_has_its_camera_times_and_speed(shared_data):
    recording = open_recording(shared_data / "kitti_raw/2011_09_26/2011_09_26_drive_0005_sync")
    first, second = recording.frames([0, 1])
    assert (len(recording), first.camera.fx) == (154, 721.5377)
    assert second.time_s == pytest.approx(32.449188864 - 32.345808896, abs=1e-6)
    assert first.speed_m_s == pytest.approx(np.hypot(3.3256, 1.1384), abs=1e-3)  # North and east.


def test_kitti_times_go_by_frame_number(tmp_path):
    for number in (1, 3):
        save(tmp_path / f"image_02/data/{number:010d}.png", flat(0))
    stamps = tmp_path / "image_02/timestamps.txt"
    stamps.write_text("".join(f"2011-09-26 13:04:3{second}.500000000\n" for second in (0, 1, 2, 5)))
    assert [(frame.time_s, frame.speed_m_s) for frame in open_recording(tmp_path).frames()] == [
        (0, None),
        (4, None),
    ]
    stamps.write_text("2011-09-26 13:04:30.5\n")
    with pytest.raises(UserError, match="line 2, has no time"):
        open_recording(tmp_path)


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif"])
def test_exif_turns_image_and_camera_together(tmp_path, suffix):
    stored = flat(0)
    stored[10, 31] = 255  # 14.5 pixels above the centre, which is to its right after a clockwise turn.
    recording = open_recording(
        save(tmp_path / f"a.{suffix}", stored, orientation=6), ros_yaml(tmp_path / "c.yaml")
    )
    (frame,) = recording.frames()
    assert frame.camera == Camera(62, 60, 22.5, 31, 64, 48)
    assert np.argwhere(frame.image[..., 0] > 100).tolist() == [[31, 22.5 + 14.5]]


def test_exif_focal_length_stands_in_for_a_calibration(tmp_path):
    save(tmp_path / "a.jpg", flat(9, (48, 72)), orientation=8, focal_35mm=26)  # Two pixels to a millimetre.
    recording = open_recording(tmp_path)
    camera = next(recording.frames()).camera
    assert (camera.fx, camera.cx, camera.cy) == pytest.approx((52, 23.5, 35.5))
    assert recording.calibrated
    assert "EXIF" in recording.camera_origin
    save(tmp_path / "b.jpg", flat(9))
    assert not open_recording(tmp_path).calibrated


def test_one_calibration_in_the_folder_is_used_and_two_are_not(tmp_path):
    save(tmp_path / "a.png", noise())
    ros_yaml(tmp_path / "camera.yaml", distortion=BARREL)
    recording = open_recording(tmp_path)
    (frame,) = recording.frames()
    assert "camera.yaml (found with the images)" in recording.camera_origin
    assert frame.image.shape[:2] == (frame.camera.height, frame.camera.width) != (48, 64)
    ros_yaml(tmp_path / "calib_old.yaml")
    assert not open_recording(tmp_path).calibrated
    assert "choose with --camera" in open_recording(tmp_path).camera_origin


def test_the_fingerprint_follows_frames_and_calibration(tmp_path):
    folder, camera = tmp_path / "frames", ros_yaml(tmp_path / "c.yaml")
    save(folder / "a.png", flat(0))
    prints = [open_recording(folder).fingerprint, open_recording(folder, camera).fingerprint]
    prints.append(open_recording(folder, ros_yaml(camera, distortion=BARREL)).fingerprint)
    save(folder / "a.png", noise())
    prints.append(open_recording(folder).fingerprint)
    assert len(set(prints)) == 4
    assert open_recording(folder).fingerprint == prints[-1]


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        ([], "no images"),
        (["depth_1.png"], "only depth images"),
        (["a.GIF"], "format that is not read"),
        (["a.png", "A.jpg"], "have one name"),
        (["left_images/a.png", "right_images/a.png"], "several folders"),
    ],
)
def test_an_unusable_folder_is_refused(tmp_path, contents, cause):
    for name in contents:
        save(tmp_path / name, flat(0))
    with pytest.raises(UserError, match=cause):
        open_recording(tmp_path)


def test_other_mistakes(tmp_path, monkeypatch):
    image = save(tmp_path / "a.png", flat(0))
    with pytest.raises(UserError, match="does not exist"):
        open_recording(tmp_path / "b.png")
    with pytest.raises(UserError, match="not a ROS bag"):
        open_recording(image, topic="/camera")
    with pytest.raises(UserError, match="not named like an image"):
        open_recording(ros_yaml(tmp_path / "c.yaml"))
    monkeypatch.setattr(images, "MAX_PIXELS", 100)
    with pytest.raises(UserError, match="more than 100 pixels"):
        list(open_recording(image).frames())
