"""What the regressor and the classifier share: a Gaussian process for each output."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.gaussian_process.kernels import ConstantKernel, WhiteKernel
from sklearn.utils.validation import check_is_fitted
from tqdm.auto import tqdm

from ..._utils.memory import check_memory
from ..._utils.mixins import Stored
from ..._utils.parameters import check_integer, check_number
from ..._utils.random import as_seed, substream
from ..._utils.typing import Array, Data, Seed
from ...data import check_aligned, check_weights, read_large_table
from ...gp._batch import (
    BLOCK,
    BatchPosterior,
    BatchSolver,
    Predictor,
    Solution,
    TrainingSet,
    get_backend,
)
from ...kernels._prepared import check_kernel, prepare
from ._hyperparameters import N_ROWS, fit_kernel, fit_ntk


class BaseProcess(Stored, BaseEstimator):
    """Fits the hyperparameters to a sample of the rows, and a posterior to them all."""

    kernel: Any
    alpha: Any
    budget: int
    device: Any
    random_state: Seed

    def __sklearn_is_fitted__(self) -> bool:
        return "_posterior" in vars(self)

    def _checked(self, X: Data, *, reset: bool) -> Array:
        if not reset:
            check_is_fitted(self)
        return read_large_table(self, X, reset=reset)

    def _training(self, X: Data, y: Data, sample_weight: Data) -> tuple[Array, Array]:
        """Return the rows and their weights."""
        if y is None:
            raise ValueError("fit requires y to be passed, but the target y is None.")
        check_aligned(X=X, y=y, sample_weight=sample_weight)
        X = self._checked(X, reset=True)
        return X, check_weights(sample_weight, len(X))

    def _check_room(self, n_rows: int, width: int) -> None:
        m = min(n_rows, check_integer(self.budget, "budget"))
        n_values = m * m * (1 + (m < n_rows)) + (m + 2 * BLOCK) * width + BLOCK * m
        check_memory(8 * n_values, m)
        get_backend(self.device).check_room(16 * n_values)

    def _fit(self, X: Array, Y: Array, weights: Array, progress: bool) -> Solution:
        """Fit to standardised outputs `Y`, and set the fitted attributes."""
        is_auto = isinstance(self.alpha, str) and self.alpha == "auto"
        noise = None if is_auto else check_number(self.alpha, "alpha")
        given = None if self.kernel is None else clone(check_kernel(self.kernel))
        rng, width = substream(as_seed(self.random_state), "rows"), X.shape[1]
        table = TrainingSet(X, Y, weights, np.zeros(width))
        table = table if weights.all() else table.take(np.flatnonzero(weights))
        self._check_room(len(table), width)

        with tqdm(desc="Fitting the kernel", unit="row", disable=not progress) as bar:
            if given is None:
                centre, scales = table.moments()
                table = replace(table, centre=centre)
            size = min(len(table), N_ROWS)
            sample = table.take(rng.choice(len(table), size, False)).merged()
            factor = 1.0
            if is_classifier(self) and is_auto:  # a label's weight makes it no surer
                factor = float(np.average(sample.weights, weights=sample.weights))
                sample = replace(sample, weights=np.ones(len(sample)))
            if given is None:
                prior = fit_ntk(sample, scales, noise)
            else:
                prior = fit_kernel(sample, given, noise)
            bar.set_description("Solving")
            is_exact = len(table) <= self.budget
            if is_exact and is_classifier(self):  # leave-one-out must drop copies too
                table = table.merged()
            kernel = prepare(prior.kernel, width, arms=False)
            ratio = factor * prior.noise / prior.amplitude
            solver = BatchSolver(
                table, kernel, get_backend(self.device), ratio, bar.update
            )
            solution = solver.exact() if is_exact else solver.sparse(self.budget, rng)

        (n, n_outputs), amplitude = table.Y.shape, prior.amplitude
        logs = solution.log_determinant + n * math.log(2 * math.pi * amplitude)
        evidence = -0.5 * (solution.misfit / amplitude + n_outputs * logs)
        self.log_marginal_likelihood_value_ = float(evidence)
        self.alpha_ = solution.noise(amplitude) if is_auto else prior.noise
        self.kernel_ = prior.kernel
        if given is None or is_auto:
            self.kernel_ = ConstantKernel(amplitude, "fixed") * prior.kernel
        if is_auto:
            self.kernel_ += WhiteKernel(self.alpha_, "fixed")
        self.centre_, self._posterior = table.centre, solution.posterior._asdict()
        self._prior = {"kernel": prior.kernel, "amplitude": amplitude}
        self._prior["white"] = self.alpha_ * is_auto
        return solution

    def _predictor(self, *, spread: bool) -> Predictor:
        kernel = prepare(self._prior["kernel"], self.n_features_in_, arms=False)
        posterior, backend = BatchPosterior(**self._posterior), get_backend(self.device)
        return Predictor(posterior, kernel, backend, spread=spread)
