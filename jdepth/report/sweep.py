"""A sweep's tables for the terminal, for a spreadsheet and as a page."""

import csv
import io
import re
from collections.abc import Iterator
from typing import Any

from jdepth.metrics.depth import LABELS
from jdepth.report import costs, page
from jdepth.report.section import Section

_HEADINGS = LABELS | costs.COLUMNS
_HIDDEN = ("scale",)


def tables(result: dict[str, Any]) -> Iterator[Section]:
    for table in result["tables"]:
        names = [name for name in _names(table["rows"]) if name not in _HIDDEN]
        title = table["stage"].capitalize()
        if table["protocol"]:
            title += f", protocol {table['protocol']}, {table['group']}"
        words = [*result["columns"], "row"]
        rows = [
            [*row["settings"].values(), row["method"] + " (published)" * row["published"]]
            + [str(row[count] or "") for count in ("runs", "frames")]
            + [_cell(name, row["values"].get(name)) for name in names]
            for row in table["rows"]
        ]
        header = [*words, "runs", "frames", *(_HEADINGS.get(name, name) for name in names)]
        published = frozenset(at for at, row in enumerate(table["rows"]) if row["published"])
        yield Section(title, header, rows, text_columns=len(words), set_apart=published)


def as_text(result: dict[str, Any]) -> str:
    return "\n".join([*(f"\n{table}" for table in tables(result)), "", *result["notes"]])


def as_csv(result: dict[str, Any]) -> str:
    """Every table in one, unrounded, with a column for each figure's mean and one for its deviation."""
    names = _names([row for table in result["tables"] for row in table["rows"]])
    where, facts = ("stage", "protocol", "group"), ("method", "published", "runs", "frames")
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    figures = [heading for name in names for heading in (name, f"{name}_deviation")]
    writer.writerow([*where, *map(_as_plain_text, result["columns"]), *facts, *figures])
    for table in result["tables"]:
        for row in table["rows"]:
            spreads = (row["values"].get(name, {}) for name in names)
            writer.writerow(
                [table[key] for key in where]
                + [_as_plain_text(value) for value in row["settings"].values()]
                + [row[key] for key in facts]
                + [spread.get(part) for spread in spreads for part in ("mean", "deviation")]
            )
    return buffer.getvalue()


def render(result: dict[str, Any]) -> str:
    return page.render("sweep.html", result=result, tables=list(tables(result)))


def _names(rows: list[dict[str, Any]]) -> list[str]:
    return list(dict.fromkeys(name for row in rows for name in row["values"]))


def _cell(name: str, spread: dict[str, float | None] | None) -> str:
    if spread is None:
        return ""
    parts = (spread["mean"], *filter(None, [spread["deviation"]]))
    return " ± ".join(costs.cell({name: x}, name) if name in costs.COLUMNS else f"{x:.3f}" for x in parts)


def _as_plain_text(value: str) -> str:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{value}" if re.match(r"\s*([=+@]|-(?![\d.]+(e[-+]?\d+)?\Z))|[\t\r]", value) else value
