"""Times anyone's ONNX file in ONNX Runtime: `python -m benchmarks.peers.onnx_latency FILE`."""

import statistics
import sys
import timeit

import numpy as np
import onnxruntime

from benchmarks.table import report


def main() -> None:
    session = onnxruntime.InferenceSession(sys.argv[1], providers=["CPUExecutionProvider"])
    feed = {"image": np.random.default_rng(0).random(session.get_inputs()[0].shape, np.float32)}
    report(steady_s=statistics.median(timeit.repeat(lambda: session.run(None, feed), number=1, repeat=60)))


if __name__ == "__main__":
    main()
