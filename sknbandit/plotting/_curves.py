"""Plots of simulations by round: cumulative regret, and information gain."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np

from .._utils.pipelines import unwrap
from .._utils.samples import standard_error
from .._utils.typing import Data
from ..simulation import SimulationResult, compare
from ._axes import axes_for, draw_legend, draw_line, line_style


def _name_of(player: Any) -> str:
    """Return the class of the policy inside any pipelines and bandits."""
    last = unwrap(player)[1]
    inner = getattr(last, "policy", None)
    return type(last).__name__ if inner is None else _name_of(inner)


class CurveDisplay:
    """The base of displays that plot a `SimulationResult` attribute by round."""

    _field: ClassVar[str]  # the attribute's name
    _label: ClassVar[str]  # of the vertical axis

    def __init__(self, curves: Mapping[str, Data]) -> None:
        self.curves = curves

    def plot(self, ax: Any = None, **line_kw: Any) -> Self:
        """Draw the curves.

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
        ax = axes_for(self, ax)
        self.lines_ = []
        for k, (name, curves) in enumerate(self.curves.items()):
            curves = np.atleast_2d(curves)
            t, mean = np.arange(1, curves.shape[1] + 1), curves.mean(axis=0)
            line = draw_line(ax, t, mean, line_style(name, k), line_kw)
            self.lines_.append(line)
            if len(curves) > 1:
                error = standard_error(curves)
                style = {"color": line.get_color(), "alpha": 0.2, "linewidth": 0}
                ax.fill_between(t, mean - error, mean + error, **style)
        ax.set(xlabel="Round", ylabel=self._label)
        draw_legend(ax)
        return self

    @classmethod
    def from_results(
        cls, results: Any, *, name: str | None = None, ax: Any = None, **line_kw: Any
    ) -> Self:
        """Plot simulations that have been run.

        Parameters
        ----------
        results : SimulationResult, Comparison or dict
            What `simulate` or `compare` returned, or a dict from names to results
            or to lists of them.
        name : str, default=None
            The label of a single result; by default the class of its policy.
        ax : matplotlib Axes, default=None
            Where to draw; by default in a new figure.
        **line_kw : dict
            Passed to matplotlib's `plot`.

        Returns
        -------
        display : object
            The display, drawn.
        """
        if isinstance(results, SimulationResult):
            results = {name or _name_of(results.policy): results}
        elif name is not None:
            raise ValueError("name is for a single result; a dict has its own names.")
        if not isinstance(results, Mapping):
            raise TypeError(
                "results must come from simulate or compare, or be a dict of them; "
                f"got a {type(results).__name__}."
            )
        curves = {}
        for label, runs in results.items():
            runs = [runs] if isinstance(runs, SimulationResult) else runs
            curves[label] = np.array([getattr(run, cls._field) for run in runs])
        return cls(curves).plot(ax, **line_kw)

    @classmethod
    def from_estimators(
        cls, policies: Any, env: Any, n_rounds: int, *, ax: Any = None, **options: Any
    ) -> Self:
        """Run `compare`, and plot the results.

        Parameters
        ----------
        policies : dict or list of estimators
            The policies.
        env : environment
            See :mod:`sknbandit.environments`.
        n_rounds : int
            The number of rounds.
        ax : matplotlib Axes, default=None
            Where to draw; by default in a new figure.
        **options : dict
            Passed to `compare`.

        Returns
        -------
        display : object
            The display, drawn.
        """
        return cls.from_results(compare(policies, env, n_rounds, **options), ax=ax)


class RegretDisplay(CurveDisplay):
    """Cumulative regret by round: the mean of each policy, and its standard error.

    Make one with `from_results` or `from_estimators`.

    Parameters
    ----------
    curves : dict
        For each name, the regret, of shape (n_rounds,) or (n_repeats, n_rounds).

    Attributes
    ----------
    lines_ : list of matplotlib Line2D
        A line for each name.
    ax_ : matplotlib Axes
        The axes.
    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> from sknbandit import NTKUCB, RegretDisplay, simulate
    >>> from sknbandit.environments import FunctionEnv
    >>> result = simulate(NTKUCB(), FunctionEnv(lambda X: X[:, 0], n_features=3), 50)
    >>> RegretDisplay.from_results(result).ax_.get_ylabel()
    'Cumulative regret'
    """

    _field = "regret"
    _label = "Cumulative regret"


class InformationGainDisplay(CurveDisplay):
    """Information gain by round: the mean of each policy, and its standard error.

    Make one with `from_results` or `from_estimators`, or from the curves of
    :func:`sknbandit.theory.information_gain`.

    Parameters
    ----------
    curves : dict
        For each name, the gain, of shape (n_rounds,) or (n_repeats, n_rounds).

    Attributes
    ----------
    lines_ : list of matplotlib Line2D
        A line for each name.
    ax_ : matplotlib Axes
        The axes.
    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> from sknbandit import NTK, InformationGainDisplay, theory
    >>> gain = theory.information_gain(NTK(), [[1.0], [2.0]], 0.1, cumulative=True)
    >>> len(InformationGainDisplay({"NTK": gain}).plot().lines_)
    1
    """

    _field = "information_gain"
    _label = "Information gain"
