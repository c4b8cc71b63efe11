"""Runs each page's commands and Python blocks in order, on stand-ins, shrunk where they train."""

import ast
import itertools
import json
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from jdepth import spec
from jdepth.cli.main import main
from jdepth.data.recording import open_recording
from tests.docs import commands, pages, stand_ins
from tests.paper.test_specs import SHRUNK

# What is not run here, and why. test_reference.py parses the options of those that are jdepth's.
NOT_RUN = {
    r"^make ": "It makes an environment, or runs these tests.",
    r"^python -m benchmarks": "It takes minutes, so its options are only parsed.",
    r"pip install|-m venv|^source ": "tests/deploy/test_environments.py installs the package.",
    r"^(sudo|scp|ssh|jetson-containers|cd /)|csi:": "It needs a Jetson.",
    r"--coordinator": "It needs several hosts. tests/paper/test_devices.py starts two processes.",
    r"/dev/tty": "It needs a sensor. tests/detection/test_live.py has one on a pseudo-terminal.",
}
QUICK = ("vmap.md", "realtime.md", "trigger.md", "detection-files.md")
# The one detection is in the second and last frame: found at full rate, but never ready in time.
PRINTS = {"vmap.md": "1.0 0.5\n", "realtime.md": "1\n0.0\n", "trigger.md": "rgb obstacle\n"}

_WRITTEN = ("--out", "--workdir", "--save-model", "example")
_FEW = ("source.frames=4", "source.test_frames=1", "target.frames=4", "target.test_frames=1")
# With so few frames this method trains nothing. tests/paper/test_specs.py runs the other rows.
_ONE_ROW = ("sweep.isolate=false", "model.name=fastdepth", "adapt.method=auto")
_LIDAR = ("distill.iterations=1", "distill.teaching_epochs=1", "distill.ring_choices=1")


def shrunk(arguments):
    """The command, with settings added that make it brief."""
    if arguments[0] == "adapt":
        settings = ("adapt.teacher=", "adapt.steps=2", "adapt.batch_size=2", "precision=float32")
    elif arguments[0] == "predict" and {"--lidar", "--sparse-depth"} & set(arguments):
        settings = _LIDAR[:2]
    elif arguments[0] == "run":
        config = spec.load(Path(arguments[arguments.index("--spec") + 1]))
        settings = (*SHRUNK, *_FEW, *_LIDAR, *_ONE_ROW)
        if config.sweep.seeds or any("sweep.seeds" in word for word in arguments):
            settings += ("sweep.seeds=0",)
    else:
        return arguments
    return [*arguments, *(f"--spec.{one}" for one in settings if one.partition("=")[0] not in arguments)]


def run_command(example, folder):
    if example.text.startswith("python -m benchmarks"):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(sys, "argv", example.words[2:])
            parser, _ = commands.stopped(lambda: runpy.run_module(sys.argv[0], run_name="__main__"))
            parser.parse_args()
    if example.is_synopsis or any(re.search(pattern, example.text) for pattern in NOT_RUN):
        return
    found = commands.split(example.words)
    assert found, f"Nothing runs `{example.text}`. If nothing can, list it in NOT_RUN."
    program, arguments = found
    for before, word in itertools.pairwise(arguments if program == "jdepth" else ["", *arguments]):
        (stand_ins.withdraw if before in _WRITTEN else stand_ins.provide)(folder, word.rpartition("=")[2])
    if program == "run.py":
        stand_ins.provide(folder, str(Path(example.words[1]).parent))
        subprocess.run([sys.executable, *example.words[1:]], check=True)
    else:
        assert main(shrunk(arguments)) == 0, example.text


def run_python(example, folder, names):
    for node in ast.walk(ast.parse(example.text)):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            stand_ins.provide(folder, node.value)
    exec(example.text, names)
    if "get_config" in example.text:
        spec.resolve(names["get_config"]())


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=() if page.name in QUICK else pytest.mark.slow)
        for page in pages.PAGES
        if any(example.language in ("shell", "python") for example in pages.examples(page))
    ],
)
@pytest.mark.usefixtures("quick_compilation")
def test_a_page_s_examples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path / "export")  # For an export's own jdepth_runner.
    names, printed = stand_ins.variables(), ""
    for example in pages.examples(page):
        if example.language == "shell":
            run_command(example, tmp_path)
        elif example.language == "python":
            capsys.readouterr()
            run_python(example, tmp_path, names)
            printed += capsys.readouterr().out
    assert printed == PRINTS.get(page.name, printed)


def test_the_sample_calibration_is_read(tmp_path):
    (tmp_path / "camera.yaml").write_text(stand_ins.shown_in("inputs.md", "image_width"))
    photo = stand_ins.makers.save(tmp_path / "photo.jpg", stand_ins.makers.flat(90, (720, 1280)))
    frame = next(iter(open_recording(photo, tmp_path / "camera.yaml").frames()))
    assert frame.camera.fy == pytest.approx(910, rel=0.2)  # Undistorting changes it a little.


def test_the_sample_of_powers_can_be_used(tmp_path, capsys):
    (tmp_path / "power.json").write_text(stand_ins.shown_in("trigger.md", "{"))
    words = ["trigger", "replay", "example", "--no-sweep", "--policy", "rgb", "--json"]
    assert main([*words, "--power", str(tmp_path / "power.json")]) == 0
    energy_j = json.loads(capsys.readouterr().out)["policies"][0]["energy_j"]
    assert energy_j == pytest.approx(1980.3)  # 600 s at 3.3 W, and one wake-up.
