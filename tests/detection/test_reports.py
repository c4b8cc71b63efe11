import errno
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from jdepth import files
from jdepth.cli.main import main
from jdepth.report import sweep
from tests.detection.cases import A_FOUND, A_TRUTH

_NAME = "<b>$\\nope$"


def _page(folder, *argv):
    assert main([*map(str, argv), "--out", str(folder)]) == 0
    assert json.loads((folder / "results.json").read_text())["format_version"] == 1
    page = (folder / "report.html").read_text()
    assert "<b>" not in page
    assert not re.search(r'(src|href)="(?!data:)', page)
    return page


def test_the_vmap_page_draws_hits_and_misses_and_keeps_names_as_text(write, tmp_path, capsys):
    truth, found = (
        [[_NAME if cell == "dog" else cell for cell in row] for row in rows] for rows in (A_TRUTH, A_FOUND)
    )
    paths = write("gt.csv", truth), write("d.csv", found)
    page = _page(tmp_path / "out", "vmap", *paths, "--preset", "released", "--bias")
    assert "52.1%" in capsys.readouterr().out
    car = re.search("car 2</td><td>1 of 2</td><td>1 of 4</td>.*?</svg>", page, re.S)[0]
    assert re.findall(' d="(.*?)"', car) == ["M4 0h1", "M0 0h2M5 0h1", "M0 -8v16M4 -8v16"]
    assert "&lt;b&gt;" in page


def test_the_realtime_page_names_the_best_detector(write, tmp_path):
    detectors = f"{_NAME}={write('d.csv', A_FOUND)}", write("blind.csv", "")
    devices = write("devices.csv", [("detector", _NAME), (_NAME, 15), ("blind", 15)])
    page = _page(
        tmp_path / "out",
        "realtime",
        write("gt.csv", A_TRUTH),
        *detectors,
        "--video-fps",
        15,
        "--devices",
        devices,
    )
    assert "Best: &lt;b&gt;" in page


def test_a_detector_takes_its_files_name_though_a_named_one_shares_it(write, results_of):
    paths = write("gt.csv", A_TRUTH), write("a/ssd.csv", A_FOUND), f"other={write('b/ssd.csv', '')}"
    assert list(results_of("realtime", *paths, "--video-fps", 15)["offline_ap"]) == ["ssd", "other"]


def test_the_trigger_page_says_that_the_example_is_simulated(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = _page(tmp_path / "out", "trigger", "replay", "example", "--no-sweep")
    assert "<h1>Ultrasonic triggering (simulated walk)</h1>" in page


def test_only_the_commands_own_results_are_replaced_and_only_if_asked(
    write, refusal_of, results_of, tmp_path
):
    command = ["vmap", write("gt.csv", A_TRUTH), write("d.csv", ""), "--out"]
    for name, content in (("results.json", "[]"), ("results.json", '{"adapt": 1}'), ("report.html", "mine")):
        mine = write(f"{len(content)}/{name}", content)
        assert "did not write it" in refusal_of(*command, mine.parent, "--overwrite")
        assert [path.read_text() for path in mine.parent.iterdir()] == [content]
    earlier = write("results.json", {"format": "jdepth-vmap"})
    assert "--overwrite" in refusal_of(*command, tmp_path)
    results_of(*command, tmp_path, "--overwrite")
    assert json.loads(earlier.read_text())["vmap"] == 0


def test_a_full_disk_or_a_second_run_leaves_earlier_results_whole(write, refusal_of, monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    earlier = write("out/results.json", '{"format": "jdepth-vmap"}')
    command = [
        "vmap",
        write("gt.csv", A_TRUTH),
        write("d.csv", A_FOUND),
        "--out",
        earlier.parent,
        "--overwrite",
    ]
    with files.stage_inside(earlier.parent):
        assert "Another" in refusal_of(*command)
    monkeypatch.setattr("jdepth.report.vmap.render", fail)
    assert str(earlier.parent) in refusal_of(*command)
    assert [path.read_text() for path in earlier.parent.iterdir()] == ['{"format": "jdepth-vmap"}']


def test_the_example_fills_the_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["trigger", "example", "."]) == 0
    assert Path("gt.csv").exists()


@pytest.mark.filterwarnings("error")
def test_names_in_any_script_or_encoding_stay_text(write, tmp_path, capsys):
    truth, found = (
        [["行人" if cell == "dog" else cell for cell in row] for row in rows] for rows in (A_TRUTH, A_FOUND)
    )
    page = _page(tmp_path / "out", "vmap", write("caf\udce9.csv", truth), write("d.csv", found))
    assert "<figcaption>行人</figcaption>" in page
    assert "caf?.csv" in page
    car, dog = (line for line in capsys.readouterr().out.splitlines() if line.startswith(("car", "行人")))
    assert len(car) == len(dog) + 2  # Each of the two characters takes two columns.


@pytest.mark.parametrize("name", ["=1+1", " @SUM(A1)", "-1+1", "+x", "\tx"])
def test_a_sweeps_setting_is_never_a_formula_in_a_spreadsheet(name):
    def line(value):
        row = {"settings": {"a": value}, "values": {}} | dict.fromkeys(
            ("method", "published", "runs", "frames")
        )
        table = {"rows": [row]} | dict.fromkeys(("stage", "protocol", "group"))
        return sweep.as_csv({"columns": ["a"], "tables": [table]}).splitlines()[1].strip(",")

    assert (line(name), line("-1e-3")) == (f"'{name}", "-1e-3")


def test_the_commands_load_no_heavy_library():
    code = "import sys, jdepth.cli.vmap, jdepth.cli.realtime, jdepth.cli.trigger; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "numpy" in loaded
    assert not {"jax", "chex", "grain", "matplotlib", "scipy", "cv2", "jinja2", "serial"} & set(loaded)


@pytest.mark.filterwarnings("error")
def test_pages_are_drawn_when_nothing_was_found_or_there_is_one_design(write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    paths = write("gt.csv", A_TRUTH[:1]), write("d.csv", "")
    assert "VmAP is 0.0%" in _page(tmp_path / "a", "vmap", *paths, "--bias")
    assert "0 / 0" in _page(tmp_path / "b", "realtime", *paths, "--video-fps", 15, "--detector-fps", 5)
    options = "--no-sweep", "--policy", "triggered-rgb"
    assert "No design finds" in _page(tmp_path / "c", "trigger", "replay", "example", *options)
