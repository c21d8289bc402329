"""The features of a context, and of an arm, on which the weights act."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
from scipy import linalg
from scipy.linalg import blas

from ..._utils.linalg import product, squared_norms
from ..._utils.typing import Array
from ...kernels._ntk import PreparedNTK
from ...kernels._prepared import Rows
from ._columns import Columns, Forms
from ._metric import Metric

#: The kinds of feature. `LEVEL` and `SLOT` tell when and where an arm was shown. A
#: `NOVEL` column, such as a new category, is one that the variances were not fitted on.
CONSTANT, LINEAR, NTK, LEVEL, SLOT, NOVEL = range(6)
_N_LANDMARKS = 128


@dataclass(slots=True)
class Embedded:
    """Some contexts, as the posterior takes them."""

    features: Array
    rows: Rows  # for the NTK
    leading: Array  # the NTK's leading eigenfunctions

    def __len__(self) -> int:
        return len(self.features)

    def __getitem__(self, i: Array | slice) -> Embedded:
        return Embedded(self.features[i], self.rows[i], self.leading[i])


@dataclass
class Basis:
    """A constant, some columns, and the NTK's leading eigenfunctions (Nystroem).

    The very first of those is nearly constant, and is left out. What the NTK has
    beyond them is its `detail`. The features are in order of importance.
    """

    columns: Columns
    metric: Metric
    depth: int
    linear: Array  # among the columns that are kept
    landmarks: Array  # unit vectors
    projection: Array  # from the kernel with them to the eigenfunctions
    novel: Array = field(default_factory=lambda: np.zeros(0, np.intp))

    def __post_init__(self) -> None:
        self.kernel = PreparedNTK(self.depth, 1.0, None, True, 0.0)
        n_linear, n_ntk = len(self.linear), self.projection.shape[1] - 1
        places = np.r_[-1, np.arange(n_linear), 2 * np.arange(n_ntk) + 0.5]
        places = np.r_[places, np.full(len(self.novel), np.inf)]
        self.order = np.argsort(places, kind="stable")
        kinds = np.repeat(
            [CONSTANT, LINEAR, NTK, NOVEL], [1, n_linear, n_ntk, len(self.novel)]
        )
        self.kinds = kinds[self.order]
        self.size = np.linalg.norm(self.columns.spread[self.linear])
        amplitudes = np.full(len(self.landmarks), (self.depth + 1) ** -0.5)
        self.centres = Rows(self.landmarks, amplitudes)

    @classmethod
    def of(
        cls,
        forms: Forms,
        columns: Columns,
        metric: Metric,
        depth: int,
        linear: Array,
        n_ntk: int,
    ) -> Basis:
        sample = np.linspace(0, len(forms.values) - 1, _N_LANDMARKS).astype(int)
        kernel = PreparedNTK(depth, 1.0, None, True, 0.0)
        rows = kernel.embed(metric.apply(columns, forms.take(np.unique(sample))))
        values, vectors = linalg.eigh(kernel.gram(rows), driver="ev")
        top = np.flatnonzero(values > 1e-6 * values[-1])[::-1][: n_ntk + 1]
        projection = np.ascontiguousarray(vectors[:, top] / np.sqrt(values[top]))
        linear = linear[columns.varies[linear]]
        return cls(columns, metric, depth, linear, rows.vectors, projection)

    def embed(self, X: Array) -> Embedded:
        return self.embed_forms(self.columns.transform(X))

    def embed_forms(self, forms: Forms) -> Embedded:
        rows = self.kernel.embed(self.metric.apply(self.columns, forms))
        leading = product(self.kernel.gram(rows, self.centres), self.projection)
        linear = forms.values[:, self.linear] / self.size
        novel = forms.values[:, self.novel] * self.columns.scale[self.novel]
        parts = np.ones((len(rows), 1)), linear, leading[:, 1:], novel
        return Embedded(np.hstack(parts)[:, self.order], rows, leading)

    def detail(self, a: Embedded, b: Embedded) -> Array:
        K = self.kernel.gram(a.rows, b.rows)
        return blas.dgemm(-1.0, b.leading.T, a.leading.T, 1.0, K.T, 1, 0, 1).T

    def detail_diag(self, a: Embedded) -> Array:
        return np.maximum(1.0 - squared_norms(a.leading), 0.0)
