"""Files of every format version open, give the same depth and resume. Those of a newer one are refused."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import jdepth
from jdepth import files, spec
from jdepth.cli.main import main
from tests.run import stored


@pytest.fixture(autouse=True, params=stored.ARCHIVES, ids=lambda path: path.name.partition(".")[0])
def _in_an_archive(request, tmp_path, monkeypatch):
    monkeypatch.chdir(stored.unpack(request.param, tmp_path))


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_the_current_version_has_an_archive_that_names_no_machine_s_folders():
    assert stored.FOLDER / f"v{spec.FORMAT_VERSION}.tar.xz" in stored.ARCHIVES
    folders = re.compile(rb"/(home|Users|root|tmp|work)/|site-packages")
    assert [path for path, content in contents(".").items() if folders.search(content)] == []


@pytest.mark.parametrize("model", ["finished/model", "finished/export"])
def test_a_model_gives_the_same_depth(model):
    depth = jdepth.load(model).predict(np.asarray(Image.open("photo.png")))
    np.testing.assert_allclose(depth, np.load("photo.npy"), rtol=1e-3)


def test_an_export_s_own_runner_still_runs():
    subprocess.run([sys.executable, "finished/export/run.py", "photo.png", "--out", "depth"], check=True)
    np.testing.assert_allclose(np.load("depth/photo.npy"), np.load("photo.npy"), rtol=1e-3)


def test_a_finished_run_prints_its_results_and_stays_as_it_is(capsys):
    before, scores = contents("finished"), files.read_json(Path("finished/results.json"))["evaluate"]
    assert main(["run", "--spec", "finished/spec.json"]) == 0
    assert (
        f"{scores['target']['protocols']['full']['unscaled']['adapted']['rmse']:.3f}"
        in capsys.readouterr().out
    )
    assert contents("finished") == before


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cut", "whole", "stage"),
    [
        ("in_pretrain", "finished", "pretrain"),
        ("in_adapt", "finished", "adapt"),
        ("in_tuning", "tuned", "adapt"),
    ],
)
def test_a_checkpoint_resumes(cut, whole, stage, capsys):
    assert main(["run", "--spec", f"{cut}/spec.json"]) == 0
    assert f"Resuming {stage} at step 8 of 16" in capsys.readouterr().err
    now, then = (files.read_json(Path(run, "results.json"))[stage]["curves"] for run in (cut, whole))
    for metric in (name for name in then if "loss" in name):
        assert now[metric][:8] == then[metric][:8]
        np.testing.assert_allclose(now[metric][8:10], then[metric][8:10], rtol=0.02, atol=1e-5)


def test_a_sweep_keeps_its_rows_and_grows():
    before, rows = contents("sweep/runs"), Path("sweep/table.csv").read_text().splitlines()
    assert main(["run", *stored.SWEEP, "night"]) == 0
    assert before.items() < contents("sweep/runs").items()
    assert [one["state"] for one in files.read_json(Path("sweep/results.json"))["runs"]] == ["finished"] * 3
    scores = {row for row in rows if row.startswith("evaluate target")}
    assert scores
    assert scores < set(Path("sweep/table.csv").read_text().splitlines())


@pytest.mark.parametrize(
    ("file", "command"),
    [
        ("finished/model/model.json", "predict finished photo.png --out depth"),
        ("finished/export/export.json", "predict finished/export photo.png --out depth"),
        *(
            (f"finished/{name}", "run --spec finished/spec.json")
            for name in ("spec.json", "results.json", "model/model.json")
        ),
        ("in_adapt/stages/pretrain/result.json", "run --spec in_adapt/spec.json"),
        ("in_pretrain/checkpoints/pretrain/8/progress/metadata", "run --spec in_pretrain/spec.json"),
        ("sweep/results.json", f"run {' '.join(stored.SWEEP)}"),
    ],
)
def test_a_newer_version_is_refused_and_left_as_it_is(file, command, capsys):
    Path(file).write_text(json.dumps(json.loads(Path(file).read_text()) | {"format_version": 99}))
    before = contents(".")
    assert main(command.split()) == 2
    assert re.search(r"version 99.*(Upgrade|newer)|newer.*version 99", capsys.readouterr().err)
    assert contents(".") == before
