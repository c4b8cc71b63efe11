"""The paper's augmentation of Virtual KITTI 2 in a DataLoader, with OpenCV and one warp: ROOT BATCHES."""

import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import torch
from torch.utils import data

from benchmarks.table import report

BATCH_SIZE, MAX_DEPTH_M = 8, 80
LUMA = np.array([0.299, 0.587, 0.114])


class Frames(data.Dataset):
    def __init__(self, root: Path, size_hw: tuple[int, int]) -> None:
        self.rows, self.columns = size_hw
        self.pairs = list(zip(sorted(root.rglob("rgb_*")), sorted(root.rglob("depth_*")), strict=True))

    def __len__(self) -> int:
        return len(self.pairs)

    def __getitem__(self, index: int) -> dict[str, np.ndarray]:
        image, depth_cm = (
            np.asarray(cv2.imread(str(path), cv2.IMREAD_UNCHANGED)) for path in self.pairs[index]
        )
        rng, (height, width) = np.random.default_rng(), depth_cm.shape
        zoom = rng.uniform(1, 1.5)
        matrix = cv2.getRotationMatrix2D((width / 2, height / 2), rng.uniform(-5, 5), zoom)
        matrix[:, 2] -= (width / 2, height / 2)
        matrix *= [[rng.choice([-1, 1]) * self.columns / (height * 728 / 300)], [self.rows / height]]
        matrix[:, 2] += (self.columns / 2, self.rows / 2)
        image, depth_cm = (
            cv2.warpAffine(one, matrix, (self.columns, self.rows), flags=cv2.INTER_NEAREST)
            for one in (image, depth_cm)
        )
        brightness, contrast, saturation = rng.uniform(0.6, 1.4, 3)
        mixing = (saturation * np.eye(3) + (1 - saturation) * LUMA) * brightness * contrast
        offset = (1 - contrast) * brightness * (LUMA @ cv2.mean(image)[2::-1])
        image = cv2.transform(image, np.column_stack([mixing[:, ::-1], np.full(3, offset)]))
        depth = np.minimum(depth_cm / np.float32(100), MAX_DEPTH_M) / np.float32(zoom)
        return {"image": image, "depth": depth, "valid": depth > 0}


def read(
    root: Path, batches: int, size_hw: tuple[int, int], workers: int
) -> Iterator[dict[str, torch.Tensor]]:
    cv2.setNumThreads(0)
    frames = Frames(root, size_hw)
    sampler = data.RandomSampler(frames, num_samples=batches * BATCH_SIZE)
    return iter(data.DataLoader(frames, BATCH_SIZE, sampler=sampler, num_workers=workers))


def main() -> None:
    batches = int(sys.argv[2])
    torch.set_num_threads(1)
    reader = read(Path(sys.argv[1]), batches + 1, (256, 512), os.cpu_count() or 1)
    next(reader)
    start = time.perf_counter()
    for _ in range(batches):
        next(reader)
    report(steady_s=(time.perf_counter() - start) / batches)


if __name__ == "__main__":
    main()
