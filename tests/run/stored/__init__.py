"""What users store, as each format version wrote it. Every later release must open all of these.

`python -m tests.run.stored` adds the archive of the current version. A released archive never changes.

| In an archive | What it is |
|---|---|
| `finished` | A run that pretrained, adapted adversarially, evaluated and exported |
| `in_pretrain`, `in_adapt` | The same run, cut off after 8 steps of that stage |
| `tuned`, `in_tuning` | A run that fitted the first one's model to another condition, whole and cut off |
| `sweep` | Two rows that score that model |
| `photo.png`, `photo.npy` | A simulated frame, and the model's depth for it |
"""

import tarfile
from pathlib import Path

FOLDER = Path(__file__).parent
ARCHIVES = sorted(FOLDER.glob("v*.tar.xz"))
SWEEP = (
    "--spec",
    "sweep/spec.json",
    "--spec.sweep.isolate=false",
    "--sweep",
    "target.condition",
    "day",
    "fog",
)


def unpack(archive, folder):
    with tarfile.open(archive) as file:
        file.extraction_filter = getattr(tarfile, "data_filter", None)
        file.extractall(folder)
    return folder
