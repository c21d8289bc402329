"""The features of a context, a time and a slot, on which the weights act."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..._utils.linalg import cholesky, inner, product, squared_norms, whiten
from ..._utils.typing import Array
from ...kernels._ntk import PreparedNTK
from ...kernels._prepared import Rows
from ._columns import Columns

#: The kinds of feature.
CONSTANT, LINEAR, NTK, DRIFT, SLOT = range(5)
N_LANDMARKS = 128
#: Keeps the remainder, which is a difference, positive definite.
JITTER = 1e-10
# Where a level may bend, in spans of the history from now. The present matters most.
_KNOTS = np.r_[-1, -3 / 4, -(0.5 ** np.r_[1:7]), 0, 1 / 32, 1 / 8, 1 / 3, 1]
# The effect of a slate's slot may change at each of these.
_SLOTS = np.array([1, 2, 3, 5, 8])


def knots_for(times: Array, now: float) -> Array:
    span = now - np.quantile(times, 0.01, method="lower")  # one may be far off
    return now + span * _KNOTS if span > 0 else np.array([now])


def _blurred(kernel: PreparedNTK, blur: float, X: Array) -> Rows:
    rows = kernel.embed(X)
    rows.vectors[:] *= blur**0.5
    return rows


@dataclass(slots=True)
class Embedded:
    """Some rows, as the posterior takes them."""

    design: Array  # the features, and last a target of 0
    rows: Rows  # for the NTK
    leading: Array  # the NTK's leading eigenfunctions

    def __len__(self) -> int:
        return len(self.design)

    def __getitem__(self, i: Array | slice) -> Embedded:
        return Embedded(self.design[i], self.rows[i], self.leading[i])


@dataclass
class Basis:
    """A constant, some inputs, the NTK's leading eigenfunctions, time and slot.

    The eigenfunctions are Nystroem's. The very first is nearly constant, and is left
    out; what the NTK has beyond them is its *remainder*. The context's features are in
    order of importance. Those of time are a Brownian motion's increments between knots.
    """

    columns: Columns
    depth: int
    blur: float  # multiplies the cosines: below 1, it rounds the NTK's sharp peak
    linear: Array  # the inputs that are features
    scales: Array  # of each input, in the NTK
    landmarks: Array  # inputs
    mixing: Array  # from the kernel with them to what the eigenfunctions span
    knots: Array
    n_slots: int

    def __post_init__(self) -> None:
        self.kernel = PreparedNTK(self.depth, 1.0, None, True, 0.0)
        self.centres = _blurred(self.kernel, self.blur, self.landmarks * self.scales)
        K = self.kernel.gram(self.centres, self.centres)
        self.peak, squares = K[0, 0], self.mixing.T.dot(K).dot(self.mixing)
        root = cholesky(squares + 1e-9 * np.eye(len(squares)))
        self.projection = whiten(root, self.mixing.copy())

        n_linear, n_ntk = len(self.linear), len(root) - 1
        places = np.r_[-1, np.arange(n_linear), 2 * np.arange(n_ntk) + 0.5]
        kinds = np.repeat([CONSTANT, LINEAR, NTK], [1, n_linear, n_ntk])
        self.n_context = len(kinds)
        self.slots = _SLOTS[: _SLOTS.searchsorted(self.n_slots)]
        rest = np.repeat([DRIFT, SLOT], [len(self.knots) - 1, len(self.slots)])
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
        columns: Columns,
        inputs: Array,
        depth: int,
        blur: float,
        linear: Array,
        scales: Array,
        n_ntk: int,
    ) -> Basis:
        """Return one for a context alone, whose landmarks are spread over `inputs`."""
        sample = np.linspace(0, len(inputs) - 1, N_LANDMARKS).astype(int)
        landmarks = inputs[np.unique(sample) if inputs.shape[1] else [0]]
        kernel = PreparedNTK(depth, 1.0, None, True, 0.0)
        K = kernel.gram(*[_blurred(kernel, blur, landmarks * scales)] * 2)
        values, vectors = np.linalg.eigh(K)
        top = np.flatnonzero(values > 1e-7 * values[-1])[::-1][: n_ntk + 1]
        mixing = np.ascontiguousarray(vectors[:, top] / np.sqrt(values[top]))
        ntk = scales, landmarks, mixing
        return cls(columns, depth, blur, linear, *ntk, np.zeros(1), 1)

    def embed(self, X: Array, times: Array | float, slots: Array | int = 0) -> Embedded:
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

    def completed(self, design: Array, inputs: Array) -> Embedded:
        """Fill in the NTK's features."""
        rows = _blurred(self.kernel, self.blur, inputs * self.scales)
        leading = product(self.kernel.gram(rows, self.centres), self.projection)
        design[:, self.at_ntk] = leading[:, 1:]
        return Embedded(design, rows, leading)

    def remainder(self, a: Embedded, b: Embedded) -> Array:
        K = self.kernel.gram(a.rows, b.rows)
        K -= inner(a.leading, b.leading)
        return K

    def remainder_diag(self, a: Embedded) -> Array:
        return np.maximum(self.peak - squared_norms(a.leading), 0.0) + JITTER
