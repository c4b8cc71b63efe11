"""Seeded damage to good files. A reader must return or raise UserError, in silence and at once."""

import contextlib
import io
import os
import random
import re
import tracemalloc

import numpy as np
import plyfile
import pytest
from PIL import Image

from jdepth.data import calibration, depth_images, extrinsics, images, kitti, scans
from jdepth.data.distances import Distances
from jdepth.data.recording import open_recording
from jdepth.errors import UserError
from tests.inputs.makers import BARREL, CARD, BagMaker, noise, ros_yaml, save, video

ROUNDS = int(os.environ.get("JDEPTH_FUZZ_ROUNDS", 60))
NUMBERS = b"0 -1 1e308 1e-308 -1e9 1e8 nan inf 99999999999999999999 1,5 x []".split()
MARKS = [*(bytes([mark]) for mark in b"\0\xff\n\t ,;:[]{}\"'#-&*!("), b"", b'"\\UFFFFFFFF"', b"[" * 2000]
POINTS = np.rec.fromarrays(np.arange(18, dtype="<f4").reshape(3, 6), names="x,y,z")
PCD = "FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nCOUNT 1 1 1\nWIDTH 6\nHEIGHT 1\nPOINTS {}\nDATA {}\n"
KITTI = (
    "S_02: 64 48\nK_02: 60 0 31 0 62 24 0 0 1\nD_02: -0.3 0.1 0 0 0\nR_rect_00: 1 0 0 0 1 0 0 0 1\n"
    "S_rect_02: 60 40\nP_rect_02: 60 0 31 4 0 62 24 0 0 0 1 0\nR: 0 -1 0 0 0 -1 1 0 0\nT: 0 0.1 0\n"
)
DRIVE = "2011_09_26/2011_09_26_drive_0001_sync"


def damaged(content, rng):
    for _ in range(rng.randint(1, 3)):
        at, numbers = rng.randrange(len(content) + 1), list(re.finditer(rb"\d[\d.]*", content[:600]))
        if numbers and rng.random() < 0.5:
            start, end = rng.choice(numbers).span()
            content = content[:start] + rng.choice(NUMBERS) + content[end:]
        else:
            ending = rng.choice([rng.choice(MARKS) + content[at:], rng.randbytes(1) + content[at + 1 :], b""])
            content = content[:at] + ending
    return content


def written(write):
    buffer = io.BytesIO()
    write(buffer)
    return buffer.getvalue()


def picture(kind, mode="RGB"):
    exif = Image.Exif()
    exif[0x0112] = 6
    return written(lambda file: Image.fromarray(noise(0, (4, 6))).convert(mode).save(file, kind, exif=exif))


def ply(text, vertices=POINTS):
    return written(plyfile.PlyData([plyfile.PlyElement.describe(vertices, "vertex")], text).write)


def lens(path):
    found = calibration.read_calibration(path).lens((48, 64))
    assert np.isfinite([*found.camera.matrix.ravel(), *found.distortion]).all()


def mount(path):
    assert np.linalg.det(extrinsics.read(path)) == pytest.approx(1, abs=0.1)


def scan(path):
    assert scans.read(path, "kitti").shape[1:] == (3,)


def depth(path):
    assert np.isfinite(depth_images.read_depth(path, None)[0]).all()


def distances(path):
    recording = open_recording(path.with_name("a.png"))
    assert (Distances(path, recording).points(next(recording.frames()), CARD.camera)[:, 2] > 0).all()


CASES = {
    "plumb.yaml": (lens, lambda path: ros_yaml(path, distortion=[*BARREL, 0.1, 0, 0]).read_bytes()),
    "fisheye.yaml": (lens, lambda path: ros_yaml(path, distortion=BARREL[:4], model="fisheye").read_bytes()),
    "matrix.txt": (lens, b"60 0 31\n0 62 24.5\n0 0 1\n"),
    "kitti_camera.txt": (lens, KITTI.encode()),
    "kitti_mount.txt": (mount, KITTI.encode()),
    "mount.csv": (mount, b"0,-1,0,0.1\n0,0,-1,0\n1,0,0,0\n0,0,0,1\n"),
    "mount.yaml": (mount, b"transform:\n  rotation: {x: 0, y: 0, z: 0, w: 1}\n  translation: [0, 1, 0]\n"),
    "list.txt": (kitti.read_list, f"{DRIVE} 3 l\n{DRIVE}/image_02/data/0000000007.png\n".encode()),
    "distances.csv": (distances, b"frame,x,y,distance_m\na.png,3,4,5.5\na,30,20,12\n"),
    "ascii.pcd": (scan, (PCD.format(6, "ascii") + "1 2 3\n" * 6).encode()),
    "binary.pcd": (scan, PCD.format(6, "binary").encode() + POINTS.tobytes()),
    "ascii.ply": (scan, ply(True)),
    "binary.ply": (scan, ply(False)),
    "scan.npy": (scan, written(lambda file: np.save(file, POINTS))),
    "scan.bin": (scan, np.ones((6, 4), "<f4").tobytes()),
    "depth.npy": (depth, written(lambda file: np.save(file, np.ones((3, 4))))),
    "photo.jpg": (images.read_image, picture("JPEG")),
    "palette.png": (images.read_image, picture("PNG", "P")),
    "photo.tif": (images.read_image, picture("TIFF")),
    "photo.ppm": (images.read_image, picture("PPM")),
}


@pytest.mark.filterwarnings("error", "ignore:::PIL", "ignore:.*created on Python 2")
@pytest.mark.parametrize("name", CASES)
def test_damage_gives_a_result_or_a_message_that_names_the_file(tmp_path, name):
    (read, good), path, rng = CASES[name], tmp_path / name, random.Random(name)
    good = good(path) if callable(good) else good
    save(tmp_path / "a.png", noise())
    path.write_bytes(good)
    read(path)
    messages = []
    for _ in range(ROUNDS):
        path.write_bytes(damaged(good, rng))
        try:
            read(path)
        except UserError as error:
            messages.append(str(error))
    assert messages
    assert [message for message in messages if name not in message or len(message) > 600] == []


@pytest.mark.parametrize("kind", ["mp4", "mkv", "avi", "ros1", "sqlite3", "mcap"])
def test_a_cut_or_damaged_recording_is_whole_or_refused(tmp_path, capfd, kind):
    pictures, rng = [noise(seed, (16, 16)) for seed in range(6)], random.Random(kind)
    if kind in ("mp4", "mkv", "avi"):
        path = stored = video(tmp_path / f"a.{kind}", pictures)
    else:
        maker = BagMaker(kind)
        for number, one in enumerate(pictures):
            maker.image("/camera", number, one)
        path = maker.write(tmp_path)
        stored = next(path.glob("drive*")) if path.is_dir() else path
    good = stored.read_bytes()
    for _ in range(ROUNDS // 15):
        stored.write_bytes(good[: rng.randrange(len(good))])
        with contextlib.suppress(UserError):
            assert len(list(open_recording(path).frames())) == 6
        stored.write_bytes(damaged(good, rng))
        with contextlib.suppress(UserError):
            list(open_recording(path).frames())
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("name", "content", "size", "limit"),
    [
        ("a.bin", b"", 16 * 5_000_001, "5,000,000 points"),
        ("a.pcd", PCD.format(10**10, "binary").encode(), 200, "5,000,000 points"),
        ("a.ply", ply(True).replace(b"vertex 6", b"vertex 9000000000"), 400, "5,000,000 points"),
        ("a.npy", b"", 300 << 20, "256 MB"),
        ("a.yaml", b"", 1 << 30, "1,048,576 bytes"),
        ("a.txt", b"\n" * 1_000_000, 1_000_000, "1,000,000 rows"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_too_much_is_refused_in_little_memory(tmp_path, name, content, size, limit):
    path = tmp_path / name
    path.write_bytes(content)
    os.truncate(path, size)
    tracemalloc.start()
    try:
        with pytest.raises(UserError, match=limit):
            {".yaml": lens, ".txt": kitti.read_list}.get(path.suffix, scan)(path)
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()
