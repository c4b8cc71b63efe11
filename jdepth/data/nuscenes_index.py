"""nuScenes' JSON tables, which hold millions of rows, copied once into a small indexed database."""

import contextlib
import json
import logging
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

from jdepth import files
from jdepth.errors import UserError

LIDAR = "LIDAR_TOP"
_FORMAT_VERSION = 1
_TABLES = ("scene", "sample", "sensor", "calibrated_sensor", "sample_data", "ego_pose")
_BOX_TABLES = ("category", "instance", "sample_annotation")
_CHUNK_CHARACTERS = 1 << 22

_SCHEMA = """
CREATE TABLE capture (
    token PRIMARY KEY, sample, scene, description, channel, time_us, is_key, file, previous, pose, mount
) WITHOUT ROWID;
CREATE INDEX keyframes ON capture (channel, sample) WHERE is_key;
CREATE TABLE placement (token PRIMARY KEY, rotation, translation, intrinsics) WITHOUT ROWID;
CREATE TABLE box (sample, category, rotation, translation, size);
CREATE INDEX boxes ON box (sample);
"""

log = logging.getLogger(__name__)


def locate(tables: Path) -> Path:
    """The index of a folder of tables, which is built if they are new or have changed."""
    for name in _TABLES:
        if not (tables / f"{name}.json").is_file():
            raise UserError(f"{tables / name}.json is missing. Unpack nuScenes' metadata again.")
    sources = [path for name in _TABLES + _BOX_TABLES if (path := tables / f"{name}.json").is_file()]
    folder = files.cache_dir() / "nuscenes" / files.digest([tables.resolve()])
    path = folder / f"{files.digest([_FORMAT_VERSION, *map(files.signature, sources)])}.sqlite"
    folder.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(folder / "lock"):
        if not path.exists():
            log.info("Indexing %s, once.", tables)
            files.remove_partials(folder)
            for outdated in folder.glob("*.sqlite"):
                outdated.unlink()
            with files.staged(path) as partial, contextlib.closing(sqlite3.connect(partial)) as database:
                try:
                    _fill(database, tables)
                except (KeyError, TypeError, sqlite3.IntegrityError) as error:
                    raise UserError(
                        f"The tables in {tables} do not fit together ({type(error).__name__}: {error}). "
                        "Unpack nuScenes' metadata again."
                    ) from None
    return path


def query(index: Path, statement: str, *values: object) -> list[sqlite3.Row]:
    """Each query has its own connection, so threads may share an index."""
    with contextlib.closing(sqlite3.connect(f"{index.absolute().as_uri()}?mode=ro", uri=True)) as database:
        database.row_factory = sqlite3.Row
        return database.execute(statement, values).fetchall()


def _fill(database: sqlite3.Connection, tables: Path) -> None:
    def by_token(name: str) -> dict[str, Any]:
        return {row["token"]: row for row in files.read_json(tables / f"{name}.json")}

    scenes, samples, sensors, mounts = map(by_token, _TABLES[:4])
    poses: set[str] = set()

    def captures() -> Iterator[tuple]:
        """Keyframes of the cameras and every sweep of the LiDAR: about a fifth of the rows."""
        for row in _rows(tables / "sample_data.json"):
            sensor = sensors[mounts[row["calibrated_sensor_token"]]["sensor_token"]]
            if sensor["channel"] == LIDAR or (row["is_key_frame"] and sensor["modality"] == "camera"):
                scene = scenes[samples[row["sample_token"]]["scene_token"]]
                poses.add(row["ego_pose_token"])
                yield (
                    *(row["token"], row["sample_token"], scene["name"], scene["description"]),
                    *(sensor["channel"], row["timestamp"], row["is_key_frame"], row["filename"], row["prev"]),
                    *(row["ego_pose_token"], row["calibrated_sensor_token"]),
                )

    def placement(row: dict[str, Any]) -> tuple:
        return row["token"], *map(
            json.dumps, (row["rotation"], row["translation"], row.get("camera_intrinsic"))
        )

    database.executescript("PRAGMA journal_mode = OFF; PRAGMA cache_size = -100000;" + _SCHEMA)
    database.executemany("INSERT INTO capture VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", captures())
    needed = (row for row in _rows(tables / "ego_pose.json") if row["token"] in poses)
    for rows in (mounts.values(), needed):
        database.executemany("INSERT INTO placement VALUES (?, ?, ?, ?)", map(placement, rows))
    if all((tables / f"{name}.json").is_file() for name in _BOX_TABLES):
        categories, instances = map(by_token, _BOX_TABLES[:2])
        boxes = (
            (
                row["sample_token"],
                categories[instances[row["instance_token"]]["category_token"]]["name"],
                *(json.dumps(row[name]) for name in ("rotation", "translation", "size")),
            )
            for row in _rows(tables / "sample_annotation.json")
        )
        database.executemany("INSERT INTO box VALUES (?, ?, ?, ?, ?)", boxes)
    database.commit()


def _rows(path: Path) -> Iterator[dict[str, Any]]:
    """A list of flat objects, a piece at a time. Read whole, the largest table takes several gigabytes."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            rest = ""
            while chunk := file.read(_CHUNK_CHARACTERS):
                whole, brace, rest = (rest + chunk).rpartition("}")
                if brace:  # The rows start after the list's bracket, or a comma.
                    yield from json.loads(f"[{whole.lstrip()[1:]}}}]")
                elif len(rest) > 2 * _CHUNK_CHARACTERS + (1 << 20):
                    break
            if "".join(rest.split()) not in ("]", "[]"):
                raise ValueError("the list of rows does not end")
    except ValueError as error:
        raise UserError(f"{path} is damaged or cut short ({error}). Unpack it again.") from None
