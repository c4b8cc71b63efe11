"""Frames kept on disk."""

import gc
import resource
import signal
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

from jdepth import files
from jdepth.labelling.keyframes import Keyframe
from jdepth.pipeline.spool import Mapped, Spool
from jdepth.types import Camera, Sample

CAMERA = Camera(100.0, 100.0, 49.5, 49.5, 100, 100)


def keyframe(number):
    image = np.random.default_rng(number).integers(256, size=(100, 100, 3), dtype=np.uint8)
    sample = Sample(f"{number}.png", image[:, ::-1], CAMERA, points=np.ones((number % 3, 3), np.float32))
    return Keyframe(number, CAMERA, sample, sample.unlabelled(), None)


def test_items_come_back_whole_from_any_thread():
    spool, order = Spool(map(keyframe, range(30))), np.random.default_rng(0).integers(30, size=200)
    with ThreadPoolExecutor(4) as pool:
        for number, found in zip(order, pool.map(spool.__getitem__, order), strict=True):
            expected = keyframe(number)
            assert (found.number, found.camera, found.whole.name) == (number, CAMERA, f"{number}.png")
            assert found.tracks is found.framed.points is None
            np.testing.assert_array_equal(found.framed.image, expected.whole.image, strict=True)
            np.testing.assert_array_equal(found.whole.points, expected.whole.points, strict=True)
    assert list(Mapped(lambda key, more: key.number + more, spool, range(30))) == list(range(0, 60, 2))


def test_it_holds_little_memory_and_leaves_nothing_open():
    gc.collect()
    before = psutil.Process().num_fds()
    tracemalloc.start()
    spool = Spool(np.zeros(250_000, np.float32) for _ in range(50))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4e6 < sum(array.nbytes for array in spool) == 50e6
    del spool
    assert psutil.Process().num_fds() <= before


def test_a_full_disk_names_the_folder():
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    folder = files.cache_dir()
    resource.setrlimit(resource.RLIMIT_FSIZE, (10_000_000, limits[1]))
    try:
        with pytest.raises(OSError, match=str(folder)):
            Spool(np.zeros(1_000_000) for _ in range(2))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
