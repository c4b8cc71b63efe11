"""The folder that `jdepth predict` fills: whole or not at all, and never over a user's files."""

import contextlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from jdepth import files
from jdepth.data.layout import PENDING_MANIFEST as PENDING
from jdepth.data.layout import PREDICTION_MANIFEST as MANIFEST
from jdepth.errors import UserError

FORMAT = "jdepth-prediction"
SUFFIXES = {"npy": ".npy", "png16": ".png", "preview": ".preview.jpg", "ply": ".ply"}
_MAX_MANIFEST_BYTES = 1 << 30


def check_free(folder: Path) -> None:
    """For a model that a command is going to write."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder} exists already. Name a new folder for the model.")


def earlier_output(out: Path, source: Path) -> list[Path]:
    """The files in `out`, all from an earlier prediction of `source`. A folder with any other is refused."""
    if not out.exists():
        return []
    if not out.is_dir():
        raise UserError(f"{out} is a file. Give --out a folder.")
    if out.samefile(source if source.is_dir() else source.parent):
        raise UserError(f"{out} holds the input. Give --out a folder of its own.")
    present = files.entries(out)
    earlier_source, names = _read_manifest(out / (PENDING if (out / PENDING).exists() else MANIFEST))
    if others := [path for path in present if path.name not in names or not path.is_file()]:
        raise UserError(
            f"{out} holds other files, such as {others[0].name}. Give --out a new or empty folder."
        )
    if present and earlier_source != str(source.resolve()):
        raise UserError(
            f"{out} holds the prediction of {earlier_source}. Remove it, or choose another --out."
        )
    return present


@contextlib.contextmanager
def filling(out: Path, source: Path) -> Iterator[Path]:
    """Yields an empty folder. If the block succeeds, its files, with a manifest, replace those of `out`."""
    earlier_output(out, source)
    with files.stage_inside(out) as stage:
        yield stage
        with ThreadPoolExecutor(1) as apart:  # Ctrl-C does not reach another thread.
            apart.submit(_publish, stage, out, earlier_output(out, source)).result()


def _publish(stage: Path, out: Path, earlier: list[Path]) -> None:
    """If this is killed there is no manifest, and a hidden one tells a rerun which files are ours."""
    if (out / MANIFEST).exists():
        (out / MANIFEST).replace(out / PENDING)
    for path in earlier:
        path.unlink(missing_ok=True)
    (stage / MANIFEST).replace(out / PENDING)
    for path in list(stage.iterdir()):
        path.replace(out / path.name)
    (out / PENDING).replace(out / MANIFEST)


def _read_manifest(path: Path) -> tuple[str | None, set[str]]:
    """The input that it names and the files that it accounts for, or nothing if it is not one of ours."""
    try:
        manifest = files.read_json(path, _MAX_MANIFEST_BYTES)
        if manifest["format"] == FORMAT:
            suffixes = [SUFFIXES[name] for name in manifest["outputs"] if name != "video"]
            names = {frame["name"] + suffix for frame in manifest["frames"] for suffix in suffixes}
            return manifest["input"], names | {
                MANIFEST,
                manifest["outputs"].get("video", {}).get("file", MANIFEST),
            }
    except (UserError, KeyError, TypeError, AttributeError):
        pass
    return None, set()
