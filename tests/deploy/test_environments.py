"""jdepth installed outside the checkout, on the Pythons of JetPack 4.6, 6 and 7."""

import json
import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from jdepth.inference import Predictor
from jdepth.runtime import model_folder
from tests.deploy import fake_nvidia
from tests.deploy.makers import street_images

pytestmark = pytest.mark.slow

CHECKOUT = Path(__file__).parents[2]
UV = (sys.executable, "-m", "uv", "--quiet")
SHORT_RUN = [
    *("run", "--spec", "specs/street.py", "--workdir", "run", "--spec.stages=pretrain,evaluate,export"),
    *("--spec.model.width=0.125", "--spec.model.image_hw=32,64", "--spec.checkpoint_every_s=0"),
    *("--spec.source.frames=8", "--spec.source.test_frames=1", "--spec.evaluate.pictures=1"),
    "--spec.precision=float32",  # The oldest JAX would not choose bfloat16.
    *("--spec.pretrain.steps=16", "--spec.pretrain.batch_size=2", "--spec.pretrain.teacher="),
]
ON_OLDEST_JAX = [
    *("tests/depth/test_steps.py", "tests/depth/test_data_sets.py", "tests/run/test_resume.py"),
    "tests/deploy/test_export.py",
]


def call(*words, cwd="/", **variables):
    """Returns what the command printed. It runs so briefly that optimising its code would take longer."""
    environment = os.environ | {"PYTHONPATH": "", "JAX_DISABLE_MOST_OPTIMIZATIONS": "1"} | variables
    done = subprocess.run(
        list(map(str, words)),
        cwd=cwd,
        env=environment,
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    assert done.returncode == 0, done.stdout[-6000:]
    return done.stdout


def environment(version, folder):
    """A new virtual environment's Python, from the PATH, pyenv or conda-forge."""
    name, base = f"python{version}", folder / "base"
    for words in (
        [name, "-c", "import sys; print(sys.base_prefix)"],
        ["pyenv", "prefix", version],
        ["micromamba", "create", "--quiet", "--yes", "-p", base, "-c", "conda-forge", f"python={version}"],
    ):
        done = shutil.which(words[0]) and subprocess.run(words, capture_output=True, text=True)
        if done and not done.returncode:
            prefix = base if base.exists() else Path(done.stdout.strip())
            call(prefix / "bin" / name, "-m", "venv", "--without-pip", folder / "venv")
            return folder / "venv/bin/python"
    (pytest.fail if os.environ.get("JDEPTH_REQUIRE_PYTHONS") else pytest.skip)(f"There is no {name}.")


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The package as it is now, committed or not."""
    copy = tmp_path_factory.mktemp("repository")
    for name in ("jdepth", "specs", "tfds_builders"):
        shutil.copytree(CHECKOUT / name, copy / name)
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(CHECKOUT / name, copy)
    for words in (["init"], ["add", "."], ["commit", "--no-verify", "--no-gpg-sign", "-m", "Test"]):
        call("git", "-c", "user.name=Test", "-c", "user.email=test@example.org", *words, cwd=copy)
    return copy


@pytest.fixture(scope="module")
def newest(repository, tmp_path_factory):
    """From a git URL, with the newest of everything."""
    python = environment("3.12", tmp_path_factory.mktemp("newest"))
    call(*UV, "pip", "install", "--python", python, f"git+{repository.as_uri()}")
    return python.parent


@pytest.fixture(scope="module")
def oldest(repository, tmp_path_factory):
    """From a wheel, with JetPack 6's versions."""
    folder = tmp_path_factory.mktemp("oldest")
    python, constraints = environment("3.10", folder), CHECKOUT / "constraints/jetpack6.txt"
    call(*UV, "build", "--wheel", "--python", sys.executable, "--out-dir", folder, repository)
    wheel = next(folder.glob("*.whl"))
    call(
        *UV, "pip", "install", "--python", python, "-c", constraints, wheel, "pytest", "hypothesis", "pykitti"
    )
    return python.parent


@pytest.fixture(scope="module")
def newest_run(newest, tmp_path_factory):
    folder = tmp_path_factory.mktemp("work")
    Image.fromarray(street_images(1)[0]).save(folder / "photo.png")
    call(newest / "jdepth", *SHORT_RUN, cwd=folder)
    return folder


def exported_with(folder):
    return tuple(map(int, json.loads((folder / "export.json").read_text())["jax"].split(".")[:3]))


def assert_predicts(depth_file, model, rtol=1e-3):
    expected = Predictor(model_folder.load(model)).predict(street_images(1)[0])
    np.testing.assert_allclose(np.load(depth_file), expected, rtol=rtol, strict=True)


def test_the_newest_jax_runs_a_bundled_spec_exports_and_predicts(newest, newest_run):
    assert exported_with(newest_run / "run/export") >= (0, 12)
    results = json.loads((newest_run / "run/results.json").read_text())
    stages = (results["pretrain"], results["evaluate"]["source"], results["export"])
    assert all(stage["stage_s"] > 0 and stage["peak_memory_mb"] > 100 for stage in stages)
    assert all(results["pretrain"][key] > 0 for key in ("epoch_s", "macs", "latency_ms"))
    assert "model.int8.onnx" in (newest_run / "run/report.html").read_text()
    for model, out in (("street", "bundled"), ("run/export", "exported")):
        call(newest / "jdepth", "predict", model, "photo.png", "--out", out, cwd=newest_run)
        assert_predicts(newest_run / out / "photo.npy", model if model == "street" else newest_run / model)


def test_the_oldest_jax_resumes_the_newests_checkpoint(oldest, newest_run, tmp_path):
    run = shutil.copytree(newest_run / "run/checkpoints", tmp_path / "run/checkpoints").parent
    shutil.copy(newest_run / "run/spec.json", run)
    shutil.rmtree(run / "checkpoints/pretrain/16")
    assert "Resuming pretrain at step 8 of 16" in call(oldest / "jdepth", *SHORT_RUN, cwd=tmp_path)
    assert exported_with(run / "export") == (0, 6, 2)
    ours, theirs = (
        json.loads((folder / "results.json").read_text())["pretrain"]["curves"]["loss"]
        for folder in (run, newest_run / "run")
    )
    assert ours[:8] == theirs[:8]
    assert ours[8] == pytest.approx(theirs[8], rel=0.02)


def test_the_oldest_jax_adapts_exports_and_predicts_the_newests_model(oldest, newest_run, tmp_path):
    (tmp_path / "frames").mkdir()
    for index, image in enumerate(street_images(4)):
        Image.fromarray(image).save(tmp_path / f"frames/{index}.png")
    short = (
        "--spec.adapt.steps=2",
        "--spec.adapt.batch_size=2",
        "--spec.adapt.guard=false",
        "--spec.stages=adapt",
    )
    for words in (
        ("adapt", newest_run / "run/model", "frames", "--out", "adapted", "--method", "adversarial", *short),
        ("export", "adapted", "--out", "export"),
        ("predict", "export", "frames/0.png", "--out", "depth"),
    ):
        call(oldest / "jdepth", *words, cwd=tmp_path)
    before, after = (
        model_folder.load(folder).weights for folder in (newest_run / "run", tmp_path / "adapted")
    )
    assert any((before[name] != after[name]).any() for name in before)
    assert_predicts(tmp_path / "depth/0.npy", tmp_path / "adapted")


def test_steps_checkpoints_builders_and_export_on_the_oldest_jax(oldest, tmp_path):
    copy = shutil.copytree(CHECKOUT / "tests", tmp_path / "copy/tests").parent
    shutil.copy(CHECKOUT / "pyproject.toml", copy)
    (tmp_path / "shared").symlink_to(CHECKOUT.parent / "shared")
    assert " passed" in call(oldest / "pytest", "-q", "-m", "not slow", *ON_OLDEST_JAX, cwd=copy)


def test_the_runner_gives_the_same_depth_on_python_3_6(export_of, tmp_path):
    python = environment("3.6", tmp_path)
    packages = (
        "numpy==1.19.5",
        "onnxruntime==1.10.0",
        "opencv-python-headless==4.1.1.26",
        "protobuf==3.19.6",
    )
    site = tmp_path / "venv/lib/python3.6/site-packages"
    call(
        *UV,
        "pip",
        "install",
        "--python-version",
        "3.6",
        "--only-binary",
        ":all:",
        "--target",
        site,
        *packages,
    )
    Image.fromarray(street_images(1)[0]).save(tmp_path / "photo.png")
    for architecture in ("fastdepth", "resnet_upproj"):
        folder = export_of(architecture)[1]
        for precision, rtol in (("float32", 1e-3), ("float16", 0.02), ("int8", 0.2)):
            out, formats = tmp_path / architecture / precision, "npy,png16,preview,video"
            options = ("--out", out, "--precision", precision, "--format", formats)
            said = call(python, "-B", folder / "run.py", tmp_path / "photo.png", *options, LC_ALL="C")
            assert f"Running {precision} on ONNX Runtime 1.10.0" in said
            assert_predicts(out / "photo.npy", folder, rtol)
    assert "CPU, float32" in call(python, "-B", folder / "run.py", LC_ALL="C")


@pytest.mark.skipif(platform.machine() != "x86_64" or not shutil.which("gcc"), reason="Needs x86-64 and gcc.")
@pytest.mark.parametrize(
    ("package", "version"),
    [
        ("tensorrt-bindings", "8.6.1"),
        ("tensorrt-cu12-bindings", "10.3.0"),
        ("tensorrt-cu12-bindings", "11.4.0.106"),
    ],
)
def test_the_stand_in_for_tensorrt_offers_only_what_nvidias_bindings_do(tmp_path, package, version):
    """The bindings carry their signatures, and with empty libraries behind them they load without a GPU."""
    python = environment("3.10", tmp_path)
    call(
        *UV, "pip", "install", "--python", python, "--no-deps", "--target", tmp_path, f"{package}=={version}"
    )
    binary = tmp_path / "tensorrt_bindings/tensorrt.so"
    needed = re.findall(r" U (\w*(?:INTERNAL|Registry|Nv|parser)\w*)", call("nm", "-Du", binary))
    (tmp_path / "empty.c").write_text("".join(f"void {name}() {{}}\n" for name in needed))
    for library in ("nvinfer", "nvinfer_plugin", "nvonnxparser", "nvparsers"):
        call("gcc", "-shared", "empty.c", "-o", f"lib{library}.so.{version.split('.')[0]}", cwd=tmp_path)
    members = {
        f"{kind.__name__}.{name}": member
        for kind in vars(fake_nvidia.tensorrt(version)).values()
        if isinstance(kind, type)
        for name, member in getattr(kind, "__members__", vars(kind)).items()
        if name == "__init__" or name[0] != "_"
    }
    script = "import json, operator, sys, tensorrt\n"
    script += "print(json.dumps([each.__doc__ for each in operator.attrgetter(*sys.argv[1:])(tensorrt)]))"
    documented = json.loads(
        call(python, "-c", script, *members, cwd=binary.parent, LD_LIBRARY_PATH=str(tmp_path))
    )
    assert len(documented) > 20
    for (name, member), text in zip(members.items(), documented, strict=True):
        if code := getattr(member, "__code__", None):
            arguments = code.co_varnames[: code.co_argcount]
            assert re.search(r"\(" + ": [^,]+, ".join(arguments) + ": ", text), name
