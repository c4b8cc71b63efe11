"""A titled table of text, which the terminal and the pages both show."""

import unicodedata
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Section:
    title: str
    header: list[str] = field(default_factory=list)
    rows: list[list[str]] = field(default_factory=list)
    note: str = ""
    text_columns: int = 1  # So many columns, from the left, are not numbers.
    set_apart: frozenset[int] = frozenset()  # Rows that a page shades, such as published figures.

    def __str__(self) -> str:
        rows = [[_printable(cell) for cell in row] for row in [self.header, *self.rows] if row]
        widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
        lines = [
            "  ".join(
                cell + gap if at < self.text_columns else gap + cell
                for at, cell in enumerate(row)
                for gap in [" " * (widths[at] - _width(cell))]
            ).rstrip()
            for row in rows
        ]
        return "\n".join(line for line in [_printable(self.title), *lines, _printable(self.note)] if line)


def _printable(text: str) -> str:
    """A class or file name could hold a terminal's control codes."""
    return "".join(character if character.isprintable() else "?" for character in text)


def _width(text: str) -> int:
    return sum(
        1 + (unicodedata.east_asian_width(one) in "WF") for one in text if not unicodedata.combining(one)
    )
