"""The interface of a reward model, and the training batches that it learns from."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from .._utils.typing import Array

# The overhead of one call to a model, as a number of rows that cost the same.
_CALL = 32


class Feedback(NamedTuple):
    """A training batch: contexts, arm indices, rewards and positive weights."""

    X: Array
    arms: Array
    y: Array
    weights: Array
    #: Whether these are all the rows, as in `fit`, so that training should converge.
    complete: bool = False
    #: The level of a Sup policy that chose each row.
    levels: Array | None = None
    #: The place of each row in its slate, from 0.
    slots: Array | None = None
    #: Each row's key, such as a user id, as an array of objects; and its timestamp.
    keys: Array | None = None
    times: Array | None = None
    #: A progress callback, which gets the number of rows learned since its last call.
    progress: Callable[[int], Any] = lambda n_rows: None
    #: The features that each row's arm had, if they may differ from today's.
    arm_features: Array | None = None

    def take(self, i: Array | slice) -> Feedback:
        return Feedback(*(v[i] if isinstance(v, np.ndarray) else v for v in self))  # type: ignore[arg-type]


class Model(ABC):
    """Immutable model of the expected reward of each arm in each context.

    Arms are numbered from 0, and one that has no rows yet has its prior. A policy
    whose actions are rows of features uses arm 0 alone. A subclass needs only `predict`
    and `learn`, which returns a new model.
    """

    __slots__ = ()
    n_rows: int

    @abstractmethod
    def predict(self, X: Array, arms: Sequence[int]) -> tuple[Array, Any]:
        """Return the mean and the std or None, each (n_rows, n_arms), as rewards."""

    @abstractmethod
    def learn(self, feedback: Feedback) -> Self:
        """Return the model after these rows too."""

    def compare(self, X: Array, arms: Sequence[int]) -> tuple[Array, Any]:
        """Return the mean and std for an exploration rule; by default, `predict`'s."""
        return self.predict(X, arms)

    def compare_some(
        self, X: Array, arms: Sequence[int], wanted: Array
    ) -> tuple[Array, Any]:
        """Do `compare` only where the mask `wanted`, (n_rows, n_arms), is true.

        The other entries are filled with one of the computed values.
        """
        rows, columns = (np.flatnonzero(wanted.any(axis=k)) for k in (1, 0))
        blocks = [(rows, columns)]
        if len(rows) * len(columns) > 2 * wanted.sum() + _CALL * len(columns):
            blocks = [(np.flatnonzero(wanted[:, k]), k) for k in columns[:, None]]
        results: list[Any] = []
        for i, k in blocks:
            parts = self.compare(X[i], [arms[column] for column in k.tolist()])
            results = results or [_filled(part, wanted.shape) for part in parts]
            for result, part in zip(results, parts, strict=True):
                if part is not None:
                    result[i[:, None], k] = part
        return results[0], results[1]

    def mean(self, X: Array, arms: Sequence[int]) -> Array:
        """Return the mean of `predict` alone."""
        return self.predict(X, arms)[0]

    def sample(
        self, X: Array, arms: Sequence[int], rng: np.random.Generator, n_samples: int
    ) -> Array:
        """Return joint draws of the expected rewards, (n_samples, n_rows, n_arms)."""
        raise TypeError(
            "This policy's belief about the arms is not joint, so it cannot be "
            "sampled. Use AutoPolicy."
        )

    def fantasise(self, X: Array) -> Self:
        """Condition on the predicted rewards of arm 0, so that only the std shrinks."""
        raise TypeError("This policy cannot choose a batch. Use NTKUCB or AutoPolicy.")

    @property
    def units(self) -> tuple[float, float]:
        """The location and the scale of the rewards, such as their mean and std."""
        return 0.0, 1.0

    @property
    def pace(self) -> tuple[float, float]:
        """The rows in a typical batch, and the effective number of parameters.

        `BatchUCB` uses them to decide how widely to spread a batch's choices.
        """
        return 1.0, 1.0

    @property
    def noise(self) -> float:
        """The std of the rewards' noise, which estimators report as `sigma_`."""
        return np.nan

    @property
    def information_gain(self) -> float:
        return np.nan

    def adjusted(self, settings: dict[str, Any]) -> Self:
        """Apply settings that may change without a refit, such as the device."""
        return self

    def check_room(self, counts: dict[int, float], width: int) -> None:  # noqa: B027
        """Raise if `counts[arm]` more rows of `width` features would exhaust memory."""

    def window(self, X: Array, arms: Sequence[int]) -> Window | None:
        """Return a `Window` on these rows and arms, if the model supports one."""
        return None


class Window(Protocol):
    """Mutable copy of a model, restricted to the coming rows of a simulation.

    It is much cheaper to update than the model. Its methods take positions in the rows
    and arms that were given to `Model.window`.
    """

    n_rows: int

    @property
    def units(self) -> tuple[float, float]: ...

    @property
    def information_gain(self) -> float: ...

    def compare(self, rows: Array) -> tuple[Array, Any]:
        """Return the mean and std, each of shape ``(*rows.shape, n_arms)``."""

    def observe(self, row: int, arm: int, reward: float) -> bool:
        """Learn a reward, and return whether the window is still valid.

        If it is not, the model must learn the rewards so far and open a new window.
        """


def _filled(part: Array | None, shape: tuple[int, ...]) -> Array | None:
    return None if part is None else np.full(shape + part.shape[2:], part[0, 0])


def rows_by_arm(arms: Array) -> list[tuple[int, Array | slice]]:
    """Return each arm that occurs, with the positions of its rows."""
    if len(arms) == 1 or (arms == arms[0]).all():
        return [(int(arms[0]), slice(None))]
    order = np.argsort(arms, kind="stable")
    distinct, starts = np.unique(arms[order], return_index=True)
    return list(zip(distinct.tolist(), np.split(order, starts[1:]), strict=True))
