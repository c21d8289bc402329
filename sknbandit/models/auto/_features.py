"""From a context's raw columns to the features of the latent function.

There are two steps. `InputMap` turns columns of any unit, with missing values and
categories, into *inputs* of one scale. `FeatureMap` turns inputs, with the row's time
and its slot in a slate, into the *features* that the model has weights for.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from ..._utils.linalg import cholesky, inner, product, squared_norms, whiten
from ..._utils.typing import Array
from ...kernels._ntk import PreparedNTK
from ...kernels._prepared import Rows

#: The number of categories, of all columns together, that get an indicator.
N_INDICATORS = 128
# The quantiles between which a column's normal scores are interpolated. The outermost
# are its range.
_LEVELS = np.linspace(0.002, 0.998, 17)
_GAP = -2.0  # the category of a missing value

#: The kinds of feature.
CONSTANT, LINEAR, NTK, DRIFT, SLOT_STEP = range(5)
N_LANDMARKS = 128
#: Keeps the Nystroem residual, which is a difference, positive definite.
JITTER = 1e-10
# The knots in time, relative to now, in units of the history's length. They are closest
# around the present, which matters most.
_KNOTS = np.r_[-1, -3 / 4, -(0.5 ** np.r_[1:7]), 0, 1 / 32, 1 / 8, 1 / 3, 1]
# The effect of a slate's slot may change at each of these.
_SLOTS = np.array([1, 2, 3, 5, 8])


@dataclass(slots=True)
class InputMap:
    """A fitted map from raw columns to standardised inputs.

    The inputs are, in this order: the numeric columns that vary, a flag for each
    numeric column with missing values, and indicators of the most frequent categories.
    Rarer categories are left to `CategoryEffects`.

    A number is standardised, and a missing one is set to the mean. The less Gaussian a
    column is, the more its values are blended with their normal scores. Either way the
    map is piecewise linear, so that all columns take one call of `np.interp`.
    """

    numbers: Array  # the numeric columns that vary
    low: Array  # where the range of each starts
    width: Array  # and its length
    knots: Array  # of all those columns on one axis: the j-th spans 4j to 4j + 1
    heights: Array  # the input at each knot
    gaps: Array  # the columns that have a missing flag
    categorical: Array  # the columns of categories
    owners: Array  # for each indicator, its column's index in `categorical`
    codes: Array  # and its category
    spread: Array  # the std of each input
    still: Array  # the numeric columns that have been constant, or all missing
    values: Array  # and the value of each

    @classmethod
    def of(cls, X: Array, categorical: Sequence[int] = ()) -> InputMap:
        """Fit the map to a matrix, given the positions of its categorical columns."""
        is_number = ~np.isin(np.arange(X.shape[1]), categorical)
        low, high = np.fmin.reduce(X), np.fmax.reduce(X)
        numbers = np.flatnonzero(is_number & (high - low > 1e-13 * np.abs(low)))
        gaps = np.flatnonzero(is_number & np.isnan(X).any(axis=0) & ~np.isnan(low))
        columns = cls(
            numbers,
            *_quantile_maps(X[:, numbers], low[numbers], high[numbers]),
            gaps,
            np.array(categorical, dtype=np.intp),
            *_most_frequent(np.nan_to_num(X[:, categorical], nan=_GAP)),
            np.zeros(0),
            still := np.setdiff1d(np.flatnonzero(is_number), numbers),
            low[still],
        )
        return replace(columns, spread=columns.inputs(X).std(axis=0))

    def sources(self, n_features: int) -> Array:
        """Return each input's column; for a missing flag, that plus `n_features`."""
        flags = n_features + self.gaps
        return np.r_[self.numbers, flags, self.categorical[self.owners]]

    def inputs(self, X: Array) -> Array:
        """Return the inputs. Numbers are clipped at one range beyond the fitted one."""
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
        """Count, for each column that had been constant, the rows with a new value."""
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


def _quantile_maps(
    X: Array, low: Array, high: Array
) -> tuple[Array, Array, Array, Array]:
    """Return the `low`, `width`, `knots` and `heights` of an `InputMap`."""
    ordered = np.sort(X[:: 1 + len(X) // 2048], axis=0)  # gaps come last
    last = np.maximum((~np.isnan(ordered)).sum(axis=0) - 1, 0)
    places = (_LEVELS[:, None] * last).round().astype(int)
    knots = np.take_along_axis(ordered, places, axis=0)
    has_range = knots[-1] - knots[0] > 1e-13 * np.abs(low)
    low = np.where(has_range, knots[0], low)
    width = np.where(has_range, knots[-1], high) - low
    knots = np.nan_to_num((knots - low) / width).clip(0, 1)
    knots[0], knots[-1] = 0.0, 1.0

    # The scale is the std, raised where a high kurtosis shows that it comes from few
    # rows. So a rare binary column's 1 is no further out than a common one's.
    unit = ((X - low) / width).clip(0, 1)
    mean = np.nanmean(unit, axis=0) if unit.size else low
    squares = np.nan_to_num(unit - mean) ** 2
    fourth = np.einsum("ij,ij->j", squares, squares) / (3 * len(X))
    scale = np.sqrt(np.maximum(squares.mean(axis=0), np.sqrt(fourth))) + 1e-300
    values = (knots - mean) / scale

    # Blend in the normal scores, the more the worse they correlate with the quantiles.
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


def knots_for(times: Array, now: float) -> Array:
    """Return the times at which the drift of the rewards may change its slope."""
    span = now - np.quantile(times, 0.01, method="lower")  # ignore a stray time
    return now + span * _KNOTS if span > 0 else np.array([now])


def _ntk_rows(kernel: PreparedNTK, blur: float, X: Array) -> Rows:
    """Prepare inputs for the kernel, so that their cosines are multiplied by `blur`."""
    rows = kernel.embed(X)
    rows.vectors[:] *= blur**0.5
    return rows


@dataclass(slots=True)
class EmbeddedRows:
    """Some contexts after a `FeatureMap`: all that the posterior needs of them."""

    design: Array  # the features, and a last column for the target, which is 0
    rows: Rows  # the scaled inputs, prepared for the NTK
    leading: Array  # the NTK's leading eigenfunctions

    def __len__(self) -> int:
        return len(self.design)

    def __getitem__(self, i: Array | slice) -> EmbeddedRows:
        return EmbeddedRows(self.design[i], self.rows[i], self.leading[i])


@dataclass
class FeatureMap:
    """A fitted map from contexts, times and slots to features.

    The features are a constant, some of the inputs, the NTK's leading eigenfunctions,
    the increments of a Brownian motion between knots in time, and steps at some slots
    of a slate. Those of the context come first, in order of importance.

    The eigenfunctions are the Nystroem approximation on some landmark rows. The very
    first is nearly constant, and is left out. The part of the NTK that they do not span
    is the *Nystroem residual*, or just the residual.
    """

    columns: InputMap
    depth: int  # of the NTK
    blur: float  # multiplies the cosines: below 1, it rounds the NTK's sharp peak
    linear: Array  # the inputs that are features
    scales: Array  # of each input, in the NTK
    landmarks: Array  # rows of inputs, for the Nystroem approximation
    mixing: Array  # combines the landmarks' kernels into the leading eigenspace
    knots: Array  # in time
    n_slots: int

    def __post_init__(self) -> None:
        self.kernel = PreparedNTK(self.depth, 1.0, None, True, 0.0)
        self.centres = _ntk_rows(self.kernel, self.blur, self.landmarks * self.scales)
        K = self.kernel.gram(self.centres, self.centres)
        self.peak, squares = K[0, 0], self.mixing.T.dot(K).dot(self.mixing)
        root = cholesky(squares + 1e-9 * np.eye(len(squares)))
        self.projection = whiten(root, self.mixing.copy())

        n_linear, n_ntk = len(self.linear), len(root) - 1
        places = np.r_[-1, np.arange(n_linear), 2 * np.arange(n_ntk) + 0.5]
        kinds = np.repeat([CONSTANT, LINEAR, NTK], [1, n_linear, n_ntk])
        self.n_context = len(kinds)
        self.slots = _SLOTS[: _SLOTS.searchsorted(self.n_slots)]
        rest = np.repeat([DRIFT, SLOT_STEP], [len(self.knots) - 1, len(self.slots)])
        self.kinds = np.r_[kinds[np.argsort(places, kind="stable")], rest]
        self.at_linear, self.at_ntk = (
            np.flatnonzero(self.kinds == kind) for kind in (LINEAR, NTK)
        )
        self.size = float(np.linalg.norm(self.columns.spread[self.linear])) or 1.0
        self.gaps = np.diff(self.knots)
        self.steps = np.sqrt(self.gaps / (np.ptp(self.knots) / 2 or 1.0))

    @classmethod
    def of(
        cls,
        columns: InputMap,
        inputs: Array,
        depth: int,
        blur: float,
        linear: Array,
        scales: Array,
        n_ntk: int,
    ) -> FeatureMap:
        """Fit a map without time or slots, with landmarks spread over `inputs`."""
        sample = np.linspace(0, len(inputs) - 1, N_LANDMARKS).astype(int)
        landmarks = inputs[np.unique(sample) if inputs.shape[1] else [0]]
        kernel = PreparedNTK(depth, 1.0, None, True, 0.0)
        K = kernel.gram(*[_ntk_rows(kernel, blur, landmarks * scales)] * 2)
        values, vectors = np.linalg.eigh(K)
        top = np.flatnonzero(values > 1e-7 * values[-1])[::-1][: n_ntk + 1]
        mixing = np.ascontiguousarray(vectors[:, top] / np.sqrt(values[top]))
        ntk = scales, landmarks, mixing
        return cls(columns, depth, blur, linear, *ntk, np.zeros(1), 1)

    def embed(
        self, X: Array, times: Array | float, slots: Array | int = 0
    ) -> EmbeddedRows:
        inputs = self.columns.inputs(X)
        return self.completed(self.fixed_design(inputs, times, slots), inputs)

    def fixed_design(
        self, inputs: Array, times: Array | float, slots: Array | int
    ) -> Array:
        """Return the design but for the NTK's features, which depend on the scales."""
        design = np.zeros((len(inputs), len(self.kinds) + 1))
        design[:, 0] = 1.0
        design[:, self.at_linear] = inputs[:, self.linear] / self.size
        start, stop = self.n_context, self.n_context + len(self.gaps)
        passed = np.subtract.outer(times, self.knots[:-1]) / self.gaps
        design[:, start:stop] = np.minimum(np.maximum(passed, 0.0), 1.0) * self.steps
        if len(self.slots):
            design[:, stop:-1] = np.greater_equal.outer(slots, self.slots)
        return design

    def completed(self, design: Array, inputs: Array) -> EmbeddedRows:
        """Fill the NTK's features into a `fixed_design`, in place."""
        rows = _ntk_rows(self.kernel, self.blur, inputs * self.scales)
        leading = product(self.kernel.gram(rows, self.centres), self.projection)
        design[:, self.at_ntk] = leading[:, 1:]
        return EmbeddedRows(design, rows, leading)

    def residual_gram(self, a: EmbeddedRows, b: EmbeddedRows) -> Array:
        """Return the Nystroem residual's kernel between two sets of rows."""
        K = self.kernel.gram(a.rows, b.rows)
        K -= inner(a.leading, b.leading)
        return K

    def residual_diag(self, a: EmbeddedRows) -> Array:
        return np.maximum(self.peak - squared_norms(a.leading), 0.0) + JITTER
