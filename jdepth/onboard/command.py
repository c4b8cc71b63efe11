"""Depth in metres from this export folder, on TensorRT or ONNX Runtime."""

import argparse
import itertools
import logging
import signal
import statistics
import sys
import time
from pathlib import Path
from typing import List, Optional, Sequence

from . import backends, outputs, sources
from .errors import RunnerError
from .estimator import Estimator
from .export_folder import PRECISIONS

log = logging.getLogger(__name__)


def main(folder: Path, argv: Optional[Sequence[str]] = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument(
        "input",
        nargs="?",
        metavar="INPUT",
        help="an image, a folder, a video, csi:0, /dev/video0 or a GStreamer pipeline; "
        "without it, the model is only built, checked and timed",
    )
    parser.add_argument("--out", type=Path, metavar="DIR", help="a new or empty folder")
    parser.add_argument(
        "--format",
        type=_formats,
        help=f"any of {','.join(outputs.FORMATS)} (default: npy,preview; for a camera, video)",
    )
    parser.add_argument("--precision", choices=PRECISIONS, default="float32")
    parser.add_argument("--backend", choices=backends.BACKENDS, default="auto")
    parser.add_argument("--focal-px", type=float, metavar="F", help="for another camera than the export's")
    parser.add_argument("--max-frames", type=int, metavar="N", help="stop after this many")
    options = parser.parse_args(argv)
    if (options.input is None) != (options.out is None):
        parser.error("INPUT and --out go together")
    if options.max_frames is not None and options.max_frames < 1:
        parser.error("--max-frames must be at least 1")
    logging.basicConfig(format="%(message)s", level=logging.INFO)
    for name in ("SIGTERM", "SIGHUP"):  # `systemctl stop` and a lost SSH session close the video too.
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) != signal.SIG_IGN:
            signal.signal(getattr(signal, name), signal.default_int_handler)
    try:
        (_check if options.input is None else _predict)(folder, options)
    except (RunnerError, OSError) as error:
        print(f"run.py: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("run.py: interrupted.", file=sys.stderr)
        return 130
    return 0


def _check(folder: Path, options: argparse.Namespace) -> None:
    estimator, seconds = Estimator(folder, options.precision, options.backend), []
    for _ in range(20):
        start = time.perf_counter()
        estimator.backend.network(estimator.export.reference_input)
        seconds.append(time.perf_counter() - start)
    print(
        f"{estimator.backend.name}, {estimator.backend.precision}: {1000 * statistics.median(seconds):.1f} ms"
    )
    print(f"OpenCV {'has' if sources.has_gstreamer() else 'lacks'} GStreamer, which a CSI camera needs.")


def _predict(folder: Path, options: argparse.Namespace) -> None:
    # Building an engine takes minutes, so mistakes in the input and the output are reported first.
    outputs.check_empty(options.out)
    source = sources.open_source(options.input)
    estimator = Estimator(folder, options.precision, options.backend)
    about = {
        "input": options.input,
        "backend": estimator.backend.name,
        "precision": estimator.backend.precision,
    }
    formats = options.format or (["video"] if source.live else ["npy", "preview"])
    written = outputs.Outputs(options.out, formats, source, estimator.export.max_depth_m, about)
    complete, start = False, time.monotonic()
    try:
        for picture in itertools.islice(source.pictures, options.max_frames):
            written.add(picture, estimator.predict(picture.image, options.focal_px))
        complete = True
    except KeyboardInterrupt:
        if not source.live:
            raise
        complete = True  # That is how a camera is stopped.
    finally:
        written.finish(complete)
    rate = written.count / (time.monotonic() - start)
    log.info("Frames written to %s: %d, at %.1f a second.", options.out, written.count, rate)


def _formats(text: str) -> List[str]:
    names = list(dict.fromkeys(text.lower().replace(",", " ").split()))
    if not names or not set(names) <= set(outputs.FORMATS):
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of {','.join(outputs.FORMATS)}")
    return names
