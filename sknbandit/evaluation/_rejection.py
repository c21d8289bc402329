"""Letting a policy learn from a log, by rejection sampling."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from .._utils.typing import Array
from ._logged import LoggedRounds
from ._play import play

_FEWEST = 10


def replayed_rows(player: Any, logged: LoggedRounds, rng: np.random.Generator) -> Array:
    """Let `player` itself play, and return the rounds from which it has learned.

    A round counts if the player takes the logged action, and then with probability
    ``p_min / p``. So every action counts with probability `p_min` in every round, and
    the rounds that count are distributed as those of an online run (Li et al. 2011).
    """
    propensities, episode = logged.log.required_propensities(), logged.episode
    kept = np.flatnonzero(
        rng.random(len(propensities)) * propensities < propensities.min()
    )
    available = None if episode.available is None else episode.available[kept]
    episode = replace(
        episode,
        index=episode.index[kept],
        rewards=episode.rewards[kept],
        available=available,
    )
    return kept[~np.isnan(play(player, episode).rewards)]


def check_replay(n_used: int, logged: LoggedRounds) -> None:
    """Raise if a replay that kept so many rounds says nothing, or is biased."""
    n_rounds, least = len(logged.columns), logged.log.required_propensities().min()
    found = f"Only {n_used} of the log's {n_rounds} rounds survived the replay"
    if n_used < _FEWEST:
        raise ValueError(
            f"{found}: it keeps a share of about the least propensity, {least:.3g}. "
            "Use a longer or more uniform log, or an off-policy estimate."
        )
    expected = n_rounds * least
    if n_used < expected - 4 * math.sqrt(expected):
        raise ValueError(
            f"{found}, not about {expected:.0f}. The policy takes actions that the log "
            "never tried, or the propensities are wrong. Give it only the logged arms, "
            "and leave out the rounds before an arm was added."
        )
