import os
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import jdepth
from jdepth import files, spec
from jdepth.cli.main import main
from jdepth.data.streets.simulator import Streets
from tests.run import stored, tiny

# Without augmentation, the batches outlast any change to it.
PLAIN = ("checkpoint_every_s=0", "pretrain.augmentation=none", "adapt.augmentation=none", "adapt.steps=16")
PLAIN += ("evaluate.pictures=0", "target.test_frames=1", "source.test_frames=1")


def cut_off(run, name, stage, *also):
    Path(name).mkdir()
    shutil.copy(f"{run}/spec.json", name)
    for part in (f"checkpoints/{stage}/8", *also):
        shutil.copytree(f"{run}/{part}", f"{name}/{part}")


def make():
    here = Path()
    assert tiny.run(here, *PLAIN, "stages=pretrain,adapt,evaluate,export", workdir="finished") == 0
    cut_off("finished", "in_pretrain", "pretrain")
    cut_off("finished", "in_adapt", "adapt", "stages/pretrain")
    assert (
        tiny.run(here, *PLAIN, "init=finished", "stages=adapt", "adapt.method=supervised", workdir="tuned")
        == 0
    )
    cut_off("tuned", "in_tuning", "adapt")
    scored = tiny.arguments(here, *PLAIN, "init=finished", "stages=evaluate", workdir="sweep")
    assert main([*scored, *stored.SWEEP[2:]]) == 0
    image = Streets(1, (5,), size_hw=(48, 160))[0].image
    Image.fromarray(image).save("photo.png")
    np.save("photo.npy", jdepth.load("finished").predict(image))
    Path("tiny.py").unlink()
    for note in Path().rglob(
        "commit_success.txt"
    ):  # Orbax writes the folder's path there, and never reads it.
        note.write_text("")
    for run in ("finished", "tuned"):
        for bulk in ("checkpoints", "tensorboard"):
            shutil.rmtree(f"{run}/{bulk}")


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


archive = stored.FOLDER.resolve() / f"v{spec.FORMAT_VERSION}.tar.xz"
if archive.exists():
    sys.exit(f"{archive} exists, and a released archive never changes.")
with tempfile.TemporaryDirectory() as scratch:
    os.chdir(scratch)  # Relative paths keep this machine's out of the files.
    make()
    with files.staged(archive) as partial, tarfile.open(partial, "w:xz") as file:
        for path in sorted(Path().iterdir()):
            file.add(path, filter=anonymous)
