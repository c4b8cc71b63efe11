import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from jdepth.geometry.lens import Lens, Undistortion, field_of_view_degrees
from jdepth.geometry.orientation import BY_EXIF
from jdepth.types import Camera
from tests.inputs import makers

CAMERA = Camera(150, 155, 101, 72, 150, 200)
LENSES = {
    "barrel": Lens(CAMERA, (-0.35, 0.15, 0.004, -0.003, -0.03)),
    "pincushion": Lens(CAMERA, (0.2, 0.05, 0.0, 0.002)),
    "rational": Lens(CAMERA, (0.5, -2.6, 0.001, -0.002, 1.5, 0.4, -2.4, 1.4)),
    "folding": Lens(CAMERA, (-0.3, 0.0, 0.0, 0.0, 0.0)),
    "fisheye": Lens(Camera(55, 55, 99, 76, 150, 200), (-0.01, 0.04, -0.04, 0.007), fisheye=True),
    "ideal fisheye": Lens(Camera(110, 110, 99, 76, 150, 200), (0, 0, 0, 0), fisheye=True),
}
every_lens = pytest.mark.parametrize("lens", LENSES.values(), ids=LENSES)


def opencv_pixels(lens, rays):
    project = cv2.fisheye.projectPoints if lens.fisheye else cv2.projectPoints
    points = np.column_stack([rays, np.ones(len(rays))])[:, None]
    return project(points, np.zeros(3), np.zeros(3), lens.camera.matrix, np.array(lens.distortion, float))[0][
        :, 0
    ]


def view_rays(camera):
    rows, columns = np.indices((camera.height, camera.width)).reshape(2, -1)
    return np.column_stack([(columns - camera.cx) / camera.fx, (rows - camera.cy) / camera.fy])


@every_lens
def test_projection_and_its_inverse_agree_with_opencv(lens):
    rays = view_rays(Undistortion(lens).camera)[::7]
    pixels = opencv_pixels(lens, rays)
    np.testing.assert_allclose(lens.pixels(rays), pixels, atol=1e-6)
    np.testing.assert_allclose(lens.rays(pixels), rays, atol=1e-4)


@every_lens
def test_the_view_is_large_and_has_no_empty_border(lens):
    view = Undistortion(lens)
    pixels = opencv_pixels(lens, view_rays(view.camera))
    assert (pixels > -0.5).all()
    assert (pixels < (199.5, 149.5)).all()
    assert view.restore(np.ones((view.camera.height, view.camera.width), np.float32)).mean() > 0.3
    assert max(field_of_view_degrees(view.camera)) < 121


@every_lens
def test_undistorted_pixels_come_from_where_opencv_projects_them(lens):
    view = Undistortion(lens)
    coordinates = np.dstack(np.meshgrid(np.arange(200), np.arange(150))).astype(np.float32)
    expected = opencv_pixels(lens, view_rays(view.camera))
    np.testing.assert_allclose(view.image(coordinates).reshape(-1, 2), expected, atol=0.05)


@every_lens
def test_depth_of_a_slanted_wall_returns_to_the_lens_pixels(lens):
    view = Undistortion(lens)
    rays = view_rays(view.camera)
    wall = (10 / (1 + 0.2 * rays[:, 0] - 0.1 * rays[:, 1])).astype(np.float32)
    restored = view.restore(wall.reshape(view.camera.height, view.camera.width))
    columns, rows = np.rint(opencv_pixels(lens, rays)).astype(int).T
    found = restored[rows, columns]
    assert restored.shape == (150, 200)
    assert (found > 0).mean() > 0.97
    errors = np.abs(found / wall - 1)[found > 0]
    assert errors.mean() < 0.005
    assert errors.max() < 0.05  # In the corners, one pixel of a fisheye spans several of the view.


def test_pixels_outside_the_view_have_no_reading():
    view = Undistortion(LENSES["fisheye"])
    restored = view.restore(np.ones((view.camera.height, view.camera.width), np.float32))
    assert restored[76, [0, 40, 43, 99, 155, 158, 199]].tolist() == [
        0,
        0,
        1,
        1,
        1,
        0,
        0,
    ]  # 60° is 58 pixels out.


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_turn_moves_pixels_as_pillow_does_and_the_lens_with_them(orientation, tmp_path):
    lens, turn = LENSES["barrel"], BY_EXIF[orientation]
    stored = makers.noise(size_hw=(150, 200))
    with Image.open(makers.save(tmp_path / "a.png", stored, orientation)) as image:
        np.testing.assert_array_equal(turn.apply(stored), ImageOps.exif_transpose(image))

    # Whichever way up, a pixel looks the same angle away from the axis.
    def off_axis(lens):
        grid = np.dstack(np.meshgrid(np.arange(lens.camera.width), np.arange(lens.camera.height)))
        return np.linalg.norm(lens.rays(grid), axis=-1)

    np.testing.assert_allclose(off_axis(lens.turned(turn)), turn.apply(off_axis(lens)), atol=1e-9)


def test_the_maps_of_a_large_image_are_within_a_hundredth_of_a_pixel():
    lens = Lens(Camera(900, 900, 640, 355, 720, 1280), (-0.3, 0.1, 0.002, -0.001, 0.0))
    moving = Undistortion(lens)
    view = moving.camera
    expected = cv2.initUndistortRectifyMap(
        lens.camera.matrix,
        np.array(lens.distortion),
        None,
        view.matrix,
        (view.width, view.height),
        cv2.CV_32FC1,
    )
    np.testing.assert_allclose(moving._to_lens, expected, atol=0.01)
