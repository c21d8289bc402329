"""Which rounds of a log a reward model is fitted to, and which it then predicts."""

from __future__ import annotations

from typing import TypeAlias

import numpy as np

from .._utils.random import substream
from .._utils.typing import Array
from ._intervals import Clusters

#: For each fold, a mask of the rounds to fit to and one of those to predict.
Folds: TypeAlias = list[tuple[Array, Array]]

_N_FOLDS, _FIRST = 5, 100


def at_random(units: Clusters, seed: int) -> Folds:
    order = substream(seed, "folds").permutation(len(units.sizes))
    folds = order[units.numbers] % _N_FOLDS
    return [(folds != fold, folds == fold) for fold in np.unique(folds)]


def in_turn(units: Clusters, times: Array | None) -> Folds:
    """Predict each unit from units that came before it, and refit as those double."""
    order = np.argsort(units.numbers if times is None else times, kind="stable")
    arrivals = np.unique(units.numbers[order], return_index=True)[1]
    ranks = arrivals.argsort().argsort()[units.numbers]
    folds = np.frexp(ranks // _FIRST)[1]
    return [(folds < fold, folds == fold) for fold in np.unique(folds)]
