"""Tables of text as people save them: any common separator, titles, a header or none, empty rows."""

import collections
import csv
import itertools
import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from jdepth import files
from jdepth.errors import UserError

MAX_BYTES, MAX_ROWS = 2 << 30, 40_000_000
_MAX_TITLE_LINES = 1000
_MAX_LINE_LENGTH = 10_000
_NUMBER = re.compile(r"[-+]?((\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?|inf|infinity|nan)", re.I | re.A)
_SPREADSHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")
_UNITS = {"s", "ms", "us", "ns", "m", "cm", "mm", "in"}
_IMPLIED_UNITS = {"", "px", "pixel", "pixels", "lux"}
_FILLER = ' \t,;|"\xa0'


@dataclass(frozen=True)
class Words:
    """A column of text: its distinct values, and each row's index into them."""

    names: list[str]
    codes: np.ndarray

    @classmethod
    def of(cls, values: Iterable[str]) -> "Words":
        """Unlike an array of text, this does not pad every row to the longest."""
        numbering = _numbering()
        codes = np.fromiter(map(numbering.__getitem__, values), np.int64)
        return cls(list(numbering), codes)

    def __len__(self) -> int:
        return len(self.codes)


class Table:
    """The rows of a file that is mostly numbers, and the header above them if there is one."""

    def __init__(self, path: Path) -> None:
        self.path = path
        lines = _lines(path)
        preamble: list[str] = []
        for line in lines:
            if _has_content(line) and _is_data(line):
                break
            preamble.append(line)
            if len(preamble) > _MAX_TITLE_LINES:
                raise self.not_a_table()
        _leave_faulty_row(preamble)
        self._skipped = sum(map(_has_content, preamble))
        # As `content_lines`, with a shortcut for the millions of rows that start with a digit.
        self.lines = [line for line in lines[len(preamble) :] if "0" <= line < ":" or _has_content(line)]
        units = _pop_units(preamble)
        # NumPy writes its header as a comment, so one serves if there is nothing better.
        above = max(reversed(preamble), key=lambda line: (_has_content(line), line != ""), default="")
        self.has_text = _has_content(above)
        self.separator = separator_of(self.lines[0]) if self.lines else None
        between_headings = separator_of(above)
        if above and between_headings is None and self.lines and all(map(_is_one_number, self.lines)):
            # One column: neither the space in `Latency (ms)` nor the comma in 12,5 separates anything.
            self.separator = between_headings = ";"
        self.header = [column_name(cell) for cell in split(above.lstrip("# "), between_headings)]
        for at, unit in enumerate(units[: len(self.header)]):
            if unit in _UNITS and not self.header[at].endswith(unit):
                self.header[at] += unit
        self.first = split(self.lines[0], self.separator) if self.lines else []

    def __len__(self) -> int:
        return len(self.lines)

    def not_a_table(self) -> UserError:
        return UserError(f"{self.path} holds no rows of numbers. Check that it is the file you meant.")

    def find(self, aliases: Mapping[str, Collection[str]]) -> dict[str, int]:
        """The position of each column whose heading is one of its `aliases`."""
        found = {}
        for name, spellings in aliases.items():
            positions = [index for index, heading in enumerate(self.header) if heading in spellings]
            if len(positions) > 1:
                raise UserError(f"{self.path} has {len(positions)} columns for `{name}`. Keep one of them.")
            if positions:
                found[name] = positions[0]
        return found

    def read(
        self, columns: Mapping[str, int], text: Collection[str] = (), optional: Collection[str] = ()
    ) -> dict[str, Any]:
        """Returns float arrays, or `Words` for `text` columns. Empty cells of `optional` ones become NaN."""
        if not self.lines:
            return {name: Words([], np.zeros(0, int)) if name in text else np.zeros(0) for name in columns}
        width = max(len(self.first), *(position + 1 for position in columns.values()))
        if self.header and len(self.header) > len(self.first) and self.separator:
            width = max(width, len(self.header))
        lines = self._with_decimal_points()
        try:
            return _parse(lines, self.separator, width, columns, text, optional)
        except ValueError:
            tidy = self._tidied(lines, width, columns, text, optional)
            places = {name: at for at, name in enumerate(columns, 1)}
            return _parse(tidy, "\t", 1 + len(columns), places, text, optional)

    def error(self, row: int, cause: str) -> UserError:
        number, _ = next(itertools.islice(content_lines(self.path), self._skipped + row, None))
        return UserError(f"{self.path}, line {number}: {cause}")

    def _with_decimal_points(self) -> list[str]:
        if self.separator == ",":
            return self.lines
        with_comma = next((row for row, line in enumerate(self.lines) if "," in line), None)
        if with_comma is None or not re.search(r"\d,\d", self.lines[with_comma]):
            return self.lines
        if any(re.search(r"\d\.\d", line) for line in self.lines):
            cause = "numbers hold both commas and points. Use one decimal mark and no thousands separator."
            raise self.error(with_comma, cause)
        return [line.replace(",", ".") for line in self.lines]

    def _tidied(
        self,
        lines: Sequence[str],
        width: int,
        columns: Mapping[str, int],
        text: Collection[str],
        optional: Collection[str],
    ) -> list[str]:
        """The slow way, a row at a time: a mark and the wanted cells between tabs, or an error."""
        numbers = sorted((at, name in optional) for name, at in columns.items() if name not in text)
        least = max((at + 1 for at, may_be_blank in numbers if not may_be_blank), default=0)
        tidy = []
        for row, line in enumerate(lines):
            cells = split(line.replace("\N{MINUS SIGN}", "-"), self.separator)
            if not least <= len(cells) <= width:
                found = f"{len(cells)} column{'s' * (len(cells) != 1)}"
                raise self.error(row, f"{found} where {width} were expected. Correct the line.")
            wanted = {at: cells[at] if at < len(cells) else "" for at in columns.values()}
            for at, may_be_blank in numbers:
                if not _NUMBER.fullmatch(cell := wanted[at]) and not (may_be_blank and _is_blank(cell)):
                    raise self.error(
                        row, f"column {at + 1} holds {cell[:40]!r} where a number belongs. Correct it."
                    )
            plain = (wanted[at].replace('"', "").replace("\t", " ") for at in columns.values())
            tidy.append("\t".join(("-", *plain)))
        return tidy


def _parse(
    lines: Sequence[str],
    separator: str | None,
    width: int,
    columns: Mapping[str, int],
    text: Collection[str],
    optional: Collection[str],
) -> dict[str, Any]:
    words = {name: _numbering() for name in columns if name in text}
    converters: dict[int | str, Any] = {columns[name]: words[name].__getitem__ for name in words}
    converters |= {columns[name]: _optional_number for name in columns if name in optional}
    types = [(f"f{index}", "f8" if index in columns.values() else "U1") for index in range(width)]
    values = np.loadtxt(lines, np.dtype(types), None, separator, converters, ndmin=1, quotechar='"')
    if len(values) != len(lines):
        raise ValueError  # A quote that was left open has swallowed the rows after it.
    read: dict[str, Any] = {name: values[f"f{position}"] for name, position in columns.items()}
    for name, numbering in words.items():
        read[name] = Words([word.strip(_FILLER) for word in numbering], read[name].astype(np.int64))
    return read


def content_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Yields (line number, line) for all but empty rows and comments."""
    return ((number, line) for number, line in enumerate(_lines(path), 1) if _has_content(line))


def separator_of(line: str) -> str | None:
    """None stands for runs of spaces."""
    for separator in ";\t|":
        if separator in line:
            return separator
    return None if "," not in line or re.fullmatch(r"\s*[^\s,]+(\s+[^\s,]+(,\d+)?){3,}\s*", line) else ","


def split(line: str, separator: str | None) -> list[str]:
    """The cells of a line, without the empty ones at its end."""
    cells = next(
        csv.reader([line if separator else line.strip()], delimiter=separator or " ", skipinitialspace=True)
    )
    cells = [cell.strip(_FILLER) for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def column_name(heading: str) -> str:
    """`Range (m)` and `range_m` are both `rangem`."""
    return re.sub(r"[\W_]+", "", heading.casefold())


def to_number(cell: str) -> float | None:
    """A cell's value, with either decimal mark; None for text."""
    cell = cell.replace(",", ".").replace("\N{MINUS SIGN}", "-")
    return float(cell) if _NUMBER.fullmatch(cell) else None


def _lines(path: Path) -> list[str]:
    if path.is_file() and path.stat().st_size <= MAX_BYTES:
        _survey(path)
    lines = files.read_text(path, MAX_BYTES).split("\n")
    if max(map(len, lines)) > _MAX_LINE_LENGTH:
        raise _too_long(path)
    return lines


def _survey(path: Path) -> None:
    """Refuses what is too long, or is no table, before any of it is held in memory."""
    rows = 0
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            ends = chunk.count(b"\n") or chunk.count(b"\r")
            rows += ends
            if b"\0" in chunk:
                raise UserError(f"{path} is not UTF-8 text: it holds zero bytes. Save it as a UTF-8 table.")
            if len(chunk) > 4 * _MAX_LINE_LENGTH * (ends + 1):
                raise _too_long(path)
            if rows > MAX_ROWS:
                raise UserError(f"{path} has more than the limit of {MAX_ROWS:,} rows. Split it by video.")


def _too_long(path: Path) -> UserError:
    return UserError(
        f"{path} has a line of over {_MAX_LINE_LENGTH:,} characters. Check that it is the file you meant."
    )


def _has_content(line: str) -> bool:
    text = line.lstrip(_FILLER)
    return text[:1] not in ("", "#") or bool(_SPREADSHEET_ERROR.match(text))


def _is_data(line: str) -> bool:
    separator = separator_of(line)
    cells = [cell for cell in split(line, separator) if cell]
    if len(cells) > 4 and cells == [str(index) for index in range(len(cells))]:
        return False  # The header that pandas writes for columns without names.
    numbers = [to_number(cell) is not None for cell in cells]
    return 2 * sum(numbers) > len(cells) or (separator is not None and numbers[:1] == [True])


def _leave_faulty_row(preamble: list[str]) -> None:
    """A first row such as `n/a,1.25` is not the header, if there is one of the same width above it."""
    rows = [at for at, line in enumerate(preamble) if _has_content(line)][-2:]
    if len(rows) == 2 and (separator := separator_of(preamble[rows[0]])):
        above, last = ([to_number(cell) for cell in split(preamble[at], separator)] for at in rows)
        if len(above) == len(last) == 2 and above == [None, None] and last[1] is not None:
            del preamble[rows[1] :]


def _pop_units(preamble: list[str]) -> list[str]:
    """Removes and returns the row of units that data loggers write under the header, if there is one."""
    rows = [at for at, line in enumerate(preamble) if _has_content(line)]
    if len(rows) < 2:
        return []
    units = [column_name(cell) for cell in split(preamble[rows[-1]], separator_of(preamble[rows[-1]]))]
    if len(units) < 2 or not set(units) <= _UNITS | _IMPLIED_UNITS:
        return []
    del preamble[rows[-1]]
    return units


def _is_one_number(line: str) -> bool:
    return to_number(line.strip(_FILLER)) is not None


def _numbering() -> dict[str, int]:
    """Gives each new key the next number."""
    numbering: collections.defaultdict[str, int] = collections.defaultdict()
    numbering.default_factory = numbering.__len__
    return numbering


def _is_blank(cell: str) -> bool:
    return cell.strip().casefold() in ("", "na", "n/a", "none", "null")


def _optional_number(cell: str) -> float:
    return math.nan if _is_blank(cell) else float(cell)
