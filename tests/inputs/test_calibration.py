import json

import cv2
import numpy as np
import pytest

from jdepth.data import extrinsics
from jdepth.data.calibration import read_calibration
from jdepth.errors import UserError
from jdepth.geometry.lens import Lens
from jdepth.geometry.orientation import BY_EXIF
from jdepth.types import Camera
from tests.inputs.makers import BARREL, MATRIX, ros_yaml

CAMERA = Camera(60, 62, 31, 24.5, 48, 64)


@pytest.fixture
def lens_of(tmp_path):
    def read(text, name="camera.txt", size_hw=(48, 64)):
        (tmp_path / name).write_bytes(text.encode())
        return read_calibration(tmp_path / name).lens(size_hw)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "60 0 31\n0 62 24.5\n0 0 1",
        "60,0;0;31\n0;6,2E+01;24,5\n0;0;1",
        '60,0,31\n0,62,"24,5"\n0,0,1',
        "60,0,31;0,62,24.5;0,0,1",
        "\ufeffFront camera: K\r\n\r\n60;0;31;\r\n0;62;24.5;\r\n;;;\r\n0;0;1;\r\n",
        "Camera: front\nDate: Monday\n60,0,31\n0,62,24.5\n0,0,1",
        "# 64 48\n 6.0e+001\t 0\t 3.1e+001\t\n 0\t 62\t 24.5\t\n 0\t 0\t 1\t\n",
        "[[60.  0. 31. ]\n [ 0. 62. 24.5]\n [ 0.  0.  1. ]]",
        "K = [60, 0, 31; 0, 62, 24.5; 0, 0, 1]",
        "60 0 31 0\n0 62 24.5 0\n0 0 1 0\n0 0 0 1",
        "P0: 1 0 0 0 0 1 0 0 0 0 1 0\nP2: 60 0 31 4.5 0 62 24.5 0.2 0 0 1 0.003\n",
    ],
)
def test_a_matrix_as_text(lens_of, text):
    assert lens_of(text) == Lens(CAMERA)


@pytest.mark.parametrize(
    "text",
    [
        f'height: 48\nwidth: 64\ndistortion_model: "plumb_bob"\nD: {BARREL}\nK: {MATRIX}\n---\n',
        json.dumps({"mtx": np.reshape(MATRIX, (3, 3)).tolist(), "dist": [BARREL]}, indent="\t"),
        json.dumps({"CameraMatrix": MATRIX, "distCoeffs": BARREL, "image_size": [64, 48]}),
    ],
)
def test_other_spellings_of_yaml(lens_of, text):
    assert lens_of(text, "camera.YML") == Lens(CAMERA, tuple(BARREL))


def test_ros_yaml(tmp_path):
    assert read_calibration(ros_yaml(tmp_path / "a.yaml", distortion=BARREL)).lens((48, 64)) == Lens(
        CAMERA, tuple(BARREL)
    )
    fisheye = read_calibration(ros_yaml(tmp_path / "a.yaml", distortion=BARREL[:4], model="equidistant"))
    assert fisheye.lens((48, 64)) == Lens(CAMERA, tuple(BARREL[:4]), fisheye=True)


def test_yaml_as_opencv_writes_it(tmp_path):
    storage = cv2.FileStorage(str(tmp_path / "a.yml"), cv2.FILE_STORAGE_WRITE)
    storage.write("calibration_time", "Mon 12:00:00")
    storage.write("image_width", 64)
    storage.write("image_height", 48)
    storage.write("camera_matrix", np.reshape(MATRIX, (3, 3)))
    storage.write("distortion_coefficients", np.array([*BARREL, *[0] * 9]))
    storage.release()
    assert read_calibration(tmp_path / "a.yml").lens((48, 64)) == Lens(CAMERA, (*BARREL, 0, 0, 0))


def test_yaml_without_a_matrix_is_refused(lens_of):
    with pytest.raises(UserError, match="no camera_matrix"):
        lens_of("cam0:\n  intrinsics: [60, 62, 31, 24]\n", "camchain.yaml")


def test_yaml_tags_build_nothing(lens_of, tmp_path):
    text = f"x: !!python/object/apply:os.mkdir ['{tmp_path}/made']\ncamera_matrix: {MATRIX}\n"
    assert lens_of(text, "a.yaml") == Lens(CAMERA)
    assert not (tmp_path / "made").exists()


def test_another_resolution_of_the_same_shape_is_rescaled(tmp_path):
    lens = read_calibration(ros_yaml(tmp_path / "a.yaml")).lens((96, 128))
    assert lens.camera == Camera(120, 124, 62.5, 49.5, 96, 128)


def test_a_calibration_may_be_of_the_stored_or_the_upright_pixels(tmp_path):
    upright = Camera(62, 60, 22.5, 31, 64, 48)
    stored = read_calibration(ros_yaml(tmp_path / "a.yaml"))
    assert stored.lens((64, 48), BY_EXIF[6]).camera == upright
    portrait = read_calibration(
        ros_yaml(tmp_path / "a.yaml", upright.matrix.ravel().tolist(), size_hw=(64, 48))
    )
    assert portrait.lens((64, 48), BY_EXIF[6]).camera == upright


def test_kitti_cameras_are_chosen_by_image_size(shared_data):
    path = shared_data / "kitti_raw/2011_09_26/calib_cam_to_cam.txt"
    left = read_calibration(path)
    assert left.lens((375, 1242)) == Lens(Camera(721.5377, 721.5377, 609.5593, 172.854, 375, 1242))
    assert left.lens((188, 621)).camera.fx == pytest.approx(721.5377 / 2)
    raw = left.lens((512, 1392))
    assert (raw.camera.fx, raw.distortion[0]) == (959.791, -0.3691481)
    assert read_calibration(path, kitti_camera=3).lens((512, 1392)).camera.fx == 903.7596
    with pytest.raises(UserError, match="1242×375 or 1392×512 images, but the image is 1224×370"):
        left.lens((370, 1224))  # Another day's camera.


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"size_hw": (36, 64)}, "is for 64×36 images, but the image is 64×48"),
        ({"size_hw": (0, 0)}, "image size of 0×0"),
        ({"matrix": [4, 0, 31, 0, 4, 24, 0, 0, 1]}, "not millimetres"),
        ({"matrix": [60000, 0, 31, 0, 60000, 24, 0, 0, 1]}, "implausible field of view"),
        ({"matrix": [60, 0, 310, 0, 60, 24, 0, 0, 1]}, "outside the image"),
        ({"matrix": [60, 0, 0, 0, 60, 0, 31, 24, 1]}, "transposed"),
        ({"matrix": [0] * 9}, "must be positive"),
        ({"matrix": MATRIX[:8]}, "needs 9 finite numbers for camera_matrix"),
        ({"matrix": [float("nan"), *MATRIX[1:]]}, "finite numbers"),
        ({"model": "double_sphere"}, "'double_sphere', which is not supported"),
        ({"model": "equidistant", "distortion": [0.1] * 5}, "a fisheye has k1 to k4"),
        ({"model": "", "distortion": BARREL[:4]}, "a fisheye or an ordinary lens"),
        ({"distortion": [0.01] * 12}, "thin-prism"),
        ({"distortion": [1e300, -1e300, 1e300, 0, 0]}, "implausible numbers for the distortion"),
        ({"distortion": [-30, 0, 0, 0, 0]}, "folds the image"),
    ],
)
def test_a_wrong_yaml_is_refused_with_its_cause(tmp_path, changes, cause):
    with pytest.raises(UserError, match=cause) as raised:
        read_calibration(ros_yaml(tmp_path / "front.yaml", **changes)).lens((48, 64))
    assert "front.yaml" in str(raised.value)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no rows of numbers"),
        ("60,0,31\n0,62,24,5\n0,0,1", "rows of 3, 4, 3 numbers"),
        ("1.060,5;0;31\n0;62;24\n0;0;1", "rows of 4, 3, 3 numbers"),
        ("fx 0 31\n0 62 24\n0 0 1", "line 1"),
        ("60 0 31\n0 fy 24\n0 0 1", "line 2"),
        ("600 0 320\n0 600 240\n0 0 1", r"centre at \(320, 240\), but the image is 64×48"),
        ("D: -0.3 0.1 0 0 0\n60 0 31\n0 62 24\n0 0 1", "line 1"),
        ("width: 64\nK: [1, 2\n", "not valid YAML"),
        ("P_rect_00: 1 2 3", "no line P_rect_02"),
        pytest.param("0 " * (1 << 20), "larger than the limit", id="huge"),
    ],
)
def test_a_wrong_text_is_refused_with_its_cause(lens_of, text, cause):
    with pytest.raises(UserError, match=cause):
        lens_of(text)


@pytest.mark.parametrize(
    "text", ["0,(1),0,0.06\n0,0,(1),(0.08)\n1,0,0,0", "0;-1;0;0,06\n0;0;-1;-0,08\n1;0;0;0\n0;0;0;1"]
)
def test_a_mount_as_a_spreadsheet_shows_it(tmp_path, text):
    (tmp_path / "a.csv").write_text(text)
    assert extrinsics.read(tmp_path / "a.csv")[:2].tolist() == [[0, -1, 0, 0.06], [0, 0, -1, -0.08]]
