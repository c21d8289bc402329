"""Rounds that are known in advance, and who can play them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Protocol

from .._utils.typing import Array, Data
from ..data import check_labels


@dataclass(frozen=True)
class Episode:
    """Rounds whose contexts and rewards are all fixed before play starts.

    Each round offers ``n_actions`` actions, which are known by their column.
    """

    #: Every row that a round refers to, in whatever form the player takes.
    table: Data
    #: Positions in `table`: a candidate for each action, or with arms one context.
    index: Array
    #: (n_rounds, n_actions). NaN means that the action would get no feedback.
    rewards: Array
    #: The label of each action, if the actions are arms.
    arms: Array | None = None
    #: (n_rounds, n_actions), if some actions are not on offer.
    available: Array | None = None
    #: If each round fills a slate, its length. Actions then have a last axis for it.
    top_k: int | None = None

    def rows_of(self, rounds: Any, actions: Any) -> Any:
        """Return where the rows that describe these actions are in the table."""
        return self.index[rounds, actions if self.arms is None else 0]


def arms_on_offer(bandit: Any) -> list[Any]:
    """Return those of any estimator with `arms`, whether it is fitted or not."""
    return check_labels(getattr(bandit, "arms_", bandit.arms), "arms")


class Player(Protocol):
    """An estimator in the course of one episode."""

    def choose(self, start: int, stop: int) -> Array:
        """Return an action for each of these rounds, which follow the last ones."""

    def learn(self, rounds: Array, actions: Array) -> None:
        """Take the rewards of some actions that were chosen."""

    def information_gain(self) -> float:
        """Return that of the rewards taken so far; NaN if it is not known."""

    def finish(self) -> None:
        """Bring the estimator up to date with all the rewards taken."""
