"""The Gaussian process over all arms, behind the kernel policies and `LinUCB`.

The reward of arm ``a`` is ``f_a(x) + c * phi(x)``. The `f_a` are independent Gaussian
processes and ``c ~ N(0, 1)`` is shared, which is what the NTK makes of the block
encoding of Kassraie and Krause (2022). Each arm has an `IncrementalGP`, which fits
three targets: the reward, 1 and ``phi(x)``. Together these give the posterior of `c`,
and allow the rewards to be standardised afterwards.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy import linalg
from scipy.linalg import blas

from .._utils.linalg import batches, inner
from .._utils.memory import check_memory
from .._utils.typing import Array
from ..gp import JITTER, N_TARGETS, Batch, IncrementalGP, LocalCovariance, mixture
from ..kernels._prepared import PreparedKernel, Rows
from ._base import Feedback, Model, Window, rows_by_arm
from ._noise import NoiseEstimator
from ._scale import Decay, RewardScale

# An arm's rows are predicted, and learned, this many at a time, to bound the memory.
_BATCH, _LEARNED = 2048, 4096
# An untried arm is overdue once there are this many rows for each tried arm.
_OVERDUE = 32


@dataclass
class GaussianProcess(Model):
    """The model of the kernel policies: a posterior for each arm, and a shared term.

    Now and then it does *upkeep*: it applies the decay, or estimates the noise again.
    When that is due depends only on the sequence of rows, so the posterior does not
    depend on how they are batched.
    """

    kernel: PreparedKernel
    prior: IncrementalGP  # of an arm without rows
    sigma: float  # the noise's std, in units of the scale and the amplitude
    scale: RewardScale
    decay: Decay | None = None
    estimator: NoiseEstimator | None = None
    posteriors: dict[int, IncrementalGP] = field(default_factory=dict)
    n_rows: int = 0
    # Not a cached_property, whose lock in Python 3.11 a fork could leave taken.
    _coupling: Array | None = field(default=None, init=False)
    # A cache of the last single row: its bytes, and its form for the kernel.
    _last: tuple[bytes, Rows] | None = field(default=None, init=False)
    #: A subclass may give the `LikelihoodTerms` of all rows, in place of a sample's.
    _likelihood_terms: ClassVar[Any] = None

    @property
    def coupling(self) -> Array:
        """The sufficient statistics of the shared `c`, summed over the arms."""
        if self._coupling is None:
            couplings = [gp.coupling for gp in self.posteriors.values()]
            self._coupling = sum(couplings, np.zeros(N_TARGETS))
        return self._coupling

    @property
    def amplitude(self) -> float:
        """The estimated factor on both the predicted std and `sigma`."""
        return 1.0 if self.estimator is None else self.estimator.amplitude

    @property
    def units(self) -> tuple[float, float]:
        return self.scale.offset, self.scale.unit

    @property
    def noise(self) -> float:
        return self.sigma * self.amplitude

    @property
    def information_gain(self) -> float:
        own = sum(gp.information_gain for gp in self.posteriors.values())
        return own + 0.5 * math.log1p(self.coupling[2])

    def posterior(self, arm: int) -> IncrementalGP:
        return self.posteriors.get(arm, self.prior)

    def _embed(self, X: Array) -> Rows:
        """Prepare rows. A single one is cached, since it is usually learned next."""
        if len(X) > 1:
            return self.kernel.embed(X)
        key, last = X.tobytes(), self._last
        if last is None or last[0] != key:
            last = self._last = key, self.kernel.embed(X.copy())
        return last[1]

    def predict(self, X: Array, arms: Sequence[int]) -> tuple[Array, Array]:
        rows = self._embed(X)
        diag = self.kernel.latent_diag(rows)
        posteriors = [self.posteriors.get(arm, self.prior) for arm in arms]
        shared = self.kernel.shared(rows)
        if len(X) == 1:
            values: list[float] = []
            phi, prior = shared.item(), diag.item()
            for gp in posteriors:
                reward, one, fit, left = gp.predict_one(self.kernel, rows, prior)
                values += reward, one, fit - phi, left
            state = np.array(values).reshape(1, -1, N_TARGETS + 1)
        else:
            state = np.empty((len(X), len(arms), N_TARGETS + 1))
            parts = [(i, rows[i]) for i in batches(len(X), _BATCH)]
            for k, gp in enumerate(posteriors):
                predict = gp.predictor(len(X))
                for i, some in parts:
                    at = predict(self.kernel, some, diag[i])
                    state[i, k, :-1], state[i, k, -1] = at.fits, at.variance
            state[..., 2] -= shared[:, None]
        return _combine(state, self.coupling, self.scale, self.amplitude)

    def mean(self, X: Array, arms: Sequence[int]) -> Array:
        kernel, scale = self.kernel, self.scale
        mixed = mixture(self.coupling, scale.mean, scale.unit)
        duals = [self.posterior(arm).dual(mixed) for arm in arms]
        mean = np.empty((len(X), len(arms)))
        for i in batches(len(X), _BATCH // 2):
            rows = kernel.embed(X[i])
            mean[i] = -mixed[2] * kernel.shared(rows)[:, None]
            for k, (known, alpha) in enumerate(duals):
                if len(alpha):
                    mean[i, k] += inner(alpha[None], kernel.gram(rows, known))[0]
        return scale.offset + scale.unit * mean

    def compare(self, X: Array, arms: Sequence[int]) -> tuple[Array, Array]:
        mean, std = self.predict(X, arms)
        untried = [arm not in self.posteriors for arm in arms]
        history = untried, len(self.posteriors), self.n_rows, self.scale
        return _optimistic(mean, *history), std

    def window(self, X: Array, arms: Sequence[int]) -> Window:
        return _ProcessWindow(self, X, arms)

    def check_room(self, counts: dict[int, float], width: int) -> None:
        if self.decay is not None:  # it forgets rows
            counts = {arm: min(n, 200 * self.decay.period) for arm, n in counts.items()}
        counts = dict.fromkeys(self.posteriors, 0.0) | counts
        sizes = [self.posterior(arm).n_bytes(n, width) for arm, n in counts.items()]
        check_memory(sum(sizes), self.n_rows + round(sum(counts.values())))

    @property
    def until_upkeep(self) -> float:
        """The rows, of any arm, up to and including the next that calls for upkeep."""
        n, left = self.n_rows, math.inf
        if self.decay is not None:
            left = self.decay.period - n % self.decay.period
        return left if self.estimator is None else min(left, self.estimator.due(n) - n)

    def learn(self, feedback: Feedback) -> Self:
        n_rows, width, n_arms = *feedback.X.shape, 1
        if n_rows > 1 or self.n_rows % 64 == 0:
            self.check_room(counts := dict(Counter(feedback.arms.tolist())), width)
            n_arms = min(len(counts), 32)
        draft, start = self._draft(), 0
        while start < n_rows:
            left, weights = draft.until_upkeep, feedback.weights[start:]
            if draft.estimator is not None:
                left = min(left, draft.estimator.n_until_due(draft.n_rows, weights))
            n = int(min(left, n_arms * _LEARNED, n_rows - start))
            i = slice(start, start := start + n)
            draft._condition(feedback if n == n_rows else feedback.take(i))
            if n == left:
                draft._do_upkeep()
        return draft

    def fantasise(self, X: Array) -> Self:
        draft, arms = self._draft(), np.zeros(len(X), np.intp)
        if len(X):
            expected = self.mean(X, [0])[:, 0]
            draft._condition(Feedback(X, arms, expected, np.ones(len(X))))
        return draft

    def with_sigma(self, sigma: float) -> Self:
        """Return the posterior of the same rows at another noise level."""
        draft = self._draft()
        draft._set_sigma(sigma)
        return draft

    def _draft(self) -> Self:
        """Return a copy, which the methods below change in place until it is returned.

        So an arm's posterior is freed as soon as it has been replaced.
        """
        draft = object.__new__(type(self))  # far quicker than `replace`
        draft.__dict__ = vars(self).copy()
        draft.posteriors, draft._coupling = dict(self.posteriors), None
        return draft

    def _condition(self, feedback: Feedback) -> None:
        """Condition each arm on its rows. No upkeep may fall due before the last."""
        kernel, decay, (X, arms, y, weights) = self.kernel, self.decay, feedback[:4]
        if self.estimator is not None:
            self.estimator = self.estimator.extend(self.n_rows, X, arms, y, weights)
        if decay is not None:
            growth = decay.rate ** -np.arange(len(y))
            weights = weights * decay.weight(self.n_rows) * growth
        rows, before = self._embed(X), self.scale
        self.scale, self.n_rows = before.update(y, weights), self.n_rows + len(y)
        origin, shared = self.scale.origin, kernel.shared(rows)
        if len(y) == 1:
            targets = np.array([[y.item() - origin, 1.0, shared.item()]])
            centres = np.array([self.scale.mean])
        else:
            targets = np.column_stack([y - origin, np.ones(len(y)), shared])
            centres = before.running_means(y, weights)
        batch = Batch(rows, targets, self.sigma**2 / weights, centres)
        for arm, i in rows_by_arm(arms):
            own, start = batch[i] if len(y) > 1 else batch, 0
            while start < len(own.noise):
                part = own[start : start + _LEARNED] if len(y) > 1 else own
                self.posteriors[arm], n = self.posterior(arm).extend(kernel, part)
                feedback.progress(n)
                start += n

    def _do_upkeep(self) -> None:
        """End a period of decay. At counts that grow geometrically, estimate sigma."""
        decay, estimator = self.decay, self.estimator
        if decay is not None and self.n_rows % decay.period == 0:
            share = decay.rate**decay.period
            self.scale = replace(self.scale, weight=self.scale.weight * share)
            self._multiply_noise(1 / share)
        if estimator is not None and estimator.is_due(self.n_rows):
            self.estimator = estimator.estimate(
                self.n_rows, self.scale, self._likelihood_terms
            )
            self._set_sigma(self.estimator.ratio)

    def _set_sigma(self, sigma: float) -> None:
        if sigma != self.sigma:
            self._multiply_noise((sigma / self.sigma) ** 2)
            self.sigma = sigma

    def _multiply_noise(self, factor: float) -> None:
        for arm in self.posteriors:
            gp = self.posteriors[arm].rescaled(self.kernel, factor)
            self.posteriors[arm] = gp or self.prior


@dataclass
class LinearProcess(GaussianProcess):
    """The model of `LinUCB`: a `LinearGP` for each arm.

    Their factors are sufficient statistics, so the noise is estimated from all rows.
    """

    #: The weighted sum of the squared rewards, if `scale` keeps no moments of them.
    squares: float = 0.0

    @property
    def rate(self) -> float:
        return 1.0 if self.decay is None else self.decay.rate

    def _condition(self, feedback: Feedback) -> None:
        super()._condition(feedback)
        if self.estimator is not None and not self.scale.normalize:
            y, ages = feedback.y, np.arange(len(feedback.y))[::-1]
            added = float(np.sum(self.rate**ages * feedback.weights * y * y))
            self.squares = self.rate ** len(y) * self.squares + added

    def _likelihood_terms(self, ratios: Array) -> tuple[Array, Array, float]:
        """Return the `LikelihoodTerms` of all the rows, by Woodbury's identity.

        With ``R = U S V'`` the QR factor of an arm's features, and `c` the rewards'
        column beside it, ``Z'Z = sigma² V (S² - 1) V'`` and ``Z'y = sigma² V S U' c``.
        """
        n, growth, gain = float(self.n_rows), 1.0, 1.0
        if self.decay is not None:
            # Rows that fade are worth `n` whole ones (Kish), with weights of mean 1.
            rate, left = self.rate, self.rate**self.n_rows
            n = (1 + rate) * (1 - left) / ((1 - rate) * (1 + left))
            growth = rate ** -(self.n_rows % self.decay.period)
            gain = (1 + rate) / (1 + left) / growth
        total = self.scale.weight if self.scale.normalize else growth * self.squares
        sigma = math.sqrt(gain) * self.sigma
        misfit, log_det = gain * total, n * np.log(ratios[:, 0] ** 2)
        prior = ratios / sigma
        posteriors: Any = self.posteriors.values()
        for gp in posteriors:
            d = len(gp.factor) - N_TARGETS
            U, S = _spectrum(gp.factor[:d, :d].T)
            reward, one, _ = gp.factor[d:, :d]
            fits = ((reward - self.scale.mean * one) / self.scale.unit).dot(U)
            # The root of S² - 1 + prior², whose terms may overflow.
            roots = np.hypot(np.sqrt(S - 1) * np.sqrt(S + 1), prior)
            log_det += 2 * (np.log(roots) - np.log(prior)).sum(axis=1)
            # Rounding over a tiny prior may overflow; that is cut off below.
            with np.errstate(over="ignore"):
                misfit = misfit - ((sigma * fits * (S / roots)) ** 2).sum(axis=1)
        with np.errstate(over="ignore"):
            return (misfit / ratios[:, 0] ** 2).clip(0.0, 1e300), log_det, n


def _spectrum(R: Array) -> tuple[Array, Array]:
    """Return `U` and `S` of the SVD. The prior keeps `S` from falling below 1."""
    if blas.dnrm2(R.ravel()) < 1e4:  # squaring is faster, and loses little beside 1
        squares, U = linalg.eigh(inner(R, R), driver="evd" if len(R) > 1 else "ev")
        return U, np.sqrt(np.maximum(squares, 1.0))
    U, S, _ = linalg.svd(R)
    return U, np.maximum(S, 1.0)


class _ProcessWindow:
    """The `Window` of a `GaussianProcess`.

    One matrix product and one triangular solve give the joint posterior of the coming
    rows, and each reward is then a rank-one update of that small Gaussian.
    """

    def __init__(self, process: GaussianProcess, X: Array, arms: Sequence[int]) -> None:
        kernel = process.kernel
        rows = kernel.embed(X)
        diag, latent = kernel.diag(rows), kernel.latent_diag(rows)
        self._diag, self._white = diag, diag - latent
        self.scale, self.n_rows = process.scale, process.n_rows
        self._amplitude = process.amplitude
        self._coupling = process.coupling.copy()
        self._own_gain = sum(b.information_gain for b in process.posteriors.values())
        self._posteriors = [process.posterior(arm) for arm in arms]
        self._untried = [arm not in process.posteriors for arm in arms]
        self._n_tried = len(process.posteriors)
        self._upkeep = process.n_rows + process.until_upkeep
        self._predictions = [b.predict(kernel, rows, latent) for b in self._posteriors]
        self._noise, self._decay = process.sigma**2, process.decay
        # With two arguments, a kernel leaves out its white noise, as it must between
        # a reward and a later one at the same row.
        self._prior = kernel.gram(rows, rows)
        # For each arm, the three fits and the variance at each row.
        self._state = np.empty((len(arms), N_TARGETS + 1, len(X)))
        for state, at in zip(self._state, self._predictions, strict=True):
            state[:N_TARGETS], state[N_TARGETS] = at.fits.T, at.variance
        self._shared = kernel.shared(rows)
        self._state[:, 2] -= self._shared
        self._by_row = self._state.transpose(2, 0, 1)
        self._windows: dict[int, LocalCovariance] = {}

    @property
    def information_gain(self) -> float:
        return self._own_gain + 0.5 * math.log1p(self._coupling[2])

    @property
    def units(self) -> tuple[float, float]:
        return self.scale.offset, self.scale.unit

    def compare(self, rows: Array) -> tuple[Array, Array]:
        state = self._by_row[rows]
        mean, std = _combine(state, self._coupling, self.scale, self._amplitude)
        history = self._untried, self._n_tried, self.n_rows, self.scale
        return _optimistic(mean, *history), std

    def observe(self, row: int, arm: int, reward: float) -> bool:
        state = self._state[arm]
        fit, one, phi, variance = state[:, row].tolist()
        weight = 1.0 if self._decay is None else self._decay.weight(self.n_rows)
        noise, white = self._noise / weight, self._white.item(row)
        if self.n_rows + 1 == self._upkeep or JITTER * self._diag.item(row) > noise:
            return False  # in the second case, the update would cancel too many digits
        if arm not in self._windows:
            at = self._predictions[arm]
            self._windows[arm] = self._posteriors[arm].window(at, self._prior)
        variance = max(variance, 0.0) + white
        std = math.sqrt(variance + noise)
        targets = reward - self.scale.origin, 1.0, self._shared.item(row)
        column = self._windows[arm].observe(row, targets, noise + white, std)
        if column is None:
            return False

        self.scale = self.scale.merge(reward, weight)
        residuals = np.array((reward - self.scale.origin - fit, 1.0 - one, -phi)) / std
        state[:N_TARGETS] += residuals[:, None] * column
        state[N_TARGETS] -= column * column
        self._coupling -= residuals * (phi / std)
        self._own_gain += 0.5 * math.log1p(variance / noise)
        self._n_tried += self._untried[arm]
        self._untried[arm] = False
        self.n_rows += 1
        return True


def _combine(
    state: Array, coupling: Array, scale: RewardScale, amplitude: float
) -> tuple[Array, Array]:
    """Return the reward's mean and std, from the arms' posteriors and the shared term.

    The last axis of `state` has the fits to the three targets, the third less
    ``phi(x)``, and then the variance. `coupling` is the sum over all arms.
    """
    fits, variance = state[..., :N_TARGETS], state[..., N_TARGETS]
    unit, phi = scale.unit, fits[..., 2]
    mean = scale.offset + unit * fits.dot(mixture(coupling, scale.mean, unit))
    shared = phi * phi / (1.0 + coupling.item(2))
    return mean, unit * amplitude * np.sqrt(np.maximum(variance, 0.0) + shared)


def _optimistic(
    mean: Array, untried: list[bool], n_tried: int, n_rows: int, scale: RewardScale
) -> Array:
    """Raise the mean of overdue, untried arms to that of all rewards.

    The shared term weighs all arms alike. So beside one good arm that has nearly all
    the rows, and several poor ones, a new arm would look poor and never be tried.
    """
    if True not in untried or n_rows < _OVERDUE * max(n_tried, 1):
        return mean
    return np.where(untried, np.maximum(mean, scale.offset), mean)
