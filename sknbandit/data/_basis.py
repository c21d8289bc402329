"""From an encoded table to the basis functions of an embedding layer.

A number enters as itself, as its normal score, and as soft steps at its quantiles: the
piecewise linear encoding of Gorishniy, Rubachev and Babenko (2022). Nothing here looks
at a target.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from .._utils.typing import Array
from ._constant import constant_columns
from ._encoding import Encoding
from ._expansions import TextComponents, TimeCycles
from ._text import TEXT_WIDTH

#: The kinds of basis function. The first two are the smooth readings of a number.
KINDS = VALUE, SCORE, STEP, GAP, CATEGORY, CYCLE, TEXT = range(7)
#: What each kind adds to a column's name, given the function's number.
KIND_NAMES = "", "_score", "_step{}", "_is_missing", "", "_cycle{}", "_text{}"
#: The most steps of one column and of all, and the most indicators of categories.
N_STEPS, ALL_STEPS, N_INDICATORS = 16, 1024, 1024
# A number's ranks are interpolated between so many quantiles.
_N_QUANTILES = 256
# A column's range leaves out values this many times its central 90% beyond that.
_FENCE = 10
# In a table with more numbers than this, they get no steps and no normal scores.
_MOST_STEPPED = 256
_MISSING = -2.0  # the category of a missing value


@dataclass(slots=True)
class Ranks:
    """The normal score and the soft steps of the number at one position."""

    position: int
    quantiles: Array
    ranks: Array  # of each quantile, between 0 and 1
    knots: Array  # the ranks between which each step rises from 0 to 1

    @classmethod
    def of(cls, X: Array, position: int, n_steps: int) -> Ranks | None:
        """Fit to a column, or return None if it has under three distinct values."""
        ordered = np.sort(X[~np.isnan(X[:, position]), position])

        def quantiles_at(n_parts: int) -> Array:
            """They are closest in the tails, where values differ most."""
            levels = np.sin(np.linspace(0, np.pi / 2, n_parts + 1)) ** 2
            return ordered[np.rint(levels * (len(ordered) - 1)).astype(int)]

        ends = quantiles_at(n_steps)
        quantiles = np.union1d(quantiles_at(_N_QUANTILES), ends)
        if len(quantiles) < 3:
            return None
        below, up_to = (ordered.searchsorted(quantiles, s) for s in ("left", "right"))
        ranks = (below + up_to) / (2 * len(ordered))
        return cls(position, quantiles, ranks, ranks[np.isin(quantiles, ends)])

    def inputs(self, X: Array) -> Array:
        """Return the normal score in the first column, and then the steps."""
        ranks = np.interp(X[:, self.position, None], self.quantiles, self.ranks)
        steps = (ranks - self.knots[:-1]) / np.diff(self.knots)
        return np.hstack([ndtri(ranks), steps.clip(0, 1)])


@dataclass(slots=True)
class TableBasis:
    """A fitted map from an encoded matrix to centred basis functions of one scale.

    The functions form groups, such as the steps of one column or its indicators. Each
    group has a total variance of at most 1. A missing number is at the mean.
    """

    numbers: Array  # the positions of the numbers and times that vary
    low: Array  # where the range of each starts
    width: Array  # and its length
    ranks: tuple[Ranks, ...]
    gaps: Array  # the positions that have a flag for missing values
    owners: Array  # the position of each indicator's category
    codes: Array  # and its code
    expansions: tuple[TimeCycles | TextComponents, ...]
    means: Array | float = 0.0  # of each function
    units: Array | float = 1.0  # by which each is then divided

    @classmethod
    def of(cls, X: Array, encoding: Encoding) -> TableBasis:
        """Fit the basis to a float64 matrix."""
        times = encoding.positions("time")
        texts = encoding.positions("text")[::TEXT_WIDTH]
        numeric = np.union1d(encoding.positions("number"), times)
        low, width = _ranges(X[:, numeric])
        varies = width > 0
        n_steps = min(N_STEPS, ALL_STEPS // max(varies.sum(), 1))
        stepped = numeric[varies & (varies.sum() <= _MOST_STEPPED)]
        ranks = [Ranks.of(X, int(j), n_steps) for j in stepped]
        flagged = np.union1d(numeric, texts)
        cycles = [TimeCycles.of(X, int(j), 0) for j in times]
        components = [TextComponents.of(X, int(j)) for j in texts]
        basis = cls(
            numeric[varies],
            low[varies],
            width[varies],
            tuple(filter(None, ranks)),
            flagged[np.ptp(np.isnan(X[:, flagged]).view(np.uint8), axis=0) > 0],
            *_frequent_categories(X, encoding),
            (*filter(None, cycles), *filter(None, components)),
        )
        return basis._standardised(X)

    def _standardised(self, X: Array) -> TableBasis:
        """Return the basis with the `means` and `units` of these rows.

        A unit is the group's std, or more where the fourth moment shows that few rows
        make it up. So a rare flag does not rule the kernel. Very many numbers, such as
        pixels, all get the same share of their range as their unit.
        """
        Z = self._functions(X)
        means = np.nanmean(Z, axis=0)
        squares = np.nan_to_num(Z - means, copy=False) ** 2
        _, kinds, groups = self.layout()
        starts = np.unique(groups, return_index=True)[1]
        lengths = np.add.reduceat(squares, starts, axis=1)
        fourth = np.einsum("ij,ij->j", lengths, lengths) / (3 * len(X))
        units = np.sqrt(np.maximum(lengths.mean(axis=0), np.sqrt(fourth)))[groups]
        units[kinds >= GAP] = units[kinds >= GAP].clip(1.0)
        if len(self.numbers) > _MOST_STEPPED:
            units[kinds == VALUE] = np.sqrt(np.mean(units[kinds == VALUE] ** 2))
        return replace(self, means=means, units=units)

    def layout(self) -> tuple[Array, Array, Array]:
        """Return each function's position in the matrix, its kind and its group."""
        parts = [(j, VALUE, 1) for j in self.numbers]
        for r in self.ranks:
            parts += [(r.position, SCORE, 1), (r.position, STEP, len(r.knots) - 1)]
        parts += [(j, GAP, 1) for j in self.gaps]
        owners, counts = np.unique(self.owners, return_counts=True)
        parts += [(j, CATEGORY, n) for j, n in zip(owners, counts, strict=True)]
        for e in self.expansions:
            kind = CYCLE if isinstance(e, TimeCycles) else TEXT
            sizes = np.unique(e.groups, return_counts=True)[1]
            parts += [(e.position, kind, n) for n in sizes]
        positions, kinds, sizes = np.array(parts, np.intp).reshape(-1, 3).T
        groups = np.arange(len(parts)).repeat(sizes)
        return positions[groups], kinds[groups], groups

    def _functions(self, X: Array) -> Array:
        """Return the functions before they are standardised, with NaN for gaps."""
        with np.errstate(over="ignore"):
            values = (X[:, self.numbers] - self.low) / self.width
        # Past its range a value grows logarithmically, so that no outlier dominates.
        is_beyond = np.abs(values - 0.5) > 0.5
        edges = values[is_beyond].clip(0, 1)
        excess = (values[is_beyond] - edges).clip(-100, 100)
        values[is_beyond] = edges + np.arcsinh(4 * excess) / 4
        return np.hstack(
            [
                values,
                *(ranks.inputs(X) for ranks in self.ranks),
                np.isnan(X[:, self.gaps]),
                np.nan_to_num(X[:, self.owners], nan=_MISSING) == self.codes,
                *(expansion.inputs(X) for expansion in self.expansions),
            ]
        )

    def first_rows(self, X: Array, position: int) -> Array:
        """Return a row of `X` for each indicator of the category at a position."""
        values = np.nan_to_num(X[:, position], nan=_MISSING)
        codes, rows = np.unique(values, return_index=True)
        return rows[codes.searchsorted(self.codes[self.owners == position])]

    def inputs(self, X: Array) -> Array:
        Z = self._functions(X)
        Z -= self.means
        Z /= self.units
        Z[np.isnan(Z)] = 0.0
        return Z


def _ranges(X: Array) -> tuple[Array, Array]:
    """Return each column's least value and range, without absurd outliers.

    The range of a column that varies by rounding error alone is 0.
    """
    ordered = np.sort(X.clip(-1e300, 1e300), axis=0)  # gaps come last
    last = np.maximum((~np.isnan(X)).sum(axis=0) - 1, 0)
    places = np.rint(np.outer([0.05, 0.95], last)).astype(int)
    central = np.take_along_axis(ordered, places, axis=0)
    reach = np.where(constant_columns(central), np.inf, _FENCE * np.ptp(central, 0))
    ordered[(ordered < central[0] - reach) | (ordered > central[1] + reach)] = np.nan
    low, high = np.fmin.reduce(ordered), np.fmax.reduce(ordered)
    return low, np.where(constant_columns(ordered), 0.0, high - low)


def _frequent_categories(X: Array, encoding: Encoding) -> tuple[Array, Array]:
    """Return the position and the code of each category that gets an indicator.

    One that occurs in a single row gets none, unless its column has few categories.
    So ids cost nothing.
    """
    found = [np.zeros((0, 3))]
    for j in encoding.positions("category"):
        values = np.nan_to_num(X[:, j], nan=_MISSING)
        codes, counts = np.unique(values, return_counts=True)
        is_kept = (counts < len(X)) & ((counts > 1) | (len(codes) <= N_STEPS))
        found.append(np.c_[np.full(len(codes), j), codes, counts][is_kept])
    table = np.concatenate(found)
    kept = np.sort(np.argsort(-table[:, 2], kind="stable")[:N_INDICATORS])
    return table[kept, 0].astype(np.intp), table[kept, 1]
