"""Every step's metrics, as a file that TensorBoard reads."""

import contextlib
import math
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import jax

from jdepth import files

# tensorboardX loads these if they are installed. Scalars need none, and PyTorch alone takes 2 s and 200 MB.
_UNWANTED = ("torch", "boto3", "google.cloud", "comet_ml")

# Takes each metric's values, and the number of steps before them.
Write = Callable[[Mapping[str, Sequence[float]], int], None]


@contextlib.contextmanager
def writing(folder: Path, done: int) -> Iterator[Write]:
    """TensorBoard drops what an earlier process logged after step `done`. Only the first process writes.

    `SummaryWriter` is not used, because its thread dies on a full disk and training then waits for ever.
    """
    if jax.process_index():
        yield lambda metrics, done: None
        return
    with _hidden(_UNWANTED):
        from tensorboardX import RecordWriter
        from tensorboardX.proto.event_pb2 import Event, SessionLog
        from tensorboardX.proto.summary_pb2 import Summary

    def record(**fields: object) -> None:
        writer.write(Event(wall_time=time.time(), **fields).SerializeToString())

    def write(metrics: Mapping[str, Sequence[float]], done: int) -> None:
        with files.naming(folder):
            for step, row in enumerate(zip(*metrics.values(), strict=True), done + 1):
                finite = (pair for pair in zip(metrics, row, strict=True) if math.isfinite(pair[1]))
                values = [Summary.Value(tag=name, simple_value=value) for name, value in finite]
                record(step=step, summary=Summary(value=values))
            writer.flush()

    folder.mkdir(parents=True, exist_ok=True)
    writer = RecordWriter(str(folder.resolve() / f"events.out.tfevents.{time.time():.6f}"))
    try:
        record(file_version="brain.Event:2")
        record(step=done + 1, session_log=SessionLog(status=SessionLog.START))
        yield write
    finally:
        with contextlib.suppress(OSError):  # `write` has flushed, or has raised this already.
            writer.close()


@contextlib.contextmanager
def _hidden(names: Sequence[str]) -> Iterator[None]:
    """Python refuses to import a module whose entry is None."""
    absent = [name for name in names if name not in sys.modules]
    sys.modules.update(dict.fromkeys(absent))  # type: ignore[arg-type]
    try:
        yield
    finally:
        for name in absent:
            del sys.modules[name]
