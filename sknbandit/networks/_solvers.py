"""Three ways to minimise the paper's loss."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator

import numpy as np
import torch

from .._utils.random import substream
from ._interface import Examples, Solver, Training
from ._objective import Objective
from ._torch import Network


def solve(
    network: Network,
    training: Training,
    examples: Examples,
    solver: Solver,
    *,
    sigma: float,
    n_rows: int,
    n_new: int,
    converge: bool,
) -> Training:
    """Return the network's next state; see `_build.train`."""
    rng = substream(network.seed + n_rows, "batches")
    start, dtype = training, torch.float32
    if solver.name == "gd":  # from the initial weights, in steps too small for float32
        start, dtype = Training(), network.precise
    objective = Objective(network, start, examples, sigma, n_rows, dtype)
    if solver.name == "gd":
        rate = _gradient_descent(objective, solver, sigma)
    elif solver.name == "adam":
        rate = solver.learning_rate or network.adam_rate
        if converge:
            _adam_to_convergence(objective, solver, rate, rng)
        else:
            _adam_online(objective, solver, rate, rng, min(n_new, len(examples)))
    elif converge or n_rows - n_new < 1000 or n_rows // 100 > (n_rows - n_new) // 100:
        rate = _stochastic_descent(objective, solver, rng)
    else:  # after round 1000, Appendix A.1 trains in every hundredth
        return training
    _check(objective, objective.misfit(examples[-64:]), rate)
    return objective.result()


def _check(objective: Objective, misfit: float, rate: float) -> float:
    if objective.has_diverged(misfit):
        raise ValueError(
            f"Training diverged with learning_rate={rate:g}. The policy is as it was "
            "before this call: lower learning_rate, and repeat the call."
        )
    return misfit


def _batches(
    examples: Examples, size: int, rng: np.random.Generator
) -> Iterator[Examples]:
    """Yield the examples for ever, shuffled anew in each pass."""
    while True:
        order = rng.permutation(len(examples))
        for rows in np.array_split(order, -(-len(order) // size)):
            yield examples[rows]


def _gradient_descent(objective: Objective, solver: Solver, sigma: float) -> float:
    """Algorithm 4. With C = 1/2, Theorem 4.2's step never overshoots."""
    network, total = objective.network, objective.total_weight
    theorem = 0.5 / (network.m * (network.n_layers * total + sigma**2))
    rate = solver.learning_rate or theorem
    for _ in range(solver.max_iter or 1000):
        _check(objective, objective.descend(objective.examples, rate * total), rate)
    return rate


def _stochastic_descent(
    objective: Objective, solver: Solver, rng: np.random.Generator
) -> float:
    """Appendix A.1. Its rate of 0.01 would overshoot at widths above 50."""
    rate = solver.learning_rate or min(
        0.01, 0.25 / (objective.network.m + objective.ridge)
    )
    examples, total, n_seen = objective.examples, 0.0, 0
    batches = _batches(examples, solver.batch_size or 1, rng)
    for batch in itertools.islice(batches, solver.max_iter or 1000):
        total += len(batch) * _check(objective, objective.descend(batch, rate), rate)
        n_seen += len(batch)
        if n_seen == len(examples):
            if total / n_seen + objective.penalty() <= solver.tol:
                break
            total, n_seen = 0.0, 0
    return rate


def _adam_online(
    objective: Objective,
    solver: Solver,
    rate: float,
    rng: np.random.Generator,
    n_new: int,
) -> None:
    """Take a few steps for each new row, each on that row and some replayed ones."""
    examples = objective.examples
    n, size = len(examples), solver.batch_size or 128
    slower = math.sqrt(1 + n / 300)  # each row changes the optimum less and less
    for row in np.tile(np.arange(n - n_new, n), solver.max_iter or 4):
        rows = rng.choice(n, min(n, size), replace=False)
        if size > 1 and row not in rows:
            rows[0] = row
        _check(objective, objective.adam(examples[rows], rate / slower), rate)


def _adam_to_convergence(
    objective: Objective, solver: Solver, rate: float, rng: np.random.Generator
) -> None:
    """Train until the loss stalls, then again at two lower rates."""
    examples, size = objective.examples, solver.batch_size or 128
    batches, n_steps = _batches(examples, size, rng), max(50, len(examples) // size)
    best = objective.at_start
    for slower in (1, 4, 16):
        while True:
            for batch in itertools.islice(batches, n_steps):
                _check(objective, objective.adam(batch, rate / slower), rate)
            loss = objective.misfit(examples) + objective.penalty()
            gain, best = best - loss, min(best, loss)
            if not gain > solver.tol * objective.at_start:
                break
