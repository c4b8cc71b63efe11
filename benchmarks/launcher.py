"""Runs a command and reports its cost. A child's peak memory starts from its parent's, so this is small."""

import resource
import subprocess
import sys
import time

from benchmarks.table import report

if __name__ == "__main__":
    start = time.perf_counter()
    status = subprocess.call(sys.argv[1:])
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    report(wall_s=time.perf_counter() - start, peak_gb=peak / 1e9)
    sys.exit(status)
