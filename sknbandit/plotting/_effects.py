"""The partial dependence plot of each arm's expected reward on one column."""

from __future__ import annotations

import datetime
import numbers
from collections import Counter
from typing import Any, Self

import numpy as np

from .._utils.parameters import check_integer
from .._utils.random import as_seed, substream
from .._utils.typing import Array, Data, Seed
from ..data import (
    as_dense,
    check_labels,
    column_values,
    distinct,
    find_column,
    is_missing,
    permute_column,
    take_rows,
)
from ..data._transformers import split_pipeline, transform
from ._axes import axes_for, draw_legend, draw_line, line_style, literal_text

# Numbers with no more distinct values than this are drawn as categories.
_FEW = 4


class ArmEffectsDisplay:
    """Each arm's expected reward along one column, with its uncertainty.

    Where two arms' curves cross, the best choice changes.

    Parameters
    ----------
    values : list of shape (n_values,)
        Values of the column.
    mean : ndarray of shape (n_values, n_arms)
        The expected reward of each arm at each.
    std : ndarray of shape (n_values, n_arms) or None
        Its standard deviation. Two of them are drawn on each side of the mean.
    arms : list of shape (n_arms,)
        The arms' labels.
    feature_name : str, default=""
        The label of the horizontal axis.

    Attributes
    ----------
    lines_ : list of matplotlib Line2D
        The curve or the points of each arm.
    ax_ : matplotlib Axes
        The axes.
    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> import numpy as np
    >>> from sknbandit import ArmBandit, ArmEffectsDisplay, make_log
    >>> X, arms = np.linspace(-1, 1, 40)[:, None], ["up", "down"] * 20
    >>> bandit = ArmBandit().fit(X, make_log(arms, X[:, 0] * ([1, -1] * 20)))
    >>> display = ArmEffectsDisplay.from_estimator(bandit, X, 0)
    >>> [line.get_label() for line in display.lines_]
    ['down', 'up']
    """

    def __init__(
        self,
        values: list[Any],
        mean: Array,
        std: Array | None,
        *,
        arms: list[Any],
        feature_name: str = "",
    ) -> None:
        self.values = values
        self.mean = mean
        self.std = std
        self.arms = arms
        self.feature_name = feature_name

    def plot(self, ax: Any = None, **line_kw: Any) -> Self:
        """Draw the arms.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw; by default in a new figure.
        **line_kw : dict
            Passed to matplotlib's `plot`.

        Returns
        -------
        display : object
            This display.
        """
        ax, is_continuous = axes_for(self, ax), _is_continuous(self.values)
        places, self.lines_ = np.arange(len(self.values)), []
        for k, (arm, mean) in enumerate(zip(self.arms, self.mean.T, strict=True)):
            shift = 0.5 * ((k + 0.5) / len(self.arms) - 0.5)
            x = self.values if is_continuous else places + shift
            style = line_style(arm, k, points=not is_continuous)
            line = draw_line(ax, x, mean, style, line_kw)
            self.lines_.append(line)
            if self.std is None:
                continue
            color = line.get_color()
            ends = mean - 2 * self.std[:, k], mean + 2 * self.std[:, k]
            if is_continuous:
                ax.fill_between(x, *ends, color=color, alpha=0.15, linewidth=0)
            else:
                ax.vlines(x, *ends, color=color)
        if not is_continuous:
            names = [literal_text(value) for value in self.values]
            is_crowded = len(names) * max(map(len, names)) > 50
            slant = {"rotation": 30, "ha": "right"} if is_crowded else {}
            ax.set_xticks(places, names, **slant)
        elif not isinstance(self.values[0], numbers.Real):
            ax.tick_params("x", labelrotation=30)
        ax.set(xlabel=literal_text(self.feature_name), ylabel="Expected reward")
        draw_legend(ax, title="Arm", ncols=1 + len(self.arms) // 10)
        return self

    @classmethod
    def from_estimator(
        cls,
        bandit: Any,
        X: Data,
        feature: str | int,
        *,
        arms: Data = None,
        grid_resolution: int = 30,
        subsample: int = 200,
        random_state: Seed = 0,
        ax: Any = None,
        **line_kw: Any,
    ) -> Self:
        """Set the column to each value in all rows, and plot the mean predictions.

        This is each arm's partial dependence. The uncertainty is the mean of the rows'
        standard deviations, which is at least the standard deviation of their mean.

        Parameters
        ----------
        bandit : estimator
            A fitted `ArmBandit`, or a pipeline that ends in one.
        X : array-like of shape (n_rounds, n_features)
            Typical contexts. For a pipeline, the raw columns.
        feature : str or int
            The name or the position of a column of numbers, dates or categories.
        arms : list, default=None
            The arms to draw; by default all.
        grid_resolution : int, default=30
            The most values: quantiles from 2% to 98%, or the commonest categories.
        subsample : int, default=200
            The most rows to average over.
        random_state : int, RandomState instance or None, default=0
            Seeds the choice of those rows.
        ax : matplotlib Axes, default=None
            Where to draw; by default in a new figure.
        **line_kw : dict
            Passed to matplotlib's `plot`.

        Returns
        -------
        display : object
            The display, drawn.
        """
        steps, bandit, X = split_pipeline(bandit, as_dense(X))
        if not hasattr(bandit, "predict_rewards"):
            raise TypeError(
                "bandit must be an ArmBandit, or a pipeline that ends in one."
            )
        j, name = find_column(X, feature, "feature")
        values = column_values(X, j)
        grid = _grid(values, check_integer(grid_resolution, "grid_resolution", low=2))
        order = substream(as_seed(random_state), "rows").permutation(len(values))
        sample = order[: check_integer(subsample, "subsample")]
        # Each value's own row is taken too, so that the column keeps its type.
        rows = np.r_[np.tile(sample, len(grid)), grid]
        sources = len(rows) - len(grid) + np.arange(len(grid))
        table = permute_column(
            take_rows(X, rows), j, np.r_[sources.repeat(len(sample)), sources]
        )

        offered = check_labels(bandit.arms_, "arms")
        arms = offered if arms is None else check_labels(arms, "arms")
        if unknown := [arm for arm in arms if arm not in offered]:
            raise ValueError(f"The arm {unknown[0]!r} is not among the bandit's arms_.")
        columns = [offered.index(arm) for arm in arms]

        def averaged(part: Array) -> Array:
            by_value = part[: -len(grid), columns].reshape(len(grid), -1, len(arms))
            return by_value.mean(axis=1)

        table, shown = transform(steps, table), [values[i] for i in grid]
        try:
            mean, std = map(averaged, bandit.predict_rewards(table, return_std=True))
        except ValueError:  # it has no std; any other cause is raised again
            mean, std = averaged(bandit.predict_rewards(table)), None
        return cls(shown, mean, std, arms=arms, feature_name=name).plot(ax, **line_kw)


def _is_continuous(values: list[Any]) -> bool:
    """Tell whether values are drawn as a curve, and not as categories."""
    kinds = numbers.Real, datetime.date, np.datetime64
    return len(set(values)) > _FEW and all(isinstance(v, kinds) for v in values)


def _grid(values: list[Any], size: int) -> Array:
    """Choose the values to draw, and return a row that has each. Gaps are left out."""
    known = [v for v in values if not is_missing(v)]
    if not known:
        raise ValueError("The column has no value, only gaps.")
    if _is_continuous(known):
        chosen = _quantiles(sorted(known), size)
        if not _is_continuous(chosen):  # one value fills nearly all rows
            chosen = _quantiles(sorted(set(known)), size)
    else:
        chosen = [value for value, _ in Counter(known).most_common(size)]
    rows = {value: i for i, value in enumerate(values)}
    return np.array([rows[value] for value in distinct(chosen)])


def _quantiles(ordered: list[Any], size: int) -> list[Any]:
    places = np.linspace(0.02, 0.98, size) * (len(ordered) - 1)
    return [ordered[place] for place in places.round().astype(int)]
