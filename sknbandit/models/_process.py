"""The Gaussian process posterior over all arms."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from .._utils.linalg import batches, inner
from .._utils.memory import check_memory
from .._utils.typing import Array
from ..kernels._prepared import PreparedKernel, Rows
from ._base import Feedback, Model, rows_by_arm
from ._noise import NoiseEstimator
from ._regression import (
    N_TARGETS,
    Batch,
    IncrementalGP,
    combine,
    mixture,
    optimistic_mean,
)
from ._scale import Decay, RewardScale
from ._window import BlockWindow

# An arm's rows are predicted, and learned, so many at a time, which bounds the memory.
_BATCH, _LEARNED = 2048, 4096


@dataclass
class GaussianProcess(Model):
    """A block for each arm, and the term that the kernel has them share.

    `_regression` has the algebra. When upkeep is due depends on the sequence of rows
    alone, and so does the posterior.
    """

    kernel: PreparedKernel
    prior: IncrementalGP
    sigma: float
    scale: RewardScale
    decay: Decay | None = None
    estimator: NoiseEstimator | None = None
    blocks: dict[int, IncrementalGP] = field(default_factory=dict)
    n_rows: int = 0
    # Not a cached_property, whose lock in Python 3.11 a fork could leave taken.
    _coupling: Array | None = field(default=None, init=False)
    # The last row that came alone, as bytes and as the kernel has it.
    _last: tuple[bytes, Rows] | None = field(default=None, init=False)
    #: A subclass may have the `Evidence` of all rows, in place of a sample's.
    _evidence: ClassVar[Any] = None

    @property
    def coupling(self) -> Array:
        if self._coupling is None:
            couplings = [block.coupling for block in self.blocks.values()]
            self._coupling = sum(couplings, np.zeros(N_TARGETS))
        return self._coupling

    @property
    def amplitude(self) -> float:
        """What the std, and `sigma`, are to be multiplied by."""
        return 1.0 if self.estimator is None else self.estimator.amplitude

    @property
    def units(self) -> tuple[float, float]:
        return self.scale.offset, self.scale.unit

    @property
    def noise(self) -> float:
        return self.sigma * self.amplitude

    @property
    def information_gain(self) -> float:
        own = sum(block.information_gain for block in self.blocks.values())
        return own + 0.5 * math.log1p(self.coupling[2])

    def block(self, arm: int) -> IncrementalGP:
        return self.blocks.get(arm, self.prior)

    def _embed(self, X: Array) -> Rows:
        """Prepare rows; only once for a live round, which chooses and then learns."""
        if len(X) > 1:
            return self.kernel.embed(X)
        key, last = X.tobytes(), self._last
        if last is None or last[0] != key:
            last = self._last = key, self.kernel.embed(X.copy())
        return last[1]

    def predict(self, X: Array, arms: Sequence[int]) -> tuple[Array, Array]:
        rows = self._embed(X)
        diag = self.kernel.latent_diag(rows)
        blocks = [self.blocks.get(arm, self.prior) for arm in arms]
        shared = self.kernel.shared(rows)
        if len(X) == 1:
            values: list[float] = []
            phi, prior = shared.item(), diag.item()
            for block in blocks:
                reward, one, fit, left = block.at_row(self.kernel, rows, prior)
                values += reward, one, fit - phi, left
            state = np.array(values).reshape(1, -1, N_TARGETS + 1)
        else:
            state = np.empty((len(X), len(arms), N_TARGETS + 1))
            parts = [(i, rows[i]) for i in batches(len(X), _BATCH)]
            for k, block in enumerate(blocks):
                project = block.projector(len(X))
                for i, some in parts:
                    at = project(self.kernel, some, diag[i])
                    state[i, k, :-1], state[i, k, -1] = at.fits, at.variance
            state[..., 2] -= shared[:, None]
        fits, variance = state[..., :-1], state[..., -1]
        return combine(fits, variance, self.coupling, self.scale, self.amplitude)

    def mean(self, X: Array, arms: Sequence[int]) -> Array:
        kernel, mixed = self.kernel, mixture(self.coupling, self.scale)
        expansions = [self.block(arm).expansion(mixed) for arm in arms]
        mean = np.empty((len(X), len(arms)))
        for i in batches(len(X), _BATCH // 2):
            rows = kernel.embed(X[i])
            mean[i] = -mixed[2] * kernel.shared(rows)[:, None]
            for k, (known, alpha) in enumerate(expansions):
                if len(alpha):
                    mean[i, k] += inner(alpha[None], kernel.gram(rows, known))[0]
        return self.scale.offset + self.scale.unit * mean

    def compare(self, X: Array, arms: Sequence[int]) -> tuple[Array, Array]:
        mean, std = self.predict(X, arms)
        untried = [arm not in self.blocks for arm in arms]
        mean = optimistic_mean(mean, untried, len(self.blocks), self.n_rows, self.scale)
        return mean, std

    def window(self, X: Array, arms: Sequence[int]) -> BlockWindow:
        return BlockWindow(self, X, arms)

    def check_room(self, counts: dict[int, float], width: int) -> None:
        if self.decay is not None:  # it forgets rows
            counts = {arm: min(n, 200 * self.decay.period) for arm, n in counts.items()}
        counts = dict.fromkeys(self.blocks, 0.0) | counts
        n_bytes = sum(self.block(arm).n_bytes(n, width) for arm, n in counts.items())
        check_memory(n_bytes, self.n_rows + round(sum(counts.values())))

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
                draft._keep_up()
        return draft

    def fantasise(self, X: Array) -> Self:
        draft, arms = self._draft(), np.zeros(len(X), np.intp)
        if len(X):
            draft._condition(
                Feedback(X, arms, self.mean(X, [0])[:, 0], np.ones(len(X)))
            )
        return draft

    def with_sigma(self, sigma: float) -> Self:
        """Return the posterior of the same rows at another noise level."""
        draft = self._draft()
        draft._set_sigma(sigma)
        return draft

    def _draft(self) -> Self:
        """Return a copy, which the methods below change until it is handed out.

        So a block that has been replaced is freed at once.
        """
        draft = object.__new__(type(self))  # far quicker than `replace`
        draft.__dict__ = vars(self) | {"blocks": dict(self.blocks), "_coupling": None}
        return draft

    def _condition(self, feedback: Feedback) -> None:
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
                self.blocks[arm], n = self.block(arm).extend(kernel, part)
                feedback.progress(n)
                start += n

    def _keep_up(self) -> None:
        """End a period of decay. At counts that grow geometrically, estimate sigma."""
        decay, estimator = self.decay, self.estimator
        if decay is not None and self.n_rows % decay.period == 0:
            share = decay.rate**decay.period
            self.scale = replace(self.scale, weight=self.scale.weight * share)
            self._multiply_noise(1 / share)
        if estimator is not None and estimator.is_due(self.n_rows):
            self.estimator = estimator.estimate(self.n_rows, self.scale, self._evidence)
            self._set_sigma(self.estimator.ratio)

    def _set_sigma(self, sigma: float) -> None:
        if sigma != self.sigma:
            self._multiply_noise((sigma / self.sigma) ** 2)
            self.sigma = sigma

    def _multiply_noise(self, factor: float) -> None:
        for arm in self.blocks:
            block = self.blocks[arm].rescaled(self.kernel, factor)
            self.blocks[arm] = block or self.prior
