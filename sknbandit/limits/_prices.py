"""Probabilities that meet the limits on average, by a price for each limit.

A price is a dual variable of the linear programme that gives the highest expected
reward. The rule sees each arm's mean less the arm's prices, and so explores about the
programme's solution. What it still misses is then made up by the least change of its
probabilities, in the sense of Kullback and Leibler.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import optimize

from .._utils.typing import Array
from ..rules._belief import Belief

# The prices are found on about so many rounds.
_SAMPLE = 2000
# The programme is smoothed by this share of the typical gap between arms.
_SMOOTHING = 0.01
# An arm that the rule never plays can get rounds, starting from so small a share.
_SEED = 1e-3


def priced(
    belief: Belief,
    rule: Callable[[Belief], Array],
    counted: Array,
    A: Array,
    b: Array,
) -> Array:
    """Return probabilities whose mean over the `counted` rounds nearly has A p <= b."""
    proba = rule(belief)
    is_priced = A @ proba[counted].mean(axis=0) > b
    if not is_priced.any():
        return proba
    rounds = np.flatnonzero(counted)
    sample = np.random.default_rng(0).permutation(rounds)[:_SAMPLE]
    some = _of_rounds(belief, sample)
    means = np.ma.array(some.mean, mask=~some.available)
    unit = _SMOOTHING * (float(means.std(axis=1).mean()) or belief.scale or 1.0)

    def logits(belief: Belief, prices: Array) -> Array:
        mean = belief.mean - unit * (prices @ A)
        gaps = np.where(belief.available, mean, -np.inf).T / unit
        gaps = np.ascontiguousarray(gaps) - gaps.max(axis=0)
        with np.errstate(divide="ignore"):
            chosen = np.log(rule(replace(belief, mean=mean)).T)
        return np.logaddexp(chosen, gaps + np.log(_SEED), order="C")

    scores = np.where(some.available, some.mean / unit, -np.inf).T.copy()
    for _ in range(len(b)):  # to meet one limit may take the rounds up against another
        prices, i = np.zeros(len(b)), is_priced
        prices[i] = _solved(scores, A[i], b[i], prices[i], prices[i], 1 / _SMOOTHING)
        tilts = _solved(logits(some, prices), A, b, 0 * prices, -prices, 1.0)
        if not (tilts[~is_priced] > 0).any():
            break
        is_priced = is_priced | (tilts > 0)
    found = logits(belief, prices)
    if len(rounds) > len(sample):
        counting = found if counted.all() else found[:, counted].copy()
        tilts = _solved(counting, A, b, tilts, -prices, 1.0)
    return _softmax(found, tilts @ A)[0].T


def _of_rounds(belief: Belief, i: Array) -> Belief:
    std = None if belief.std is None else belief.std[i]
    return replace(belief, mean=belief.mean[i], std=std, available=belief.available[i])


def _softmax(logits: Array, prices: Array) -> tuple[Array, float]:
    """Return the probabilities, by arm and round, and the mean log of their sums."""
    odds = logits - prices[:, None]
    odds -= (top := odds.max(axis=0))
    sums = np.exp(np.maximum(odds, -300, out=odds), out=odds).sum(axis=0)
    odds /= sums
    return odds, float(np.mean(top + np.log(sums)))


def _solved(
    logits: Array, A: Array, b: Array, start: Array, least: Array, step: float
) -> Array:
    """Minimise the dual, whose gradient is the slack of each limit."""
    sizes = np.sqrt(np.maximum(np.abs(b), 1 / logits.shape[1]))

    def dual(x: Array) -> tuple[float, Array]:
        prices = step * x / sizes
        proba, value = _softmax(logits, prices @ A)
        return (value + prices @ b) / step, (b - A @ proba.mean(axis=1)) / sizes

    found = optimize.minimize(
        dual,
        start * sizes / step,
        jac=True,
        method="L-BFGS-B",
        # If the limits cannot be met, the dual has no minimum.
        bounds=optimize.Bounds(least * sizes / step, 1e6),
        options={"maxfun": 200, "maxls": 50, "gtol": 3e-4, "ftol": 0.0},
    )
    return step * found.x / sizes
