"""Whatever happens to `jdepth predict`, the user's files stay and nothing partial looks finished."""

import errno
import itertools
import os
import resource
import shutil
import signal
import subprocess
import sys
import types
from pathlib import Path

import numpy as np
import pytest

from jdepth.runtime import output_folder
from tests.inputs.makers import RedIsDepth, flat, listing, noise, save, video

FINISHED = ["a.npy", "b.npy", "prediction.json"]

# Copies the output folder, as SIGKILL would leave it, before every change that a prediction makes to it.
SNAPSHOTS = """
import shutil, sys, threading
import jdepth
from jdepth.cli.main import main
from tests.inputs.makers import RedIsDepth

source, out, copies = sys.argv[1:]
jdepth.load, copying, count = lambda name: RedIsDepth(), threading.Lock(), 0

def snapshot(event, arguments):
    global count
    if event in ("os.rename", "os.remove") and str(arguments[0]).startswith(out) and copying.acquire(False):
        shutil.copytree(out, f"{copies}/{(count := count + 1)}")
        copying.release()

sys.addaudithook(snapshot)
sys.exit(main(["predict", "red", source, "--out", out, "--format", "npy"]))
"""


def frames(folder, level):
    for name in "ab":
        save(folder / f"{name}.png", flat(level))
    return folder


def test_a_rerun_replaces_its_own_output_and_nothing_else(predict, tmp_path):
    source, out = save(tmp_path / "in/a.png", flat(3)), tmp_path / "out"
    predict(source)
    (out / ".DS_Store").touch()
    assert predict(save(source, flat(4)), "--format", "npy")[0] == 0
    assert listing(out) == [".DS_Store", "a.npy", "prediction.json"]

    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/prediction.json").write_text("[]")
    (tmp_path / "link").symlink_to(source.parent)
    refusals = {
        "holds the prediction of": predict(save(tmp_path / "other/a.png", flat(5))),
        "in holds the input": predict(source, out=source.parent),
        "link holds the input": predict(source.parent, out=tmp_path / "link"),
        "is a file": predict(source, out=source),
        "such as prediction.json": predict(source, out=tmp_path / "mine"),
    }

    def during_another_run():
        with output_folder.filling(out, source):
            refusals["is writing to"] = predict(source)
            raise TimeoutError

    with pytest.raises(TimeoutError):
        during_another_run()
    (out / "a.ply").write_text("mine")
    refusals["such as a.ply"] = predict(source, "--format", "ply")
    for cause, (status, _, message) in refusals.items():
        assert (status, cause in message) == (2, True), message
    assert np.load(out / "a.npy")[0, 0] == 4
    assert (out / "a.ply").read_text() == "mine"


def test_an_error_leaves_things_as_they_were(predict, tmp_path):
    folder = frames(tmp_path / "in", 3)
    predict(folder, "--format", "npy")
    (frames(folder, 4) / "c.png").write_text("not an image")
    for out in (tmp_path / "out", tmp_path / "new/deep"):
        status, _, message = predict(folder, out=out)
        assert (status, "c.png" in message) == (2, True)
    assert (listing(tmp_path), listing(tmp_path / "out")) == (["in", "out"], FINISHED)
    assert np.load(tmp_path / "out/a.npy")[0, 0] == 3


def test_a_kill_at_any_point_leaves_a_whole_result_or_no_manifest(predict, tmp_path):
    source, out = frames(tmp_path / "in", 3), tmp_path / "out"
    predict(source, "--format", "npy")
    arguments = (frames(source, 4), out, tmp_path / "killed")
    subprocess.run([sys.executable, "-c", SNAPSHOTS, *arguments], check=True, cwd=Path(__file__).parents[2])
    unfinished = 0
    for left in (tmp_path / "killed").iterdir():
        if (left / "prediction.json").exists():
            assert np.load(left / "a.npy")[0, 0] == np.load(left / "b.npy")[0, 0]
        else:
            unfinished += 1
        assert predict(source, "--format", "npy", out=left)[0] == 0
        assert (listing(left), np.load(left / "b.npy")[0, 0]) == (FINISHED, 4)
    assert unfinished >= 4


def test_ctrl_c_leaves_the_old_result_or_the_whole_new_one(predict, tmp_path, monkeypatch):
    source, out = frames(tmp_path / "in", 3), tmp_path / "out"
    predict(source, "--format", "npy")
    frames(source, 4)
    for owner, method, level in ((RedIsDepth, "network_output", 3), (Path, "replace", 4)):
        calls = itertools.count()

        def interrupted(*arguments, real=getattr(owner, method), calls=calls):  # noqa: B008
            if next(calls) == 1:
                os.kill(os.getpid(), signal.SIGINT)
            return real(*arguments)

        with monkeypatch.context() as patch:
            patch.setattr(owner, method, interrupted)
            assert predict(source, "--format", "npy")[0] == 130
        assert listing(out) == FINISHED
        assert [np.load(out / f"{name}.npy")[0, 0] for name in "ab"] == [level] * 2


@pytest.mark.parametrize("kind", ["npy", "png16", "ply", "preview", "video"])
def test_a_full_disk_is_named_and_leaves_nothing(predict, tmp_path, kind):
    image = np.vstack([noise() // 4 + 1, flat(5)])
    source, limits = save(tmp_path / "a.png", image), resource.getrlimit(resource.RLIMIT_FSIZE)
    predict(source, "--format", kind, out=tmp_path / "fits")  # Imports write files too.
    shutil.rmtree(tmp_path / "fits")
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        status, _, message = predict(source, "--format", kind)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (status, listing(tmp_path)) == (2, ["a.png"])
    assert all(part in message for part in (str(tmp_path / "out"), os.strerror(errno.EFBIG))), message


def test_a_video_too_long_for_the_disk_is_refused_at_once(predict, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: types.SimpleNamespace(free=4 * 48 * 64 * 2))
    status, _, message = predict(video(tmp_path / "a.mp4", [noise()] * 3))
    assert (status, "--format png16" in message) == (2, True)
