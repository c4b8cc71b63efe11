"""Writes simulated frames in the native layouts of the public data sets."""

import cv2
import h5py
import numpy as np
from PIL import Image

from jdepth import spec
from jdepth.data.streets.simulator import Streets
from jdepth.pipeline import catalogue

KITTI_HW = (48, 160)
FOCAL, CX, CY = 100.0, 80.0, 20.0


def opened(name, root, **settings):
    config = spec.defaults()
    config.target.update(name=name, root=str(root), **settings)
    return catalogue.open_dataset(config.target, config.model, "target")


def prepared(name, root, **settings):
    dataset = opened(name, root, **settings)
    dataset.prepare(True)
    return dataset


def write_vkitti(root, version, scenes=2, frames=3, size_hw=(48, 160)):
    """Returns the depth of the first scene's first frame."""
    for scene in range(1, scenes + 1):
        for number, frame in enumerate(Streets(frames, (scene,), drive=True, size_hw=size_hw)):
            if version == "1.3.1":
                image, depth = (
                    root / f"vkitti_1.3.1_{kind}/{scene:04d}/clone/{number:05d}.png"
                    for kind in ("rgb", "depthgt")
                )
            else:
                image, depth = (
                    root
                    / (f"vkitti_2.0.3_{kind}" * (version == "2, two trees"))
                    / f"Scene{scene:02d}/clone/frames/{kind}/Camera_0/{kind}_{number:05d}.{suffix}"
                    for kind, suffix in (("rgb", "jpg"), ("depth", "png"))
                )
            for path, array in (
                (image, frame.image),
                (depth, np.minimum(np.rint(frame.depth * 100), 65535).astype(np.uint16)),
            ):
                path.parent.mkdir(parents=True, exist_ok=True)
                Image.fromarray(array).save(path)
    return Streets(1, (1,), drive=True, size_hw=size_hw)[0].depth


def write_kitti(root, drives=1, frames=10, scan_every=1, points=((10, 1, -0.5), (20, -2, -1))):
    """The LiDAR sits in the camera, and looks the same way."""
    date = root / "2011_09_26"
    date.mkdir(parents=True, exist_ok=True)
    cameras = [f"S_rect_0{n}: 160 48\nP_rect_0{n}: {FOCAL} 0 {CX} 0 0 {FOCAL} {CY} 0 0 0 1 0" for n in (2, 3)]
    (date / "calib_cam_to_cam.txt").write_text("\n".join(["R_rect_00: 1 0 0 0 1 0 0 0 1", *cameras]))
    (date / "calib_velo_to_cam.txt").write_text("R: 0 -1 0 0 0 -1 1 0 0\nT: 0 0 0\n")
    rng = np.random.default_rng(0)
    for drive in range(1, drives + 1):
        folder = date / f"2011_09_26_drive_{drive:04d}_sync"
        for kind in ("image_02", "velodyne_points"):
            (folder / kind / "data").mkdir(parents=True, exist_ok=True)
        for number in range(frames):
            image = cv2.resize(rng.integers(0, 256, (6, 20, 3), np.uint8), KITTI_HW[::-1])
            Image.fromarray(image).save(folder / f"image_02/data/{number:010d}.png")
            if number % scan_every == 0:
                np.pad(np.float32(points), ((0, 0), (0, 1))).tofile(
                    folder / f"velodyne_points/data/{number:010d}.bin"
                )
    return root


def room(seed, size_hw):
    """An image and its metres, which are whole millimetres and differ along each axis, with a hole."""
    rng = np.random.default_rng(seed)
    image = cv2.resize(rng.integers(0, 256, (3, 4, 3), np.uint8), size_hw[::-1])
    rows, columns = np.indices(size_hw)
    depth = (1000 + seed + 3000 * rows // size_hw[0] + 500 * columns // size_hw[1]) / np.float32(1000)
    depth[0, 1] = 0
    return image, depth.astype(np.float32)


def write_pair(image_path, depth_path, image, depth):
    for path, array in ((image_path, image), (depth_path, np.rint(1000 * depth).astype(np.uint16))):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(array).save(path, quality=98, subsampling=0)


def write_nyu(root, form, frames=4, size_hw=(48, 64)):
    """Training frame n is `room(n)`, and the two test frames follow them."""
    rooms = [room(number, size_hw) for number in range(frames + 2)]
    root.mkdir(parents=True, exist_ok=True)
    if form == "mat":
        import scipy.io

        with h5py.File(root / "nyu_depth_v2_labeled.mat", "w", userblock_size=512) as file:
            file["images"] = np.stack([image.T for image, _ in rooms])
            file["depths"] = np.stack([depth.T for _, depth in rooms])
            names = [[[ord(letter)] for letter in f"kitchen_{n:04d}"] for n in range(len(rooms))]
            cells = [
                file.create_dataset(f"#refs#/{n}", data=name, dtype="u2") for n, name in enumerate(names)
            ]
            file.create_dataset("scenes", data=[[cell.ref for cell in cells]], dtype=h5py.ref_dtype)
        numbers = np.arange(1, frames + 3)[:, None]
        scipy.io.savemat(root / "splits.mat", {"trainNdxs": numbers[:-2], "testNdxs": numbers[-2:]})
        return root
    for number, (image, depth) in enumerate(rooms):
        if form == "h5":
            folder = root / ("train/kitchen_0001a" if number < frames else "val/official")
            folder.mkdir(parents=True, exist_ok=True)
            with h5py.File(folder / f"{number + 1:05d}.h5", "w") as file:
                file["rgb"], file["depth"] = image.transpose(2, 0, 1), depth
        else:
            folder = root / ("sync/kitchen_0001a" if number < frames else "official_splits/test/kitchen")
            write_pair(
                folder / f"rgb_{number:05d}.jpg", folder / f"sync_depth_{number:05d}.png", image, depth
            )
    return root


def write_diml(root, frames=4, size="HR", size_hw=(36, 64)):
    """Training frame n is `room(n)`, and the two test frames follow them."""
    for number in range(frames + 2):
        folder = root / ("train" if number < frames else "test") / size / "01. Warehouse"
        stem = f"in_k_00_160120_{number:06d}"
        names = folder / f"color/{stem}_c.png", folder / f"depth_filled/{stem}_depth_filled.png"
        write_pair(*names, *room(number, size_hw))
    return root
