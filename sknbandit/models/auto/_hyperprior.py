"""The hyperparameters, and what is believed of them before any reward."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np

from ..._utils.typing import Array
from ._basis import DRIFT, LINEAR, NTK

#: How arms come by a weight: all alike, through their features, or each its own.
COMMON, FEATURES, OWN = range(3)
#: The rows of a column's relevance: one for each way of sharing, and then these.
EVERYWHERE, IN_NTK = 3, 4

#: Each hyperparameter is the log of a quantity over its hyperprior's median.
Theta: TypeAlias = dict[str, Array]

#: Each hyperprior is normal, with these stds.
STDS: dict[str, Any] = {
    "parts": np.array([[1e-3, 2, 2, 2, 2], [1.5, 2, 2, 1, 1], [0.7, 1.2, 1.0, 1, 1]]),
    "roughness": 1.4,
    "radius": 0.7,
    "relevance": np.array([[0.7], [0.7], [0.7], [1.0], [1.0]]),
    "directions": 1.0,
    "noise": 2.0,
    "arms": 0.5,
    "drifts": 2.0,
    "sizes": 0.7,
}
#: Some have a second mode, in which the part is all but absent: by name, its centre and
#: the log odds on it.
_PARTS = np.full(STDS["parts"].shape, -np.inf)
_PARTS[FEATURES:, [LINEAR, NTK]], _PARTS[COMMON, DRIFT] = [0, -1], 1
ABSENT: dict[str, Any] = {"parts": (-4.0, _PARTS), "drifts": (-5.5, 2.0)}
ABSENT_STD = 2.0
# Chance alone makes patterns in a few clicks. So the rarest add the first of these to
# the parts' odds, and take the second share off the std of a column's relevance.
CAUTION, ALIKE = 1.5, 0.7
# A part is tried in its other mode where the rewards determine about so many weights.
FEW = 40.0


def first_theta(n_features: int) -> Theta:
    shapes = {"parts": _PARTS.shape, "relevance": (5, 2 * n_features)}
    sizes = {"directions": 0, "arms": 0, "drifts": 0, "sizes": 0}
    theta = {name: np.zeros(shapes.get(name, sizes.get(name, 1))) for name in STDS}
    theta["parts"][COMMON, DRIFT] = ABSENT["parts"][0]
    return theta


def resized(theta: Theta, n_arms: int, n_directions: int) -> Theta:
    sizes = dict.fromkeys(["arms", "drifts", "sizes"], n_arms)
    sizes["directions"] = n_directions
    return theta | {
        name: np.r_[theta[name], np.full(n, ABSENT.get(name, [0])[0])][:n]
        for name, n in sizes.items()
    }


def hyperprior(theta: Theta, rarity: float) -> tuple[float, Theta]:
    """Return its log density, up to a constant, and the gradient."""
    stds = STDS | {"relevance": STDS["relevance"] * (1 - ALIKE * rarity)}
    logs = {name: -0.5 * (theta[name] / std) ** 2 for name, std in stds.items()}
    slopes = {name: -theta[name] / std**2 for name, std in stds.items()}
    for name, (centre, odds) in ABSENT.items():
        z = (theta[name] - centre) / ABSENT_STD
        absent = odds + CAUTION * rarity * (name == "parts")
        absent = absent - 0.5 * z**2 + np.log(stds[name] / ABSENT_STD)
        logs[name] = np.logaddexp(logs[name], absent)
        slopes[name] -= np.exp(absent - logs[name]) * (z / ABSENT_STD + slopes[name])
    return sum(log.sum() for log in logs.values()), slopes


def jumps(theta: Theta, rarity: float, slope: Theta, known: Theta) -> Iterator[Theta]:
    """Yield changes that move a part to its other mode, which no climb would find.

    With rare clicks, the own parts may go. The absent part that the rewards favour
    most may come.
    """
    centre, is_weak = ABSENT["parts"][0], np.zeros(_PARTS.shape, dtype=bool)
    is_weak[OWN, [LINEAR, NTK]] = rarity > 0.5
    is_weak &= (theta["parts"] > centre / 2) & (abs(known["parts"] - FEW) < FEW - 1)
    if is_weak.any():
        yield {"parts": np.where(is_weak, centre, theta["parts"])}
    by_hyperprior = hyperprior(theta, rarity)[1]
    for name, (centre, odds) in ABSENT.items():
        count = abs(known[name]) + 1e-9
        scores = (slope[name] - by_hyperprior[name]) / count**0.75
        scores *= (theta[name] < centre / 2) & np.isfinite(odds)
        if scores.max() > 0.01:
            start = (theta[name] + np.log(FEW / count)).clip(theta[name] + 1, -0.5)
            yield {name: np.where(scores == scores.max(), start, theta[name])}
