"""From LiDAR points to pixels."""

import numpy as np

from jdepth.types import Camera, Sample

_MIN_DEPTH_STEP = 1.1  # Between an occluder and what it hides.
_CELL_RAD = 0.007  # A little more than the step between a ring's returns.
_SEARCHED_CELLS = 8  # More than the gap between the rings of a 16-beam LiDAR.


def project(points_xyz: np.ndarray, projection: np.ndarray, height: int, width: int) -> np.ndarray:
    """[N, 3] points through a 3×4 matrix to the [M, 3] (column, row, depth) that fall in the image."""
    return project_numbered(points_xyz, projection, height, width)[0]


def project_numbered(
    points_xyz: np.ndarray, projection: np.ndarray, height: int, width: int
) -> tuple[np.ndarray, np.ndarray]:
    """`project`, and the [M] indices of the points that it kept."""
    with np.errstate(all="ignore"):  # Points that are not finite fail the comparisons.
        depth = _dot(points_xyz, projection[2])
        ahead = np.flatnonzero((depth > 0) & (depth < np.finfo(np.float32).max))
        points_xyz, depth = points_xyz.take(ahead, axis=0), depth.take(ahead)
        pixels = (_dot(points_xyz, row) / depth for row in projection[:2])
        projected = np.stack([*pixels, depth], axis=1, dtype=np.float32)
    kept = np.flatnonzero(is_inside(projected, height, width))
    return projected.take(kept, axis=0), ahead[kept]


def _dot(points_xyz: np.ndarray, row: np.ndarray) -> np.ndarray:
    """Written out, because BLAS would wake threads that then spin for longer than a frame lasts."""
    x, y, z = points_xyz.T
    return x * row[0] + y * row[1] + z * row[2] + row[3]


def seen_by(camera: Camera, scan: np.ndarray, lidar_to_camera: np.ndarray) -> np.ndarray:
    """[N, 3] metres in the LiDAR's axes to the [M, 3] (column, row, depth) that the camera can see."""
    points = project(scan, camera.matrix @ lidar_to_camera[:3], camera.height, camera.width)
    # Drivers write (0, 0, 0) for a beam that did not come back.
    at_origin = np.abs(points[:, 2] - lidar_to_camera[2, 3]) < 1e-6
    points = points.compress(~at_origin, axis=0)
    return points.compress(is_visible(points, lidar_to_camera[:3, 3], camera), axis=0)


def is_visible(points: np.ndarray, origins: np.ndarray, camera: Camera) -> np.ndarray:
    """[N] bool: false for returns that the LiDAR sees round an obstacle and the camera cannot.

    From one sensor's view to the other's, near things shift further than far ones. A return is hidden if a
    nearer one has moved across it. So nothing is removed where both look from the same spot.

    Args:
        points: [N, 3] column, row and depth, inside the image.
        origins: [3] or [N, 3] where the LiDAR stood, in the camera's axes.
    """
    cell = _CELL_RAD * camera.fx
    column, row, nearness = points[:, 0] / cell, points[:, 1] / cell, 1 / points[:, 2]
    x, y, z = np.transpose(origins)
    across = (camera.fx * x - (points[:, 0] - camera.cx) * z) / cell
    down = (camera.fy * y - (points[:, 1] - camera.cy) * z) / cell
    shift = np.hypot(across, down) + 1e-9  # In cells, of something at 1 m.
    margin = _SEARCHED_CELLS + 2
    width, height = (int(side / cell) + 2 * margin for side in (camera.width, camera.height))

    def cells(steps: int) -> np.ndarray:
        rows, columns = row + down * (steps / shift) + margin, column + across * (steps / shift) + margin
        return rows.astype(np.intp) * width + columns.astype(np.intp)

    nearest = np.zeros(height * width, np.float32)
    np.maximum.at(nearest, cells(0), nearness.astype(np.float32))
    hidden = np.zeros(len(points), bool)
    for steps in range(1, _SEARCHED_CELLS + 1):
        hidden |= nearest[cells(steps)] > np.maximum(_MIN_DEPTH_STEP * nearness, nearness + steps / shift)
    return ~hidden


def rings_by_order(points_xyz: np.ndarray) -> np.ndarray:
    """[N] ring numbers of a KITTI scan, which holds one ring after another, each starting straight ahead."""
    azimuth = np.arctan2(points_xyz[:, 1], points_xyz[:, 0])
    return np.concatenate([[0], np.cumsum((azimuth[:-1] < 0) & (azimuth[1:] >= 0))])


def from_depth_map(depth: np.ndarray, height: int, width: int) -> np.ndarray:
    """The finite readings of a map of the whole view, of any size, as points of an image of this size."""
    places = np.flatnonzero((depth > 0) & (depth < np.inf))
    rows, columns = np.divmod(places, depth.shape[1])
    columns, rows = (columns + 0.5) * (width / depth.shape[1]), (rows + 0.5) * (height / depth.shape[0])
    return np.column_stack([columns - 0.5, rows - 0.5, depth.ravel()[places]]).astype(np.float32)


def is_inside(points: np.ndarray, height: int, width: int) -> np.ndarray:
    column, row = np.rint(points[:, 0]), np.rint(points[:, 1])
    return (column >= 0) & (column < width) & (row >= 0) & (row < height)


def inside(points: np.ndarray, height: int, width: int) -> np.ndarray:
    return points.compress(is_inside(points, height, width), axis=0)


def moved(points: np.ndarray, transform: np.ndarray) -> np.ndarray:
    """The same readings after a 3×3 affine map of the pixels."""
    return np.column_stack([points[:, :2] @ transform[:2, :2].T + transform[:2, 2], points[:, 2]]).astype(
        np.float32
    )


def rasterise(points: np.ndarray, height: int, width: int) -> np.ndarray:
    """[H, W] metres, 0 without a reading. The nearest point wins a pixel."""
    points = inside(points, height, width)
    column, row = np.rint(points[:, :2]).astype(np.intp).T
    places, depth = row * width + column, np.zeros(height * width, np.float32)
    depth[places] = points[:, 2]
    np.minimum.at(depth, places, points[:, 2])
    return depth.reshape(height, width)


def depth_map(sample: Sample) -> np.ndarray:
    """The sample's label, dense or sparse, as [H, W] metres with 0 where there is no reading."""
    if sample.depth is not None:
        return sample.depth
    points = np.empty((0, 3), np.float32) if sample.points is None else sample.points
    return rasterise(points, sample.camera.height, sample.camera.width)
