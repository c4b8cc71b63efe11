"""One camera of a ROS 1 or ROS 2 bag as a recording."""

import contextlib
import dataclasses
import functools
import math
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from jdepth import files
from jdepth.data import calibration, calibration_files, images, ros_images, scans
from jdepth.data.recording import Frame, Recording
from jdepth.errors import UserError
from jdepth.geometry import rigid

_IMAGE_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
_CAMERA_INFO = "sensor_msgs/msg/CameraInfo"
_CLOUD, _TRANSFORMS = "sensor_msgs/msg/PointCloud2", "tf2_msgs/msg/TFMessage"
_SPEED_TYPES = (  # The most trusted first.
    "nav_msgs/msg/Odometry",
    "geometry_msgs/msg/TwistWithCovarianceStamped",
    "geometry_msgs/msg/TwistStamped",
)
_COMMAND_TOPIC = re.compile(r"(?i)cmd|command|setpoint|target|desired")  # Wishes, not measurements.
_MAX_SPEED_GAP_S = 0.5
_MAX_LATENCY_S = 1.0  # Two sensors whose stamps lag the recorder more differently have different clocks.


class _Reader:
    """An open bag. Only standard types are decoded, so a robot's own messages cannot get in the way."""

    def __init__(self, reader: Any) -> None:
        self._reader = reader
        if isinstance(reader, rosbag1.Reader):
            store = get_typestore(Stores.ROS1_NOETIC)
            store.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", _TRANSFORMS))
            self._deserialise = store.deserialize_ros1
        else:
            self._deserialise = get_typestore(Stores.ROS2_HUMBLE).deserialize_cdr

    def topics(self, *types: str) -> list[str]:
        return sorted(
            {each.topic for each in self._reader.connections if each.msgtype in types and each.msgcount}
        )

    def count(self, topic: str) -> int:
        return sum(each.msgcount for each in self._reader.connections if each.topic == topic)

    def messages(self, topic: str, wanted: set[int] | None = None) -> Iterator[tuple[int, float, Any]]:
        """The index, the time of recording in seconds, and the content of a topic's messages."""
        connections = [each for each in self._reader.connections if each.topic == topic]
        with contextlib.closing(self._reader.messages(connections)) as stream:
            for index, (connection, time_ns, data) in enumerate(stream):
                if wanted is None or index in wanted:
                    yield index, time_ns / 1e9, self._deserialise(data, connection.msgtype)

    def first(self, topic: str) -> tuple[float, Any]:
        for _, recorded_s, message in self.messages(topic):
            return recorded_s, message
        raise EOFError(f"the messages of {topic} are missing")


class Bag(Recording):
    kind = "bag"

    def __init__(self, path: Path, camera_file: Path | None, topic: str | None) -> None:
        self.path = path
        with self._opened() as bag:
            self.topic = self._choose_topic(bag, topic)
            self._count = bag.count(self.topic)
            recorded_s, first = bag.first(self.topic)
            self.start_s = self._start_s = _stamp(recorded_s, first)
            self._first_recorded_s, self._frame_id = recorded_s, first.header.frame_id
            rectified = bool(re.search(r"(^|[/_])rect(ified)?($|[/_])", self.topic))
            if camera_file:
                lenses: calibration.Calibration | None = calibration.read_calibration(
                    camera_file, rectified=rectified
                )
            else:
                lenses = self._camera_info(bag, rectified)
            speeds = (
                name for kind in _SPEED_TYPES for name in bag.topics(kind) if not _COMMAND_TOPIC.search(name)
            )
            self.speed_topic = next(speeds, None)
        self.optics = calibration.Optics(
            lenses, remark="for rectified images" if lenses and rectified else ""
        )
        parts = images.list_images(path, (".db3", ".mcap", ".zstd")) if path.is_dir() else [path]
        self.fingerprint = files.digest([*map(files.signature, parts), self.topic, self.optics.intrinsics])

    def __len__(self) -> int:
        return self._count

    def cloud_topic(self, name: str) -> str:
        with self._opened() as bag:
            topics = bag.topics(_CLOUD)
        for topic in topics:
            if topic.strip("/") == name.strip("/"):
                return topic
        remedy = f"Choose from {', '.join(topics)}." if topics else "Record a PointCloud2 topic."
        raise UserError(f"{name} is neither a folder nor a point cloud topic of {self.path}. {remedy}")

    def clouds(self, topic: str) -> Iterator[tuple[float, Callable[[], np.ndarray]]]:
        """Each cloud's time, as in `Frame.time_s`, and a function that gives its [N, 3] points."""
        with self._opened() as bag:
            for index, recorded_s, message in bag.messages(topic):
                stamped, recorded = (
                    _stamp(recorded_s, message) - self._start_s,
                    recorded_s - self._first_recorded_s,
                )
                subject = f"Message {index} of {topic} in {self.path}"
                time_s = stamped if abs(stamped - recorded) < _MAX_LATENCY_S else recorded
                yield time_s, functools.partial(scans.from_message, message, subject)

    def cloud_to_camera(self, topic: str) -> np.ndarray:
        """4×4, through the tree of fixed transforms."""
        parents = {}
        with self._opened() as bag:
            frames = [name.lstrip("/") for name in (bag.first(topic)[1].header.frame_id, self._frame_id)]
            for name in bag.topics(_TRANSFORMS):
                for _, _, message in bag.messages(name) if name.endswith("tf_static") else ():
                    for link in message.transforms:
                        q, t = link.transform.rotation, link.transform.translation
                        step = rigid.from_quaternion((q.x, q.y, q.z, q.w), (t.x, t.y, t.z))
                        parents[link.child_frame_id.lstrip("/")] = link.header.frame_id.lstrip("/"), step

        def to_root(frame: str) -> tuple[str, np.ndarray]:
            transform = np.eye(4)
            for _ in parents:  # A loop in the tree must not hang.
                frame, step = parents.get(frame, (frame, np.eye(4)))
                transform = step @ transform
            return frame, transform

        (lidar_root, from_lidar), (camera_root, from_camera) = map(to_root, frames)
        if lidar_root != camera_root or not all(frames):
            raise UserError(
                f"/tf_static in {self.path} does not link {frames[0]!r} to {frames[1]!r}. "
                "Give --lidar-to-camera."
            )
        return np.linalg.inv(from_camera) @ from_lidar

    def _read(self, indices: Sequence[int]) -> Iterator[Frame]:
        for index, recorded_s, message in self._images(indices):
            photo = images.Photo(
                ros_images.to_rgb(message, f"Message {index} of {self.topic} in {self.path}")
            )
            time_s = _stamp(recorded_s, message) - self._start_s
            yield self._frame(f"{index:06d}", index, photo, time_s, self._speed_at(recorded_s))

    def _images(self, indices: Sequence[int]) -> Iterator[tuple[int, float, Any]]:
        with self._opened() as bag:
            for entry in bag.messages(self.topic, set(indices)):
                yield entry
                if entry[0] == indices[-1]:
                    return
            raise EOFError(f"{self.topic} has fewer than the {self._count} messages stated")

    @contextlib.contextmanager
    def _opened(self) -> Iterator[_Reader]:
        is_ros1 = self.path.is_file() and self.path.suffix.lower() == ".bag"
        try:
            with (rosbag1 if is_ros1 else rosbag2).Reader(self.path) as reader:
                yield _Reader(reader)
        except UserError:
            raise
        except Exception as error:  # Damage surfaces as the errors of SQLite, struct and three decompressors.
            repair = "rosbag reindex" if is_ros1 else "ros2 bag reindex` or `mcap recover"
            cause = " ".join(str(error).split())[:200].rstrip(".")
            raise UserError(
                f"{self.path} is cut short, damaged or not a bag ({cause}). Copy it again, or try `{repair}`."
            ) from None

    def _choose_topic(self, bag: _Reader, topic: str | None) -> str:
        every = bag.topics(*_IMAGE_TYPES)
        cameras = [name for name in every if not ros_images.is_depth(bag.first(name)[1], name)]
        chosen = [name for name in cameras if not topic or name.strip("/") == topic.strip("/")]
        if len(chosen) == 1:
            return chosen[0]
        if not cameras:
            raise UserError(f"{self.path} has no camera images. Record an Image or CompressedImage topic.")
        problem = f"no camera images on {topic}" if topic else "several image topics"
        raise UserError(f"{self.path} has {problem}. Choose with --topic: {', '.join(cameras)}.")

    def _camera_info(self, bag: _Reader, rectified: bool) -> calibration.Calibration | None:
        """Looks in the image's namespace, and elsewhere only if the bag has a single camera."""
        topics = bag.topics(_CAMERA_INFO)
        namespace = re.sub(r"/compressed$", "", self.topic)
        beside = [f"{each}/camera_info".lstrip("/") for each in (namespace, namespace.rpartition("/")[0])]
        found = [name for wanted in beside for name in topics if name.lstrip("/") == wanted]
        if not found and len(topics) == len(bag.topics(*_IMAGE_TYPES)) == 1:
            found = topics
        if not found:
            return None
        message, origin = bag.first(found[0])[1], f"{found[0]} in {self.path}"
        fields = {name.lower(): value for name, value in vars(message).items()}
        if not fields["k"].any():  # How a driver says that it has no calibration.
            return None
        fields |= {name: fields[name].tolist() for name in "kdp"}
        intrinsics = calibration_files.from_fields(fields, origin, rectified)
        if (window := message.roi).width and window.height:
            fx, fy, cx, cy = intrinsics.fx_fy_cx_cy
            shifted = (fx, fy, cx - window.x_offset, cy - window.y_offset)
            intrinsics = dataclasses.replace(
                intrinsics, fx_fy_cx_cy=shifted, size_hw=(window.height, window.width)
            )
        return calibration.Calibration(origin, (intrinsics,))

    @functools.cached_property
    def _speeds(self) -> np.ndarray:
        """[2, N] times and speeds. The times are the recorder's, since two sensors need not share a clock."""
        readings = []
        if self.speed_topic:
            with self._opened() as bag:
                for _, recorded_s, message in bag.messages(self.speed_topic):
                    velocity = getattr(message.twist, "twist", message.twist).linear
                    readings.append((recorded_s, math.hypot(velocity.x, velocity.y, velocity.z)))
        table = np.array(readings).reshape(-1, 2)
        table = table[np.isfinite(table[:, 1])]
        moving = table[:, 1].any()  # Pose-only odometry leaves zeros.
        return np.ascontiguousarray((table if moving else table[:0]).T)

    def _speed_at(self, time_s: float) -> float | None:
        after = int(np.searchsorted(self._speeds[0], time_s))
        times, speeds = self._speeds[:, max(after - 1, 0) : after + 1]
        near = np.abs(times - time_s) <= _MAX_SPEED_GAP_S
        return float(np.interp(time_s, times[near], speeds[near])) if near.any() else None


def _stamp(recorded_s: float, message: Any) -> float:
    """When the picture was taken, or, if the driver does not say, when it was recorded."""
    return message.header.stamp.sec + message.header.stamp.nanosec / 1e9 or recorded_s
