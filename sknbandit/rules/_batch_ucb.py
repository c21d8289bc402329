"""The probabilities of `BatchUCB`, compiled. Importing this module imports numba."""

from __future__ import annotations

import math

import numpy as np
from numba import types

from .._utils.compiled import compiled
from .._utils.typing import Array

# The share of the variance that a batch will remove which is used to randomise it.
_SPREAD = 0.7
# From twice so many actions on, their odds fall more steeply.
_MANY = 10
# The probability floor is 1 / (SCALE * K**POWER * (1 + SLOPE * sqrt(t) * gap**3)),
# for K actions, where gap**3 is capped at CAP / batch**0.75.
_FLOOR_SCALE, _FLOOR_POWER, _FLOOR_SLOPE, _FLOOR_CAP = 5.0, 1.6, 1.25, 4.0

_MASK = types.Array(types.boolean, 2, "A", readonly=True)


@compiled(types.float64[:, :], types.float64[:, :, :], _MASK, *[types.float64] * 3)
def probabilities(
    proba: Array,
    moments: Array,
    available: Array,
    t: float,
    batch: float,
    n_parameters: float,
) -> None:
    """Fill `proba`. `moments` has the standardised means, stds and bonuses."""
    bounds, noises, floors = np.empty((3, proba.shape[1]))
    cap, slope = _FLOOR_CAP / batch**0.75, _FLOOR_SLOPE * math.sqrt(t)
    caution = 1 + math.log(batch) / 3
    proba[:] = 0.0
    for i in range(len(proba)):
        mean, std, bonus, p = moments[0, i], moments[1, i], moments[2, i], proba[i]
        actions = np.flatnonzero(available[i])
        per_parameter = batch / max(len(actions), n_parameters)

        # The share of each variance that will remain after the batch sets the bound,
        # with more optimism for actions that are still uncertain late in the run.
        best, highest = -1, -math.inf
        for a in actions:
            remaining = 1 / (1 + std[a] ** 2 * per_parameter)
            neglect = remaining * std[a] ** 2 * t / len(actions)
            optimism = min(math.log1p(neglect), max(per_parameter, 1.0)) / caution
            bounds[a] = mean[a] + bonus[a] * math.sqrt(remaining * optimism)
            noises[a] = _SPREAD * std[a] ** 2 * (1 - remaining) + 1e-18
            best = int(a) if best < 0 or bounds[a] > bounds[best] else best
            highest = max(highest, mean[a])

        # The rest of the variance gives each action its odds of beating the best bound.
        # Among many, an action must beat the highest of all the others' draws, and its
        # log odds of that fall with its gap times about sqrt(log K).
        steepness = max(math.log2(len(actions) / _MANY), 1.0)
        for a in actions:
            spread = 2 * (noises[a] + noises[best]) / steepness
            z = (bounds[best] - bounds[a]) / math.sqrt(spread)
            p[a] = 2 / (2 - math.erfc(z)) - 1
        p /= p.sum()

        # Raise each probability to its floor, at the cost of those above theirs.
        free, crowd = 1.0, _FLOOR_SCALE * len(actions) ** _FLOOR_POWER
        for a in actions:
            floors[a] = 1 / (crowd * (1 + slope * min((highest - mean[a]) ** 3, cap)))
            p[a], free = max(p[a] - floors[a], 0.0), free - floors[a]
        p *= free / p.sum()
        for a in actions:
            p[a] += floors[a]
