"""Lens distortion, and the pinhole view that removes it.

A ray is (x / z, y / z). The distortion models and the order of their coefficients are OpenCV's. They are
inverted here because OpenCV's inverse gives wrong rays, unflagged, where a polynomial folds back.
"""

import dataclasses
import functools
import math
from collections.abc import Callable

import cv2
import numpy as np
from numpy.polynomial.polynomial import polyval

from jdepth.errors import UserError
from jdepth.geometry import lidar
from jdepth.geometry.orientation import Turn
from jdepth.types import Camera

MAX_VIEW_DEGREES = 120  # Along each axis. A wider pinhole image is mostly stretched margin.
_MAX_RAY_DEGREES = 85
_PINHOLE_DEGREES, _FISHEYE_DEGREES = (1, 150), (20, 300)
_GRID_CELLS = 400  # Along the longer side. A lens bends too gently for more to matter.


@dataclasses.dataclass(frozen=True)
class Lens:
    """A camera with its distortion.

    Attributes:
        distortion: k1, k2, p1, p2, k3, k4, k5, k6; for a fisheye, k1 to k4. Empty for a perfect pinhole.
    """

    camera: Camera
    distortion: tuple[float, ...] = ()
    fisheye: bool = False

    @property
    def distorts(self) -> bool:
        return self.fisheye or any(self.distortion)

    def turned(self, turn: Turn) -> "Lens":
        fx, fy, cx, cy, height, width = dataclasses.astuple(self.camera)
        p1, p2 = self._tangential
        if turn.transpose:
            fx, fy, cx, cy, height, width, p1, p2 = fy, fx, cy, cx, width, height, p2, p1
        if turn.mirror_x:
            cx, p2 = width - 1 - cx, -p2
        if turn.mirror_y:
            cy, p1 = height - 1 - cy, -p1
        distortion = (*self.distortion[:2], p1, p2, *self.distortion[4:]) if p1 or p2 else self.distortion
        return Lens(Camera(fx, fy, cx, cy, height, width), distortion, self.fisheye)

    def pixels(self, rays: np.ndarray) -> np.ndarray:
        """[..., 2] rays to the columns and rows at which they are seen."""
        radius = np.maximum(np.linalg.norm(rays, axis=-1, keepdims=True), 1e-12)
        bent = rays * (self._bent_radius(radius) / radius) + self._decentring(rays)
        return bent * (self.camera.fx, self.camera.fy) + (self.camera.cx, self.camera.cy)

    def rays(self, pixels: np.ndarray) -> np.ndarray:
        """The inverse of `pixels`. Beyond the model's reach, rays stop at `max_radius`."""
        bent = (pixels - (self.camera.cx, self.camera.cy)) / (self.camera.fx, self.camera.fy)
        radii, bent_radii = self._profile
        rays = np.zeros_like(bent)
        for _ in range(8 if any(self._tangential) else 1):
            radial = bent - self._decentring(rays)
            radius = np.maximum(np.linalg.norm(radial, axis=-1, keepdims=True), 1e-12)
            rays = radial * (np.interp(radius, bent_radii, radii) / radius)
        return rays

    @property
    def max_radius(self) -> float:
        """The longest ray for which the model still maps one ray to one pixel."""
        return float(self._profile[0][-1])

    @property
    def _tangential(self) -> tuple[float, ...]:
        return self.distortion[2:4] if self.distortion and not self.fisheye else (0.0, 0.0)

    @functools.cached_property
    def _profile(self) -> tuple[np.ndarray, np.ndarray]:
        radii = np.tan(np.linspace(0, math.radians(_MAX_RAY_DEGREES), 4096))
        bent = self._bent_radius(radii)
        end = 1 + int(np.argmin(np.append(np.diff(bent) > 0, False)))
        return radii[:end], bent[:end]

    def _bent_radius(self, radius: np.ndarray) -> np.ndarray:
        if self.fisheye:
            angle = np.arctan(radius)
            return angle * polyval(angle**2, (1, *self.distortion))
        above, below = (1, *self.distortion[:2], *self.distortion[4:5]), (1, *self.distortion[5:])
        return radius * polyval(radius**2, above) / polyval(radius**2, below)

    def _decentring(self, rays: np.ndarray) -> np.ndarray:
        shift = np.array(self._tangential[::-1])
        return (rays**2).sum(axis=-1, keepdims=True) * shift + 2 * rays * (rays @ shift)[..., None]


class Undistortion:
    """Moves pictures and depth between a lens's own pixels and a pinhole `camera` with no empty border.

    The optical axis stays where it is, so z-depth has the same value on both sides.
    """

    def __init__(self, lens: Lens) -> None:
        self.lens = lens
        self.camera = _pinhole_view(lens) if lens.distorts else lens.camera

    def image(self, image: np.ndarray) -> np.ndarray:
        return self._undistort(image, cv2.INTER_LINEAR)

    def depth(self, depth: np.ndarray) -> np.ndarray:
        return self._undistort(depth, cv2.INTER_NEAREST)  # Blending would invent surfaces at every edge.

    def points(self, points: np.ndarray) -> np.ndarray:
        """[N, 3] column, row and depth in the lens's pixels, to those that the view holds."""
        if not self.lens.distorts:
            return points
        moved = np.column_stack([self._view_pixels(points[:, :2]), points[:, 2]]).astype(np.float32)
        return lidar.inside(moved, self.camera.height, self.camera.width)

    def restore(self, depth: np.ndarray) -> np.ndarray:
        """The view's depth at the lens's own pixels. Those that the view leaves out get 0: no reading."""
        if not self.lens.distorts:
            return depth
        return _remap(depth, self._to_view, cv2.INTER_NEAREST, cv2.BORDER_CONSTANT)

    def _undistort(self, array: np.ndarray, interpolation: int) -> np.ndarray:
        if not self.lens.distorts:
            return array
        return _remap(array, self._to_lens, interpolation, cv2.BORDER_REPLICATE)

    def _view_pixels(self, pixels: np.ndarray) -> np.ndarray:
        view = self.camera
        return self.lens.rays(pixels) * (view.fx, view.fy) + (view.cx, view.cy)

    @functools.cached_property
    def _to_lens(self) -> np.ndarray:
        view = self.camera
        return _map(view, lambda pixels: self.lens.pixels((pixels - (view.cx, view.cy)) / (view.fx, view.fy)))

    @functools.cached_property
    def _to_view(self) -> np.ndarray:
        return _map(self.lens.camera, self._view_pixels)


@functools.lru_cache(maxsize=4)
def undistortion(lens: Lens) -> Undistortion:
    """Frames from one lens share its maps."""
    return Undistortion(lens)


def check_focal_length(lens: Lens, subject: str) -> None:
    camera = lens.camera
    least, most = _FISHEYE_DEGREES if lens.fisheye else _PINHOLE_DEGREES
    if camera.fx > 0 and camera.fy > 0:
        extent = max(camera.width / camera.fx, camera.height / camera.fy)
        if least <= math.degrees(extent if lens.fisheye else 2 * math.atan(extent / 2)) <= most:
            return
    raise UserError(
        f"{subject} has focal lengths {camera.fx:g} and {camera.fy:g} at {camera.width}×{camera.height}, "
        "for an implausible field of view. They must be in pixels, not millimetres: "
        "mm × image width / sensor width."
    )


def field_of_view_degrees(camera: Camera) -> tuple[float, float]:
    """Across and down."""

    def angle(centre: float, size: int, focal: float) -> float:
        return math.degrees(math.atan((centre + 0.5) / focal) + math.atan((size - 0.5 - centre) / focal))

    return angle(camera.cx, camera.width, camera.fx), angle(camera.cy, camera.height, camera.fy)


def _pinhole_view(lens: Lens) -> Camera:
    source = lens.camera
    last_pixel = np.array([source.width - 1, source.height - 1])
    left, right, top, bottom = lens.rays(_edges(np.zeros(2), last_pixel))
    limit = math.tan(math.radians(MAX_VIEW_DEGREES / 2))
    low = np.clip([left[:, 0].max(), top[:, 1].max()], -limit, 0)
    high = np.clip([right[:, 0].min(), bottom[:, 1].min()], 0, limit)
    # The margin keeps rays that stopped at `max_radius` out of the view.
    while True:
        rays = _edges(low, high)
        seen = np.abs(lens.pixels(rays) - last_pixel / 2) <= last_pixel / 2 + 0.01
        if seen.all() and np.linalg.norm(rays, axis=-1).max() <= 0.98 * lens.max_radius:
            break
        low, high = 0.99 * low, 0.99 * high
        if not (high - low).max() > 1e-3:
            break
    focal = np.array([source.fx, source.fy])
    growth = np.prod((high - low) * focal) / (source.width * source.height)
    focal = focal / math.sqrt(max(growth, 1))  # The view has no more pixels than the input.
    width, height = (np.floor((high - low) * focal).astype(int) + 1).tolist()
    (fx, fy), (cx, cy) = focal.tolist(), (-low * focal).tolist()
    return Camera(fx, fy, cx, cy, height, width)


def _edges(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """[4, N, 2] points along a rectangle's left, right, top and bottom."""
    (x0, y0), (x1, y1) = low, high
    starts, ends = [(x0, y0), (x1, y0), (x0, y0), (x0, y1)], [(x0, y1), (x1, y1), (x1, y0), (x1, y1)]
    return np.linspace(starts, ends, 129, axis=1)


def _map(camera: Camera, move: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """[2, H, W] the column and the row to which `move` takes each pixel. It is interpolated from a grid."""
    step = 1 + max(camera.height, camera.width) // _GRID_CELLS
    axes = ((np.arange(-1, side // step + 2) + 0.5) * step - 0.5 for side in (camera.width, camera.height))
    moved = move(np.stack(np.meshgrid(*axes), axis=-1)).astype(np.float32)
    planes = (cv2.resize(moved[..., axis], None, fx=step, fy=step) for axis in (0, 1))
    return np.stack([plane[step : step + camera.height, step : step + camera.width] for plane in planes])


def _remap(array: np.ndarray, sources: np.ndarray, interpolation: int, border: int) -> np.ndarray:
    columns, rows = sources
    return cv2.remap(np.ascontiguousarray(array), columns, rows, interpolation, borderMode=border)
