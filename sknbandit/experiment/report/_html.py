"""A report as self-contained HTML: the geometry of its plots, for `report.html`.

The plots stretch to the page's width. Their labels are outside the SVG, so that they
keep their size on a phone.
"""

from __future__ import annotations

import functools
from importlib import resources
from typing import Any, NamedTuple

import numpy as np

from ..._utils.typing import Array
from ._formats import format_number, format_time
from ._text import History, Story

# So many arms get a colour each, and all others share one more.
_N_COLOURS = 7


class Plot(NamedTuple):
    """Shapes in a square of 100 by 100, and the labels of its axes."""

    shapes: dict[Any, str]  # the SVG points of each, by name
    ticks: dict[float, str]  # by distance from the top
    ends: list[str]  # the first and the last time


def as_html(story: Story, *, is_page: bool) -> str:
    """Return a whole page, or else an element with its style, as for a notebook."""
    # The first arm is the leader. The other colours go to the most used ones.
    others = story.counts[1 : len(story.cells)]
    used = 1 + np.argsort(-others, kind="stable")[: _N_COLOURS - 1]
    coloured, history = [0, *sorted(used.tolist())][: len(story.cells)], story.history
    return _template().render(
        story=story,
        is_page=is_page,
        colours={arm: colour for colour, arm in enumerate(coloured)},
        bars=_bars(story.ranges),
        lift=history and _lift_plot(history),
        shares=history and _share_plot(history, coloured),
    )


@functools.cache
def _template() -> Any:
    import jinja2  # only pages need it

    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    source = resources.files(__package__) / "report.html"
    return environment.from_string(source.read_text(encoding="utf-8"))


def _bars(ranges: Array | None) -> dict[int, list[float]]:
    """Return each arm's reward and the ends of its interval, on a scale of 0 to 100."""
    if ranges is None or not len(known := np.flatnonzero(np.isfinite(ranges).all(1))):
        return {}
    values, lows, highs = (ranges := ranges[known]).T
    # A few very wide intervals are cut off, so that they do not squeeze the others.
    margin = 1.5 * np.median(highs - lows)
    low = max(lows.min(), values.min() - margin)
    high = min(highs.max(), values.max() + margin)
    places = (100 * (ranges - low) / (high - low or 1.0)).clip(0, 100).round(1)
    return dict(zip(known.tolist(), places.tolist(), strict=True))


def _points(times: Array, *heights: Array) -> str:
    """Return the SVG points of a line, or of the band between two. Heights are 0-1."""
    x = 100 * (times - times[0]) / np.ptp(times)
    lines = [np.c_[x, 100 - 100 * y.clip(-9, 9)] for y in heights]
    points = np.vstack([lines[0], *(line[::-1] for line in lines[1:])])
    return " ".join(f"{x:.2f},{y:.2f}" for x, y in points)


def _plot(shapes: dict[Any, str], ticks: dict[float, str], times: Array) -> Plot:
    """`ticks` has the label for each height from 0 to 1."""
    ends = [format_time(time, np.ptp(times)) for time in times[[0, -1]]]
    return Plot(shapes, {round(100 - 100 * y, 1): t for y, t in ticks.items()}, ends)


def _lift_plot(history: History) -> Plot | None:
    """Return the plot of the lift in its confidence band, if there is one to show."""
    is_known = np.isfinite(history.lifts).all(axis=1)
    times, lifts = history.times[is_known], history.lifts[is_known]
    if len(times) < 2 or not np.ptp(later := lifts[len(times) // 5 :]):
        return None
    # The first ranges are very wide, and may leave the plot.
    low, high = min(later.min(), 0), max(later.max(), 0)
    steps = 10 ** np.floor(np.log10(high - low)) * np.array([0.2, 0.5, 1, 2, 5])
    step = steps[(high - low) / steps <= 5][0]
    levels = step * np.arange(np.floor(low / step), np.ceil(high / step) + 1)
    value, lower, upper = ((lifts - levels[0]) / np.ptp(levels)).T
    heights = (levels - levels[0]) / np.ptp(levels)
    zero = np.full(len(times), heights[levels == 0][0])
    shapes = {
        "band": _points(times, lower, upper),
        "zero": _points(times, zero),
        "line": _points(times, value),
    }
    ticks = dict(zip(heights.tolist(), map(format_number, levels), strict=True))
    return _plot(shapes, ticks, times)


def _share_plot(history: History, coloured: list[int]) -> Plot:
    """Return the stacked plot of the arms' shares, with a shape for each colour."""
    times, shares = history.times, history.shares[:, coloured]
    edges = [np.ones(len(times)), *(1 - shares.cumsum(axis=1)).T, np.zeros(len(times))]
    names = [*range(len(coloured)), "other"]
    shapes = {name: _points(times, *edges[k : k + 2]) for k, name in enumerate(names)}
    return _plot(shapes, {0.0: "0%", 0.5: "50%", 1.0: "100%"}, times)
