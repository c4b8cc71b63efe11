"""Depth and a preview for an image, a folder or a video, in PyTorch: WIDTH HEIGHT_PX WIDTH_PX INPUT.

It is float32 and channels-last, with batch normalisation folded in. Other threads decode and write.
"""

import collections
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from torch import nn

from benchmarks.torch_reference import FastDepth

MAX_DEPTH_M = 80


class Network:
    """Its weights are random, which takes no longer than loading trained ones."""

    def __init__(self, width: str, height_px: str, width_px: str) -> None:
        self.size, module = (int(width_px), int(height_px)), FastDepth(float(width)).eval()
        for block in list(module.modules()):
            for at, layer in enumerate(block) if isinstance(block, nn.Sequential) else ():
                if isinstance(layer, nn.Conv2d):
                    layer.weight.data *= 6**0.5  # He's scale, or the activations would die out.
                    block[at], block[at + 1] = nn.utils.fuse_conv_bn_eval(layer, block[at + 1]), nn.Identity()
        self.module = module.to(memory_format=torch.channels_last)

    def shrink(self, bgr: np.ndarray) -> np.ndarray:
        return cv2.cvtColor(cv2.resize(bgr, self.size, interpolation=cv2.INTER_AREA), cv2.COLOR_BGR2RGB)

    @torch.inference_mode()
    def __call__(self, small: np.ndarray) -> np.ndarray:
        depth, _ = self.module(torch.from_numpy(small)[None].permute(0, 3, 1, 2) / 255)
        return (depth[0, 0] * MAX_DEPTH_M).clamp(1e-3, MAX_DEPTH_M).numpy()


def ahead(work: Callable[[Any], Any], items: Iterable[Any], threads: int = 2) -> Iterator[Any]:
    pending: collections.deque[Future[Any]] = collections.deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 4:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)


def main() -> None:
    network, source = Network(*sys.argv[1:4]), Path(sys.argv[4])

    def read(item: Any) -> tuple[np.ndarray, tuple[int, ...]]:
        image = np.asarray(cv2.imread(str(item)) if isinstance(item, Path) else video.read()[1])
        return network.shrink(image), image.shape[1::-1]

    def write(item: tuple[int, np.ndarray, tuple[int, int]]) -> None:
        number, small, size = item
        depth = cv2.resize(small, size)
        np.save(f"{number:06d}.npy", depth)
        levels = cv2.convertScaleAbs(np.log(MAX_DEPTH_M / depth), alpha=255 / np.log(40))
        cv2.imwrite(
            f"{number:06d}.jpg", cv2.applyColorMap(levels, cv2.COLORMAP_MAGMA), [cv2.IMWRITE_JPEG_QUALITY, 90]
        )

    if source.suffix == ".mp4":
        video = cv2.VideoCapture(str(source))
        frames = ahead(read, range(int(video.get(cv2.CAP_PROP_FRAME_COUNT))), threads=1)
    else:
        frames = ahead(read, sorted(source.iterdir()) if source.is_dir() else [source])
    list(ahead(write, ((number, network(small), size) for number, (small, size) in enumerate(frames))))


if __name__ == "__main__":
    main()
