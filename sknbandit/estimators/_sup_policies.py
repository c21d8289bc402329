"""The Sup policies, whose regret Kassraie and Krause (2022) bound in an RKHS.

A Sup policy has one model for each level, and a reward may be learned only by the
level that chose its action. `PendingChoices` remembers that level until the reward
comes, and `SupLearner` routes the reward to it.
"""

from __future__ import annotations

import contextlib
import hashlib
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._learner import Learner
from .._utils.forks import no_fork
from .._utils.parameters import check_integer, check_number, check_sigma
from .._utils.typing import Array, Seed
from ..models import Feedback, Model, SupModel
from ..rules import Belief
from ..rules._elimination import Elimination
from ..rules._ucb import check_beta, sup_beta
from ._base import BaseBandit, Problem
from ._base_policy import BasePolicy
from ._kernel_policies import KernelPolicy
from ._neural_policies import NetworkPolicy
from ._priors import set_parameters

#: So many choices are remembered. Then the oldest is forgotten.
CAPACITY = 100_000


def _action_keys(X: Array, arms: Array) -> list[str]:
    """Hash each action's arm and row, with the row rounded to the digits of float32.

    So a row is recognised after a trip through float32, or through a transformer
    whose last digits depend on the size of the batch.
    """
    rounded = ((X + 0.0).view(np.uint64) + np.uint64(2**28)) >> np.uint64(29)
    rows = np.column_stack([arms.astype(np.uint64), rounded]).astype("<u8")
    return [hashlib.blake2b(row.tobytes(), digest_size=12).hexdigest() for row in rows]


@dataclass
class PendingChoices:
    """The levels that made the choices whose rewards have not come yet.

    Each action has a queue of them. Unlike a model, this object changes in place.
    """

    # In the order in which the actions were last chosen.
    waiting: dict[str, list[int]] = field(default_factory=dict)
    size: int = 0

    def note(self, X: Array, arms: Array, levels: Array) -> None:
        """Remember the level that chose each of these actions."""
        with no_fork:
            for key, level in zip(_action_keys(X, arms), levels.tolist(), strict=True):
                self.waiting[key] = self.waiting.pop(key, [])
                self.waiting[key].append(level)
                self.size += 1
                if self.size > CAPACITY:
                    self._drop(next(iter(self.waiting)), 1)

    def _drop(self, key: str, count: int) -> None:
        if queue := self.waiting.get(key):
            self.size -= min(count, len(queue))
            del queue[:count]
            if not queue:
                del self.waiting[key]

    @contextlib.contextmanager
    def claim(self, X: Array, arms: Array) -> Iterator[Array]:
        """Yield the level of each row, and forget the choices unless the block raises.

        An action's rewards go to its choices in order, and to level 1 after those.
        """
        claimed, levels = Counter[str](), []
        with no_fork:
            for key in _action_keys(X, arms):
                queue = self.waiting.get(key, [])
                levels.append(queue[claimed[key]] if claimed[key] < len(queue) else 1)
                claimed[key] += claimed[key] < len(queue)
        yield np.array(levels)
        with no_fork:
            for key, count in claimed.items():
                self._drop(key, count)


@dataclass(slots=True)
class SupLearner(Learner):
    """A learner that gives each reward to the level that chose its action."""

    rule: Elimination
    decisions: PendingChoices

    def levels_of(self, belief: Belief, slates: Array) -> Array:
        return self.rule.levels_of(belief, slates)

    def remember(self, X: Array, arms: Array, levels: Array) -> None:
        self.decisions.note(X, arms, levels)

    def learn(self, feedback: Feedback) -> Model:
        with self.decisions.claim(feedback.X, feedback.arms) as levels:
            return self.model.learn(feedback._replace(levels=levels))


class Sup(BasePolicy):
    """Base of the Sup policies: a model for each level, and the `Elimination` rule."""

    sigma: float
    horizon: int
    level_scale: float

    #: The finest width is ``sigma / horizon**_power``: 1/2 in Algorithm 2, 2 in 6.
    _power = 0.5

    def _prior(self, problem: Problem) -> Model:
        horizon = check_integer(self.horizon, "horizon")
        # The last level's threshold is below the finest width, so it always decides.
        n_levels = math.floor(self._power * math.log2(horizon)) + 1
        return SupModel(super()._prior(problem), n_levels)

    def _make_rule(self) -> Elimination:
        horizon = check_integer(self.horizon, "horizon")

        def theory(t: int, n_arms: int, delta: float) -> float:
            return sup_beta(horizon, n_arms, delta)

        scale = check_number(self.level_scale, "level_scale", exclusive=True)
        unit = scale * check_sigma(self.sigma)
        beta = check_beta(self.beta, self.delta, theory)
        return Elimination(beta, unit, finest=unit / horizon**self._power)

    def _make_learner(self, owner: BaseBandit, model: Model) -> Learner:
        decisions = owner.__dict__.setdefault("_decisions", PendingChoices())
        rule, epsilon = self._make_rule(), self._epsilon()
        return SupLearner(model, rule, epsilon, owner._surplus, decisions)


class SupNTKUCB(Sup, KernelPolicy):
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
    depth : as in NTKUCB
        See `NTKUCB`.
    beta : float, "theory" or callable, default="theory"
        As in `NTKUCB`; "theory" is the constant of the Sup theorems.
    sigma : float, default=0.2
        The standard deviation of the noise, in the rewards' unit.
    delta, epsilon, random_state, budget, bias, length_scale : as in NTKUCB
        See `NTKUCB`.
    horizon : int, default=10000
        `T`, the number of rounds that the constants are set for. Play may go on past
        it, without the guarantee.
    level_scale : float, default=1.0
        What every threshold of the levels is multiplied by; 1 in the paper.

    Examples
    --------
    >>> from sknbandit import SupNTKUCB
    >>> SupNTKUCB(horizon=1000).select_proba([[1.0, 0.0], [0.0, 1.0]])
    array([0.5, 0.5])
    """

    def __init__(
        self,
        depth: int = 2,
        *,
        beta: Any = "theory",
        sigma: float = 0.2,
        delta: float = 0.05,
        epsilon: float = 0.0,
        random_state: Seed = None,
        budget: int | None = 2000,
        bias: float = 1.0,
        length_scale: Any = 1.0,
        horizon: int = 10000,
        level_scale: float = 1.0,
    ) -> None:
        set_parameters(self, locals())


class SupCNTKUCB(Sup, KernelPolicy):
    """`SupNTKUCB` with the kernel `CNTK`.

    Parameters
    ----------
    depth : as in CNTKUCB
        See `CNTKUCB`.
    beta, sigma : as in SupNTKUCB
        See `SupNTKUCB`.
    delta, epsilon, random_state, budget, bias, image_shape, pool_size : as in CNTKUCB
        See `CNTKUCB`.
    horizon, level_scale : as in SupNTKUCB
        See `SupNTKUCB`.

    Examples
    --------
    >>> from sknbandit import SupCNTKUCB
    >>> SupCNTKUCB(horizon=1000).select_proba([[1, 1, 0, 0], [1, 0, 1, 0]])
    array([0.5, 0.5])
    """

    def __init__(
        self,
        depth: int = 1,
        *,
        beta: Any = "theory",
        sigma: float = 0.2,
        delta: float = 0.05,
        epsilon: float = 0.0,
        random_state: Seed = None,
        budget: int | None = 2000,
        bias: float = 1.0,
        image_shape: tuple[int, ...] | None = None,
        pool_size: int | None = None,
        horizon: int = 10000,
        level_scale: float = 1.0,
    ) -> None:
        set_parameters(self, locals())


class SupNNUCB(Sup, NetworkPolicy):
    """SupNN-UCB: Algorithms 5 and 6 of Kassraie and Krause (2022).

    This is `SupNTKUCB` with a network, and the variance of `NNUCB`, at each level.
    ``solver="gd"`` trains as the theorem assumes.

    Parameters
    ----------
    depth : as in NNUCB
        See `NNUCB`.
    beta, sigma : as in SupNTKUCB
        See `SupNTKUCB`.
    delta, epsilon, random_state, budget, width, bias, network : as in NNUCB
        See `NNUCB`.
    covariance, solver, learning_rate, max_iter, batch_size, tol, device : as in NNUCB
        See `NNUCB`.
    horizon, level_scale : as in SupNTKUCB
        See `SupNTKUCB`.

    Examples
    --------
    >>> from sknbandit import SupNNUCB
    >>> SupNNUCB(horizon=1000).select_proba([[1.0, 0.0], [0.0, 1.0]])
    array([0.5, 0.5])
    """

    _power = 2.0

    def __init__(
        self,
        depth: int = 1,
        *,
        beta: Any = "theory",
        sigma: float = 0.2,
        delta: float = 0.05,
        epsilon: float = 0.0,
        random_state: Seed = None,
        budget: int | None = 2000,
        width: int = 128,
        bias: float = 1.0,
        network: Any = None,
        covariance: str = "exact",
        solver: str = "adam",
        learning_rate: float | None = None,
        max_iter: int | None = None,
        batch_size: int | None = None,
        tol: float = 0.001,
        device: Any = "cpu",
        horizon: int = 10000,
        level_scale: float = 1.0,
    ) -> None:
        set_parameters(self, locals())


class SupCNNUCB(Sup, NetworkPolicy):
    """`SupNNUCB` with the network of `CNNUCB`.

    Parameters
    ----------
    depth : as in CNNUCB
        See `CNNUCB`.
    beta, sigma : as in SupNTKUCB
        See `SupNTKUCB`.
    delta, epsilon, random_state, budget, width, bias, network : as in CNNUCB
        See `CNNUCB`.
    covariance : {"exact", "diag"}, default="exact"
        As in `NNUCB`.
    solver, learning_rate, max_iter, batch_size, tol, device : as in CNNUCB
        See `CNNUCB`.
    image_shape, pool_size : as in CNNUCB
        See `CNNUCB`.
    horizon, level_scale : as in SupNTKUCB
        See `SupNTKUCB`.

    Examples
    --------
    >>> from sknbandit import SupCNNUCB
    >>> SupCNNUCB(horizon=1000).select_proba([[1, 1, 0, 0], [1, 0, 1, 0]])
    array([0.5, 0.5])
    """

    _power = 2.0

    def __init__(
        self,
        depth: int = 1,
        *,
        beta: Any = "theory",
        sigma: float = 0.2,
        delta: float = 0.05,
        epsilon: float = 0.0,
        random_state: Seed = None,
        budget: int | None = 2000,
        width: int = 128,
        bias: float = 1.0,
        network: Any = None,
        covariance: str = "exact",
        solver: str = "adam",
        learning_rate: float | None = None,
        max_iter: int | None = None,
        batch_size: int | None = None,
        tol: float = 0.001,
        device: Any = "cpu",
        image_shape: tuple[int, ...] | None = None,
        pool_size: int | None = None,
        horizon: int = 10000,
        level_scale: float = 1.0,
    ) -> None:
        set_parameters(self, locals())
