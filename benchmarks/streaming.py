"""A streaming LiDAR predictor's median latency at a camera's pace, tuning every 100 frames: DRIVE FRAMES."""

import statistics
import sys
import time
from pathlib import Path

import numpy as np

import jdepth
from benchmarks.table import report
from jdepth.data.streets.simulator import CAMERA

_RATE_HZ = 30


def main() -> None:
    drive, seconds = Path(sys.argv[1]), []
    image = jdepth.read_image(min(drive.rglob("*.jpg")))
    scan = np.fromfile(min(drive.rglob("*.bin")), np.float32).reshape(-1, 4)[:, :3]
    camera, ahead = CAMERA.resized(*image.shape[:2]), scan[scan[:, 2] > 0]
    points = np.column_stack([(ahead @ camera.matrix.T)[:, :2] / ahead[:, 2:], ahead[:, 2]])
    with jdepth.LidarPredictor("street", mode="streaming", group_size=100) as predictor:
        for _ in range(int(sys.argv[2])):
            start = time.perf_counter()
            predictor.predict_points(image, points, camera)
            seconds.append(time.perf_counter() - start)
            time.sleep(max(0, 1 / _RATE_HZ - seconds[-1]))
    report(steady_s=statistics.median(seconds))


if __name__ == "__main__":
    main()
