"""Maximising the evidence."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import optimize

from ..._utils.typing import Array
from ._evidence import Evidence
from ._hyperprior import STDS, Theta, jumps

# One climb moves no hyperparameter further, since the likelihood's expansion stands.
STRIDE, LIMIT = 4.0, 15.0
# It ends when so many steps together have gained less than the tolerance.
PATIENCE = 4


def maximised(
    evidence: Evidence,
    bounds: dict[str, tuple[float, float]],
    n_steps: int,
    tolerance: float,
) -> tuple[Theta, float, Theta]:
    """Climb by L-BFGS. Return where it ends, what it gained, and what the data tell."""
    theta = {
        name: values.clip(*bounds.get(name, (-LIMIT, LIMIT)))
        for name, values in evidence.prior.theta.items()
    }
    first = evidence(theta)
    before = first[0]
    for change in jumps(theta, evidence.prior.rarity, *first[1:]):
        if (other := evidence(theta | change))[0] > first[0]:
            theta, first = theta | change, other
    ends = np.cumsum([values.size for values in theta.values()])[:-1]

    def flat(parts: dict[str, Array]) -> Array:
        return np.concatenate([np.ravel(parts[name]) for name in theta])

    def unflat(x: Array) -> Theta:
        parts = zip(theta.items(), np.split(x * units, ends), strict=True)
        return {name: part.reshape(old.shape) for (name, old), part in parts}

    # In these units the curvature is about 1 in every direction.
    units = flat({k: _curvature(k, first[2][k]) ** -0.5 for k in theta})
    limits = [
        flat(
            {
                k: (v + step).clip(*bounds.get(k, (-LIMIT, LIMIT)))
                for k, v in theta.items()
            }
        )
        for step in (-STRIDE, STRIDE)
    ]
    start = flat(theta) / units
    best: list[Any] = [first[0], theta, first[2]]
    heights = [-np.inf] * PATIENCE

    def loss(x: Array) -> tuple[float, Array]:
        value, gradient, known = first if (x == start).all() else evidence(unflat(x))
        if value > best[0]:
            best[:] = value, unflat(x), known
        return first[0] - value, -flat(gradient) * units

    def stop_if_level(x: Array) -> None:
        heights.append(best[0])
        if heights[-1] - heights[-1 - PATIENCE] < tolerance:
            raise StopIteration

    optimize.minimize(
        loss,
        start,
        jac=True,
        method="L-BFGS-B",
        bounds=optimize.Bounds(*(limit / units for limit in limits)),
        callback=stop_if_level,
        options={"maxfun": n_steps, "maxls": 4, "gtol": 0.1, "ftol": 1e-4},
    )
    return best[1], best[0] - before, best[2]


def _curvature(name: str, known: Array) -> Array:
    """The NTK's hyperparameters can stand in for each other, so each takes half."""
    is_shared = name in ("roughness", "relevance")
    return known.clip(0) / (2 if is_shared else 4) + STDS[name] ** -2
