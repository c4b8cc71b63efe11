"""Eigen's protocol on a KITTI drive in PyTorch, at both scalings: WIDTH HEIGHT_PX WIDTH_PX DRIVE."""

import sys
from pathlib import Path

import cv2
import numpy as np

from benchmarks.peers.predict import MAX_DEPTH_M, Network, ahead

GARG_CROP = (0.40810811, 0.99189189, 0.03594771, 0.96405229)


def read_projection(date: Path) -> np.ndarray:
    lines = (line.split(":") for path in date.glob("calib_*.txt") for line in path.read_text().splitlines())
    entries = {name: np.array(values.split(), float) for name, values in lines}
    mount = np.column_stack([entries["R"].reshape(3, 3), entries["T"]])
    return entries["P_rect_02"].reshape(3, 4) @ np.vstack(
        [entries["R_rect_00"].reshape(3, 3) @ mount, [0, 0, 0, 1]]
    )


def errors(predicted: np.ndarray, truth: np.ndarray) -> list[float]:
    predicted = predicted.clip(1e-3, MAX_DEPTH_M)
    ratio, error = np.maximum(predicted / truth, truth / predicted), np.abs(predicted - truth)
    means = [
        np.mean(values) for values in (error / truth, error**2 / truth, *(ratio < 1.25**n for n in (1, 2, 3)))
    ]
    return [*means, np.sqrt(np.mean(error**2)), np.sqrt(np.mean(np.log(ratio) ** 2))]


def main() -> None:
    network, drive = Network(*sys.argv[1:4]), Path(sys.argv[4])
    projection = read_projection(drive.parent).astype(np.float32)

    def read(path: Path) -> tuple[np.ndarray, np.ndarray]:
        image = np.asarray(cv2.imread(str(path)))
        scan = np.fromfile(drive / f"velodyne_points/data/{path.stem}.bin", np.float32).reshape(-1, 4)
        projected = cv2.transform(scan[None], np.insert(projection, 3, 0, axis=1))[0]  # BLAS would spin.
        u, v, z = projected[projected[:, 2] > 0].T
        (height, width), columns, rows = (
            image.shape[:2],
            np.rint(u / z).astype(int),
            np.rint(v / z).astype(int),
        )
        inside = (columns >= 0) & (columns < width) & (rows >= 0) & (rows < height)
        truth = np.full(height * width, np.inf, np.float32)
        np.minimum.at(truth, (rows * width + columns)[inside], z[inside])
        return network.shrink(image), truth.reshape(height, width)

    scores = []
    for small, truth in ahead(read, sorted((drive / "image_02/data").iterdir())):
        top, bottom, left, right = (np.array(GARG_CROP) * np.repeat(truth.shape, 2)).astype(int)
        depth, truth = (
            one[top:bottom, left:right] for one in (cv2.resize(network(small), truth.shape[::-1]), truth)
        )
        mask = truth < MAX_DEPTH_M
        depth, truth = depth[mask], truth[mask]
        scores.append([errors(depth, truth), errors(depth * np.median(truth) / np.median(depth), truth)])
    print(np.mean(scores, axis=0))


if __name__ == "__main__":
    main()
