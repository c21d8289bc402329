"""The plot of one round's actions, which shows why a policy chooses as it does."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from .._utils.pipelines import has_arms
from .._utils.typing import Data
from ..data import check_length, check_vector, split_pipeline, transform
from ._axes import axes_for, draw_legend, literal_text


class CandidatesDisplay:
    """The actions of one round: the mean of each, and its bonus on top.

    Parameters
    ----------
    mean : array-like of shape (n_arms,)
        The expected rewards.
    bonus : array-like of shape (n_arms,)
        What is added to them for exploration.
    labels : array-like of shape (n_arms,), default=None
        The names of the actions; by default their indices.

    Attributes
    ----------
    points_ : matplotlib Line2D
        The means.
    bars_ : matplotlib BarContainer
        The bonuses.
    ax_ : matplotlib Axes
        The axes.
    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> from sknbandit import NTKUCB, CandidatesDisplay
    >>> policy = NTKUCB().fit([[-1.0], [1.0]], [0.0, 1.0])
    >>> len(CandidatesDisplay.from_estimator(policy, [[-1.0], [0.0], [1.0]]).bars_)
    3
    """

    def __init__(self, mean: Data, bonus: Data, *, labels: Data = None) -> None:
        self.mean = mean
        self.bonus = bonus
        self.labels = labels

    def plot(self, ax: Any = None, **bar_kw: Any) -> Self:
        """Draw the round.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw; by default in a new figure.
        **bar_kw : dict
            Passed to matplotlib's `barh`.

        Returns
        -------
        display : object
            This display.
        """
        mean = check_vector(self.mean, "mean")
        bonus, places = check_vector(self.bonus, "bonus", len(mean)), range(len(mean))
        labels = places if self.labels is None else self.labels
        check_length(labels, "labels", len(mean))
        ax = axes_for(self, ax)
        ax.use_sticky_edges = False
        style = {"height": 0.5, "alpha": 0.4, "label": "Bonus", **bar_kw}
        self.bars_ = ax.barh(places, bonus, left=mean, **style)
        (self.points_,) = ax.plot(mean, places, "o", label="Mean")
        ax.axvline(np.max(mean + bonus), color="gray", ls="--", label="Highest bound")
        ax.set_yticks(places, [literal_text(label) for label in labels])
        ax.set(xlabel="Reward", ylim=(len(mean) - 0.5, -0.5))
        draw_legend(ax)
        return self

    @classmethod
    def from_estimator(
        cls, policy: Any, Z: Data, *, labels: Data = None, ax: Any = None
    ) -> Self:
        """Plot a fitted policy's mean and exploration bonus for one round's actions.

        Parameters
        ----------
        policy : estimator
            A policy, an `ArmBandit`, or a pipeline that ends in one.
        Z : array-like of shape (n_arms, n_features) or (1, n_features)
            The candidates or, for an `ArmBandit`, the context.
        labels : array-like of shape (n_arms,), default=None
            The names of the actions; by default the arms, or the indices.
        ax : matplotlib Axes, default=None
            Where to draw; by default in a new figure.

        Returns
        -------
        display : object
            The display, drawn.
        """
        steps, last, Z = split_pipeline(policy, Z)
        Z = transform(steps, Z)
        if not has_arms(last):
            mean = last.predict(Z)
            return cls(mean, last.acquisition(Z) - mean, labels=labels).plot(ax)
        mean = last.predict_rewards(Z)
        if len(mean) != 1:
            raise ValueError(f"Give the context of one round; got {len(mean)} rows.")
        labels = last.arms_ if labels is None else labels
        return cls(mean[0], last.acquisition(Z)[0] - mean[0], labels=labels).plot(ax)
