"""Maximising the evidence."""

from __future__ import annotations

import numpy as np
from scipy import optimize

from ..._utils.typing import Array
from ._evidence import Evidence
from ._hyperprior import STDS, Theta, jumps

# One climb moves no hyperparameter further, since the likelihood's expansion stands.
STRIDE, LIMIT = 4.0, 15.0
# It ends when so many steps together have gained less than the tolerance.
PATIENCE = 4
Bounds = dict[str, tuple[float, float]]


def maximised(
    evidence: Evidence, bounds: Bounds, n_steps: int, tolerance: float
) -> tuple[Theta, float, Theta]:
    """Climb by L-BFGS. Return where it ends, what it gained, and what the data tell."""
    theta, first = evidence.prior.theta, evidence(evidence.prior.theta)
    before, ends = first[0], np.cumsum([part.size for part in theta.values()])[:-1]
    for change in jumps(theta, evidence.prior.rarity, *first[1:]):
        if (other := evidence(theta | change))[0] > first[0]:
            theta, first = theta | change, other
    best, heights = (first[0], theta, first[2]), [-np.inf] * PATIENCE

    def flat(parts: Theta) -> Array:
        return np.concatenate([parts[name].ravel() for name in theta])

    def loss(x: Array) -> tuple[float, Array]:
        nonlocal best
        parts = zip(theta.items(), np.split(x * units, ends), strict=True)
        at = {name: part.reshape(old.shape) for (name, old), part in parts}
        value, gradient, known = first if (x == start).all() else evidence(at)
        best = max(best, (value, at, known), key=lambda found: found[0])
        return first[0] - value, -flat(gradient) * units

    def stop_if_level(x: Array) -> None:
        heights.append(best[0])
        if heights[-1] - heights[-1 - PATIENCE] < tolerance:
            raise StopIteration

    # In these units the curvature is about 1 in every direction.
    units = flat({k: _curvature(k, first[2][k]) ** -0.5 for k in theta})
    start, box = flat(theta) / units, np.empty((len(units), 2))
    for side, step in enumerate((-STRIDE, STRIDE)):
        box[:, side] = flat(within({k: theta[k] + step for k in theta}, bounds)) / units
    options = {"maxfun": n_steps, "maxls": 4, "gtol": 0.1, "ftol": 1e-4}
    optimize.minimize(
        loss, start, jac=True, bounds=box, callback=stop_if_level, options=options
    )
    return best[1], best[0] - before, best[2]


def within(theta: Theta, bounds: Bounds) -> Theta:
    return {k: v.clip(*bounds.get(k, (-LIMIT, LIMIT))) for k, v in theta.items()}


def _curvature(name: str, known: Array) -> Array:
    """The NTK's hyperparameters can stand in for each other, so each takes half."""
    is_shared = name in ("roughness", "relevance")
    return known.clip(0) / (2 if is_shared else 4) + STDS[name] ** -2
