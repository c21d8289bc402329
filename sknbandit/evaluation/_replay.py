"""Letting a policy learn from a log, by rejection sampling."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from .._typing import Array
from ._logged import LoggedRounds
from ._play import play


def replayed_rows(player: Any, logged: LoggedRounds, rng: np.random.Generator) -> Array:
    """Let `player` itself play, and return the rounds from which it has learned.

    A round counts if the player takes the logged action, and then with probability
    ``p_min / p``. So every action counts with probability `p_min` in every round, and
    the rounds that count are distributed as those of an online run (Li et al. 2011).
    """
    propensities, game = logged.log.required_propensities(), logged.game
    kept = np.flatnonzero(
        rng.random(len(propensities)) * propensities < propensities.min()
    )
    available = None if game.available is None else game.available[kept]
    game = replace(
        game, index=game.index[kept], rewards=game.rewards[kept], available=available
    )
    return kept[~np.isnan(play(player, game).rewards)]
