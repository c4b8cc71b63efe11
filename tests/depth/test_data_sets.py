import resource
import shutil
import sys

import numpy as np
import pytest

from jdepth.data import kitti
from jdepth.errors import UserError
from jdepth.geometry import lidar
from tests.depth.layouts import opened, prepared, write_kitti, write_vkitti

DRIVE = "2011_09_26/2011_09_26_drive_{:04d}_sync"


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("JDEPTH_CACHE", str(tmp_path / "cache"))


def test_projection_agrees_with_pykitti(shared_data):
    import pykitti

    theirs = pykitti.raw(str(shared_data / "kitti_raw"), "2011_09_26", "0005", imtype="jpg")
    u, v, z = (
        theirs.calib.P_rect_20
        @ theirs.calib.T_cam0_velo
        @ np.c_[theirs.get_velo(0)[:, :3], np.ones(len(theirs.get_velo(0)))].T
    )
    expected = np.column_stack([u / z, v / z, z])[
        (z > 0) & (abs(u / z - 620.5) < 621) & (abs(v / z - 187) < 187.5)
    ]
    frame = kitti.split(shared_data / "kitti_raw").train[0]
    _, projection, size_hw = kitti.read_calibration(frame.calibration)
    found = lidar.project(kitti.read_scan(frame.scan), projection, *size_hw)
    assert len(found) > 15_000
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_the_nearest_point_wins_a_pixel():
    points = np.float32([[1.2, 0, 9], [0.9, 0.3, 4], [1, 0, 7], [5, 0, 1]])
    assert lidar.rasterise(points, 1, 3).tolist() == [[0, 4, 0]]


def test_three_spellings_of_eigens_list_agree(shared_data):
    lists = [kitti.read_list(path) for path in (shared_data / "kitti_splits").glob("*test*")]
    assert [len(keys) for keys in lists] == [697] * 3
    assert set(lists[0]) == set(lists[1]) == set(lists[2])


@pytest.mark.parametrize(
    "text",
    [
        "{d} 3 l\n{d} 0000000007 l\n",
        "\ufeffTest frames\r\n\r\n{d}\t3\tL\r\n{d};7;l\r\n{d} 3 l",
        "{d}/image_02/data/0000000003.jpg {d}/image_03/data/0000000003.jpg\n"
        "{d}/image_02/data/0000000007.png None 721.5\n",
    ],
)
def test_lists_as_people_save_them(tmp_path, text):
    root, listed = write_kitti(tmp_path / "kitti", drives=2), tmp_path / "test.txt"
    listed.write_bytes(text.format(d=DRIVE.format(1)).encode())
    split = kitti.split(root, test_list=listed)
    assert [frame.number for frame in split.test] == [3, 7]
    assert {frame.recording for frame in split.train} == {"2011_09_26_drive_0002_sync"}


@pytest.mark.parametrize(
    ("train", "test", "message"),
    [
        ("{d} 2 l", "{d} 2 l", "share 1 frames"),
        ("{d} 2 l", "{d} 99 l", "1 of the 1 frames .* are not in"),
        ("{d} 2 l", "{d} 3 l", "with no scan"),
        ("{d} 2 l\nnonsense", "{d} 4 l", "line 2"),
        ("", "{d} 4 l", "names no KITTI frames"),
    ],
)
def test_bad_lists(tmp_path, train, test, message):
    paths = tmp_path / "train.txt", tmp_path / "test.txt"
    for path, text in zip(paths, (train, test), strict=True):
        path.write_text(text.format(d=DRIVE.format(1)))
    with pytest.raises(UserError, match=message):
        kitti.split(write_kitti(tmp_path / "kitti", scan_every=2), *paths)


def test_five_drives_are_split_whole(tmp_path):
    split = kitti.split(write_kitti(tmp_path, drives=5, frames=4))
    assert (len(split.train), len(split.test)) == (16, 4)
    assert not {frame.recording for frame in split.train} & {frame.recording for frame in split.test}
    assert "eigen" not in split.rule.lower()


def test_fewer_drives_are_split_in_time_with_a_gap(tmp_path):
    split = kitti.split(write_kitti(tmp_path, frames=125, scan_every=5))
    assert [frame.number for frame in split.test] == [100, 105, 110, 115, 120]
    assert [frame.number for frame in split.train] == list(range(80))


def test_kitti_through_tfds(tmp_path):
    dataset = opened("kitti", write_kitti(tmp_path / "kitti", scan_every=2))
    unprepared = dataset.test(None)[0]
    assert not (tmp_path / "cache").exists()
    dataset.prepare(True)
    sample = dataset.test(None)[0]
    assert (sample.camera, sample.image.tolist()) == (unprepared.camera, unprepared.image.tolist())
    assert sample.name.endswith("image_02/0000000008")
    assert sample.points.tolist() == [[70, 25, 10], [90, 25, 20]]
    assert (len(dataset.labelled(None)), len(dataset.footage(None))) == (3, 6)
    assert next(dataset.footage(None).shots([1])).image.shape == (48, 160, 3)
    assert "tensorflow" not in sys.modules


def test_a_prepared_set_follows_its_source(tmp_path):
    def nearest(root):
        return prepared("kitti", root).test(None)[0].points[0, 2]

    first = write_kitti(tmp_path / "first")
    assert nearest(first) == 10
    assert nearest(write_kitti(tmp_path / "second", points=[(7, 0, 0)])) == 7
    assert nearest(write_kitti(first, points=[(5, 0, 0)])) == 5
    assert len(list((tmp_path / "cache").rglob("dataset_info.json"))) == 4


@pytest.mark.parametrize(
    ("damaged", "message"),
    [
        (f"{DRIVE.format(1)}/image_02/data/0000000009.png", "Cannot read the image"),
        (f"{DRIVE.format(1)}/velodyne_points/data/0000000009.bin", "not a KITTI scan"),
        ("2011_09_26/calib_velo_to_cam.txt", "needs 9 finite numbers for R"),
    ],
)
def test_a_damaged_file_is_named_and_nothing_is_left_prepared(tmp_path, damaged, message):
    root = write_kitti(tmp_path / "kitti")
    (root / damaged).write_bytes((root / damaged).read_bytes()[:9])
    with pytest.raises(UserError, match=message):
        opened("kitti", root).prepare(False)
    assert not list((tmp_path / "cache").rglob("dataset_info.json"))


@pytest.mark.parametrize("version", ["1.3.1", "2", "2, two trees"])
def test_virtual_kitti_comes_back_in_metres(tmp_path, version):
    depth = write_vkitti(tmp_path / "vkitti", version)
    for opener in (opened, prepared):
        samples = opener("vkitti", tmp_path / "vkitti", hold_out=False).labelled(None)
        assert len(samples) == 6
        np.testing.assert_allclose(samples[0].depth, depth, atol=0.0051)
        assert samples[0].camera.fx == pytest.approx(725 * 160 / 1242)


def test_missing_data_says_where_to_get_it(tmp_path):
    for name, root in (
        ("kitti", ""),
        ("kitti", tmp_path),
        ("vkitti", tmp_path / "absent"),
        ("vkitti", tmp_path),
    ):
        with pytest.raises(UserError, match=r"https://.*expected ROOT/"):
            opened(name, root)
    write_vkitti(tmp_path, "1.3.1")
    shutil.rmtree(tmp_path / "vkitti_1.3.1_depthgt")
    with pytest.raises(UserError, match=r"depth image of .*00000.png is missing.\n6 files are bad"):
        opened("vkitti", tmp_path)


def test_a_full_disk_is_named_and_preparing_can_be_tried_again(tmp_path):
    root, limits = write_kitti(tmp_path / "kitti"), resource.getrlimit(resource.RLIMIT_FSIZE)
    opened("kitti", root).prepare(False)
    resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, limits[1]))
    try:
        with pytest.raises(UserError, match=r"File too large.*JDEPTH_CACHE"):
            prepared("kitti", root)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert len(prepared("kitti", root).labelled(None)) == 6
