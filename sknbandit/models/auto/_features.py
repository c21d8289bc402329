"""From a context's raw columns to the features of the latent function.

There are two steps. `InputMap` turns numbers of any unit, categories, times and text,
with missing values, into *inputs* of one scale; `TimeCycles` and `TextComponents` are
its parts. `FeatureMap` turns inputs, with the time of the round and its slot in a
slate, into the *features* that the model has weights for.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from types import ModuleType

import numpy as np
from scipy.special import ndtri

from ..._utils.linalg import cholesky, inner, product, squared_norms, whiten
from ..._utils.optional import loops
from ..._utils.typing import Array
from ...data._constant import constant_columns
from ...data._encoding import Encoding
from ...data._expansions import CYCLES, TextComponents, TimeCycles
from ...data._text import TEXT_WIDTH
from ...kernels._ntk import PreparedNTK, fused
from ...kernels._prepared import Rows

#: The number of categories, of all columns together, that get an indicator.
N_INDICATORS = 128
# The quantiles between which a column's normal scores are interpolated. The outermost
# are its range.
_LEVELS = np.linspace(0.002, 0.998, 17)
_GAP = -2.0  # the category of a missing value
# A category is frequent if it has this share of the rows, and this many.
FREQUENT_SHARE, FREQUENT_ROWS = 0.05, 5
# A column holds identifiers if its other values fill `ID_ROWS` rows, and in a share of
# those occur once. That share estimates the chance that the next is new (Good 1953).
# It may be lower if the column has a second reading, from which new values gain.
ID_ROWS, ID_SHARES = 20, {"category": 0.9, "number": 0.5, "text": 0.5, "time": 0.0}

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


def compiled() -> ModuleType:
    return loops("models.auto._compiled")


@dataclass(slots=True)
class InputMap:
    """A fitted map from an encoded matrix to standardised inputs.

    The inputs are, in this order: the numbers and times that vary, a flag for each
    column with missing values, the cycles of times and the components of texts, and
    indicators of the most frequent categories. Rarer categories are left to
    `CategoryEffects`.

    A number is standardised, and a missing one is set to the mean. The less Gaussian a
    column is, the more its values are blended with their normal scores. Either way the
    map is piecewise linear.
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
    still: Array  # the columns that have been one number, or all missing
    values: Array  # and the value of each
    #: How far each may be from that value by rounding error.
    tolerances: Array | float = 0.0
    #: The indices in `numbers` of the times, whose trends are not extrapolated.
    trends: Array = field(default_factory=lambda: np.zeros(0, np.intp))
    #: The indices in `categorical` of the columns whose rare values are ignored.
    identifiers: Array = field(default_factory=lambda: np.zeros(0, np.intp))
    expansions: tuple[TimeCycles | TextComponents, ...] = ()

    @classmethod
    def of(cls, X: Array, encoding: Encoding) -> InputMap:
        """Fit the map to a matrix."""
        times = encoding.positions("time")
        texts = encoding.positions("text")[::TEXT_WIDTH]  # the first position of each
        numeric = np.union1d(encoding.positions("number"), times)
        low, high = np.fmin.reduce(X), np.fmax.reduce(X)
        is_constant = constant_columns(X)[numeric]
        numbers = numeric[~is_constant]
        still = np.union1d(numeric[is_constant], texts[np.isnan(low[texts])])
        flagged = np.union1d(numeric, texts)
        has_gaps = np.isnan(X).any(axis=0) & ~np.isnan(low)
        categorical, owners, codes, identifiers = _indicators(X, encoding)
        expansions = [
            *(
                TimeCycles.of(X, int(j), len(encoding) + len(CYCLES) * k)
                for k, j in enumerate(times)
            ),
            *(TextComponents.of(X, int(j)) for j in texts),
        ]
        columns = cls(
            numbers,
            *_quantile_maps(X[:, numbers], low[numbers], high[numbers]),
            gaps=flagged[has_gaps[flagged]],
            categorical=categorical,
            owners=owners,
            codes=codes,
            spread=np.zeros(0),
            still=still,
            values=low[still],
            tolerances=2 * (high - low)[still],
            trends=np.flatnonzero(np.isin(numbers, times)),
            identifiers=identifiers,
            expansions=tuple(e for e in expansions if e is not None),
        )
        return replace(columns, spread=columns.inputs(X).std(axis=0))

    def sources(self, n_groups: int) -> Array:
        """Return each input's relevance group, or for a flag that plus `n_groups`."""
        parts = self.numbers, n_groups + self.gaps, *(e.groups for e in self.expansions)
        return np.concatenate([*parts, self.categorical[self.owners]])

    def inputs(self, X: Array) -> Array:
        """Return the inputs. Numbers are clipped at one range beyond the fitted one."""
        Z, X = np.empty((len(X), len(self.numbers))), np.ascontiguousarray(X)
        ranges = self.numbers, self.low, self.width, self.trends
        compiled().standardise(Z, X, *ranges, self.knots, self.heights)
        if len(self.gaps) or len(self.codes) or self.expansions:
            expanded = (expansion.inputs(X) for expansion in self.expansions)
            indicators = self._codes(X)[:, self.owners] == self.codes
            parts = [Z, np.isnan(X[:, self.gaps]), *expanded, indicators]
            Z = np.concatenate(parts, axis=1)
        return Z

    def news(self, X: Array) -> Array:
        """Count, for each column that had been constant, the rows with a new value."""
        X = X[:, self.still]
        is_same = np.abs(X - self.values) <= self.tolerances
        return np.add.reduce(~is_same & (X == X), 0)

    def _codes(self, X: Array) -> Array:
        codes = X[:, self.categorical]
        codes[np.isnan(codes)] = _GAP
        return codes

    @property
    def has_effects(self) -> bool:
        """Whether any column's rare categories get `CategoryEffects`."""
        return len(self.categorical) > len(self.identifiers)

    def rare(self, X: Array) -> tuple[Array, Array, Array]:
        """Return the row, column and code of each category that gets an effect."""
        codes = self._codes(X)
        rows, found = (codes[:, self.owners] == self.codes).nonzero()
        is_rare = np.ones(codes.shape, dtype=bool)
        is_rare[rows, self.owners[found]] = is_rare[:, self.identifiers] = False
        rows, places = is_rare.nonzero()
        codes = (codes[is_rare] - _GAP).astype(np.int64) % 2**28
        return rows, self.categorical[places], codes


def n_relevance_groups(encoding: Encoding) -> int:
    """Return the number of groups of inputs that have a relevance of their own.

    Each position of the matrix is one, and after those each cycle of each time.
    """
    return len(encoding) + len(CYCLES) * encoding.kinds.count("time")


def _quantile_maps(
    X: Array, low: Array, high: Array
) -> tuple[Array, Array, Array, Array]:
    """Return the `low`, `width`, `knots` and `heights` of an `InputMap`."""
    ordered = np.sort(X[:: 1 + len(X) // 2048], axis=0)  # gaps come last
    last = np.maximum((~np.isnan(ordered)).sum(axis=0) - 1, 0)
    places = (_LEVELS[:, None] * last).round().astype(int)
    knots = np.take_along_axis(ordered, places, axis=0)
    has_range = ~constant_columns(knots)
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


def _indicators(X: Array, encoding: Encoding) -> tuple[Array, Array, Array, Array]:
    """Return the `categorical`, `owners`, `codes` and `identifiers` of an `InputMap`.

    A column holds identifiers if nearly all its values occur once, apart from a few
    frequent ones such as "unknown". Only those are used; if there are none, it costs
    nothing. Each refit decides anew, so ids that begin to recur become categories.
    """
    second = dict(zip(encoding.sources, encoding.kinds, strict=True))
    categorical: list[int] = []
    identifiers, found = [], [np.zeros((0, 3))]
    for j in encoding.positions("category"):
        codes, counts = np.unique(np.nan_to_num(X[:, j], nan=_GAP), return_counts=True)
        is_frequent = counts >= max(FREQUENT_SHARE * len(X), FREQUENT_ROWS)
        n_others = counts[~is_frequent].sum()
        share = ID_SHARES[second[encoding.sources[j]]]
        if n_others >= ID_ROWS and (counts == 1).sum() >= share * n_others:
            codes, counts = codes[is_frequent], counts[is_frequent]
            if not len(codes):
                continue
            identifiers.append(len(categorical))
        found.append(np.c_[np.full(len(codes), len(categorical)), codes, -counts])
        categorical.append(j)
    table = np.concatenate(found)
    owners, codes, _ = table[np.lexsort(table.T)[:N_INDICATORS]].T.copy()
    positions, ids = np.array(categorical, np.intp), np.array(identifiers, np.intp)
    return positions, owners.astype(np.intp), codes, ids


def knots_for(now: float, span: float) -> Array:
    """Return the times at which the drift of the rewards may change its slope."""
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
        self.steps = np.sqrt(np.diff(self.knots) / (np.ptp(self.knots) / 2 or 1.0))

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
        start, stop = self.n_context, self.n_context + len(self.steps)
        linear = np.ascontiguousarray(inputs), self.linear, self.at_linear, self.size
        drift = np.array(times, dtype=float, ndmin=1), self.knots, self.steps, start
        compiled().fill_design(design, *linear, *drift)
        if len(self.slots):
            design[:, stop:-1] = np.greater_equal.outer(slots, self.slots)
        return design

    def completed(self, design: Array, inputs: Array) -> EmbeddedRows:
        """Fill the NTK's features into a `fixed_design`, in place."""
        vectors = np.empty((len(inputs), len(self.scales) + 1))
        kernel = self.blur, self.depth, fused().half_angle_series(self.depth)
        given = np.ascontiguousarray(inputs), self.scales, self.centres.vectors
        K = compiled().landmark_kernel(vectors, *given, *kernel)
        leading = product(K, self.projection)
        rows = Rows(vectors, self.centres.amplitudes[:1].repeat(len(K)))
        design[:, self.at_ntk] = leading[:, 1:]
        return EmbeddedRows(design, rows, leading)

    def residual_gram(self, a: EmbeddedRows, b: EmbeddedRows) -> Array:
        """Return the Nystroem residual's kernel between two sets of rows."""
        K = self.kernel.gram(a.rows, b.rows)
        K -= inner(a.leading, b.leading)
        return K

    def residual_diag(self, a: EmbeddedRows) -> Array:
        return np.maximum(self.peak - squared_norms(a.leading), 0.0) + JITTER
