import concurrent.futures
import contextlib
import itertools
import json
import math
import os
import queue
import subprocess
import sys
import threading
import time

import numpy as np
import pytest

from jdepth.cli.main import main
from jdepth.detection.boxes import GroundTruth
from jdepth.detection.live import run_live
from jdepth.detection.policy import Policy, Settings
from jdepth.detection.replay import decide
from jdepth.detection.sensor import SENSORS, Parser
from jdepth.detection.walk import Walk, read_ranges

pytest.importorskip("serial")
pytest.importorskip("pty", reason="pseudo-terminals need a POSIX system")


class Cable:
    """A pseudo-terminal behind a fixed name, as /dev/serial/by-id gives a USB adapter."""

    def __init__(self, path):
        self.path, self._ends = path, ()

    def plug(self):
        import tty

        self._ends = os.openpty()
        tty.setraw(self._ends[1])
        self.path.symlink_to(os.ttyname(self._ends[1]))

    def unplug(self):
        self.path.unlink(missing_ok=True)
        for end in self._ends:
            os.close(end)
        self._ends = ()

    def send_until(self, changes, data, wanted):
        """Repeats `data` until the wanted camera and reason are reported, and returns that decision."""
        for _ in range(1000):
            if data:
                os.write(self._ends[0], data)
            with contextlib.suppress(queue.Empty):
                if (decision := changes.get(timeout=0.02))[1:3] == wanted:
                    return decision
        pytest.fail(f"never reached {wanted}")


@pytest.fixture
def cable(tmp_path):
    cable = Cable(tmp_path / "sensor")
    yield cable
    cable.unplug()


@contextlib.contextmanager
def running(policy, cable, **options):
    changes, history, stop = queue.Queue(), [], threading.Event()

    def on_change(decision):
        history.append(decision)
        changes.put(decision)

    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        future = pool.submit(run_live, policy, str(cable.path), on_change, stop=stop, **options)
        try:
            yield changes, history
        finally:
            stop.set()
            future.result()


@pytest.mark.parametrize("seed", range(5))
def test_the_parser_skips_garbage_however_the_stream_is_cut(seed):
    stream = b"00\rHRXL-MaxSonar\rPN:MB7363\rR1234\r"
    stream += b"\xff\x00RR12R0300\rR450\rR12345\rR2\xfe00\rR0480 \rR5000\r\nR29"
    cuts = [0, *sorted(np.random.default_rng(seed).integers(0, len(stream), 10 * seed**2)), len(stream)]
    parser = Parser(SENSORS["hr"])
    ranges = [value for start, end in itertools.pairwise(cuts) for value in parser.feed(stream[start:end])]
    assert ranges == [1.234, 0.3, 0.48, math.inf]


def test_each_sensor_has_its_unit():
    assert Parser(SENSORS["lv"]).feed(b"R100\rR255\r") == [2.54, math.inf]
    assert Parser(SENSORS["xl"]).feed(b"R100\rR765\r") == [1.0, math.inf]
    assert Parser(SENSORS["hr-10m"]).feed(b"R5000\rR9999\r") == [5.0, math.inf]


def test_live_decides_as_replay_does_through_garbage_silence_and_unplugging(cable, tmp_path):
    settings, light, frames = Settings(hold_s=0.1, silence_s=0.25, camera_fps=20), [200.0], []
    options = {"record": tmp_path / "ranges.csv", "brightness": lambda: light[0], "on_frame": frames.append}
    cable.plug()
    with running(Policy("triggered-auto", settings), cable, **options) as (changes, history):
        assert cable.send_until(changes, b"\xffR1R1500\r", ("rgb", "obstacle")).range_m == 1.5
        cable.send_until(changes, b"R450\rR4500\r\x00", (None, "clear"))
        cable.send_until(changes, b"\xfe\x81noise", ("rgb", "silent"))
        light[0] = 5.0
        cable.send_until(changes, b"R2000\r", ("infrared", "obstacle"))
        cable.send_until(changes, b"R5000\r", (None, "clear"))
        cable.unplug()
        cable.send_until(changes, b"", ("infrared", "silent"))
        cable.plug()
        cable.send_until(changes, b"R5000\r", (None, "clear"))

    time_s, range_m, brightness = read_ranges(tmp_path / "ranges.csv")
    assert set(range_m[~np.isnan(range_m)]) == {1.5, 4.5, 2.0, math.inf}
    truth = GroundTruth.from_arrays([0], [0], [[0, 0, 1, 1]])
    replayed = decide(
        Policy("triggered-auto", settings), Walk(time_s, range_m, time_s, truth, {}, brightness)
    )
    assert history == [
        next(group) for _, group in itertools.groupby(replayed, lambda decision: decision[1:3])
    ]
    assert {decision.camera for decision in frames} == {"rgb", "infrared"}


def test_a_slow_function_does_not_make_the_sensor_look_silent(cable):
    cable.plug()
    frames = []

    def detect(decision):
        frames.append(decision)
        if len(frames) == 1:
            time.sleep(1.3)

    with running(Policy(settings=Settings(hold_s=0, silence_s=1.0)), cable, on_frame=detect) as (
        changes,
        history,
    ):
        cable.send_until(changes, b"R1000\r", ("rgb", "obstacle"))
        cable.send_until(changes, b"R4000\r", (None, "clear"))
    assert [decision.reason for decision in history] == ["clear", "obstacle", "clear"]


def test_the_command_calls_the_users_function(cable, write, capsys, refusal_of, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    script = write(
        "my_robot.py", 'def switch(decision):\n    print(\'["switch", "%s"]\' % decision.camera)\n'
    )
    command = ["trigger", "live", str(cable.path), "--duration-s", "0.2", "--silence-s", "0.05", "--json"]
    assert "Cannot open" in refusal_of(*command)
    assert main([*command, "--wait-for-port", "--on-change", f"{script}:switch"]) == 0
    assert [json.loads(line) for line in capsys.readouterr().out.splitlines()] == [
        {"time_s": 0.0, "camera": None, "reason": "clear", "range_m": None},
        ["switch", "None"],
        {"time_s": 0.05, "camera": "rgb", "reason": "silent", "range_m": None},
        ["switch", "rgb"],
    ]
    assert "Cannot load" in refusal_of(*command, "--on-change", f"{script}:absent")
    assert "--brightness" in refusal_of(*command, "--policy", "triggered-auto")
    assert "exists already" in refusal_of(*command, "--wait-for-port", "--record", script)


def test_a_port_has_one_reader(cable, refusal_of):
    cable.plug()
    with running(Policy(), cable) as (changes, _):
        changes.get(timeout=10)
        assert "Cannot open" in refusal_of("trigger", "live", cable.path, "--duration-s", 0.1)


def test_a_full_disk_ends_the_recording_but_not_the_trigger_which_ctrl_c_does(cable, write, tmp_path):
    robot = write(
        "robot.py", "def stop(decision):\n    if decision.camera:\n        raise KeyboardInterrupt\n"
    )
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (22, 22)); import jdepth.__main__"
    options = [
        "--wait-for-port",
        "--silence-s",
        "1.05",
        "--on-change",
        f"{robot}:stop",
        "--record",
        tmp_path / "r.csv",
    ]
    done = subprocess.run(
        [sys.executable, "-Bc", full, "trigger", "live", cable.path, *options], capture_output=True, text=True
    )
    assert (done.returncode, "has stopped" in done.stderr, "camera rgb" in done.stdout) == (0, True, True)
    assert (tmp_path / "r.csv").read_text() == "time_s,range_m\n0.0,\n"
