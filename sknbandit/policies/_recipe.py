"""A policy seen as parameters alone, which is how `ArmBandit` uses one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from .._protocols import Posterior
from .._typing import Array
from ..acquisition import Selector

if TYPE_CHECKING:
    from ._agent import Agent


class Feedback(NamedTuple):
    """The arguments of `Posterior.update`."""

    X: Array
    arms: Array
    y: Array
    weights: Array


class Choices(NamedTuple):
    """Actions that were chosen, and the arguments and result of `Selector.draw`."""

    rows: Array
    arms: Array
    slates: Array
    mean: Array
    bonus: Array
    available: Array | None


class Recipe(ABC):
    """Tells an `Agent`, which holds the state, how to choose and how to learn."""

    #: Whether `_record` is to be told of every choice.
    _records_choices = False

    @abstractmethod
    def _prior(
        self, n_features: int, *, arms: bool, seed: Callable[[], int]
    ) -> Posterior:
        """Check the parameters of the model, and return it without data."""

    @abstractmethod
    def _selector(self) -> Selector:
        """Check the parameters of the choice, and return what makes it."""

    @abstractmethod
    def _settings(self) -> dict[str, Any]:
        """Return a snapshot of the parameters that the posterior depends on."""

    def _adjust(self, posterior: Posterior) -> None:  # noqa: B027
        """Apply the parameters that say where it computes, and not what."""

    def _evidence(
        self, posterior: Posterior, X: Array, arms: list[int]
    ) -> tuple[Array, Array]:
        """Return the mean and std that the rule chooses by."""
        return posterior.moments(X, arms)

    def _record(self, agent: Agent, choices: Choices) -> None:
        """Note what will be needed when the rewards come."""
        raise NotImplementedError

    def _update(
        self, agent: Agent, posterior: Posterior, feedback: Feedback, *, converge: bool
    ) -> Posterior:
        """Return the next posterior."""
        return self._train(posterior.update(*feedback), converge=converge)

    def _train(self, posterior: Posterior, *, converge: bool) -> Posterior:
        """Do the optimisation, if any, that follows an update."""
        return posterior
