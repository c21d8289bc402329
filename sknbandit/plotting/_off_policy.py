"""The plot that compares policies by their off-policy estimates."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from .._utils.typing import Data
from ..data import check_log
from ..evaluation import OffPolicyEstimate, off_policy_value
from ..simulation._compare import by_name
from ._axes import axes_for, draw_legend, literal_text


class OffPolicyDisplay:
    """Estimated values with their confidence intervals.

    Parameters
    ----------
    estimates : dict
        An `OffPolicyEstimate` for each name.
    logged : float, default=None
        The mean reward of the log, which is drawn as a line.

    Attributes
    ----------
    errorbar_ : matplotlib ErrorbarContainer
        The points and their intervals.
    ax_ : matplotlib Axes
        The axes.
    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> from sknbandit import ArmBandit, OffPolicyDisplay, make_log
    >>> X, log = [[0.0]] * 100, make_log(["a", "b"] * 50, range(100), [0.5] * 100)
    >>> policies = {"untrained": ArmBandit(arms=["a", "b"])}
    >>> OffPolicyDisplay.from_estimators(policies, X, log).ax_.get_xlabel()
    'Estimated mean reward'
    """

    def __init__(
        self, estimates: Mapping[str, OffPolicyEstimate], *, logged: float | None = None
    ) -> None:
        self.estimates = estimates
        self.logged = logged

    def plot(self, ax: Any = None, **errorbar_kw: Any) -> Self:
        """Draw the estimates.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw; by default in a new figure.
        **errorbar_kw : dict
            Passed to matplotlib's `errorbar`.

        Returns
        -------
        display : object
            This display.
        """
        ax, places = axes_for(self, ax), np.arange(len(self.estimates))
        values = np.array([estimate.value for estimate in self.estimates.values()])
        ends = np.transpose([estimate.interval for estimate in self.estimates.values()])
        style = {"fmt": "o", "capsize": 4, **errorbar_kw}
        inside = values.clip(*ends)  # IPS may lie outside the rewards' range
        self.errorbar_ = ax.errorbar(inside, places, xerr=abs(ends - inside), **style)
        if (points := self.errorbar_.lines[0]) is not None:
            points.set_xdata(values)
            ax.update_datalim(np.c_[values, places])
        if self.logged is not None:
            ax.axvline(self.logged, color="gray", ls="--", label="The log's mean")
            draw_legend(ax)
        ax.set_yticks(places, [literal_text(name) for name in self.estimates])
        ax.set(xlabel="Estimated mean reward", ylim=(len(places) - 0.5, -0.5))
        return self

    @classmethod
    def from_estimators(
        cls, policies: Any, X: Data, log: Data, *, ax: Any = None, **options: Any
    ) -> Self:
        """Estimate the value of each policy from a log, and plot them.

        Parameters
        ----------
        policies : dict or list of estimators
            The policies, as they are to be judged.
        X : array-like
            As in `off_policy_value`.
        log : log
            As in `off_policy_value`.
        ax : matplotlib Axes, default=None
            Where to draw; by default in a new figure.
        **options : dict
            Passed to `off_policy_value`.

        Returns
        -------
        display : object
            The display, drawn.
        """
        estimates = {
            name: off_policy_value(policy, X, log, **options)
            for name, policy in by_name(policies).items()
        }
        logged = check_log(log)
        mean = float(np.nansum(logged.rewards) / logged.n_rounds)
        return cls(estimates, logged=mean).plot(ax)
