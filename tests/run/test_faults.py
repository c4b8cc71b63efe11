"""Whatever befalls a run, nothing of the user's is lost, and running it again gives the same result."""

import os
import random
import re
import resource
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

from jdepth import files
from jdepth.cli.main import main
from jdepth.runtime import model_folder
from jdepth.stages import pretrain
from tests.inputs.makers import noise, save
from tests.run import tiny


def outcome(run):
    scores = files.read_json(run / "results.json")["evaluate"]["target"]["protocols"]
    return model_folder.load(run).fingerprint, scores


def cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def flip(path):
    content = bytearray(path.read_bytes())
    content[-4] ^= 1  # The lowest bit of the last number.
    path.write_bytes(content)


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished / "run", tmp_path / "run")


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("results.json", cut),
        ("report.html", cut),
        ("model/model.json", cut),
        ("model/weights.safetensors", flip),
    ],
)
def test_a_damaged_result_is_made_again_and_the_old_one_kept(finished, copy, name, damage):
    damage(copy / name)
    damaged, (top, *below) = (copy / name).read_bytes(), name.split("/")
    assert tiny.run(copy.parent) == 0
    assert outcome(copy) == outcome(finished / "run")
    assert "</html>" in (copy / "report.html").read_text()
    assert copy.joinpath(f"{top}.old", *below).read_bytes() == damaged


def test_a_damaged_stage_comes_back_from_its_checkpoint(finished, copy, capsys):
    (copy / "results.json").unlink()
    cut(copy / "stages/pretrain/model/weights.safetensors")
    cut(copy / "stages/adapt/result.json")
    assert tiny.run(copy.parent) == 0
    assert "Resuming pretrain at step 16 of 16" in capsys.readouterr().err
    assert outcome(copy) == outcome(finished / "run")


def test_new_results_never_stand_beside_another_model(finished, copy):
    (copy / "results.json").unlink()
    shutil.copytree(model_folder.BUNDLED / "street", copy / "model", dirs_exist_ok=True)
    assert tiny.run(copy.parent) == 0
    assert outcome(copy) == outcome(finished / "run")
    assert model_folder.load(copy / "model.old").fingerprint == model_folder.load("street").fingerprint


@pytest.mark.parametrize("content", ['{"format_version": 1, "spec": 3}', '{"openapi": "3.1"}', '{"spec": {'])
def test_another_program_s_spec_json_is_left_alone(tmp_path, capsys, content):
    files.write_text(tmp_path / "run/spec.json", content)
    assert tiny.run(tmp_path) == 2
    assert "is damaged or is not jdepth's" in capsys.readouterr().err
    assert [path.read_text() for path in (tmp_path / "run").iterdir()] == [content]


@pytest.mark.parametrize(
    ("out", "message"),
    [
        ("data/frames", "is the input"),
        ("data", "holds other files, such as frames"),
        ("data/frames/0.png", "is a file"),
        ("data/frames/0.png/out", "Not a directory"),
        ("run/model", "holds other files, such as model.json"),
        ("run", "also holds the model to start from"),
    ],
)
def test_adapt_writes_over_neither_its_input_nor_its_model(copy, monkeypatch, capsys, out, message):
    monkeypatch.chdir(copy.parent)
    save(copy.parent / "data/frames/0.png", noise())
    before = {path: path.is_file() and path.read_bytes() for path in copy.parent.rglob("*")}
    assert main(["adapt", "run", "data/frames", "--out", out]) == 2
    assert message in capsys.readouterr().err
    assert {path: path.is_file() and path.read_bytes() for path in copy.parent.rglob("*")} == before


def test_a_folder_inside_the_input_does_not_change_the_input(finished, tmp_path, capsys):
    save(tmp_path / "0.png", noise())
    (tmp_path / "out/lost+found").mkdir(parents=True)
    for _ in range(2):
        assert main(["adapt", str(finished / "run"), str(tmp_path), "--out", str(tmp_path / "out")]) == 0
    assert "has finished already" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("error", "message"),
    [(MemoryError(), "Memory ran out"), (RuntimeError("RESOURCE_EXHAUSTED: 9 GiB"), "Memory ran out")],
)
def test_a_run_that_fails_before_it_keeps_anything_leaves_nothing(
    tmp_path, monkeypatch, capsys, error, message
):
    def fail(*_):
        raise error

    monkeypatch.setattr(pretrain, "run", fail)
    assert tiny.run(tmp_path, workdir="new/run") == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "new").exists()


def test_a_corrected_command_takes_the_place_of_one_that_has_kept_nothing(finished, tmp_path):
    (tmp_path / "run").mkdir()
    shutil.copy(finished / "run/spec.json", tmp_path / "run")
    assert tiny.run(tmp_path, f"init={finished / 'run'}", "stages=evaluate") == 0
    assert files.read_json(tmp_path / "run/spec.json")["spec"]["stages"] == ["evaluate"]


def test_an_unwritable_cache_costs_only_time(finished, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("JDEPTH_CACHE", str(finished / "tiny.py" / "cache"))
    assert tiny.run(tmp_path, f"init={finished / 'run'}", "stages=evaluate") == 0
    assert capsys.readouterr().err.count("Cannot write to the cache folder") == 1
    ours, usual = (outcome(folder / "run")[1]["full"]["unscaled"] for folder in (tmp_path, finished))
    assert ours["source"] == usual["adapted"]


def test_compiled_code_that_was_cut_short_is_replaced_in_silence(tmp_path):
    program = """
import jax
from jdepth import files
from jdepth.models import hardware
from jdepth.stages import process

hardware.choose()
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
with process.reporting():
    for _ in range(2):
        jax.clear_caches()
        assert jax.jit(jax.numpy.negative)(2.0) == -2
        (entry,) = files.cache_dir().glob("compiled/*/*negative*")
        assert entry.stat().st_size > 20
        entry.write_bytes(entry.read_bytes()[:20])
"""
    settings = os.environ | {"JDEPTH_CACHE": str(tmp_path)}
    ended = subprocess.run([sys.executable, "-c", program], env=settings, capture_output=True, text=True)
    assert (ended.returncode, ended.stderr) == (0, "")


def start(arguments, file_bytes=resource.RLIM_INFINITY):
    """In a process group of its own, as in a terminal, where Ctrl-C reaches the workers too."""
    program = (
        "import resource, signal, sys; from jdepth.cli.main import main;"
        "signal.signal(signal.SIGINT, signal.default_int_handler);"
        f"resource.setrlimit(resource.RLIMIT_FSIZE, ({file_bytes}, -1)); sys.exit(main())"
    )
    return subprocess.Popen(
        [sys.executable, "-c", program, *arguments], stderr=subprocess.PIPE, text=True, start_new_session=True
    )


def interrupt(arguments, folder, sign, number, delay_s):
    """Sends the signal a while after a file like `sign` appears. Returns the status and the messages."""
    with start(arguments) as process:
        while process.poll() is None and not any(folder.glob(sign)):
            time.sleep(0.002)
        time.sleep(delay_s)
        os.killpg(process.pid, number)
        errors = process.communicate(timeout=60)[1]
    assert "Traceback" not in errors
    return process.returncode, errors


@pytest.mark.slow
def test_kills_ctrl_c_and_a_full_disk_in_every_stage_change_nothing(tmp_path):
    overrides = ("adapt.steps=32", "checkpoint_every_s=0", "stages=pretrain,adapt,evaluate,export")
    assert tiny.run(tmp_path, *overrides, workdir="alone") == 0
    arguments, run, rng = tiny.arguments(tmp_path, *overrides), tmp_path / "run", random.Random(0)

    def stop(sign, number):
        status, errors = interrupt(arguments, run, sign, number, rng.uniform(0, 0.1))
        assert status == {signal.SIGKILL: -signal.SIGKILL, signal.SIGINT: 130}[number], errors
        assert not (run / "results.json").exists()
        return errors

    stop("checkpoints/pretrain/[1-9][0-9]*", signal.SIGKILL)
    with start(arguments, file_bytes=50_000) as process:
        errors = process.communicate(timeout=300)[1]
    assert (process.returncode, "Traceback" in errors) == (2, False), errors
    assert re.search(rf"Cannot use {run}/.*Make room", errors.splitlines()[-1])
    assert stop("checkpoints/adapt/[1-9][0-9]*", signal.SIGINT).endswith("Run the same command to resume.\n")
    assert "Resuming adapt" in stop("model", signal.SIGKILL)
    stop("export", signal.SIGINT)
    assert tiny.run(tmp_path, *overrides) == 0
    assert outcome(run) == outcome(tmp_path / "alone")
    np.testing.assert_equal(
        *(np.load(one / "export/reference_output.npy") for one in (run, tmp_path / "alone"))
    )
    assert list(run.rglob(".jdepth*")) == list(run.rglob("*partial")) == []


@pytest.mark.slow
def test_a_sweep_and_its_worker_end_together_and_resume(finished, tmp_path):
    arguments = tiny.arguments(tmp_path, f"init={finished / 'run'}", "stages=evaluate")
    arguments += ["--sweep", "target.condition", "fog"]
    status, errors = interrupt(arguments, tmp_path / "run", "runs/*/*/model", signal.SIGINT, 0)
    assert (status, errors.splitlines()[-1]) == (
        130,
        "jdepth run: interrupted. Run the same command to resume.",
    )
    assert files.read_json(tmp_path / "run/results.json")["runs"][0]["state"] == "waiting"
    cut(tmp_path / "run/results.json")
    assert main(arguments) == 0
    ours, usual = (
        outcome(run)[1]["full"]["unscaled"] for run in (*tmp_path.glob("run/runs/*/*"), finished / "run")
    )
    assert ours["source"] == usual["adapted"]
