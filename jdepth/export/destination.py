"""Where an export goes: whole or not at all, and never over other files."""

import contextlib
import hashlib
from collections.abc import Iterator
from pathlib import Path

from jdepth import files
from jdepth.errors import UserError
from jdepth.onboard import export_folder as names
from jdepth.runtime import model_folder

FORMAT = "jdepth-export"
MODEL, JAX, SCRIPT, RUNNER = "model", "model.jaxexport", "run.py", "jdepth_runner"


def earlier_export(out: Path, fingerprint: str) -> list[Path]:
    """The files that an export of the same model left in `out`. Any other, or an edited one, is refused."""
    if out.exists() and not out.is_dir():
        raise UserError(f"{out} is a file. Give --out a folder.")
    earlier_fingerprint, checksums = _read_description(out / names.DESCRIPTION)
    present = _files(out)
    if earlier_fingerprint:
        present = [name for name in present if name not in (names.DESCRIPTION, MODEL)]
    if others := [name for name in present if name not in checksums]:
        raise UserError(f"{out} holds other files, such as {others[0]}. Give --out a new or empty folder.")
    if earlier_fingerprint and (
        earlier_fingerprint != fingerprint
        or ((out / MODEL).exists() and model_folder.load(out / MODEL).fingerprint != fingerprint)
    ):
        raise UserError(f"{out} holds the export of another model. Remove it, or choose another --out.")
    for name in present:
        if hashlib.sha256((out / name).read_bytes()).hexdigest() != checksums[name]:
            raise UserError(f"{out / name} was changed after the export. Remove it, or choose another --out.")
    return [out / name for name in present]


@contextlib.contextmanager
def filling(out: Path, fingerprint: str) -> Iterator[Path]:
    """Yields an empty folder, whose content becomes that of `out` if the block succeeds."""
    with files.stage_inside(out) as stage:
        yield stage
        # Nothing loads a folder without its reference, so that goes first and comes last. In between, the
        # description accounts for every file, so a rerun can follow any interruption.
        earlier = earlier_export(out, fingerprint)
        for path in sorted(earlier, key=lambda path: path.name != names.REFERENCE_OUTPUT):
            path.unlink()
        (stage / names.DESCRIPTION).replace(out / names.DESCRIPTION)
        (out / RUNNER).mkdir(exist_ok=True)
        for name in sorted(_files(stage), key=lambda name: name == names.REFERENCE_OUTPUT):
            if not (out / name).exists():  # The model's folder stays: it may be the only copy.
                (stage / name).replace(out / name)


def _files(folder: Path) -> list[str]:
    """What is visible at the top and in the runner's folder. Python leaves its caches there."""
    found = files.entries(folder)
    if (runner := folder / RUNNER).is_dir():
        found = [
            path for path in found + files.entries(runner) if path not in (runner, runner / "__pycache__")
        ]
    return [path.relative_to(folder).as_posix() for path in found]


def _read_description(path: Path) -> tuple[str, dict[str, str]]:
    """The model's fingerprint and the files' checksums, or nothing if it is not one of ours."""
    with contextlib.suppress(UserError, KeyError, TypeError, ValueError):
        description = files.read_json(path)
        if description["format"] == FORMAT:
            return description["fingerprint"], dict(description["sha256"])
    return "", {}
