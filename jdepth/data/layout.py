"""Telling a folder's colour images from its depth images by name, and pairing them."""

import bisect
import collections
import dataclasses
import os
import re
import unicodedata
from pathlib import Path

from jdepth.data import images
from jdepth.errors import UserError

PREDICTION_MANIFEST = "prediction.json"
PENDING_MANIFEST = ".jdepth-predict-pending.json"  # Its name while the files are being put in place.
_DEPTH_WORDS = {"depth", "depths", "depthmap", "depthmaps", "depthgt"}
_DISPARITY_WORDS = {"disp", "disparity"}  # Labels too, but not in metres.
_COLOUR_WORDS = {"rgb", "rgbs", "color", "colors", "colour", "colours"}
_IMAGE_WORDS = {"image", "images", "img", "imgs", "frame", "frames"}
_FILLER_WORDS = {"aligned", "gt", "groundtruth", "map", "raw", "registered", "sync"}
_JPEG = (".jpg", ".jpeg")
_MAX_PAIR_GAP_S = 0.02  # The tolerance of the TUM RGB-D benchmark.


@dataclasses.dataclass(frozen=True)
class Layout:
    """Files in time order."""

    colour: list[Path]
    depth: list[Path]

    def pairs(self) -> dict[Path, Path]:
        """Each colour image that has a depth image: by the rest of their names, or else by time stamp."""
        depth = _by_key(self.depth)
        pairs = {path: depth[key] for key, path in _by_key(self.colour).items() if key in depth}
        colour_times, depth_times = stamps(self.colour), stamps(self.depth)
        if colour_times and depth_times:
            nearest = _nearest_in_time(colour_times, depth_times, _MAX_PAIR_GAP_S)
            pairs = {self.colour[index]: self.depth[other] for index, other in nearest.items()}
        return pairs


def scan(root: Path) -> Layout:
    """Looks in `root`, or in its subfolders with names such as rgb and depth. No depth is read."""
    own = _split(root)
    subfolders = sorted(path for path in root.iterdir() if path.name[0] != "." and path.is_dir())
    subfolders = [path for path in subfolders if not holds_predictions(path)]
    depth_folders = [path for path in subfolders if _role(path.name) == "depth"]
    colour = own.colour
    if not colour:
        named = [path for path in subfolders if _role(path.name) is None and _is_colour_name(path.name)]
        filled = [layout for layout in map(_split, named) if layout.colour]
        if len(filled) > 1:
            names = " and ".join(layout.colour[0].parent.name for layout in filled)
            raise UserError(f"{root} has several folders of images: {names}. Name one of them.")
        own = Layout(filled[0].colour, own.depth + filled[0].depth) if filled else own
    depth = own.depth + [path for folder in depth_folders for path in _list(folder)]
    return Layout(_in_time_order(own.colour), _in_time_order(depth))


def holds_predictions(folder: Path) -> bool:
    """Such depth was not measured."""
    return any(os.path.lexists(folder / name) for name in (PREDICTION_MANIFEST, PENDING_MANIFEST))


def match_names(names: list[str], others: list[str], source: Path, max_gap_s: float) -> dict[int, int]:
    """For each of `names` that has one, the position of its like among `others`, the stems in `source`.

    Names that end in a time go by that. Others go by the whole stem, or else by the numbers in it.
    """
    times, other_times = ([_ending_time(name) for name in side] for side in (names, others))
    if all(times) and all(other_times):
        return _nearest_in_time(times, other_times, max_gap_s)
    for key in (str.casefold, _numbers_in):
        positions, wanted = collections.defaultdict(list), collections.Counter(map(key, names))
        for position, other in enumerate(others):
            positions[key(other)].append(position)
        matches = {index: positions[key(name)] for index, name in enumerate(names) if key(name) in positions}
        for index, found in matches.items():
            if len(found) > 1 or wanted[key(names[index])] > 1:
                raise UserError(
                    f"It is not clear which file in {source} belongs to the frame {names[index]}. "
                    "Keep one for each frame, with the frame's own stem."
                )
        if matches:
            return {index: found[0] for index, found in matches.items()}
    return {}


def _numbers_in(name: str) -> str:
    return " ".join(str(int(number)) for number in re.findall(r"\d+", name)) or " ".join(_key_of(name))


def _ending_time(name: str) -> float:
    """Unix time with a decimal point, or in micro- or nanoseconds. Zero if there is none."""
    found = re.search(r"(?<![\d.])([1-9]\d{8,9})\.(\d+)$|(?<![\d.])(1\d{9})(\d{6}|\d{9})$", name)
    return float(".".join(filter(None, found.groups()))) if found else 0.0


def _nearest_in_time(times: list[float], others: list[float], max_gap_s: float) -> dict[int, int]:
    order = sorted(range(len(others)), key=others.__getitem__)
    ordered, matches = [others[position] for position in order], {}
    for index, time in enumerate(times):
        after = bisect.bisect(ordered, time)
        gap, position = min(
            (abs(others[other] - time), other) for other in order[max(after - 1, 0) : after + 1]
        )
        if gap <= max_gap_s:
            matches[index] = position
    return matches


def stamps(paths: list[Path]) -> list[float] | None:
    """Seconds, if every name is a Unix time with a decimal point or in nanoseconds, as in TUM and EuRoC."""
    if all(re.fullmatch(r"\d{9,10}\.\d+", path.stem) for path in paths):
        return [float(path.stem) for path in paths]
    if all(re.fullmatch(r"1\d{18}", path.stem) for path in paths):
        return [int(path.stem) / 1e9 for path in paths]
    return None


def _list(folder: Path) -> list[Path]:
    return images.list_images(folder, (*images.SUFFIXES, ".npy"))


def _split(folder: Path) -> Layout:
    listed = _list(folder)
    pictures = [path for path in listed if path.suffix.lower() != ".npy"]
    colour = [path for path in pictures if _role(path.stem) is None]
    # JPEG holds no measurements, so depth_test.jpg is a photo unless there are plainer ones.
    colour = colour or [path for path in pictures if path.suffix.lower() in _JPEG]
    jpeg_stems = {path.stem for path in colour if path.suffix.lower() in _JPEG}
    twins = {path for path in colour if path.stem in jpeg_stems and path.suffix.lower() not in _JPEG}
    twins = set(filter(_has_one_channel, twins))
    colour = [path for path in colour if path not in twins]
    keys = set(map(_key, colour))
    depth = [
        path
        for path in listed
        if path in twins
        or (_role(path.stem) == "depth" and path.suffix.lower() not in _JPEG)
        or (path.suffix.lower() == ".npy" and _key(path) in keys)
    ]
    return Layout(colour, depth)


def _has_one_channel(path: Path) -> bool:
    """From the header alone. Names cannot tell whether 01.png is the depth of 01.jpg or a copy of it."""
    with images.opened(path) as image:
        return len(image.getbands()) == 1 and image.mode != "P"


def _words(name: str) -> list[str]:
    name = unicodedata.normalize("NFC", name)  # macOS stores an accent apart from its letter.
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    return re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=depth)[\W_]*to[\W_]*(colou?r|rgb)", "", name))


def _role(name: str) -> str | None:
    """The last telling word decides: depth_camera_rgb_01 is colour, and rgb_01_depth is not."""
    for word in reversed(_words(name)):
        if word in _COLOUR_WORDS:
            break
        if word in _DEPTH_WORDS | _DISPARITY_WORDS:
            return "depth" if word in _DEPTH_WORDS else "disparity"
    return None


def _is_colour_name(name: str) -> bool:
    return not (_COLOUR_WORDS | _IMAGE_WORDS).isdisjoint(_words(name))


def _key(path: Path) -> tuple[str, ...]:
    return _key_of(path.stem)


def _key_of(stem: str) -> tuple[str, ...]:
    ignored = _DEPTH_WORDS | _COLOUR_WORDS | _IMAGE_WORDS | _FILLER_WORDS
    return tuple(word.lstrip("0") for word in _words(stem) if word not in ignored)


def _by_key(paths: list[Path]) -> dict[tuple[str, ...], Path]:
    found: dict[tuple[str, ...], Path] = {}
    for path in paths:
        if (other := found.setdefault(_key(path), path)) != path:
            raise UserError(f"{other} and {path} seem to be of the same frame. Move one of them away.")
    return found


def _in_time_order(paths: list[Path]) -> list[Path]:
    times = stamps(paths)
    return [path for _, path in sorted(zip(times, paths, strict=True))] if times else paths
