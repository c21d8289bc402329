"""Numeric inputs from the encoded times and texts of a table."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import linalg, sparse

from .._utils.linalg import batches, product, squared_norms
from .._utils.typing import Array
from ._text import TEXT_WIDTH, word_hashes

_DAY = 86400.0
# The hour, the weekday and the season: the period and the resolution of each in
# seconds, and its number of harmonics. Three harmonics can tell all weekdays apart.
CYCLES = (_DAY, 1.0, 2), (7 * _DAY, _DAY, 3), (365.2425 * _DAY, 1.0, 2)

# The most rows that a text's components are fitted to, words, and components.
TEXT_ROWS, N_WORDS, N_COMPONENTS = 8000, 4096, 64
# Components of fewer rows than this each would describe those rows alone.
ROWS_PER_COMPONENT = 4
# The mean variance of a text's inputs, where a number's is 1.
COMPONENT_VARIANCE = 1 / 8


def time_ranges(times: Array) -> tuple[Array, Array]:
    """Return the ends of the ranges that some times cover, and those of the main one.

    A gap starts a new range if it is longer than a year, and than the bulk of the
    distinct times. So a placeholder such as 2099-12-31 does not cover the years up to
    it, but a burst of rows in one hour does not make strays of the others.
    """
    if not len(times := np.unique(times[~np.isnan(times)])):
        return np.zeros((0, 2)), np.zeros(2)
    low, high = np.quantile(times, [0.25, 0.75], method="nearest")
    is_long = np.diff(times) > max(2 * (high - low), 366 * _DAY)
    parts = np.split(times, 1 + np.flatnonzero(is_long))
    return np.array([part[[0, -1]] for part in parts]), max(parts, key=len)[[0, -1]]


@dataclass(slots=True)
class TimeCycles:
    """Inputs for the hour, the weekday and the season of a time: sines and cosines.

    A cycle is used only if the training rows span its whole period, and differ in
    their phase. Until then it could not be told from a trend, and would extrapolate
    wildly. The trend itself is an input like any number's.
    """

    position: int
    periods: Array  # of each input, in seconds
    steps: Array  # to which the time is first rounded down, in seconds
    phases: Array  # 0 for a sine, and a quarter turn for a cosine
    amplitudes: Array
    means: Array
    groups: Array  # the relevance group of each input: one for each cycle

    @classmethod
    def of(cls, X: Array, position: int, first_group: int) -> TimeCycles | None:
        """Fit the inputs of the time at a position, or return None if it has none."""
        times, waves = X[~np.isnan(X[:, position]), position], []
        span = np.ptp(time_ranges(times)[1])
        for k, (period, step, n_harmonics) in enumerate(CYCLES if len(times) else ()):
            on_circle = np.exp(2j * np.pi * (times // step * step % period / period))
            if span >= 0.9 * period and on_circle.std() > 0.1:
                waves += [
                    (period / harmonic, step, phase, harmonic**-0.5, first_group + k)
                    for harmonic in range(1, n_harmonics + 1)
                    for phase in (0.0, np.pi / 2)
                ]
        if not waves:
            return None
        periods, steps, phases, amplitudes, groups = np.array(waves).T.copy()
        means, groups = np.zeros(len(waves)), groups.astype(np.intp)
        cycles = cls(position, periods, steps, phases, amplitudes, means, groups)
        return replace(cycles, means=cycles.inputs(X).sum(axis=0) / len(times))

    def inputs(self, X: Array) -> Array:
        times = X[:, self.position, None] // self.steps * self.steps
        turns = times % self.periods / self.periods
        Z = self.amplitudes * np.sin(2 * np.pi * turns + self.phases) - self.means
        Z[np.isnan(Z)] = 0.0
        return Z


@dataclass(slots=True)
class TextComponents:
    """Inputs for a text: the leading principal components of its TF-IDF vector.

    That is latent semantic analysis (Deerwester et al. 1990). The vocabulary and the
    components are fitted anew at each refit, so they improve as rows come.
    """

    position: int  # the first of the text's positions
    words: Array  # the vocabulary's hashes, in ascending order, after the padding 0
    idf: Array  # each word's inverse document frequency
    loadings: Array  # (n_words, n_components), in float32
    means: Array
    groups: Array  # the relevance group of each input

    @classmethod
    def of(cls, X: Array, position: int) -> TextComponents | None:
        """Fit the inputs of the text at a position, or return None if it has none."""
        X = X[~np.isnan(X[:, position])]
        X = X[:: 1 + len(X) // TEXT_ROWS]
        hashes = word_hashes(X[:, position : position + TEXT_WIDTH])
        words, counts = np.unique(hashes[hashes > 0], return_counts=True)
        (usable,) = np.nonzero((counts > 1) & (counts < len(X)))
        kept = np.sort(usable[np.argsort(-counts[usable], kind="stable")[:N_WORDS]])
        n_components = min(N_COMPONENTS, len(kept), len(X) // ROWS_PER_COMPONENT)
        if not n_components:
            return None
        idf = 1 + np.log((1 + len(X)) / (1 + counts[kept]))
        empty = np.zeros(0)
        text = cls(position, np.r_[0, words[kept]], np.r_[0.0, idf], *[empty] * 3)
        places, weights = text._tf_idf(X)
        rows, columns = weights.nonzero()
        entries = weights[rows, columns], (rows, places[rows, columns])
        matrix = sparse.csr_matrix(entries, (len(X), len(text.words)))
        axes, stds = _principal_axes(matrix, n_components)
        if not len(stds):
            return None
        # Whiten halfway: weak components may matter, but more often they are noise.
        scales = np.sqrt(COMPONENT_VARIANCE / (stds * stds.mean()))
        loadings = (axes * scales).astype(np.float32, order="C")
        means = (matrix @ loadings).mean(axis=0)
        # Components change between refits, so they share relevances: 1, 2, 4, ... each.
        groups = position + np.log2(1 + np.arange(len(stds))).astype(np.intp)
        return replace(text, loadings=loadings, means=means, groups=groups)

    def _tf_idf(self, X: Array) -> tuple[Array, Array]:
        """Return each word's index in `words`, and its weight: 0 if it is unknown."""
        hashes = word_hashes(X[:, self.position : self.position + TEXT_WIDTH])
        places = self.words.searchsorted(hashes, "right") - 1
        weights = self.idf[places] * (self.words[places] == hashes)
        return places, weights / np.sqrt(squared_norms(weights) + 1e-300)[:, None]

    def inputs(self, X: Array) -> Array:
        Z = np.empty((len(X), len(self.means)))
        for i in batches(len(X), 256):
            places, weights = self._tf_idf(X[i])
            Z[i] = np.einsum("ij,ijk->ik", weights, self.loadings[places])
        Z -= self.means
        Z[np.isnan(X[:, self.position])] = 0.0
        return Z


def _principal_axes(matrix: Any, n_axes: int) -> tuple[Array, Array]:
    """Return a sparse matrix's leading principal axes, and the std along each.

    They are found by randomised subspace iteration (Halko et al. 2011), from a fixed
    seed. The matrix is centred implicitly, so that it stays sparse. Axes along which
    the rows do not vary are left out.
    """
    n_rows, n_columns = matrix.shape
    shape = n_columns, min(n_axes + 16, n_columns)
    axes = np.random.RandomState(0).standard_normal(shape)
    for _ in range(3):
        scores = matrix @ axes
        axes = linalg.qr(matrix.T @ (scores - scores.mean(axis=0)), mode="economic")[0]
    scores = matrix @ axes
    scores -= scores.mean(axis=0)
    variances, rotation = linalg.eigh(product(scores.T, scores) / n_rows)
    top = np.flatnonzero(variances > 1e-8)[::-1][:n_axes]
    return product(axes, rotation[:, top]), np.sqrt(variances[top])
