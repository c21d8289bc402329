"""Helpers that all displays share. Only they import matplotlib, and only when used."""

from __future__ import annotations

from typing import Any

from .._utils.optional import require

# A legend leaves out a label that starts with an underscore, but not one behind this.
_ZERO_WIDTH = "\u200b"


def axes_for(display: Any, ax: Any) -> Any:
    """Return `ax` or new axes, and set the display's `ax_` and `figure_`."""
    if ax is None:
        pyplot = require("matplotlib.pyplot", type(display).__name__, extra="plot")
        ax = pyplot.subplots(layout="constrained")[1]
    display.ax_, display.figure_ = ax, ax.figure
    return ax


def literal_text(name: Any) -> str:
    """Escape the dollar signs in a name, which matplotlib would read as mathematics."""
    from matplotlib import rcParams

    return str(name).replace("$", r"\$") if rcParams["text.parse_math"] else str(name)


def line_style(name: Any, place: int, *, points: bool = False) -> dict[str, Any]:
    """Return the label and the style of one of several lines, or sets of points.

    The colours repeat after ten, so the dashes or the marker change then.
    """
    label, cycle = literal_text(name), place // 10 % 4
    style = {"label": _ZERO_WIDTH + label if label.startswith("_") else label}
    if points:
        return style | {"marker": "os^D"[cycle], "linestyle": ""}
    return style | {"linestyle": ["-", "--", ":", "-."][cycle]} if cycle else style


def draw_line(ax: Any, x: Any, y: Any, style: Any, given: dict[str, Any]) -> Any:
    """Plot a line in `style`. The user's `given` options, by any alias, override it."""
    from matplotlib import cbook, lines

    return ax.plot(x, y, **style | cbook.normalize_kwargs(given, lines.Line2D))[0]


def draw_legend(ax: Any, **options: Any) -> None:
    for text in ax.legend(**options).get_texts():
        text.set_text(text.get_text().removeprefix(_ZERO_WIDTH))
