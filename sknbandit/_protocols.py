"""What the layers may ask of each other.

The play loop needs only a `Player`'s public methods. Estimators that are `Seated`
offer it a faster way, and posteriors that have `Foresight` a faster one still.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

from ._typing import Array, Data


class Player(Protocol):
    """A policy, an `ArmBandit`, a pipeline that ends in one, or a user's own."""

    def select(self, Z: Data, /) -> Any:
        """Choose among the rows of `Z` or, with arms, an arm for each row."""

    def partial_fit(self, X: Data, y: Data, /) -> Any:
        """Learn from the chosen rows and their rewards or, with arms, a log."""


@dataclass(frozen=True)
class Game:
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

    def rows_of(self, rounds: Any, actions: Any) -> Any:
        """Return where the rows that describe these actions are in the table."""
        return self.index[rounds, actions if self.arms is None else 0]


class Seat(Protocol):
    """A player in the course of one game."""

    def choose(self, start: int, stop: int) -> Array:
        """Return an action for each of these rounds, which follow the last ones."""

    def learn(self, rounds: Array, actions: Array) -> None:
        """Take the rewards of some actions that were chosen."""

    def information_gain(self) -> float:
        """Return that of the rewards taken so far; NaN if it is not known."""

    def leave(self) -> None:
        """Bring the player up to date with all that the seat has taken."""


@runtime_checkable
class Seated(Protocol):
    """A player that checks a game's rows once, and not in every round."""

    def _take_seat(self, game: Game) -> Seat | None:
        """Return None to be played through the public methods after all."""


class Scale(Protocol):
    """Turns a posterior's working unit into the rewards': ``offset + unit * f``."""

    @property
    def offset(self) -> float: ...

    @property
    def unit(self) -> float: ...


class Belief(Protocol):
    """What has been learned."""

    @property
    def n_rows(self) -> int: ...

    @property
    def information_gain(self) -> float: ...


class Posterior(Belief, Protocol):
    """A belief about the reward of each arm at each row. It never changes.

    Arms are numbered from 0, and one that has no rows yet has its prior. A policy
    whose actions are rows of features uses arm 0 alone.
    """

    @property
    def scale(self) -> Scale: ...

    def moments(self, X: Array, arms: Sequence[int]) -> tuple[Array, Array]:
        """Return the mean and std, each (n_rows, n_arms), in the working unit."""

    def update(self, X: Array, arms: Array, y: Array, weights: Array) -> Posterior:
        """Return the posterior after these rows too. Weights are positive."""


class Window(Belief, Protocol):
    """A scratch copy of a posterior, on a few rows, that is cheap to update."""

    def moments(self, rows: Array) -> tuple[Array, Array]:
        """Return the mean and std, each of shape ``(*rows.shape, n_arms)``."""

    def observe(self, row: int, arm: int, reward: float) -> bool:
        """Learn a reward, or return False: only the posterior itself can."""


@runtime_checkable
class Foresight(Protocol):
    """A posterior that can look ahead."""

    def window(self, X: Array, arms: Sequence[int]) -> Window:
        """Open a window, in which rows and arms are known by their position here."""


@runtime_checkable
class Growing(Protocol):
    """A posterior that can tell in advance that it would outgrow the memory."""

    def check_room(self, counts: dict[int, float], width: int) -> None:
        """Raise if so many more rows of each arm would not fit."""


def is_unmodified(estimator: Any, *methods: str) -> bool:
    """Tell whether a fast path may stand in for these methods of `estimator`."""
    kind = type(estimator)
    return all(getattr(kind, m).__module__.startswith("sknbandit.") for m in methods)
