"""Small files in the forms that users bring."""

import io
from fractions import Fraction

import av
import numpy as np
from PIL import ExifTags, Image
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from jdepth.runtime.model_folder import Card
from jdepth.runtime.predictor import BasePredictor
from jdepth.types import Camera

HEIGHT, WIDTH = 48, 64
MATRIX = [60.0, 0.0, 31.0, 0.0, 62.0, 24.5, 0.0, 0.0, 1.0]
BARREL = [-0.3, 0.1, 0.002, -0.001, 0.0]
TRANSFORMS = "tf2_msgs/msg/TFMessage"
START_NS = 1_700_000_000 * 10**9
CARD = Card(
    "fastdepth", 0.25, "log", (32, 64), 80.0, "whole", Camera(60, 60, 31.5, 23.5, 48, 64), 40.0, {}, "", ()
)


class RedIsDepth(BasePredictor):
    """A model whose right answer is known: a metre for each level of red, whatever the lens."""

    def __init__(self):
        super().__init__(CARD)

    def shrunk(self, image):
        return image

    def unclipped(self, image, camera):
        return self.network_output(image)

    def network_output(self, image):
        return image[..., 0].astype(np.float32)


def listing(folder):
    return sorted(path.name for path in folder.iterdir())


def noise(seed=0, size_hw=(HEIGHT, WIDTH)):
    return np.random.default_rng(seed).integers(0, 256, (*size_hw, 3), np.uint8)


def flat(level, size_hw=(HEIGHT, WIDTH)):
    return np.full((*size_hw, 3), level, np.uint8)


def save(path, array, orientation=None, focal_35mm=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    exif = Image.Exif()
    if orientation:
        exif[ExifTags.Base.Orientation] = orientation
    if focal_35mm:
        exif[ExifTags.IFD.Exif] = {ExifTags.Base.FocalLengthIn35mmFilm: focal_35mm}
    Image.fromarray(array).save(path, **({"exif": exif} if exif else {}))
    return path


def ros_yaml(path, matrix=MATRIX, distortion=(0, 0, 0, 0, 0), model="plumb_bob", size_hw=(HEIGHT, WIDTH)):
    path.write_text(
        f"image_width: {size_hw[1]}\nimage_height: {size_hw[0]}\ncamera_name: front\n"
        f"camera_matrix:\n  rows: 3\n  cols: 3\n  data: {list(matrix)}\n"
        f"distortion_model: {model}\n"
        f"distortion_coefficients:\n  rows: 1\n  cols: {len(distortion)}\n  data: {list(distortion)}\n"
    )
    return path


def video(path, pictures, codec="libx264", rotation=0, **container_options):
    """Ten frames a second. `rotation` is anticlockwise."""
    with av.open(str(path), "w", options=container_options) as container:
        stream = container.add_stream(codec, rate=10)
        encoder = stream.codec_context
        encoder.height, encoder.width = pictures[0].shape[:2]
        encoder.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        for index, picture in enumerate(pictures):
            frame = av.VideoFrame.from_ndarray(picture, format="rgb24")
            frame.pts, frame.time_base = index, Fraction(1, 10)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    if rotation:  # The matrix of the MP4 track header, as a phone writes it (ISO/IEC 14496-12).
        content = bytearray(path.read_bytes())
        cos, sin = (round(f(np.radians(rotation))) << 16 for f in (np.cos, np.sin))
        start = content.index(b"tkhd") + 44
        content[start : start + 20] = np.array([cos, -sin, 0, sin, cos], ">i4").tobytes()
        path.write_bytes(content)
    return path


class BagMaker:
    """Collects messages, and writes them as "ros1", "sqlite3" or "mcap"."""

    def __init__(self, kind):
        self.kind, self.messages = kind, []
        self.store = get_typestore(Stores.ROS1_NOETIC if kind == "ros1" else Stores.ROS2_HUMBLE)

    def image(self, topic, time_s, array, encoding="rgb8", padding=0):
        rows = np.pad(
            np.ascontiguousarray(array).view(np.uint8).reshape(len(array), -1), [(0, 0), (0, padding)]
        )
        big_endian = int(array.dtype.byteorder == ">")
        fields = (*array.shape[:2], encoding, big_endian, rows.shape[1], rows.ravel())
        self._add(topic, time_s, "sensor_msgs/msg/Image", *fields)

    def compressed(self, topic, time_s, array, description="rgb8; png compressed bgr8"):
        buffer = io.BytesIO()
        Image.fromarray(array).save(buffer, "PNG")
        data = np.frombuffer(buffer.getvalue(), np.uint8)
        self._add(topic, time_s, "sensor_msgs/msg/CompressedImage", description, data)

    def camera_info(self, topic, matrix=MATRIX, distortion=(), projection=(0,) * 12, window=(0, 0, 0, 0)):
        arrays = (np.array(values, float) for values in (distortion, matrix, np.eye(3).ravel(), projection))
        roi = self._make("sensor_msgs/msg/RegionOfInterest", *window, False)
        self._add(topic, 0, "sensor_msgs/msg/CameraInfo", HEIGHT, WIDTH, "plumb_bob", *arrays, 0, 0, roi)

    def twist(self, topic, time_s, velocity):
        self._add(topic, time_s, "geometry_msgs/msg/TwistStamped", self._twist(velocity))

    def odometry(self, topic, time_s, velocity):
        def make(name, *fields):
            return self._make(f"geometry_msgs/msg/{name}", *fields)

        pose = make("Pose", make("Point", 0, 0, 0), make("Quaternion", 0, 0, 0, 1))
        pose = make("PoseWithCovariance", pose, np.zeros(36))
        twist = make("TwistWithCovariance", self._twist(velocity), np.zeros(36))
        self._add(topic, time_s, "nav_msgs/msg/Odometry", "base", pose, twist)

    def cloud(self, topic, time_s, records):
        kinds = {"<u2": 4, "<f4": 7}
        fields = [
            self._make("sensor_msgs/msg/PointField", name, offset, kinds[kind.str], 1)
            for name, (kind, offset) in records.dtype.fields.items()
        ]
        data = np.frombuffer(records.tobytes(), np.uint8)
        layout = (1, len(records), fields, False, records.itemsize, len(data))
        self._add(topic, time_s, "sensor_msgs/msg/PointCloud2", *layout, data, False, frame="lidar")

    def fixed_transform(self, parent, child, xyzw, translation):
        def make(name, *fields):
            return self._make(f"geometry_msgs/msg/{name}", *fields)

        transform = make("Transform", make("Vector3", *translation), make("Quaternion", *xyzw))
        link = make("TransformStamped", self._header(START_NS, parent), child, transform)
        self.store.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", TRANSFORMS))
        self.messages.append(("/tf_static", START_NS, self._make(TRANSFORMS, [link])))

    def write(self, folder):
        if self.kind == "ros1":
            path = folder / "drive.bag"
            writer, serialise = rosbag1.Writer(path), self.store.serialize_ros1
        else:
            path, storage = folder / "drive", rosbag2.StoragePlugin[self.kind.upper()]
            writer, serialise = (
                rosbag2.Writer(path, version=8, storage_plugin=storage),
                self.store.serialize_cdr,
            )
        with writer:
            connections = {}
            for topic, time_ns, message in sorted(self.messages, key=lambda entry: entry[1]):
                kind = message.__msgtype__
                if topic not in connections:
                    connections[topic] = writer.add_connection(topic, kind, typestore=self.store)
                writer.write(connections[topic], time_ns, serialise(message, kind))
        return path

    def _make(self, kind, *fields):
        return self.store.types[kind](*fields)

    def _twist(self, velocity):
        vectors = (self._make("geometry_msgs/msg/Vector3", *values) for values in (velocity, (0, 0, 0)))
        return self._make("geometry_msgs/msg/Twist", *vectors)

    def _header(self, time_ns, frame):
        stamp = self._make("builtin_interfaces/msg/Time", *divmod(time_ns, 10**9))
        return self._make("std_msgs/msg/Header", *([0] if self.kind == "ros1" else []), stamp, frame)

    def _add(self, topic, time_s, kind, *fields, frame="camera"):
        time_ns = START_NS + round(time_s * 1e9)
        self.messages.append((topic, time_ns, self._make(kind, self._header(time_ns, frame), *fields)))
