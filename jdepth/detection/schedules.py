"""Which frames a detector gets to see, and when its answers are ready. All arithmetic is exact."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from jdepth.errors import UserError

Rate = Fraction | float | str
_MICROSECONDS = 1_000_000
_MAX_RATE = 100_000


def exact_rate(rate: Rate) -> Fraction:
    """A rate as it was written: 1.21 is 121/100, and "30000/1001" is allowed."""
    try:
        if not 1 / _MAX_RATE <= (Fraction(rate) if "/" in str(rate) else float(rate)) <= _MAX_RATE:
            raise ValueError
        return Fraction(str(rate)).limit_denominator(_MICROSECONDS)
    except (ValueError, ZeroDivisionError):
        raise UserError(
            f"{rate!r:.40} is not a frame rate. Give frames a second, above 0 and up to {_MAX_RATE:,}."
        ) from None


@dataclass(frozen=True)
class Speed:
    """How fast a detector runs: a steady rate, or the recorded time of each frame, repeated as needed."""

    fps: Fraction
    latencies_us: tuple[int, ...] = ()

    @classmethod
    def steady(cls, fps: Rate) -> "Speed":
        return cls(exact_rate(fps))

    @classmethod
    def recorded(cls, latencies_s: Sequence[float] | np.ndarray, source: str = "A latency trace") -> "Speed":
        seconds = np.asarray(latencies_s, float).ravel()
        if not len(seconds) or not np.all((seconds >= 1 / _MICROSECONDS) & (seconds <= _MAX_RATE)):
            raise UserError(f"{source} needs at least one time, and every time must be above 0.")
        latencies = tuple(np.rint(seconds * _MICROSECONDS).astype(np.int64).tolist())
        return cls(Fraction(len(latencies) * _MICROSECONDS, sum(latencies)), latencies)


def examinations(num_frames: int, video_fps: Fraction, detector_fps: Fraction, capped: bool) -> np.ndarray:
    """[num_frames] how often each frame is among floor(k F / r), k = 1, 2, ..., with frames counted from 1.

    Unless `capped`, a detector that outruns the video examines frames more than once.
    """
    ratio = min(detector_fps / video_fps, Fraction(1)) if capped else detector_fps / video_fps
    fits = (num_frames + 1) * ratio.numerator < 2**62 and ratio.denominator < 2**62
    frames = np.arange(1, num_frames + 2, dtype=np.int64 if fits else object)
    first_k = -(-frames * ratio.numerator // ratio.denominator)
    return np.diff(first_k).astype(np.int64)


def simulate(
    num_frames: int, video_fps: Fraction, speed: Speed, dynamic: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Runs one processor over a live video, always on the newest frame (Li et al. 2020).

    Args:
        dynamic: wait for the next frame whenever that makes the answer no later in whole frames.

    Returns:
        The frames processed, from 0, and for each the first frame at whose time its answer is ready.
        Work that the end of the video cuts short is left out.
    """
    mean = video_fps / speed.fps  # The runtime, in frames.
    if speed.latencies_us:
        ticks_a_frame = video_fps.denominator * _MICROSECONDS
        runtimes = [latency * video_fps.numerator for latency in speed.latencies_us[:num_frames]]
    else:
        ticks_a_frame, runtimes = mean.denominator, [mean.numerator]
    # floor(lag + mean) > mean, for a lag of less than a frame, is the same as lag >= this.
    wait_from = math.ceil((math.floor(mean) + 1 - mean) * ticks_a_frame) if dynamic and mean > 1 else math.inf

    now, frames, ready = 0, [-1], []
    for ticks in itertools.cycle(runtimes):
        frame, lag = divmod(now, ticks_a_frame)
        if frame == frames[-1] or lag >= wait_from:
            frame += 1
            now = frame * ticks_a_frame
        now += ticks
        if now >= num_frames * ticks_a_frame:
            break
        frames.append(frame)
        ready.append(-(-now // ticks_a_frame))
    return np.array(frames[1:], np.int64), np.array(ready, np.int64)
