"""Damaged and oversized files get a clear error, quickly and in little memory."""

import json
import math
import os
import random
import re
import tracemalloc

import pytest

from jdepth.cli.main import main
from jdepth.detection import tables
from jdepth.detection.sensor import SENSORS, Parser
from tests.detection.damage import damaged
from tests.detection.samples import COMMANDS, FILES

_ROW = "0,dog,0.9,100,100,139,139\n"


@pytest.fixture(autouse=True)
def _samples(write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, content in FILES.items():
        write(name, content)


def _peak_mb(function, *arguments):
    tracemalloc.start()
    try:
        return function(*arguments), tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", COMMANDS)
def test_a_damaged_file_gives_scores_or_a_short_error(name, tmp_path, capsys):
    command, generator = [*COMMANDS[name].split(), "--json"], random.Random(name)
    assert main(command) == 0
    for _ in range(int(os.environ.get("JDEPTH_FUZZ_ROUNDS", 25))):
        capsys.readouterr()
        (tmp_path / name).write_bytes(content := damaged(FILES[name].encode(), generator))
        status, (printed, said) = main(command), capsys.readouterr()
        if status:
            assert (status, printed) == (2, ""), content
            assert re.search(r"^jdepth \w+: .{20,400}\n\Z", said, re.M), content
        else:
            assert json.loads(printed)["format_version"] == 1


@pytest.mark.parametrize("name", SENSORS)
def test_a_damaged_serial_stream_gives_only_readings_that_it_holds(name):
    generator, sensor = random.Random(name), SENSORS[name]
    clean = b"".join(b"R%0*d\r" % (sensor.digits, value) for value in range(20, 250, 23))
    for _ in range(300):
        stream, expected = damaged(clean, generator), []
        for line in stream.replace(b"\n", b"\r").split(b"\r")[:-1]:
            _, mark, digits = line.removesuffix(b" ").rpartition(b"R")
            if mark and len(digits) == sensor.digits and digits.isdigit() and int(digits):
                expected.append(
                    int(digits) * sensor.metres_per_unit if int(digits) < sensor.no_target else math.inf
                )
        parser, step = Parser(sensor), generator.choice([1, 3, 64])
        found = [value for at in range(0, len(stream), step) for value in parser.feed(stream[at : at + step])]
        assert found == pytest.approx(expected)


@pytest.mark.parametrize(
    ("piece", "cause"),
    [(b"1\n", "limit of 40,000,000 rows"), (b"12", "line of over 10,000"), (b"\0\n", "not UTF-8 text")],
)
def test_an_oversized_table_is_refused_unread(piece, cause, tmp_path, refusal_of):
    (tmp_path / "big.csv").write_bytes(piece * (tables.MAX_ROWS + 1 if piece == b"1\n" else 8_000_000))
    message, peak_mb = _peak_mb(refusal_of, "vmap", "walk/gt.csv", "big.csv")
    (tmp_path / "big.csv").unlink()
    assert cause in message
    assert peak_mb < 10


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("<annotation>" + "<a>" * 16 + "</a>" * 16 + "</annotation>", "limit of 16 levels"),
        ("<annotation>" + "<a>" * 30_000 + "</a>" * 30_000 + "</annotation>", "limit of 16 levels"),
        ('<!DOCTYPE annotation [<!ENTITY a "aaaa">]><annotation>&a;</annotation>', "XML entities"),
        (" " * (1 << 20) + "<annotation/>", "limit of 1,048,576 bytes"),
    ],
    ids=["just too deep", "far too deep", "entities", "large"],
)
def test_the_limits_on_xml(content, cause, write, refusal_of):
    write("vid/clip/000002.xml", content)
    message, peak_mb = _peak_mb(refusal_of, *COMMANDS["vid.txt"].split())
    assert re.search(f"000002.xml.*{cause}", message)
    assert peak_mb < 30


def test_json_nested_without_end_is_refused(write, refusal_of):
    deep = write("deep.json", "[" * 200_000)
    assert "not valid JSON" in refusal_of("vmap", deep, "results.json")
    assert "not valid JSON" in refusal_of("vmap", "coco.json", deep)


def test_one_long_name_or_wide_row_is_not_paid_for_in_every_row(write, results_of):
    rows = "".join(f"{frame},1,dog,100,100,139,139\n" for frame in range(1, 3000))
    truth = write("long.csv", f"0,{'x' * 9000},dog,100,100,139,139\n{rows}")
    header = "frame,class,score,xmin,ymin,xmax,ymax" + ",x0" * 3000 + "\n"
    results, peak_mb = _peak_mb(results_of, "vmap", truth, write("wide.csv", header + _ROW * 3000))
    assert (results["objects"], results["detections"], results["vmap"]) == (2, 3000, 0.5)
    assert peak_mb < 20


def test_an_open_quote_does_not_swallow_rows(write, refusal_of):
    found = write("d.csv", _ROW + _ROW.replace("dog", '"dog') + _ROW.replace("dog", 'dog"'))
    assert "d.csv, line 2" in refusal_of("vmap", "walk/gt.csv", found)


def test_a_faulty_first_row_is_not_taken_for_the_header(write, refusal_of):
    write("walk/ranges.csv", FILES["walk/ranges.csv"].replace("0.0,", "#DIV/0!,", 1))
    assert "line 2: column 1 holds '#DIV/0!'" in refusal_of(*COMMANDS["walk/ranges.csv"].split())


@pytest.mark.parametrize("change", [("=480", "=0"), ("=15", "=nan"), ("=6\n", "=-6\n")])
def test_an_impossible_video_is_refused(change, write, refusal_of):
    write("mot/seqinfo.ini", FILES["mot/seqinfo.ini"].replace(*change))
    assert re.search("seqinfo.ini.*must be above 0", refusal_of(*COMMANDS["det.txt"].split()))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "old", "new", "cause"),
    [
        ("walk/power.json", '"fps": 4', '"fps": 1e-320', "rgb.fps must be from 0.001"),
        ("coco.json", "[100, 100, 40,", "[100, 100, 1e308,", "not a number of pixels"),
        ("devices.csv", "2.5\n", "x" * 300 + "\n", "line 2: 'xxx"),
        ("walk/ranges.csv", "0.0,", "inf,", "line 2: the time is missing"),
    ],
)
def test_what_longer_fuzzing_found(name, old, new, cause, write, refusal_of):
    write(name, FILES[name].replace(old, new))
    assert cause in refusal_of(*COMMANDS[name].split())
