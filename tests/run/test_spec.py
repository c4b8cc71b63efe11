import importlib.resources
import subprocess
import sys
from pathlib import Path

import pytest

from jdepth import spec
from jdepth.cli import spec_options
from jdepth.cli.main import main
from jdepth.errors import UserError
from tests.run import tiny

BUNDLED = sorted(path.stem for path in Path(str(importlib.resources.files("jdepth.specs"))).glob("[!_]*.py"))


@pytest.mark.parametrize("name", BUNDLED)
def test_a_bundled_spec_is_valid_and_found_from_anywhere(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    by_name, by_path = (spec.resolve(spec.load(Path(text))) for text in (name, f"specs/{name}.py"))
    assert by_name == by_path != spec.resolve(spec.defaults())


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        ("adapt.steps", "7", 7),
        ("adapt.learning_rate", "1e-4", 1e-4),
        ("adapt.guard", "False", False),
        ("model.image_hw", "(64, 128)", (64, 128)),
        ("stages", "pretrain,evaluate", ("pretrain", "evaluate")),
        ("target.root", "2011", "2011"),
    ],
)
def test_an_override_takes_its_key_s_type(key, text, value):
    config = spec.defaults()
    spec.override(config, key, text)
    assert dict(spec.flatten(config))[key] == value


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("adapt.step=3", "Did you mean adapt.steps?"),
        ("steps=3", "Did you mean adapt.steps or pretrain.steps?"),
        ("target.camera_height_m=150", "Give the height in metres"),
        ("seed=99999999999", "at most"),
        ("adapt.steps=many", "takes a whole number"),
        ("adapt.steps=0", "above zero"),
        ("adapt.learning_rate=nan", "above zero"),
        ("adapt.method=magic", "Choose from auto"),
        ("stages=adapt", "no model to start from"),
        ("model.image_hw=64", "a height and a width"),
        ("pretrain.accumulation=3", "multiple of"),
        ("target.condition=snow", "Choose from day"),
        ("evaluate.protocols=mine", "no protocol 'mine'"),
        ("target.name=kitti", "cvlibs.net"),
        ("source.name=vkitti", "--spec.source.root"),
        ("target.root=somewhere", "Set target.name too"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(override, message, tmp_path, capsys):
    assert tiny.run(tmp_path, override) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        (
            "config.precision",
            "config.percision",
            "line 6: The spec has no key percision. Did you mean precision",
        ),
        ("width=", "widht=", "line 7: The spec has no key widht. Did you mean width"),
        ('"float32"', "32", r"line 6: TypeError.*precision"),
        ('"float32"', '"float32', "line 6, is not Python"),
        ("get_config", "config", "Its get_config"),
        ("return config", "config", "must return"),
        ("width=0.0625", "width=None", "model.width is None"),
    ],
)
def test_a_mistake_in_a_spec_file_is_named_with_its_line(tmp_path, right, wrong, message):
    (tmp_path / "typo.py").write_text(tiny.SPEC.replace(right, wrong))
    with pytest.raises(UserError, match=message) as raised:
        spec.resolve(spec.load(tmp_path / "typo.py"))
    assert len(str(raised.value).replace(str(tmp_path), "")) < 220


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("adpat", "Did you mean adapt?"),
        ("adapt street frames --out out --camera-hieght 2", "Did you mean --camera-height?"),
        ("adapt street frames", "required: --out. See jdepth adapt --help."),
        ("run --spec demo --spec.init --workdir out", "--spec.init needs a value"),
        ("run --spec dmeo", "Did you mean demo?"),
    ],
)
def test_a_mistyped_command_gets_one_line(capsys, words, message):
    with pytest.raises(SystemExit, match=r"^2$"):
        sys.exit(main(words.split()))
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_typed_epochs_win_over_a_file_s_steps():
    config = spec.load(Path("demo"))
    spec_options.apply(config, {"pretrain.epochs": "2", "adapt.epochs": "2", "adapt.steps": "5"})
    assert (config.pretrain.steps, config.adapt.steps) == (None, 5)


def test_the_method_fills_in_only_what_is_unset():
    config = spec.defaults()
    config.adapt.update(method="adversarial", batch_size=2)
    resolved = spec.resolve(config).adapt
    assert (resolved.batch_size, resolved.learning_rate, resolved.epochs) == (2, 1e-5, 10)


def test_the_lower_layers_load_no_jax():
    program = """
import importlib, pkgutil, sys
for name in "data power onboard detection geometry metrics report runtime specs".split():
    package = importlib.import_module(f"jdepth.{name}")
    for module in pkgutil.walk_packages(package.__path__, f"jdepth.{name}."):
        importlib.import_module(module.name)
        assert "jax" not in sys.modules, module.name
"""
    subprocess.run([sys.executable, "-c", program], check=True)
