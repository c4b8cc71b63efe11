"""The reader of PyTorch's files, on files written without PyTorch. tests/paper has those that it wrote."""

import argparse
import collections
import io
import pickle
import random
import tracemalloc
import zipfile

import numpy as np
import pytest
import safetensors.numpy

from jdepth.errors import UserError
from jdepth.models import torch_names
from jdepth.runtime import model_folder, state_dict
from tests.detection.damage import damaged

VALUES = np.arange(6, dtype="<f4")


class FloatStorage:
    """Stands in for PyTorch's class and for its function, which `_pickled` renames it to."""


class Tensor:
    def __reduce__(self):
        return _rebuild_tensor_v2, (VALUES, 1, (2, 2), (1, 2), False, collections.OrderedDict())


def _rebuild_tensor_v2():
    pass


def _pickled(content):
    class Pickler(pickle.Pickler):
        def persistent_id(self, value):
            return ("storage", FloatStorage, "0", "cpu", 6) if value is VALUES else None

    Pickler(buffer := io.BytesIO(), 2).dump(content)
    here = f"c{__name__}\n".encode()
    return buffer.getvalue().replace(here + b"F", b"ctorch\nF").replace(here, b"ctorch._utils\n")


def zipped(described):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("weights/data.pkl", described)
        archive.writestr("weights/data/0", VALUES.tobytes())
    return buffer.getvalue()


def legacy(described):
    start = b"".join(map(_pickled, (0x1950A86A20F9469CFC6C, 1001, {"little_endian": True})))
    return start + described + _pickled(["0"]) + (6).to_bytes(8, "little") + VALUES.tobytes()


CHECKPOINT = _pickled(
    {
        "model": collections.OrderedDict({"_orig_mod.module.conv.weight": Tensor()}),
        "best_rmse": np.float64(3.5),
        "losses": np.ones(2),
        "args": argparse.Namespace(epochs=3),
    }
)


@pytest.mark.parametrize("save", [zipped, legacy])
def test_scores_and_options_beside_the_weights_are_passed_over(tmp_path, save):
    (tmp_path / "w.pt").write_bytes(save(CHECKPOINT))
    found = state_dict.read(tmp_path / "w.pt")
    assert {name: array.tolist() for name, array in found.items()} == {"conv.weight": [[1, 3], [2, 4]]}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("save", [zipped, legacy])
def test_a_damaged_file_gives_arrays_or_a_short_error(tmp_path, save):
    generator, path, refusals = random.Random(0), tmp_path / "w.pt", []
    for turn in range(600):
        path.write_bytes(
            save(damaged(CHECKPOINT, generator)) if turn % 3 else damaged(save(CHECKPOINT), generator)
        )
        try:
            assert all(array.size <= 1000 for array in state_dict.read(path).values())
        except UserError as error:
            refusals.append(str(error))
    assert 300 < len(refusals) < 600
    assert all(str(path) in text and "\n" not in text for text in refusals)


@pytest.mark.parametrize("save", [zipped, legacy])
def test_a_damaged_memo_index_costs_no_memory(tmp_path, save):
    (tmp_path / "w.pt").write_bytes(save(b"\x80\x02}r" + (1 << 24).to_bytes(4, "little") + b"."))
    tracemalloc.start()
    with pytest.raises(UserError, match="damaged"):
        state_dict.read(tmp_path / "w.pt")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e7


def test_import_fills_only_an_empty_folder_and_only_with_sound_weights(command, model, tmp_path, monkeypatch):
    leaves = {"kernel": "weight", "scale": "weight", "mean": "running_mean", "var": "running_var"}
    tensors = {}
    for name, array in model.weights.items():
        layer, _, leaf = name.partition("/")[2].rpartition("/")
        theirs = f"{torch_names.RELEASED['fastdepth'][layer]}.{leaves.get(leaf, leaf)}"
        tensors[theirs] = array.transpose(3, 2, 0, 1).copy() if leaf == "kernel" else array

    def imported(tensors, out):
        safetensors.numpy.save_file(tensors, path := tmp_path / "w_32x64.SAFETENSORS")
        return command("import", path, "--trained-on", "kitti", "--out", out)

    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    assert "is not empty" in imported(tensors, tmp_path)[2]
    assert "negative variance" in imported(tensors | {"conv0.1.running_var": -np.ones(4, "f4")}, ".")[2]
    assert imported(tensors, ".")[0] == 0
    np.testing.assert_equal(model_folder.load(".").weights, model.weights)
