"""An export's variants as a table."""

from collections.abc import Mapping
from typing import Any

from jdepth.report.section import Section


def section(export: Mapping[str, Any], title: str = "") -> Section:
    rows = [
        [
            name,
            variant["file"],
            f"{variant['bytes'] / 1e6:.1f}",
            *(f"{error:.4%}" for error in variant["error"].values()),
        ]
        for name, variant in export["variants"].items()
    ]
    frames = export["frames"]
    count = f"{frames['measuring']} frame{'s' * (frames['measuring'] > 1)}"
    calibrated = f" int8 was calibrated on {frames['calibration']} others." if frames["calibration"] else ""
    note = f"Errors are per pixel, relative to JAX's depth, on {count} from {frames['origin']}.{calibrated}"
    return Section(
        title, ["Variant", "File", "MB", "Mean error", "99th percentile", "Largest"], rows, note, 2
    )
