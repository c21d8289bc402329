"""Scoring a policy on rows and their rewards, by dealing them into rounds."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._protocols import Game
from .._random import seeded_copy, substream
from .._typing import Array, Data
from .._validation import as_table, check_vector, check_weights
from ._play import play


def deal(
    rows: Array, n_candidates: int, n_rounds: int | None, rng: np.random.Generator
) -> Array:
    """Return sets of different `rows`; by default as many as one shuffle gives."""
    size = min(n_candidates, len(rows))
    per_shuffle = len(rows) // size
    n_rounds = n_rounds or per_shuffle
    n_shuffles = -(-n_rounds // per_shuffle)
    hands = [rng.permutation(rows)[: per_shuffle * size] for _ in range(n_shuffles)]
    return np.reshape(hands, (-1, size))[:n_rounds]


def dealt_score(policy: Any, X: Data, y: Data, sample_weight: Data = None) -> float:
    """Return the share of the attainable gain that copies of `policy` earn."""
    X = as_table(X)
    y = check_vector(y, "y", X.shape[0])
    weights = check_weights(sample_weight, len(y))
    rng = substream(0, "dealing")
    earned = attainable = 0.0
    for repeat in range(5):
        index = deal(np.flatnonzero(weights), 10, None, rng)
        rewards = y[index]
        outcome = play(seeded_copy(policy, repeat), Game(X, index, rewards))
        best = rewards.max(axis=1)
        gap = (best[:, None] - rewards).mean(axis=1)  # exactly 0 for equal rewards
        weight = weights[index].mean(axis=1)
        attainable += weight @ gap
        earned += weight @ (gap - (best - outcome.rewards))
    return float(earned / attainable) if attainable else 0.0
