"""Small simulated files and values under the names that the pages use. A new name needs an entry here."""

import functools
import shutil

import numpy as np

from jdepth.cli.main import main
from jdepth.data.streets.simulator import Streets
from jdepth.detection.boxes import Detections, GroundTruth
from jdepth.geometry import lidar
from tests.depth import layouts
from tests.docs import pages
from tests.inputs import makers
from tests.lidar import test_nuscenes as nuscenes
from tests.run import stored

SIZE_HW = (makers.HEIGHT, makers.WIDTH)  # The size for which a bag's CameraInfo is written.
LIDAR_TO_CAMERA = np.float32([[0, -1, 0, 0], [0, 0, -1, 0], [1, 0, 0, 0], [0, 0, 0, 1]])
# Ring by ring from the top, each starting straight ahead, as KITTI's LiDAR scans.
WALL = [(10, left, up) for up in np.linspace(2, -2, 21) for left in np.roll(np.linspace(-7, 7, 71), -35)]
DRIVE = "2011_09_26/2011_09_26_drive_{:04d}_sync"
_CAMERA = nuscenes.CAMERA


@functools.cache
def drive():
    streets = Streets(12, (3,), drive=True, size_hw=SIZE_HW, camera=_CAMERA, camera_height_m=1.5)
    return [streets[index] for index in range(len(streets))]


def returns(frame):
    """Every fourth row of the depth below 60 m, and 0 elsewhere."""
    return np.where((np.arange(len(frame.depth))[:, None] % 4 == 0) & (frame.depth < 60), frame.depth, 0)


def scan(frame):
    points = lidar.from_depth_map(returns(frame), *SIZE_HW)
    return (_CAMERA.rays(points[:, :2]) * points[:, 2:] @ LIDAR_TO_CAMERA[:3, :3]).astype(np.float32)


def each_frame(suffix, content):
    def make(folder):
        folder.mkdir(parents=True)
        for number, frame in enumerate(drive()):
            path = folder / f"{number:03d}{suffix}"
            np.save(path, content(frame)) if suffix == ".npy" else makers.save(path, content(frame))

    return make


images = each_frame(".png", lambda frame: frame.image)
sparse = each_frame(".png", lambda frame: (256 * returns(frame)).astype(np.uint16))


def labelled(folder):
    images(folder / "rgb")
    each_frame(".npy", lambda frame: np.where(frame.depth < 80, frame.depth, 0))(folder / "depth")


def video(path):
    makers.video(path, [frame.image for frame in drive()])


def bag(path):
    maker = makers.BagMaker("ros1")
    maker.camera_info("/front/camera_info", _CAMERA.matrix.ravel())
    maker.fixed_transform("lidar", "camera", (-0.5, 0.5, -0.5, 0.5), (0, 0, 0))
    for number, frame in enumerate(drive()):
        maker.image("/front/image_raw", number / 10, frame.image)
        maker.odometry("/odom", number / 10, (8, 0, 0))
        maker.cloud("/velodyne_points", number / 10, np.rec.fromarrays(scan(frame).T, names="x,y,z"))
    maker.write(path.parent).rename(path)


def from_the_stored_run(part):
    def make(path):
        scratch = stored.unpack(stored.ARCHIVES[-1], path.with_name(".stored"))
        shutil.copytree(scratch / "finished" / part, path)

    return make


def facing_a_wall(root):
    rings = np.arange(len(WALL)) // len({left for _, left, _ in WALL})
    for path in nuscenes.write(root).glob("samples/*.bin"):
        np.column_stack([WALL, 0 * rings, rings]).astype(np.float32).tofile(path)


def night_from_behind(root):
    tables = nuscenes.write(root) / "v1.0-mini/sensor.json"
    tables.write_text(tables.read_text().replace("CAM_FRONT", "CAM_BACK"))


def released_weights(path):
    import torch

    from tests.paper.test_released_weights import trained

    torch.save(trained("FastDepth").state_dict(), path)


def prediction(path):
    for name in ("street", "photo.jpg"):
        provide(path.parent, name)
    given = [str(path.with_name(name)) for name in ("street", "photo.jpg")]
    assert main(["predict", *given, "--format", "png16", "--out", str(path)]) == 0


def text(content):
    return lambda path: path.write_text(content)


def shown_in(page, start):
    """The block of a page that begins with `start`."""
    blocks = pages.FENCED.findall((pages.CHECKOUT / "docs" / page).read_text("utf-8"))
    return next(block for _, block in blocks if block.startswith(start))


def devices(path):
    path.write_text(shown_in("realtime.md", "detector,"))
    provide(path.parent, "jetson_hog.csv")


_BOXES = [f"{frame},dog,100,100,139,139" for frame in range(30)]
_TRUTH = text("\n".join(["frame,class,xmin,ymin,xmax,ymax,track", *(f"{box},7" for box in _BOXES)]))
_FOUND = text("\n".join(["frame,class,xmin,ymin,xmax,ymax,score", *(f"{box},0.9" for box in _BOXES)]))

_FILES = {
    # A folder takes precedence over the bundled model of its name, and this one is far quicker.
    ("street", "mine", "runs/mine", "runs/demo"): from_the_stored_run("model"),
    ("export",): from_the_stored_run("export"),
    ("fastdepth_256x512.pt",): released_weights,
    ("photo.jpg",): lambda path: makers.save(path, drive()[0].image),
    ("frames",): images,
    ("drive.mp4", "walk.mp4"): video,
    ("drive.bag",): bag,
    ("camera.yaml",): lambda path: makers.ros_yaml(path, _CAMERA.matrix.ravel().tolist()),
    ("DATA", "rgbd"): labelled,
    ("depth",): prediction,
    ("sparse",): sparse,
    ("scans",): each_frame(".npy", scan),
    ("mount.txt",): lambda path: np.savetxt(path, LIDAR_TO_CAMERA),
    ("KITTI_RAW",): lambda path: layouts.write_kitti(path, drives=2, frames=5, points=WALL),
    (DRIVE.format(5),): lambda path: layouts.write_kitti(path.parents[1], drives=5, frames=1, points=WALL),
    ("eigen_train_files.txt",): text("".join(f"{DRIVE.format(1)} {number} l\n" for number in range(5))),
    ("eigen_test_files.txt",): text(f"{DRIVE.format(2)} 0 l\n"),
    ("VKITTI",): lambda path: layouts.write_vkitti(path, "2", scenes=1),
    ("NYU",): lambda path: layouts.write_nyu(path, "h5"),
    ("DIML",): layouts.write_diml,
    ("NUSCENES",): facing_a_wall,
    ("nuscenes",): night_from_behind,
    ("GT", "gt.csv"): _TRUTH,
    ("DETECTIONS", "found.csv", "hog.txt", "runs/3/det.txt"): _FOUND,
    ("trace.csv", "jetson_hog.csv"): text("latency_ms\n80\n120\n"),
    ("devices.csv",): devices,
}
_MAKERS = {name: make for names, make in _FILES.items() for name in names}
_provided = set()


def provide(folder, name):
    """Makes the file of that name, unless there is no such stand-in or an earlier example has made it."""
    if name in _MAKERS and not (path := folder / name).exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        _MAKERS[name](path)
        _provided.add(path)


def withdraw(folder, name):
    """Makes way for an example that writes what an earlier one took for granted."""
    if (path := folder / name) in _provided:
        _provided.remove(path)
        shutil.rmtree(path)


def variables():
    """What the Python examples take for granted."""
    box, frames = [100, 100, 140, 140], drive()[:2]
    truth = GroundTruth.from_arrays(frame=[0, 1], track=[7, 7], xyxy=[box, box], label=["dog", "dog"])
    return {
        "rgb": frames[0].image,
        "camera": _CAMERA,
        "sensors": [(frame.image, scan(frame)) for frame in frames],
        "lidar_to_camera": LIDAR_TO_CAMERA,
        "truth": truth,
        "found": Detections.from_arrays(truth, frame=[1], xyxy=[box], score=[0.9], label=["dog"]),
    }
