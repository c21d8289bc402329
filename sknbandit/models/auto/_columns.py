"""Raw columns, in any unit, with gaps and categories, as inputs of one scale."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from ..._utils.typing import Array

N_INDICATORS = 128
# The quantiles between which a column's normal scores are interpolated. The outermost
# are its range.
_LEVELS = np.linspace(0.002, 0.998, 17)
_GAP = -2.0  # the category of a missing value


@dataclass(slots=True)
class Columns:
    """The inputs are the numbers that vary, flags for their gaps, and indicators.

    A number is centred, and a gap is at the centre. The less normal a column is, the
    more its values give way to their normal scores. Only the most frequent categories
    have an indicator; `_effects` has the others.
    """

    numbers: Array  # their columns
    low: Array
    width: Array
    knots: Array  # of all numbers on one axis: the j-th has its range at 4j to 4j + 1
    heights: Array  # the input at each knot
    gaps: Array  # the columns that have a flag
    categorical: Array
    owners: Array  # the place among `categorical` of each indicator
    codes: Array  # and its category
    spread: Array  # the std of each input
    still: Array  # the columns that have had one number, or only gaps
    values: Array  # which is this

    @classmethod
    def of(cls, X: Array, categorical: Sequence[int] = ()) -> Columns:
        is_number = ~np.isin(np.arange(X.shape[1]), categorical)
        low, high = np.fmin.reduce(X), np.fmax.reduce(X)
        numbers = np.flatnonzero(is_number & (high - low > 1e-13 * np.abs(low)))
        gaps = np.flatnonzero(is_number & np.isnan(X).any(axis=0) & ~np.isnan(low))
        columns = cls(
            numbers,
            *_maps(X[:, numbers], low[numbers], high[numbers]),
            gaps,
            np.array(categorical, dtype=np.intp),
            *_most_frequent(np.nan_to_num(X[:, categorical], nan=_GAP)),
            np.zeros(0),
            still := np.setdiff1d(np.flatnonzero(is_number), numbers),
            low[still],
        )
        return replace(columns, spread=columns.inputs(X).std(axis=0))

    def sources(self, n_features: int) -> Array:
        """Return the column of each input; that of a flag, after all of them."""
        flags = n_features + self.gaps
        return np.r_[self.numbers, flags, self.categorical[self.owners]]

    def inputs(self, X: Array) -> Array:
        """A number may exceed its range by as much again."""
        Z = X[:, self.numbers]
        if len(self.numbers):
            with np.errstate(over="ignore"):
                places = np.minimum(np.maximum((Z - self.low) / self.width, -1.0), 2.0)
            places += np.arange(0.0, 4 * len(self.low), 4)
            Z = np.interp(places.T, self.knots, self.heights).T
            Z[np.isnan(Z)] = 0.0
        if len(self.gaps) or len(self.codes):
            indicators = self._codes(X)[:, self.owners] == self.codes
            Z = np.concatenate([Z, np.isnan(X[:, self.gaps]), indicators], axis=1)
        return Z

    def news(self, X: Array) -> Array:
        """Count, for each column that had not varied, the rows with another number."""
        X = X[:, self.still]
        return np.add.reduce((self.values != X) & (X == X), 0)

    def _codes(self, X: Array) -> Array:
        codes = X[:, self.categorical]
        codes[np.isnan(codes)] = _GAP
        return codes

    def rare(self, X: Array) -> tuple[Array, Array, Array]:
        """Return the row, column and code of each category that has no indicator."""
        codes = self._codes(X)
        rows, found = (codes[:, self.owners] == self.codes).nonzero()
        is_rare = np.ones(codes.shape, dtype=bool)
        is_rare[rows, self.owners[found]] = False
        rows, places = is_rare.nonzero()
        return rows, self.categorical[places], (codes[is_rare] - _GAP).astype(np.int64)


def _maps(X: Array, low: Array, high: Array) -> tuple[Array, Array, Array, Array]:
    """Return the range of each column, and its piecewise linear map to an input."""
    ordered = np.sort(X[:: 1 + len(X) // 2048], axis=0)  # gaps come last
    last = np.maximum((~np.isnan(ordered)).sum(axis=0) - 1, 0)
    places = (_LEVELS[:, None] * last).round().astype(int)
    knots = np.take_along_axis(ordered, places, axis=0)
    has_range = knots[-1] - knots[0] > 1e-13 * np.abs(low)
    low = np.where(has_range, knots[0], low)
    width = np.where(has_range, knots[-1], high) - low
    knots = np.nan_to_num((knots - low) / width).clip(0, 1)
    knots[0], knots[-1] = 0.0, 1.0

    # The scale is the std, or more where the fourth moment shows that few rows make it
    # up. So a rare flag is no further from the rest than a common one.
    unit = ((X - low) / width).clip(0, 1)
    mean = np.nanmean(unit, axis=0) if unit.size else low
    squares = np.nan_to_num(unit - mean) ** 2
    fourth = np.einsum("ij,ij->j", squares, squares) / (3 * len(X))
    scale = np.sqrt(np.maximum(squares.mean(axis=0), np.sqrt(fourth))) + 1e-300
    values = (knots - mean) / scale

    is_tied = knots[:, None] == knots
    scores = np.einsum("ikj,k->ij", is_tied, ndtri(_LEVELS)) / is_tied.sum(axis=1)
    centred = knots - knots.mean(axis=0)
    fit = (centred * scores).sum(axis=0) ** 2 / (centred**2).sum(axis=0)
    share = (3 - 3 * fit / (scores**2).sum(axis=0) - 0.5).clip(0, 1)
    heights = values + share * (scores - values)
    beyond = (1 - share) / scale
    heights = np.vstack([heights[0] - beyond, heights, heights[-1] + beyond])
    axis = np.vstack([knots[0] - 1, knots, knots[-1] + 1]) + 4 * np.arange(len(low))
    axis, first = np.unique(axis.T, return_index=True)
    return low, width, axis, heights.T.ravel()[first]


def _most_frequent(codes: Array) -> tuple[Array, Array]:
    """Return the column and the code of the categories that get an indicator."""
    n_columns = max(codes.shape[1], 1)
    keys = (codes - _GAP).astype(np.int64) * n_columns + np.arange(codes.shape[1])
    keys, counts = np.unique(keys, return_counts=True)
    found, owners = np.divmod(keys[np.argsort(-counts, kind="stable")], n_columns)
    return owners[:N_INDICATORS], found[:N_INDICATORS] + _GAP
