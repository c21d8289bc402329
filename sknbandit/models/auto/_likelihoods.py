"""How a reward depends on a latent function, and which likelihood the rewards get.

Each likelihood is a link and a variance function. They are quasi-likelihoods
(Wedderburn 1974), so each estimates the rewards' mean whatever their distribution. A
reward has the variance ``noise * variance(mean) / weight``.

A *family* is the user's `likelihood`: "gaussian" and "bernoulli" have one latent
function each, and "hurdle" has two.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from ..._utils.typing import Array
from .._scale import check_rewards
from ._history import REWARD, WEIGHT, AutoSettings

# The signal-to-noise ratio at which the link of clicks has half its curvature.
STRONG = 0.25

GAUSSIAN, BERNOULLI, HURDLE = "gaussian", "bernoulli", "hurdle"
# The share of zero rewards at which a hurdle model starts. It ends at half that share.
HURDLE_ZEROS = 0.5
# From this weight on, any reward between 0 and 1 may be a click rate, even if it gives
# no whole number of clicks: it may have been rounded, or its weight scaled.
RATE_WEIGHT = 10


@dataclass(slots=True)
class Gaussian:
    """The identity link, ``mean = offset + scale * latent``; base of the others."""

    offset: float
    scale: float

    @classmethod
    def of(cls, y: Array, weights: Array) -> Gaussian:
        """Return the likelihood that standardises these rewards."""
        gaps = y - y[0]
        size = float(np.abs(gaps).max()) or 1.0
        mean = np.average(gaps / size, weights=weights)
        std = math.sqrt(np.average((gaps / size - mean) ** 2, weights=weights))
        return cls(float(y[0] + size * mean), size * std or abs(float(y[0])) or 1.0)

    @property
    def bend(self) -> float:
        """How fast the log of the link's slope changes with the latent; 0 if linear."""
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
        """Shorten steps of the latent that would overshoot the linearised link."""
        return steps


@dataclass(slots=True)
class Bernoulli(Gaussian):
    """The likelihood of clicks. Near their overall rate, `offset`, it is `Gaussian`.

    At a `curvature` of 1 the link is logistic, and towards 0 it is linear. Where the
    context all but decides the click, logits diverge and Laplace's approximation fails
    (Kuss and Rasmussen 2005), so the curvature is lowered.
    """

    curvature: float = 1.0

    @classmethod
    def of(cls, y: Array, weights: Array) -> Bernoulli:
        rate = float((weights.dot(y) + 0.5) / (weights.sum() + 1))
        return cls(rate, math.sqrt(rate * (1 - rate)))

    def at_signal(self, signal: float) -> Bernoulli:
        """Return the likelihood with the curvature for this signal-to-noise ratio."""
        return Bernoulli(self.offset, self.scale, 1 / (1 + (signal / STRONG) ** 2))

    @property
    def bend(self) -> float:
        return self.curvature / self.scale

    def mean(self, latent: Array) -> Array:
        p = expit(math.log(self.offset / (1 - self.offset)) + latent * self.bend)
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
    """The likelihood of positive amounts: a log link, and a std that is the mean."""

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
    """Return the rewards as Gaussian observations of the latent, and their precisions.

    These are the working responses and weights of iteratively reweighted least squares:
    the likelihood is expanded about `latent`, for a weight and a noise of 1.
    """
    mean = likelihood.possible(likelihood.mean(latent))
    slope, std = likelihood.slope_and_std(mean)
    return likelihood.latent(mean) + (y - mean) / slope, (slope / std) ** 2


def admits(family: str, y: Array, weights: Array) -> Array:
    """Tell which rewards are possible in a family. Bernoulli admits click rates too."""
    if family == BERNOULLI:
        if (is_click := y * y == y).all():
            return is_click
        clicks = y * weights
        is_whole = np.abs(clicks - clicks.round()) < 1e-6 * clicks
        return is_click | (y * y < y) & (is_whole | (weights >= RATE_WEIGHT))
    return y >= (0 if family == HURDLE else -np.inf)


def check_admitted(likelihood: str, y: Array, weights: Array) -> None:
    """Raise if a reward is impossible under the user's `likelihood`."""
    check_rewards(y)
    if likelihood != "auto" and not (ok := admits(likelihood, y, weights)).all():
        wanted = "at least 0" if likelihood == HURDLE else "0 or 1"
        raise ValueError(
            f"With likelihood={likelihood!r}, each reward must be {wanted}; got "
            f"{y[~ok][0]:g}. Use 'auto' or 'gaussian' for other rewards."
        )


def family_of(
    settings: AutoSettings, table: Array, before: str, has_coreset: bool
) -> str:
    """Choose the family for a table's rewards, given the one in use `before`.

    A coreset's rewards are adjusted, so that zeros can no longer be told from the rest.
    Once there is one, the family can only move from Bernoulli to hurdle to Gaussian.
    """
    if settings.likelihood != "auto":
        return settings.likelihood
    y, weights = table[:, REWARD], table[:, WEIGHT]
    bound_to = before if has_coreset else BERNOULLI
    if bound_to == BERNOULLI and admits(BERNOULLI, y, weights).all():
        rate = np.average(y, weights=weights)
        spread = np.mean(weights * (y - rate) ** 2)  # about rate * (1 - rate) if clicks
        if (
            len(y) < RATE_WEIGHT
            or (y * y == y).all()
            or spread > rate * (1 - rate) / RATE_WEIGHT
        ):
            return BERNOULLI
        return GAUSSIAN
    if bound_to == GAUSSIAN or settings.sigma is not None or y.min() < 0:
        return GAUSSIAN
    zeros = np.average(y == 0, weights=weights) * (2 if before == HURDLE else 1)
    return HURDLE if zeros >= HURDLE_ZEROS or bound_to == HURDLE else GAUSSIAN


def parts_of(family: str, table: Array) -> list[tuple[Array, type[Gaussian]]]:
    """Return the training rows and the likelihood class of each latent function.

    A hurdle model has two: whether the reward is positive, and its size if it is.
    """
    if family != HURDLE:
        return [(table, Bernoulli if family == BERNOULLI else Gaussian)]
    sales = table.copy()
    sales[:, REWARD] = table[:, REWARD] > 0
    return [(sales, Bernoulli), (table[table[:, REWARD] > 0], Gamma)]
