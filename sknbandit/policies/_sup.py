"""The Sup variants, for which the paper proves its bounds in the RKHS setting."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import KW_ONLY
from typing import Any

from .._protocols import Posterior
from .._typing import Array
from .._validation import check_integer, check_number, check_sigma
from ..acquisition import Beta, Elimination, check_beta, sup_beta
from ..posteriors import LevelsPosterior
from ._agent import Agent
from ._base import BasePolicy
from ._decisions import Decisions
from ._docs import documented, parameters
from ._models import CNTKModel, ConvolutionModel, NetworkModel, NTKModel
from ._recipe import Choices, Feedback


@parameters
class Sup(BasePolicy):
    """Keeps a copy of the model for each level, and eliminates actions through them."""

    _: KW_ONLY
    horizon: int = 10_000
    level_scale: float = 1.0
    beta: Any = "theory"

    #: The finest width is ``sigma / horizon**_power``: 1/2 in Algorithm 2, 2 in 6.
    _power = 0.5
    _records_choices = True

    def _horizon(self) -> int:
        return check_integer(self.horizon, "horizon")

    def _beta(self) -> Beta:
        horizon = self._horizon()

        def theory(t: int, n_arms: int, delta: float) -> float:
            return sup_beta(horizon, n_arms, delta)

        return check_beta(self.beta, self.delta, theory)

    def _rule(self) -> Elimination:
        scale = check_number(self.level_scale, "level_scale", exclusive=True)
        unit = scale * check_sigma(self.sigma)
        return Elimination(unit, finest=unit / self._horizon() ** self._power)

    def _prior(
        self, n_features: int, *, arms: bool, seed: Callable[[], int]
    ) -> Posterior:
        prior = super()._prior(n_features, arms=arms, seed=seed)  # type: ignore[safe-super]
        # The last level's threshold is below the finest width, so it always decides.
        n_levels = math.floor(self._power * math.log2(self._horizon())) + 1
        return LevelsPosterior(prior, n_levels)

    def _evidence(
        self, posterior: Any, X: Array, arms: list[int]
    ) -> tuple[Array, Array]:
        return posterior.by_level(X, arms)

    def _record(self, agent: Agent, choices: Choices) -> None:
        c = choices
        levels = self._rule().levels_of(c.mean, c.bonus, c.available, c.slates)
        _decisions(agent).note(c.rows, c.arms, levels.ravel())

    def _update(
        self, agent: Agent, posterior: Any, feedback: Feedback, *, converge: bool
    ) -> Posterior:
        with _decisions(agent).claim(feedback.X, feedback.arms) as levels:
            train = functools.partial(self._train, converge=converge)
            return posterior.update(*feedback, at=levels).map(train)


def _decisions(agent: Agent) -> Decisions:
    return agent.__dict__.setdefault("_decisions", Decisions())


@documented
class SupNTKUCB(Sup, NTKModel):
    """SupNTK-UCB: Algorithms 1 and 2 of Kassraie and Krause (2022).

    Each level has its own posterior, and explores at random until all its intervals
    are narrow. It then drops the actions that cannot be the best, and hands the rest
    to the next level. A reward goes to the level that chose its action. If the very
    same row is chosen again and again, its rewards are matched to those choices in
    order, so each choice that is never answered delays that row's later levels.

    This is the algorithm of the proofs. With the paper's constants, it chooses at
    random on rich contexts for any practical horizon: deploy `NTKUCB`.

    Parameters
    ----------
    {parameters}

    {attributes}

    Examples
    --------
    >>> from sknbandit import SupNTKUCB
    >>> SupNTKUCB(horizon=1000).select_proba([[1.0, 0.0], [0.0, 1.0]])
    array([0.5, 0.5])
    """


@documented
class SupCNTKUCB(Sup, CNTKModel):
    """`SupNTKUCB` with the kernel `CNTK`.

    Parameters
    ----------
    {parameters}

    {attributes}

    Examples
    --------
    >>> from sknbandit import SupCNTKUCB
    >>> SupCNTKUCB(horizon=1000).select_proba([[1, 1, 0, 0], [1, 0, 1, 0]])
    array([0.5, 0.5])
    """


@documented
class SupNNUCB(Sup, NetworkModel):
    """SupNN-UCB: Algorithms 5 and 6 of Kassraie and Krause (2022).

    This is `SupNTKUCB` with a network, and the variance of `NNUCB`, at each level.
    ``solver="gd"`` trains as the theorem assumes.

    Parameters
    ----------
    {parameters}

    {attributes}

    Examples
    --------
    >>> from sknbandit import SupNNUCB
    >>> SupNNUCB(horizon=1000).select_proba([[1.0, 0.0], [0.0, 1.0]])
    array([0.5, 0.5])
    """

    _power = 2.0


@documented
class SupCNNUCB(Sup, ConvolutionModel):
    """`SupNNUCB` with the network of `CNNUCB`.

    Parameters
    ----------
    {parameters}

    {attributes}

    Examples
    --------
    >>> from sknbandit import SupCNNUCB
    >>> SupCNNUCB(horizon=1000).select_proba([[1, 1, 0, 0], [1, 0, 1, 0]])
    array([0.5, 0.5])
    """

    _: KW_ONLY
    covariance: str = "exact"

    _power = 2.0
