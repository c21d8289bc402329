"""From rewards to Gaussian observations of the latent function, and back."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy import optimize
from scipy.special import expit, logit

from ..._utils.typing import Array

# Where the context tells little, labels are smoothed by the first share. Its distance
# from 1 has halved when the variance that it explains is the second share of the noise.
_SMOOTHING, _HALF_WAY = 0.2, 0.1


@dataclass(slots=True)
class Gaussian:
    """The reward is ``offset + scale * (latent + noise)``, held within limits."""

    offset: float = 0.0
    scale: float = 1.0
    noise: float = 1.0  # a variance
    low: float = -math.inf
    high: float = math.inf

    @classmethod
    def of(cls, y: Array, weights: Array, noise: float, *, robust: bool) -> Gaussian:
        order = np.argsort(y)
        middle = float(
            y[order[weights[order].cumsum().searchsorted(weights.sum() / 2)]]
        )
        reach = _reach(np.abs(y - middle), weights) if robust else math.inf
        gaps = (y - middle).clip(-reach, reach)
        size = float(np.abs(gaps).max()) or 1.0
        mean = np.average(gaps / size, weights=weights)
        std = math.sqrt(np.average((gaps / size - mean) ** 2, weights=weights))
        offset = float(middle + size * mean)
        return cls(offset, size * std or 1.0, noise, middle - reach, middle + reach)

    def held(self, y: Array) -> Array:
        return y.clip(self.low, self.high)

    def sites(self, y: Array, expected: Array) -> tuple[Array, Array]:
        """Return the value and the precision with which each reward sees the latent."""
        values = (self.held(y) - self.offset) / self.scale
        return values, np.full(len(y), 1 / self.noise)

    def at_signal(self, variance: float) -> Gaussian:
        return self

    def reward(self, latent: Array) -> Array:
        return self.offset + self.scale * latent

    def moments(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        """Return the mean and std of the expected reward."""
        return self.offset + self.scale * mean, self.scale * np.sqrt(variance)

    bounds, mean = moments, reward


def _reach(gaps: Array, counts: Array) -> float:
    """Return the distance from the median at which a reward is cut off.

    It solves ``sum(min(gap / reach, 1)²) = log(n)`` (adaptive Huber; Wang, Zheng, Zhou
    and Zhou 2021). So it grows with the rows, and cuts off ever less of a long tail.
    """
    target = math.log(counts.sum() + 2)
    logs, counts = np.log(gaps[gaps > 0]), counts[gaps > 0]
    if counts.sum() <= 2 * target:
        return math.inf

    def excess(log_reach: float) -> float:
        return np.sum(counts * np.exp(2 * np.minimum(logs - log_reach, 0))) - target

    return math.exp(optimize.brentq(excess, logs.min(), logs.max() + target))


@dataclass(slots=True)
class Bernoulli:
    """Rewards of 0 and 1, through a logistic link, by Laplace's approximation.

    Near the overall rate, `offset`, it agrees with `Gaussian`. The labels are smoothed
    towards that rate, so that a run of zeros cannot push a logit so low that the arm
    is never tried again. `noise` is the dispersion of a quasi-likelihood.
    """

    offset: float
    scale: float
    noise: float
    smoothing: float = 0.5

    @classmethod
    def of(cls, y: Array, weights: Array, noise: float) -> Bernoulli:
        rate = float((np.sum(weights * y) + 0.5) / (weights.sum() + 1))
        return cls(rate, math.sqrt(rate * (1 - rate)), noise)

    def at_signal(self, variance: float) -> Bernoulli:
        """Return it for a context that explains so much.

        Where that decides the reward, logits would run off, and a straight link makes
        fewer mistakes. It is the limit of smoothing.
        """
        strength = min(variance / self.noise, 1e3) / _HALF_WAY
        smoothing = 1 - (1 - _SMOOTHING) / (1 + strength)
        return Bernoulli(self.offset, self.scale, self.noise, smoothing)

    def held(self, y: Array) -> Array:
        return y

    def sites(self, y: Array, expected: Array) -> tuple[Array, Array]:
        """Expand the log likelihood about the `expected` rates."""
        kept = 1 - self.smoothing
        p = self.offset + kept * (np.minimum(np.maximum(expected, 0), 1) - self.offset)
        curvature = p * (1 - p)
        residuals = self.offset + kept * (y - self.offset) - p
        logits = logit(p) - logit(self.offset) + residuals / curvature
        return logits * (self.scale / kept), curvature / (self.scale**2 * self.noise)

    def reward(self, latent: Array) -> Array:
        """Return the rate, which may be below 0 or above 1."""
        kept = 1 - self.smoothing
        p = expit(logit(self.offset) + latent * (kept / self.scale))
        return self.offset + (p - self.offset) / kept

    def bounds(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        """Return the rate, and what one more std of the latent adds to it."""
        rate = self.reward(mean)
        return rate, self.reward(mean + np.sqrt(variance)) - rate

    def mean(self, latent: Array) -> Array:
        return self.reward(latent).clip(0, 1)

    def moments(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        """Return the median rate, and half the span of a std either way."""
        std = np.sqrt(variance)
        span = self.reward(mean + std) - self.reward(mean - std)
        return self.mean(mean), np.minimum(span / 2, 0.5)


Likelihood = Gaussian | Bernoulli
