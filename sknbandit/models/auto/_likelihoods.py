"""How a reward depends on its latent function: a link, and a variance function.

They are quasi-likelihoods (Wedderburn 1974), so each keeps the rewards' mean, whatever
their distribution. A reward has the variance ``noise * variance(mean) / weight``.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from ..._utils.typing import Array

# The logistic link has half its curvature where the context explains so much, over the
# noise.
STRONG = 0.25


@dataclass(slots=True)
class Gaussian:
    """The mean is ``offset + scale * latent``."""

    offset: float
    scale: float

    @classmethod
    def of(cls, y: Array, weights: Array) -> Gaussian:
        gaps = y - y[0]
        size = float(np.abs(gaps).max()) or 1.0
        mean = np.average(gaps / size, weights=weights)
        std = math.sqrt(np.average((gaps / size - mean) ** 2, weights=weights))
        return cls(float(y[0] + size * mean), size * std or abs(float(y[0])) or 1.0)

    @property
    def bend(self) -> float:
        """Over how little of the latent the slope changes by a factor e, inverted."""
        return 0.0

    def mean(self, latent: Array) -> Array:
        return self.offset + self.scale * latent

    def latent(self, mean: Array) -> Array:
        return (mean - self.offset) / self.scale

    def possible(self, mean: Array) -> Array:
        """Return the nearest mean that a reward can have."""
        return mean

    def slope_and_std(self, mean: Array) -> tuple[Array, Array]:
        """Return the mean's derivative, and the root of the variance function."""
        scale = np.full_like(mean, self.scale)
        return scale, scale

    def damped(self, steps: Array) -> Array:
        """Return steps of the latent that can be taken without a new expansion."""
        return steps


@dataclass(slots=True)
class Bernoulli(Gaussian):
    """For clicks. Near their overall rate, `offset`, it agrees with `Gaussian`.

    At a `curvature` of 1 the link is logistic, and towards 0 it is straight. Where the
    context all but decides the click, logits run off and Laplace's approximation fails
    (Kuss and Rasmussen 2005), so the link straightens.
    """

    curvature: float = 1.0

    @classmethod
    def of(cls, y: Array, weights: Array) -> Bernoulli:
        rate = float((weights.dot(y) + 0.5) / (weights.sum() + 1))
        return cls(rate, math.sqrt(rate * (1 - rate)))

    def at_signal(self, signal: float) -> Bernoulli:
        return Bernoulli(self.offset, self.scale, 1 / (1 + (signal / STRONG) ** 2))

    @property
    def bend(self) -> float:
        return self.curvature / self.scale

    def mean(self, latent: Array) -> Array:
        p = expit(logit(self.offset) + latent * self.bend)
        return self.offset + (p - self.offset) / self.curvature

    def _inner(self, mean: Array) -> Array:
        return self.offset + self.curvature * (mean - self.offset)

    def latent(self, mean: Array) -> Array:
        return (logit(self._inner(mean)) - logit(self.offset)) / self.bend

    def possible(self, mean: Array) -> Array:
        low, high = 1e-3 * self.offset, 1 - 1e-3 * (1 - self.offset)
        return np.minimum(np.maximum(mean, low), high)

    def slope_and_std(self, mean: Array) -> tuple[Array, Array]:
        p = self._inner(mean)
        return p * (1 - p) / self.scale, np.sqrt(p * (1 - p))


@dataclass(slots=True)
class Gamma(Gaussian):
    """For the size of a sale: ``offset * exp(latent)``, with a std in proportion."""

    @classmethod
    def of(cls, y: Array, weights: Array) -> Gamma:
        return cls(mean := float(np.average(y, weights=weights)), mean)

    @property
    def bend(self) -> float:
        return 1.0

    def mean(self, latent: Array) -> Array:
        return self.offset * np.exp(np.minimum(latent, 30.0))  # it must stay finite

    def latent(self, mean: Array) -> Array:
        return np.log(mean / self.offset)

    def possible(self, mean: Array) -> Array:
        return np.maximum(mean, 1e-12 * self.offset)

    def slope_and_std(self, mean: Array) -> tuple[Array, Array]:
        return mean, mean

    def damped(self, steps: Array) -> Array:
        return np.minimum(steps, 2.0) + np.log1p(np.maximum(steps - 2, 0.0) / 3)


def sites(likelihood: Gaussian, y: Array, latent: Array) -> tuple[Array, Array]:
    """Return the rewards as normal observations of the latent, and their precisions.

    That is the expansion about `latent`, for a weight and a noise of 1.
    """
    mean = likelihood.possible(likelihood.mean(latent))
    slope, std = likelihood.slope_and_std(mean)
    return likelihood.latent(mean) + (y - mean) / slope, (slope / std) ** 2
