"""Which likelihood the rewards get, and the latent functions that it needs."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..._utils.typing import Array
from .._base import rows_by_arm
from .._scale import check_rewards
from ._history import ARM, CONTEXT, REWARD, WEIGHT
from ._likelihoods import Bernoulli, Gamma, Gaussian
from ._process import Process
from ._schedule import AutoSettings

GAUSSIAN, BERNOULLI, HURDLE = "gaussian", "bernoulli", "hurdle"
# Amounts get a hurdle from this share of zeros on, and keep it down to half of that.
ZEROS = 0.5
# A rate of so many may have been rounded, or its weight scaled.
MANY = 10


def admits(family: str, y: Array, weights: Array) -> Array:
    """Tell which rewards a family can have. A rate of clicks is their mean."""
    if family == BERNOULLI:
        clicks = y * weights
        is_whole = np.abs(clicks - clicks.round()) < 1e-6 * clicks
        return (y * y == y) | (y * y < y) & (is_whole | (weights >= MANY))
    return y >= (0 if family == HURDLE else -np.inf)


def check_admitted(likelihood: str, y: Array, weights: Array) -> None:
    check_rewards(y)
    if likelihood != "auto" and not (ok := admits(likelihood, y, weights)).all():
        wanted = "at least 0" if likelihood == HURDLE else "0 or 1"
        raise ValueError(
            f"With likelihood={likelihood!r}, each reward must be {wanted}; got "
            f"{y[~ok][0]:g}. Use 'auto' or 'gaussian' for other rewards."
        )


def family_of(
    settings: AutoSettings, table: Array, before: str, has_summary: bool
) -> str:
    """A summary no longer tells the zeros from the rest, so it narrows the choice."""
    if settings.likelihood != "auto":
        return settings.likelihood
    y, weights = table[:, REWARD], table[:, WEIGHT]
    bound_to = before if has_summary else BERNOULLI
    if bound_to == BERNOULLI and admits(BERNOULLI, y, weights).all():
        rate = np.average(y, weights=weights)
        spread = np.mean(weights * (y - rate) ** 2)  # which chance alone gives clicks
        if len(y) < MANY or (y * y == y).all() or spread > rate * (1 - rate) / MANY:
            return BERNOULLI
        return GAUSSIAN
    if bound_to == GAUSSIAN or settings.sigma is not None or y.min() < 0:
        return GAUSSIAN
    zeros = np.average(y == 0, weights=weights) * (2 if before == HURDLE else 1)
    return HURDLE if zeros >= ZEROS or bound_to == HURDLE else GAUSSIAN


def parts_of(family: str, table: Array) -> list[tuple[Array, type[Gaussian]]]:
    """Return the rows and the likelihood of each latent function.

    A hurdle has the chance of a sale, and then its size.
    """
    if family != HURDLE:
        return [(table, Bernoulli if family == BERNOULLI else Gaussian)]
    sales = table.copy()
    sales[:, REWARD] = table[:, REWARD] > 0
    return [(sales, Bernoulli), (table[table[:, REWARD] > 0], Gamma)]


def carried(
    processes: tuple[Process, ...], before: str, family: str, now: float
) -> list[Process | None]:
    """Return the processes that a refit goes on from, with summaries of the family."""
    if not processes or family == before:
        return [*processes, None, None]
    first, summary = processes[0], processes[0].summary.copy()
    if before == HURDLE and len(processes) == 2 and len(summary):
        size = processes[1]
        for arm, i in rows_by_arm(summary[:, ARM].astype(np.intp)):
            latent = size.mean(summary[i, CONTEXT:], [arm], now)[:, 0]
            summary[i, REWARD] *= size.likelihood.mean(latent)
    if family != HURDLE:
        return [replace(first, summary=summary)]
    sizes = summary[summary[:, REWARD] > 0]
    sizes[:, WEIGHT] *= sizes[:, REWARD]
    sizes[:, REWARD] = 1.0
    return [first, replace(first, summary=sizes) if len(sizes) else None]
