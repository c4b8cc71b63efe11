"""Images as people have them, through every interface that reads them."""

import json
import os
import struct
import unicodedata
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image

import jdepth
from jdepth.data import images
from jdepth.data.folder import open_labelled
from jdepth.errors import UserError
from tests.depth.layouts import opened
from tests.inputs.makers import CARD, BagMaker, flat, noise, save

GREY = noise(1)[..., 0] // 4 + 5  # Metres, for a model that reads them from the red.
GREY[0, 0] = 255
CLEAN = np.dstack([GREY] * 3)


@pytest.fixture
def mixed_folder(tmp_path):
    """One picture in many forms, and their stems in order."""
    folder, picture = tmp_path / "my frames", Image.fromarray(GREY)
    folder.mkdir()
    for number, mode in enumerate(["L", "LA", "P", "RGBA"], 1):
        picture.convert(mode).save(folder / f"frame{number}.PNG")
    picture.convert("CMYK").save(folder / "frame5.Tiff")
    picture.convert("P").save(folder / "frame6.png", transparency=bytes(range(256)))
    for number, array in ((7, GREY), (8, CLEAN)):
        cv2.imwrite(str(folder / f"frame{number}.png"), array.astype(np.uint16) * 257)
        cv2.imwrite(str(folder / f"frame{number + 2}.png"), array.astype(np.uint16) << 4)  # 12 bits in 16.
    save(folder / "frame11.png", np.rot90(CLEAN).copy(), orientation=6)
    picture.save(folder / "frame12.png", exif=b"Exif\0\0damaged")
    picture.save(folder / "frame13.jpg", "PNG")
    picture.save(folder / "frame14 été, 'a' & <b>.bmp")
    for name in (".DS_Store", "._frame1.PNG", "Thumbs.db"):
        (folder / name).write_bytes(b"\0\5\26\7")
    return folder, [*(f"frame{number}" for number in range(1, 14)), "frame14 été, 'a' & <b>"]


def test_predict_check_adapt_and_python_all_see_the_clean_picture(mixed_folder, predict, command, tmp_path):
    folder, stems = mixed_folder
    assert predict(folder, "--format", "npy")[0] == 0
    listed = json.loads((tmp_path / "out/prediction.json").read_text())["frames"]
    assert [frame["name"] for frame in listed] == stems
    shots = opened("folder", folder).footage(CARD.assumed_camera).shots(range(len(stems)))
    for stem, shot, path in zip(stems, shots, images.list_images(folder), strict=True):
        np.testing.assert_array_equal(np.load(tmp_path / f"out/{stem}.npy"), GREY.clip(max=80), stem)
        np.testing.assert_array_equal(shot.image, CLEAN, stem)
        np.testing.assert_array_equal(jdepth.read_image(str(path)), CLEAN, stem)
    report = json.loads(command("check", folder, "--json")[1])
    assert (report["sizes"], report["problems"]) == ({"64x48": 14}, [])


def test_evaluate_pairs_and_scores_them_all(mixed_folder, predict, command):
    folder, stems = mixed_folder
    for stem in stems:  # macOS keeps an accent apart from its letter.
        save(folder / "depth" / f"{unicodedata.normalize('NFD', stem)}.PNG", GREY.astype(np.uint16) * 256)
    output = command("evaluate", "street", folder, "--depth-scale", 256, "--json", "--backend", "auto")[1]
    scores = json.loads(output)["protocols"]["full"]
    assert (scores["frames"], scores["unscaled"]["model"]["abs_rel"]) == (14, 0)


def test_a_name_that_is_not_utf8(predict, tmp_path):
    stem = os.fsdecode(b"caf\xe9")
    save(tmp_path / f"in/{stem}.png", flat(3))
    assert predict(tmp_path / "in")[0] == predict(tmp_path / "in")[0] == 0
    assert np.load(tmp_path / f"out/{stem}.npy")[0, 0] == 3


def test_pictures_that_get_no_result_are_named(predict, command, tmp_path):
    for name in ("a.jpg", "depth of field.png"):
        save(tmp_path / "in" / name, flat(3))
    for name in ("a.DNG", "b.HEIC"):
        (tmp_path / "in" / name).write_bytes(b"\0\0\0\x18ftypheic")
    message = predict(tmp_path / "in")[2]
    assert f"not read: 1, such as {tmp_path}/in/b.HEIC" in message
    assert f"as depth images: 1, such as {tmp_path}/in/depth of field.png" in message
    (tmp_path / "in/b.HEIC").rename(tmp_path / "in/b.jpg")
    assert "b.jpg: it is empty, damaged, or not one of JPEG" in predict(tmp_path / "in")[2]


def test_two_labelled_images_with_one_stem_are_refused(tmp_path):
    for name in ("rgb/a.jpg", "rgb/a.png"):
        save(tmp_path / name, flat(3))
    save(tmp_path / "depth/a.png", np.ones((48, 64), np.uint16))
    with pytest.raises(UserError, match="seem to be of the same frame"):
        open_labelled(tmp_path, depth_scale=1000)


def test_ten_bits_in_a_bags_sixteen(tmp_path):
    maker = BagMaker("mcap")
    maker.image("/camera", 0, GREY.astype("<u2") << 2, "mono16")
    np.testing.assert_array_equal(next(jdepth.open_recording(maker.write(tmp_path)).frames()).image, CLEAN)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("size", [(9000, 9000), (12_000, 12_000), (10**6, 10**6), (40_000, 2)])
def test_a_huge_image_is_refused_from_its_header(tmp_path, size):
    content = bytearray(save(tmp_path / "a.png", flat(0)).read_bytes())
    content[16:24] = struct.pack(">II", *size)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (tmp_path / "a.png").write_bytes(content)
    with pytest.raises(UserError, match="more than 80,000,000 pixels, or 32,000 a side"):
        jdepth.read_image(tmp_path / "a.png")
