"""NYU and DIML in their native layouts, bad files in any data set, and the builders from plain TFDS code."""

import pickle
import re
import shutil
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image

from jdepth.data import diml, kitti, nyu
from jdepth.errors import UserError
from tests.depth.layouts import opened, prepared, room, write_diml, write_kitti, write_nyu, write_vkitti


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("JDEPTH_CACHE", str(tmp_path / "cache"))


def cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2 - 1])


def refusal(name, root):
    """The message, and the faults in the file that it points to."""
    with pytest.raises(UserError) as caught:
        opened(name, root).prepare(True)
    assert not list((root.parent / "cache").rglob("*array_record*"))
    listing = re.search(r"; (\S+) lists them", str(caught.value))
    return str(caught.value), Path(listing[1]).read_text().splitlines() if listing else []


@pytest.mark.parametrize("form", ["h5", "mat", "pictures", "diml"])
def test_each_form_comes_back_upright_and_in_metres(tmp_path, form):
    root, size_hw = tmp_path / "data", (36 if form == "diml" else 48, 64)
    dataset = prepared("diml", write_diml(root)) if form == "diml" else prepared("nyu", write_nyu(root, form))
    train, test = dataset.labelled(None), dataset.test(None)
    assert (len(train), len(test)) == (4, 2)
    for sample, number in ((train[1], 1), (test[1], 5)):
        image, depth = room(number, size_hw)
        np.testing.assert_allclose(sample.depth, depth, atol=1e-6)
        assert np.abs(sample.image.astype(int) - image).max() <= (8 if form == "pictures" else 0)
        assert sample.camera.fy / size_hw[0] == pytest.approx(519.4696 / 480)
    assert "tensorflow" not in sys.modules


def test_the_real_nyu_frames_have_the_right_metres(shared_data):
    folder = shared_data / "nyu"
    first, second = opened("nyu", folder / "millimetres", hold_out=False).labelled(None)
    assert (first.depth[240, 320], second.depth[240, 320]) == pytest.approx((3.015, 6.566))
    assert (first.camera.fx, first.image.shape) == (pytest.approx(518.858), (480, 640, 3))
    sample = opened("nyu", folder / "over_5000", hold_out=False, depth_scale=5000.0).labelled(None)[0]
    assert sample.depth[240, 320] == pytest.approx(18587 / 5000, abs=5e-4)
    for name, settings, message in (
        ("over_5000", {}, "unit is unknown"),
        ("over_5000", {"depth_scale": 1000.0}, "beyond 12 m"),
        ("relative_8bit", {}, "not a measurement"),
    ):
        with pytest.raises(UserError, match=message):
            opened("nyu", folder / name, **settings).prepare(True)


def test_another_unit_is_prepared_anew(tmp_path):
    root = write_nyu(tmp_path / "nyu", "pictures")
    found = [prepared("nyu", root, depth_scale=scale).test(None)[0].depth[0, 0] for scale in (1000.0, 2000.0)]
    assert found == pytest.approx([1.004, 0.502])


def test_without_official_splits_whole_rooms_are_withheld(tmp_path):
    root = write_nyu(tmp_path / "mat", "mat", frames=8)
    (root / "splits.mat").unlink()
    split = nyu.split(root / "nyu_depth_v2_labeled.mat")
    assert (len(split.train), len(split.test), split.train[0].recording[:8]) == (8, 2, "kitchen_")
    for scene in (f"office_{number:04d}{part}" for number in range(5) for part in "ab"):
        (tmp_path / "h5" / scene).mkdir(parents=True)
        (tmp_path / "h5" / scene / "00001.h5").touch()
    first, second = nyu.split(tmp_path / "h5").test
    assert first.name.replace("a/", "b/") == second.name


def test_diml_as_people_unpack_it(tmp_path):
    write_diml(tmp_path, size="LR")
    assert "2 LR test frames" in diml.split(tmp_path).rule
    write_diml(tmp_path, frames=3)
    (tmp_path / "sample_test").mkdir()
    (tmp_path / "test").rename(tmp_path / "sample_test" / "Test")
    (tmp_path / "train/HR/01. Warehouse/color/._in_k_00_c.png").write_bytes(b"macOS")
    (tmp_path / "train/HR/readme.txt").touch()
    split = diml.split(tmp_path)
    assert (len(split.train), len(split.test)) == (3, 2)
    assert all("/HR/" in str(frame.image) for frame in split.train + split.test)


def test_images_with_alpha_come_back_as_rgb(tmp_path):
    path = sorted(write_diml(tmp_path / "diml").glob("test/*/*/color/*"))[0]
    Image.open(path).convert("RGBA").save(path)
    assert (prepared("diml", tmp_path / "diml").test(None)[0].image == room(4, (36, 64))[0]).all()


@pytest.mark.parametrize("name", ["nyu", "diml"])
def test_missing_data_says_where_to_get_it(tmp_path, name):
    for root in ("", tmp_path, tmp_path / "absent"):
        with pytest.raises(UserError, match=r"https://.*expected ROOT/"):
            opened(name, root)


@pytest.mark.parametrize(
    ("name", "write", "colour", "label"),
    [
        ("nyu", lambda root: write_nyu(root, "pictures"), "rgb_*", "sync_depth_*"),
        ("diml", write_diml, "*_c.png", "*_depth_filled.png"),
        ("vkitti", lambda root: write_vkitti(root, "2", scenes=1, frames=6), "rgb_*", "depth_*"),
        ("kitti", write_kitti, "*.png", "*.bin"),
    ],
)
def test_bad_files_are_named_and_counted_over_all_splits(tmp_path, name, write, colour, label):
    root = tmp_path / "data"
    write(root)
    images, labels = (sorted(root.rglob(pattern), key=lambda path: path.name) for pattern in (colour, label))
    shutil.copytree(root, tmp_path / "whole")
    bad = [images[1], labels[1], images[2], labels[-1]]
    for path in bad[:2] + bad[3:]:
        cut(path)
    Image.new("RGB", (20, 15)).save(images[2])
    message, faults = refusal(name, root)
    assert str(images[1]) in message
    assert "4 files are bad" in message
    assert all(any(str(path) in fault for fault in faults) for path in (images[1], labels[1], labels[-1]))
    assert sum("20×15" in fault for fault in faults) == 1

    if name != "kitti":  # There, a frame need not have a scan.
        images[0].unlink()
        labels[3].unlink()
        message, faults = refusal(name, root)
        assert "2 files are bad" in message
        assert set(faults) == {
            f"The depth image of {images[3]} is missing.",
            f"The colour image of {labels[0]} is missing.",
        }
    shutil.copytree(tmp_path / "whole", root, dirs_exist_ok=True)
    assert len(prepared(name, root).test(None)) > 0


def test_bad_hdf5_files(tmp_path):
    root = write_nyu(tmp_path / "nyu", "h5")
    paths = sorted(root.rglob("*.h5"))
    cut(paths[0])
    for path, depth in zip(paths[2:], (None, np.ones((5, 5)), np.full((48, 64), 2500.0)), strict=False):
        with h5py.File(path, "a") as file:
            del file["depth"]
            if depth is not None:
                file["depth"] = depth
    message, faults = refusal("nyu", root)
    assert "4 files are bad" in message
    assert [re.search(r"(\d)\.h5", fault)[1] for fault in faults] == ["1", "3", "4", "5"]

    for path in paths[:2]:
        path.unlink()
        path.symlink_to(tmp_path / "unplugged disk")
    assert "2 files are bad" in refusal("nyu", root)[0]

    for name in ("splits.mat", "nyu_depth_v2_labeled.mat"):
        cut(write_nyu(tmp_path / "mat", "mat") / name)
        assert name in refusal("nyu", tmp_path / "mat")[0]


def test_only_eigens_own_test_frames_are_called_his(tmp_path, shared_data):
    test_list, root = shared_data / "kitti_splits/eigen_test.monodepth2.txt", write_kitti(tmp_path / "kitti")
    for drive, _, number in kitti.read_list(test_list):
        for name in (f"image_02/data/{number:010d}.png", f"velodyne_points/data/{number:010d}.bin"):
            (root / "2011_09_26" / drive / name).parent.mkdir(parents=True, exist_ok=True)
            (root / "2011_09_26" / drive / name).touch()
    train_list, fewer = tmp_path / "train.txt", tmp_path / "fewer.txt"
    train_list.write_text("2011_09_26/2011_09_26_drive_0001_sync 0 l")
    fewer.write_text("\n".join(test_list.read_text().splitlines()[1:]))
    assert kitti.split(root, train_list, test_list).rule == kitti.EIGEN_RULE
    assert kitti.split(root, train_list, fewer).rule != kitti.EIGEN_RULE
    assert kitti.split(root, None, test_list).rule != kitti.EIGEN_RULE


@pytest.mark.parametrize("name", ["nyu", "diml", "vkitti", "kitti"])
def test_plain_tfds_code(tmp_path, name):
    import tensorflow_datasets as tfds

    __import__(f"jdepth.tfds_builders.{name}")
    writers = {
        "nyu": (write_nyu, "h5"),
        "diml": (write_diml,),
        "vkitti": (write_vkitti, "2"),
        "kitti": (write_kitti,),
    }
    writers[name][0](tmp_path / "data", *writers[name][1:])
    builder = tfds.builder(f"jdepth_{name}", root=str(tmp_path / "data"), data_dir=tmp_path / "tfds")
    builder.download_and_prepare()
    record = builder.as_data_source("test")[0]
    assert (record["image"].dtype, record["image"].shape[2]) == (np.uint8, 3)
    assert pickle.loads(pickle.dumps(builder.as_data_source("test")))[0]["name"] == record["name"]
    again = tfds.builder_from_directory(builder.data_dir).as_data_source("test")[0]
    assert (again["image"] == record["image"]).all()
    assert "tensorflow" not in sys.modules


@pytest.mark.slow
def test_a_split_past_a_gigabyte_needs_no_tensorflow(tmp_path):
    root = write_diml(tmp_path / "diml", frames=270)
    first, *others = sorted(root.glob("train/*/*/color/*"))
    first.write_bytes(
        first.read_bytes() + np.random.default_rng(0).bytes(4 << 20)
    )  # Decoders stop before it.
    for path in others:
        path.unlink()
        path.hardlink_to(first)
    samples = prepared("diml", root).labelled(None)
    assert sum(path.stat().st_size for path in (tmp_path / "cache").rglob("*array_record*")) > 1050 << 20
    assert samples[269].depth[0, 0] == pytest.approx(1.269)
    assert "tensorflow" not in sys.modules
    shutil.rmtree(tmp_path / "cache")
