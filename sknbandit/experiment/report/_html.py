"""A report as self-contained HTML, with SVG plots and no script. All text is escaped.

The plots stretch to the page's width. Their labels are outside the SVG, so that they
keep their size on a phone.
"""

from __future__ import annotations

from html import escape

import numpy as np

from ..._utils.typing import Array
from ._text import HEADER, History, Story, format_number, format_time

# Okabe and Ito's colour-blind-safe palette. The arms with the most rounds get a colour
# each, and all others share the last.
_COLOURS = "#0072b2 #e69f00 #009e73 #cc79a7 #56b4e9 #d55e00 #f0e442 #999999".split()  # noqa: SIM905

_STYLE = """
.skn{font:16px/1.5 system-ui,sans-serif;color:#1c1c1c;background:#fff;max-width:46em;
 margin:auto;padding:1em;overflow-wrap:anywhere}
.skn h1{font-size:1.6em;margin:0}
.skn h2{font-size:1.15em;margin:1.6em 0 .2em}
.skn p{margin:.4em 0}
.skn .note{color:#555;font-size:.875em}
.skn .problem{background:#fff4e0;border-left:4px solid #d55e00;padding:.5em .8em}
.skn .table{overflow-x:auto}
.skn table{border-collapse:collapse;width:100%;font-size:.9em}
.skn th,.skn td{padding:.35em .3em;text-align:right;border-bottom:1px solid #ddd;
 overflow-wrap:normal;font-variant-numeric:tabular-nums}
.skn tr>:first-child{text-align:left;overflow-wrap:anywhere;min-width:5em}
.skn i{display:inline-block;width:.8em;height:.8em;margin-right:.4em}
.skn .plot{position:relative;margin:1.2em 0 .3em 3.6em;height:12em}
.skn svg{width:100%;height:100%;display:block;border:solid #888;
 border-width:0 0 1px 1px}
.skn svg *{vector-effect:non-scaling-stroke}
.skn .plot span{position:absolute;right:100%;padding-right:.4em;font-size:.8em;
 transform:translateY(-50%);white-space:nowrap}
.skn .ends{display:flex;justify-content:space-between;font-size:.8em;margin-left:4.5em}
@media(max-width:30em){.skn table{font-size:.8em}.skn tr>:nth-child(2){display:none}}
"""


def as_page(story: Story) -> str:
    return (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width,initial-scale=1">'
        f"<title>{escape(story.name)}</title></head>"
        f'<body style="margin:0">{as_fragment(story)}</body></html>\n'
    )


def as_fragment(story: Story) -> str:
    """Return the report as an element with its style, as for a notebook."""
    shown = sorted(np.argsort(-story.counts, kind="stable")[: len(_COLOURS) - 1])
    colours = dict(zip(shown, _COLOURS, strict=False))
    rows = [_row("th", list(HEADER), "")]
    for k, row in enumerate(story.cells):
        swatch = f'<i style="background:{colours.get(k, _COLOURS[-1])}"></i>'
        rows.append(_row("td", row, swatch))
    parts = [
        _tag("h1", story.name),
        _tag("p", story.about, "note"),
        *(_tag("p", problem, "problem") for problem in story.problems),
        _tag("h2", f"Is it working? {story.verdict}"),
        _tag("p", story.lift),
        *([] if story.history is None else _lift_plot(story.history, story.baseline)),
        _tag("h2", f"Is there a winner? {story.winner}"),
        _tag("p", story.advice),
        f'<div class="table"><table>{"".join(rows)}</table></div>',
        _tag(
            "p",
            "An arm is one of the things that the bandit chooses among, and a round is "
            "one choice. Reward is what a round would have earned on average, had "
            "everyone got that arm. The bandit can earn more than any single arm, by "
            "giving each person what suits them.",
            "note",
        ),
        *([] if story.history is None else _share_plot(story.history, colours)),
        _tag(
            "p",
            "This page may be read as often as you like. Each range holds the truth on "
            f"every day in about {100 * story.confidence:g} of 100 experiments, or "
            "more.",
            "note",
        ),
    ]
    return f'<style>{_STYLE}</style><div class="skn">{"".join(parts)}</div>'


def _tag(name: str, text: str, kind: str = "") -> str:
    kind = kind and f' class="{kind}"'
    return f"<{name}{kind}>{escape(text)}</{name}>"


def _row(name: str, cells: list[str], swatch: str) -> str:
    first = f"<{name}>{swatch}{escape(cells[0])}</{name}>"
    return f"<tr>{first}{''.join(_tag(name, cell) for cell in cells[1:])}</tr>"


def _points(times: Array, *heights: Array) -> str:
    """Return the SVG points of a line, or of the band between two. Heights are 0-1."""
    x = 100 * (times - times[0]) / np.ptp(times)
    lines = [np.c_[x, 100 - 100 * y.clip(-9, 9)] for y in heights]
    points = np.vstack([lines[0], *(line[::-1] for line in lines[1:])])
    return " ".join(f"{x:.2f},{y:.2f}" for x, y in points)


def _plot(marks: str, ticks: dict[float, str], times: Array, title: str) -> str:
    """Wrap SVG `marks` in axes. `ticks` has the label for each height from 0 to 1."""
    labels = "".join(
        f'<span style="top:{100 - 100 * y:.1f}%">{text}</span>'
        for y, text in ticks.items()
    )
    ends = "".join(_tag("span", format_time(t, np.ptp(times))) for t in times[[0, -1]])
    return (
        f'<div class="plot">{labels}<svg viewBox="0 0 100 100" role="img" '
        f'aria-label="{title}" preserveAspectRatio="none">{marks}</svg></div>'
        f'<div class="ends">{ends}</div>'
    )


def _lift_plot(history: History, baseline: str) -> list[str]:
    """Return the plot of the lift in its confidence band, and a caption."""
    is_known = np.isfinite(history.lifts).all(axis=1)
    times, lifts = history.times[is_known], history.lifts[is_known]
    if len(times) < 2 or not np.ptp(later := lifts[len(times) // 5 :]):
        return []
    # The first ranges are very wide, and may leave the plot.
    low, high = min(later.min(), 0), max(later.max(), 0)
    steps = 10 ** np.floor(np.log10(high - low)) * np.array([0.2, 0.5, 1, 2, 5])
    step = steps[(high - low) / steps <= 5][0]
    levels = step * np.arange(np.floor(low / step), np.ceil(high / step) + 1)
    value, lower, upper = ((lifts - levels[0]) / np.ptp(levels)).T
    heights = (levels - levels[0]) / np.ptp(levels)
    zero = np.full(len(times), heights[levels == 0][0])
    marks = (
        f'<polygon points="{_points(times, lower, upper)}" fill="#c6e0f2"/>'
        f'<polyline points="{_points(times, zero)}" stroke="#000" '
        'stroke-width="2" stroke-dasharray="5"/>'
        f'<polyline points="{_points(times, value)}" stroke="{_COLOURS[0]}" '
        'stroke-width="3" fill="none"/>'
    )
    ticks = dict(zip(heights.tolist(), map(format_number, levels + 0.0), strict=True))
    what = "rewards in 1,000 rounds" if history.is_per_thousand else "reward in a round"
    note = (
        f"The line is the bandit's extra {what}, from the start up to each time. The "
        "truth is in the band. Once all of the band is above the dashed line, the "
        f"bandit is shown to beat {baseline}."
    )
    return [_plot(marks, ticks, times, "The lift over time"), _tag("p", note, "note")]


def _share_plot(history: History, colours: dict[int, str]) -> list[str]:
    """Return a heading, the stacked plot of the arms' shares, and a caption."""
    times, shares = history.times, history.shares[:, list(colours)]
    edges = [np.ones(len(times)), *(1 - shares.cumsum(axis=1)).T, np.zeros(len(times))]
    marks = "".join(
        f'<polygon points="{_points(times, *edges[k : k + 2])}" fill="{colour}"/>'
        for k, colour in enumerate([*colours.values(), _COLOURS[-1]])
    )
    ticks = {0.0: "0%", 0.5: "50%", 1.0: "100%"}
    note = "Each arm's share of the rounds at each time, in the colours of the table."
    plot = _plot(marks, ticks, times, "The shares over time")
    return [_tag("h2", "Who got what?"), plot, _tag("p", note, "note")]
