"""The Gaussian process posterior over all arms."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from sklearn.utils import gen_batches

from .._typing import Array
from ..kernels._geometry import Geometry
from ._regression import N_TARGETS, Block, combine
from ._scale import RewardScale
from ._window import BlockWindow

# Rows are predicted so many at a time, which bounds the memory.
_BATCH = 2048


@dataclass
class BlockPosterior:
    """A block for each arm, and the term that they share; see `_regression`."""

    geometry: Geometry
    prior: Block
    sigma: float
    scale: RewardScale
    blocks: dict[int, Block] = field(default_factory=dict)
    n_rows: int = 0

    def __post_init__(self) -> None:
        couplings = (block.coupling for block in self.blocks.values())
        self.coupling: Array = sum(couplings, np.zeros(N_TARGETS))

    @property
    def information_gain(self) -> float:
        own = sum(block.information_gain for block in self.blocks.values())
        return own + 0.5 * math.log1p(self.coupling[2])

    def moments(self, X: Array, arms: Sequence[int]) -> tuple[Array, Array]:
        if len(X) > _BATCH:
            parts = [self.moments(X[i], arms) for i in gen_batches(len(X), _BATCH)]
            mean, std = np.concatenate(parts, axis=1)
            return mean, std
        rows = self.geometry.embed(X)
        diag = self.geometry.diag(rows)
        fits = np.empty((len(X), len(arms), N_TARGETS))
        variance = np.empty((len(X), len(arms)))
        for k, arm in enumerate(arms):
            at = self.blocks.get(arm, self.prior).project(self.geometry, rows, diag)
            fits[:, k], variance[:, k] = at.fits, at.variance
        fits[..., 2] -= self.geometry.shared(rows)[:, None]
        return combine(fits, variance, self.coupling, self.scale)

    def update(self, X: Array, arms: Array, y: Array, weights: Array) -> BlockPosterior:
        scale = self.scale.update(y, weights)
        rows = self.geometry.embed(X)
        targets = np.ones((len(X), N_TARGETS))
        targets[:, 0], targets[:, 2] = y - scale.origin, self.geometry.shared(rows)
        noise = self.sigma**2 / weights
        blocks = dict(self.blocks)
        for arm, i in rows_by_arm(arms):
            block = blocks.get(arm, self.prior)
            blocks[arm] = block.extend(self.geometry, rows[i], targets[i], noise[i])
        return replace(self, blocks=blocks, scale=scale, n_rows=self.n_rows + len(X))

    def window(self, X: Array, arms: Sequence[int]) -> BlockWindow:
        return BlockWindow(self, X, arms)


def rows_by_arm(arms: Array) -> list[tuple[int, Array | slice]]:
    """Return each arm that occurs, with the positions of its rows."""
    if len(arms) == 1 or (arms == arms[0]).all():
        return [(int(arms[0]), slice(None))]
    order = np.argsort(arms, kind="stable")
    distinct, starts = np.unique(arms[order], return_index=True)
    return list(zip(distinct.tolist(), np.split(order, starts[1:]), strict=True))
