"""What the regressor and the classifier share: a Gaussian process for each output."""

from __future__ import annotations

import math
import weakref
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.gaussian_process.kernels import ConstantKernel, Kernel, WhiteKernel
from sklearn.utils.validation import check_is_fitted
from tqdm.auto import tqdm

from ..._utils.memory import check_memory
from ..._utils.mixins import Stored
from ..._utils.parameters import check_integer, check_number
from ..._utils.random import as_seed, substream
from ..._utils.typing import Array, Data, Seed
from ...data import (
    Accepts,
    check_aligned,
    check_vector,
    check_weights,
    read_large_table,
    schema_of,
)
from ...gp._backend import CPU
from ...gp._batch import (
    BatchPosterior,
    BatchSolver,
    MeanSolver,
    Predictor,
    Solution,
    get_backend,
)
from ...gp._embedding import fit_embedding
from ...gp._training_set import BLOCK, TrainingSet, as_floats
from ...kernels._prepared import check_kernel, prepare
from ._embedding import TableEmbedding
from ._hyperparameters import KernelFit, fit_kernel

# Outputs whose noise variances round to the same power of this share a posterior.
_NOISE_STEP = 3.0
# For each estimator, its posteriors as they were last uploaded to its device. They are
# kept apart, since `predict` may not change an estimator.
_uploads: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()


class BaseProcess(Stored, BaseEstimator):
    """Fits the hyperparameters to a sample of the rows, and a posterior to them all."""

    kernel: Any
    alpha: Any
    budget: int
    column_types: Any
    device: Any
    random_state: Seed

    def __sklearn_is_fitted__(self) -> bool:
        return "_posteriors" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.kernel is None
        tags.input_tags.sparse = True
        return tags

    @property
    def column_types_(self) -> dict[Any, str | None]:
        """The type of each column, as given or inferred."""
        check_is_fitted(self)
        return schema_of(self).column_types(self.n_features_in_)

    # Fitting

    @property
    def _fits_noise(self) -> bool:
        return isinstance(self.alpha, str) and self.alpha == "auto"

    def _training(self, X: Data, y: Data, sample_weight: Data) -> tuple[Array, Array]:
        """Return the encoded rows and their weights."""
        if y is None:
            raise ValueError("fit requires y to be passed, but the target y is None.")
        check_aligned(X=X, y=y, sample_weight=sample_weight)
        if self.kernel is not None and self.column_types:
            raise ValueError(
                "column_types needs the default kernel. With a kernel of your own, put "
                "TableEmbedding(column_types=...) in front, in a pipeline."
            )
        self.embedding_: Any = None
        if self.kernel is None:
            self.embedding_ = TableEmbedding(column_types=self.column_types)
        X = read_large_table(self, X, self._accepts(), reset=True)
        self._check_room(len(X), X.shape[1])
        return X, check_weights(sample_weight, len(X))

    def _accepts(self) -> Accepts:
        return Accepts() if self.embedding_ is None else self.embedding_._accepts()

    def _check_room(self, n_rows: int, width: int, n_posteriors: int = 1) -> None:
        m = min(n_rows, check_integer(self.budget, "budget"))
        n_values = m * m * (1 + (m < n_rows)) + (m + 2 * BLOCK) * width + BLOCK * m
        check_memory(8 * n_values * n_posteriors, m)
        get_backend(self.device).check_room(16 * n_values * n_posteriors)

    def _known_noise(self, weights: Array) -> tuple[Array | None, Array]:
        """Return the noise variance of weight 1, if `alpha` gives it, and the weights.

        A noise for each row is turned into weights.
        """
        if self._fits_noise:
            return None, weights
        if not np.ndim(self.alpha):
            return np.array([check_number(self.alpha, "alpha")]), weights
        alphas = check_vector(self.alpha, "alpha", len(weights))
        if alphas.min() < 0:
            raise ValueError("alpha has negative values, but they are variances.")
        largest = alphas.max(keepdims=True)
        return largest, weights / np.maximum(alphas / (largest + 1e-300), 1e-100)

    def _fit_prior(
        self, raw: Data, table: TrainingSet, noises: Array | int
    ) -> KernelFit:
        """Fit the kernel, and any embedding, to merged rows of the table `raw`."""
        self._centre: Array | float = 0.0
        if hasattr(self, "centre_"):  # that of a stored model of release 0.3
            delattr(self, "centre_")
        if self.kernel is not None:
            return fit_kernel(table, clone(check_kernel(self.kernel)), noises)
        encoding = schema_of(self).encoding_of(table.X)
        fit = fit_embedding(table, encoding, noises)
        for name in "n_features_in_", "feature_names_in_", "_schema":
            if name in vars(self):
                setattr(self.embedding_, name, getattr(self, name))
        self.embedding_._adopt(fit.embedding, raw, table.X)
        return KernelFit(fit.kernel, fit.amplitude, fit.noises)

    def _solve(
        self, table: TrainingSet, prior: KernelFit, bar: tqdm[Any]
    ) -> list[tuple[Array, Solution, float]]:
        """Fit a posterior for each level of noise.

        Return the outputs of each, its solution, and its noise variance.
        """
        table, backend = replace(table, embed=self._embed), get_backend(self.device)
        width = table.rows(slice(1)).shape[1]
        kernel = prepare(prior.kernel, width, arms=False)
        noises = np.broadcast_to(prior.noises, table.Y.shape[1])
        levels = np.rint(np.log(noises + 1e-300) / math.log(_NOISE_STEP))
        self._check_room(len(table), width, len(set(levels)))
        bar.set_description("Solving")
        solved = []
        for outputs in (np.flatnonzero(levels == level) for level in np.unique(levels)):
            own, noise = replace(table, Y=table.Y[:, outputs]), noises[outputs].mean()
            ratio = noise / prior.amplitude
            solver = BatchSolver(*(given := (own, kernel, backend, ratio, bar.update)))
            if is_classifier(self) and backend is CPU:  # it needs no std
                solver = MeanSolver(*given, room=8 * self.budget**2)
            if len(table) <= self.budget:
                solution = solver.exact()
            else:
                rng = substream(as_seed(self.random_state), "rows")
                solution = solver.sparse(self.budget, rng)
            solved.append((outputs, solution, float(noise)))
        self._posteriors = [
            {"outputs": outputs, **solution.posterior._asdict()}
            for outputs, solution, _ in solved
        ]
        return solved

    def _fitted_kernel(self, kernel: Kernel, amplitude: float, noise: float) -> Kernel:
        """Return the whole covariance of an output, as sklearn writes it."""
        if self.kernel is None or self._fits_noise:
            kernel = ConstantKernel(amplitude, "fixed") * kernel
        return kernel + WhiteKernel(noise, "fixed") if self._fits_noise else kernel

    # Predicting

    def _checked(self, X: Data) -> Array:
        check_is_fitted(self)
        return read_large_table(self, X, self._accepts(), reset=False)

    def _embed(self, X: Array) -> Array:
        """Return the kernel's input. Stored models of release 0.3 centre the rows."""
        if self.embedding_ is None:
            return as_floats(X) - self._centre
        return self.embedding_._embedding(X)

    def _predictors(self) -> Iterator[tuple[Array, Predictor]]:
        """Give the outputs of each posterior, and its `Predictor` on the device."""
        posteriors, device = self._posteriors, self.device
        known = _uploads.get(self)
        if known is None or known[0] is not posteriors or known[1] != device:
            width, backend = posteriors[0]["centres"].shape[1], get_backend(device)
            kernel = prepare(self._prior["kernel"], width, arms=False)
            fields = BatchPosterior._fields
            arrays = (BatchPosterior(*(p[f] for f in fields)) for p in posteriors)
            predictors = [Predictor(own, kernel, backend) for own in arrays]
            known = _uploads[self] = posteriors, device, predictors
        return zip((p["outputs"] for p in posteriors), known[2], strict=True)

    def _moments(self, rows: Array, *, spread: bool) -> tuple[Array, Array]:
        """Return each output's mean and, with `spread`, variance over the amplitude."""
        n_outputs = sum(len(p["outputs"]) for p in self._posteriors)
        mean, variance = np.empty((2, len(rows), n_outputs))
        for outputs, predictor in self._predictors():
            mean[:, outputs], parts = predictor.moments(rows, spread=spread)
            variance[:, outputs] = parts.sum(axis=1, keepdims=True)
        return mean, variance
