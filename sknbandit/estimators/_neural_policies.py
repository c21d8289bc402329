"""Policies that train a finite network, and take their uncertainty from its gradients.

Algorithms and appendices are those of Kassraie and Krause (2022).
"""

from __future__ import annotations

from typing import Any

from .._utils.typing import Seed
from ..models import Model
from ..rules import Thompson
from ..rules._belief import Rule
from ..rules._ucb import check_beta
from ._base import Problem
from ._base_policy import BasePolicy
from ._priors import network_model, set_parameters, solver_of


class NetworkPolicy(BasePolicy):
    """Base of the policies whose model is a network with Algorithm 3's variance."""

    device: Any

    #: Whether the variance uses the gradients at the current weights, or the initial.
    _moving_gradients = False
    _adjustable = BasePolicy._adjustable | {
        "solver",
        "learning_rate",
        "max_iter",
        "batch_size",
        "tol",
        "device",
    }

    def _make_model(self, problem: Problem) -> Model:
        return network_model(self, problem)

    def _adjustments(self) -> dict[str, Any]:
        return {"solver": solver_of(self), "device": self.device}

    @property
    def n_iter_(self) -> int:
        """The number of training steps from the initial weights to the current ones."""
        model: Any = self._fitted()
        parts = getattr(model, "levels", {1: model})
        return sum(part.training.n_steps for part in parts.values())


class NNUCB(NetworkPolicy):
    """NN-UCB: a trained network for the mean, its initial gradients for the variance.

    This is Algorithm 3 of Kassraie and Krause (2022). As the width grows, it tends
    to `NTKUCB` with the same `beta` and `sigma`.

    Parameters
    ----------
    depth : int, default=1
        Number of hidden layers.
    beta : float, "theory" or callable, default=0.75
        The weight of exploration: the bonus is ``sqrt(beta) * std``. "theory" is the
        paper's schedule, which explores far more than pays in practice. A callable gets
        ``(t, n_arms)``, where `t` is the rows learned plus one. It may change between
        calls.
    sigma : float or "auto", default="auto"
        The standard deviation of the noise; with `normalize_y`, relative to that of the
        rewards. "auto" estimates it from time to time, by marginal likelihood.
    delta : float, default=0.05
        The probability with which the bounds of ``beta="theory"`` may fail.
    epsilon : float, default=0.0
        The share of uniformly random choices, which keeps a log usable for off-policy
        evaluation.
    random_state : int, RandomState instance or None, default=None
        Seeds the choices, and the weights of a network.
    budget : int or None, default=2000
        The posterior is exact up to so many rows (for each arm; for a network, in all),
        and then keeps so many inducing rows, at a constant cost. A network is trained
        on a sample of ten times as many. None is no limit.
    width : int, default=128
        Units in each hidden layer; even, for two mirrored halves.
    bias : float, default=1.0
        A constant feature that is appended to each row. With 0, as in the paper, only
        the direction of a row counts.
    network : torch.nn.Module, default=None
        Your own network from a batch of rows to one output each, in place of the
        paper's. It is copied, once for each arm, and used in evaluation mode. The other
        parameters of the architecture do not apply to it; all but `width` still
        describe the kernel with which ``sigma="auto"`` is estimated.
    covariance : {"exact", "diag"}, default="exact"
        The variance of Algorithm 3, at O(n²) a round, or that of its diagonal alone
        (Appendix A.1), at a constant cost. `information_gain_` is then that of the
        diagonal, which is far larger.
    solver : {"adam", "gd", "sgd"}, default="adam"
        "adam" takes a few minibatch steps for each new row. "gd" is Algorithm 4:
        gradient descent from the initial weights. "sgd" is the schedule of Appendix
        A.1. It and the next four parameters may change between calls.
    learning_rate : float, default=None
        By default one that suits the solver and the network's size. In `partial_fit`,
        Adam's is divided by ``sqrt(1 + n_rows / 300)``.
    max_iter : int, default=None
        With "adam", the steps for each row of `partial_fit` (4 by default); it is no
        bound on `fit`, which `tol` alone stops. Otherwise the steps of each training
        (1000). With 0 the network is frozen while the variance learns.
    batch_size : int, default=None
        Rows in a step: by default 128 with "adam" and 1 with "sgd".
    tol : float, default=0.001
        "sgd" stops at this mean loss. With "adam", `fit` stops when the loss falls by
        less than this share of its first value.
    device : str or torch.device, default="cpu"
        Where the network runs. It may be changed at any time.
    normalize_y : bool, default=True
        Whether to centre and scale the rewards by their running mean and standard
        deviation, so that their unit does not matter.

    Attributes
    ----------
    n_iter_ : int
        The steps of training so far.
    sigma_ : float
        The noise level in use.
    information_gain_ : float
        ``1/2 log det(I + K / sigma²)`` of the rows learned.
    n_features_in_ : int
        Number of features seen during `fit`.
    feature_names_in_ : ndarray of shape (`n_features_in_`,)
        Their names, if `X` had names that are all strings.

    Examples
    --------
    >>> from sknbandit import NNUCB
    >>> policy = NNUCB(random_state=0).fit([[-1.0], [0.0], [1.0]], [0.0, 1.0, 0.0])
    >>> policy.select([[-1.0], [0.1], [1.0]])
    1
    """

    def __init__(
        self,
        depth: int = 1,
        *,
        beta: Any = 0.75,
        sigma: float | str = "auto",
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
        normalize_y: bool = True,
    ) -> None:
        set_parameters(self, locals())


class CNNUCB(NetworkPolicy):
    """CNN-UCB: `NNUCB` with the network averaged over cyclic shifts of its input.

    See Section 5 of Kassraie and Krause (2022). With the exact covariance, which
    stores a whole gradient for each row, it tends to `CNTKUCB` as the width grows.
    Your own `network` gets images as (n, channels, height, width).

    Parameters
    ----------
    depth : as in NNUCB
        See `NNUCB`.
    beta : float, "theory" or callable, default=0.3
        As in its wide limit, `CNTKUCB`.
    sigma, delta, epsilon, random_state, budget, width, bias, network : as in NNUCB
        See `NNUCB`.
    covariance : {"exact", "diag"}, default="diag"
        As in `NNUCB`.
    solver, learning_rate, max_iter, batch_size, tol, device : as in NNUCB
        See `NNUCB`.
    image_shape : tuple of int, default=None
        What a row is the flat form of: ``(height, width)`` or ``(height, width,
        channels)``. By default it is a signal with one channel.
    pool_size : int, default=None
        Average over so many shifts along each axis; by default over all.
    normalize_y : as in NNUCB
        See `NNUCB`.

    Examples
    --------
    >>> from sknbandit import CNNUCB
    >>> policy = CNNUCB(random_state=0).fit([[1, 1, 0, 0], [1, 0, 1, 0]], [1.0, 0.0])
    >>> policy.select([[0, 1, 0, 1], [0, 0, 1, 1]])
    1
    """

    def __init__(
        self,
        depth: int = 1,
        *,
        beta: Any = 0.3,
        sigma: float | str = "auto",
        delta: float = 0.05,
        epsilon: float = 0.0,
        random_state: Seed = None,
        budget: int | None = 2000,
        width: int = 128,
        bias: float = 1.0,
        network: Any = None,
        covariance: str = "diag",
        solver: str = "adam",
        learning_rate: float | None = None,
        max_iter: int | None = None,
        batch_size: int | None = None,
        tol: float = 0.001,
        device: Any = "cpu",
        image_shape: tuple[int, ...] | None = None,
        pool_size: int | None = None,
        normalize_y: bool = True,
    ) -> None:
        set_parameters(self, locals())


class NeuralUCB(NetworkPolicy):
    """NeuralUCB (Zhou et al. 2020): `NNUCB` with gradients at the current weights.

    A row enters the variance with the gradient that it has when it is learned.

    Parameters
    ----------
    depth, beta, sigma, delta, epsilon, random_state, budget, width : as in NNUCB
        See `NNUCB`.
    bias, network, covariance, solver, learning_rate, max_iter : as in NNUCB
        See `NNUCB`.
    batch_size, tol, device, normalize_y : as in NNUCB
        See `NNUCB`.

    Examples
    --------
    >>> from sknbandit import NeuralUCB
    >>> policy = NeuralUCB(random_state=0).fit([[-1.0], [1.0]], [0.0, 1.0])
    >>> policy.select([[-1.0], [1.0]])
    1
    """

    _moving_gradients = True

    def __init__(
        self,
        depth: int = 1,
        *,
        beta: Any = 0.75,
        sigma: float | str = "auto",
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
        normalize_y: bool = True,
    ) -> None:
        set_parameters(self, locals())


class NeuralTS(NetworkPolicy):
    """Thompson sampling with the mean and variance of `NNUCB`.

    Each candidate's reward is drawn, independently of the others, from a normal
    distribution with that mean and `beta` times that variance.

    Parameters
    ----------
    depth : as in NNUCB
        See `NNUCB`.
    beta : float, "theory" or callable, default=0.1
        What the variance is multiplied by.
    sigma, delta, epsilon, random_state, budget, width, bias, network : as in NNUCB
        See `NNUCB`.
    covariance, solver, learning_rate, max_iter, batch_size, tol : as in NNUCB
        See `NNUCB`.
    device, normalize_y : as in NNUCB
        See `NNUCB`.

    Examples
    --------
    >>> from sknbandit import NeuralTS
    >>> NeuralTS(random_state=0).select_proba([[-1.0], [1.0]])
    array([0.5, 0.5])
    """

    def __init__(
        self,
        depth: int = 1,
        *,
        beta: Any = 0.1,
        sigma: float | str = "auto",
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
        normalize_y: bool = True,
    ) -> None:
        set_parameters(self, locals())

    def _make_rule(self) -> Rule:
        return Thompson(check_beta(self.beta, self.delta))
