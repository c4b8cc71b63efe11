"""Charts of one panel each, so that a page can stack them on a phone.

Titles and legends are left to the page: there users' names stay text, in any script.
"""

import io
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from jdepth.report import page

BLUE, ORANGE, INK, GREY = "#2b7bba", "#e6862b", "#1c2430", "#8793a3"
_HEIGHT, _MARGINS = 2.5, (0.68, 0.48, 0.14, 0.2)  # Inches; left, bottom, right and top.


class Chart(NamedTuple):
    title: str
    uri: str


class Gallery(NamedTuple):
    """`legend` maps names to colours. A `wide` chart has a row to itself, and scrolls on a phone."""

    title: str
    caption: str
    charts: Sequence[Chart]
    legend: Mapping[str, str] = {}
    wide: bool = False


def colours(names: Sequence[str]) -> dict[str, str]:
    return {name: to_hex(f"C{index}") for index, name in enumerate(names)}


def new_axes(xlabel: str, ylabel: str = "", width: float = 3.7, **settings: Any) -> Axes:
    """The margins are fixed, since fitting them would draw every chart twice."""
    left, bottom, right, top = _MARGINS
    place = (left / width, bottom / _HEIGHT, 1 - (left + right) / width, 1 - (bottom + top) / _HEIGHT)
    axes = Figure((width, _HEIGHT)).add_axes(place, xlabel=xlabel, ylabel=ylabel, **settings)
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(labelsize=9)
    axes.ticklabel_format(scilimits=(-3, 5))
    axes.locator_params("x", nbins=round(1.4 * width))
    axes.locator_params("y", nbins=5)
    return axes


def finish(axes: Axes, title: str = "") -> Chart:
    buffer = io.BytesIO()
    assert isinstance(axes.figure, Figure)
    axes.figure.savefig(buffer, format="png", dpi=180, metadata={"Software": None})
    return Chart(title, page.data_uri(buffer.getvalue(), "image/png"))
