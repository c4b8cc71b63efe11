import json
import shutil

import numpy as np
import pytest

import jdepth
from jdepth.errors import UserError
from jdepth.runtime import model_folder
from jdepth.types import Camera


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(model_folder.BUNDLED / "street", tmp_path / "model")


def test_a_model_survives_saving(tmp_path):
    model = model_folder.load("street")
    model_folder.save(model, tmp_path / "copy")
    copy = model_folder.load(tmp_path / "copy")
    assert copy.card == model.card
    np.testing.assert_equal(
        (copy.weights, copy.teacher_head, copy.mean_depth),
        (model.weights, model.teacher_head, model.mean_depth),
    )


def test_the_starter_model_is_small_and_from_the_simulator():
    assert sum(path.stat().st_size for path in (model_folder.BUNDLED / "street").iterdir()) <= 5_000_000
    assert model_folder.load("street").card.source["name"] == "streets"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 99}, "Upgrade"),
        ({"focal_px": -1}, "damaged"),
        ({"image_hw": None}, "damaged"),
        ({"image_hw": [float("inf"), 32]}, "damaged"),
        ({"image_hw": [100_000, 100_000]}, "its image_hw is not valid"),
        ({"framing": "other"}, "its framing is not valid"),
        ({"output": "Log"}, "its output is not valid"),
        ({"source": "streets"}, "its source is not valid"),
        ({"camera": {"fx": 0, "fy": 1, "cx": 0, "cy": 0, "height": 9, "width": 9}}, "damaged"),
        ({"format_version": True}, "no format_version"),
        ({"architecture": "other"}, "unknown"),
        ({"width": 1.0}, "do not fit"),
    ],
)
def test_a_wrong_description_is_refused(folder, change, message):
    (folder / "model.json").write_text(json.dumps(json.loads((folder / "model.json").read_text()) | change))
    with pytest.raises(UserError, match=message):
        jdepth.load(folder)


def test_cut_weights_are_refused(folder):
    path = folder / "weights.safetensors"
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(UserError, match=r"weights\.safetensors"):
        jdepth.load(folder)


def test_twice_the_focal_length_gives_twice_the_metres():
    predictor = jdepth.load("street")
    image = np.random.default_rng(0).integers(0, 255, (90, 160, 3), np.uint8)
    wide, long = (predictor.predict(image, Camera(focal, focal, 80, 45, 90, 160)) for focal in (50, 100))
    assert wide.shape == (90, 160)
    np.testing.assert_allclose(long, 2 * wide, rtol=1e-5)
