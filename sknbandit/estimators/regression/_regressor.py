"""`NTKRegressor`: Gaussian process regression that tunes its own kernel."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin, clone
from tqdm.auto import tqdm

from ..._utils.atomic import atomic
from ..._utils.linalg import batches, square_root
from ..._utils.memory import check_dense_size
from ..._utils.parameters import check_flag, check_integer
from ..._utils.random import as_seed, substream
from ..._utils.typing import Array, Data, Seed
from ...data import as_table, check_length, check_targets, schema_of, take_rows
from ...gp._batch import Solution
from ...gp._training_set import BLOCK, TrainingSet, standardised
from ._base import BaseProcess
from ._calibration import covering_factors, implied_noises, interval_factors
from ._drift import drift_variances, fit_drift
from ._hyperparameters import KernelFit

# With fewer than `_ROWS_PER_COLUMN`, the std is checked by cross-validation. That takes
# `_FEWEST_ROWS`, and stops once it has `_ENOUGH_ROWS` residuals.
_ROWS_PER_COLUMN, _FEWEST_ROWS, _ENOUGH_ROWS, _N_FOLDS = 10, 40, 400, 5


class NTKRegressor(MultiOutputMixin, RegressorMixin, BaseProcess):
    """Gaussian process regression with the NTK, for raw tables of any length.

    It takes numbers in any unit, gaps, categories, dates and free text, and needs no
    tuning. A `TableEmbedding`, a `TableKernel` on it and the noise are fitted by
    marginal likelihood. It is exact up to `budget` rows. Beyond that its time grows in
    proportion to the rows, and its memory does not grow.

    Parameters
    ----------
    kernel : sklearn kernel, default=None
        A kernel of your own gets the columns as they are, which must then be numbers
        without gaps. Its parameters that are not "fixed" are fitted, unless it holds a
        `CNTK`.
    alpha : "auto", float or array-like of shape (n_samples,), default="auto"
        The variance of the noise, relative to that of `y` with `normalize_y`. "auto"
        fits it for each output, so the predicted std is that of a new `y` of the median
        weight. A number, or one for each row, is sklearn's `alpha`, which the std
        leaves out.
    budget : int, default=8000
        The most rows that the model keeps. A fit takes up to ``32 * budget**2`` bytes,
        and more for several outputs whose noises differ.
    column_types : dict, default=None
        Maps a column's name or position to "number", "category", "text", "time" or
        "ignore". The types of the other columns are inferred.
    normalize_y : bool, default=True
        Whether to standardise each output, as in sklearn's Gaussian process.
    device : str or torch.device, default="cpu"
        Any other value, such as "cuda", computes the kernel matrices and the
        posterior through torch on that device. It may be changed after `fit`.
    random_state : int, RandomState instance or None, default=None
        Seeds the choice of the rows to keep, if there are more than `budget`.

    Attributes
    ----------
    embedding_ : TableEmbedding or None
        The fitted embedding; None with a kernel of your own.
    kernel_ : sklearn kernel, or list of them
        The fitted kernel, which takes ``embedding_.transform(X)``. With several outputs
        and ``alpha="auto"``, there is one for each.
    alpha_ : float or ndarray
        The variance of the noise in use: that given, or one for each output.
    column_types_ : dict
        The type of each column, by name or else position; None if it had only gaps.
    log_marginal_likelihood_value_ : float
        That of all rows, summed over the outputs. Past the budget it is approximate.
    n_features_in_ : int
        Number of features seen during `fit`.
    feature_names_in_ : ndarray of shape (`n_features_in_`,)
        Their names, if `X` had names that are all strings.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from sknbandit import NTKRegressor
    >>> X, y = make_friedman1(500, noise=1.0, random_state=0)
    >>> model = NTKRegressor().fit(X[:400], y[:400])
    >>> model.score(X[400:], y[400:])
    0.9...
    >>> mean, std = model.predict(X[400:], return_std=True)
    """

    def __init__(
        self,
        kernel: Any = None,
        *,
        alpha: Data = "auto",
        budget: int = 8000,
        column_types: Mapping[Any, str] | None = None,
        normalize_y: bool = True,
        device: Any = "cpu",
        random_state: Seed = None,
    ) -> None:
        self.kernel = kernel
        self.alpha = alpha
        self.budget = budget
        self.column_types = column_types
        self.normalize_y = normalize_y
        self.device = device
        self.random_state = random_state

    @atomic
    def fit(
        self, X: Data, y: Data, sample_weight: Data = None, *, progress: bool = False
    ) -> Self:
        """Fit the kernel and the posterior. A call that raises changes nothing.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            A data frame, an array or dicts, with columns of any type.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets. Several outputs share one kernel, but for its amplitude.
        sample_weight : array-like of shape (n_samples,), default=None
            A row of weight 2 is the mean of two.
        progress : bool, default=False
            Whether to show the rows that have been passed over.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        matrix, weights = self._training(X, y, sample_weight)
        check_length(y := check_targets(y), "y", len(matrix))
        Y, widening = y.reshape(len(y), -1), np.ones(1)
        is_wide = (
            _FEWEST_ROWS
            <= np.count_nonzero(weights)
            < _ROWS_PER_COLUMN * self.n_features_in_
        )
        if is_wide and self.kernel is None and self._fits_noise:
            widening = self._overconfidence(as_table(X), matrix, Y, weights)
        self._fit(X, matrix, Y, weights, widening, progress)
        self._drift = fit_drift(
            matrix if weights.all() else matrix[weights > 0],
            schema_of(self).encoding_of(matrix).positions("time"),
            lambda rows: self._moments(self._embed(rows), spread=False)[0],
        )
        return self

    def _overconfidence(
        self, X: Data, matrix: Array, Y: Array, weights: Array
    ) -> Array:
        """Return the factor by which the variances of a fit like this are too small.

        Many columns' scales can fit the rows that check them, so that leave-one-out
        residuals are too small. This holds rows out of the whole fit.
        """
        rows, scores = substream(0, "rows").permutation(np.flatnonzero(weights)), []
        for held in np.array_split(rows, _N_FOLDS):
            model, kept = copy.copy(self), np.setdiff1d(rows, held)
            model.embedding_ = clone(self.embedding_)
            data = take_rows(X, kept), matrix[kept], Y[kept], weights[kept]
            model._fit(*data, np.ones(1), progress=False)
            mean, variances = model._moments(model._embed(matrix[held]), spread=True)
            variances *= model._prior["amplitude"]
            variances += np.outer(
                np.median(weights[kept]) / weights[held], model._prior["white"]
            )
            errors = (Y[held] - model._offset) / model._unit - mean
            scores.append(errors / np.sqrt(variances))
            if sum(map(len, scores)) >= _ENOUGH_ROWS:
                break
        return covering_factors(np.vstack(scores)).clip(1.0)

    def _fit(
        self,
        X: Data,
        matrix: Array,
        Y: Array,
        weights: Array,
        widening: Array,
        progress: bool,
    ) -> Self:
        self._offset, self._unit = np.zeros(Y.shape[1]), np.ones(Y.shape[1])
        if check_flag(self.normalize_y, "normalize_y"):
            Y, self._offset, self._unit = standardised(Y, weights)
        known, weights = self._known_noise(weights)
        table = TrainingSet.of(matrix, Y, weights)
        with tqdm(desc="Fitting the kernel", unit="row", disable=not progress) as bar:
            if known is None:
                table = table.merged().reweighted()
                prior = self._fit_prior(X, table, Y.shape[1])
            else:
                prior = self._fit_prior(X, table.merged(), known)
            solved = self._solve(table, prior, bar)
            self._calibrate(prior, solved, len(table), widening)
        return self

    def _calibrate(
        self,
        prior: KernelFit,
        solved: list[tuple[Array, Solution, float]],
        n_rows: int,
        widening: Array,
    ) -> None:
        """Set each output's amplitude and noise, and the attributes that show them."""
        amplitudes = np.full(len(self._unit), prior.amplitude)
        noises, evidence = np.zeros(len(self._unit)), 0.0
        for k, solution, noise in solved:
            if self._fits_noise:
                noises[k] = noise
                if solution.posterior.inner is not None:
                    noises[k] = implied_noises(solution, prior.amplitude, noise)
                if self.kernel is None:
                    factors = interval_factors(solution, prior.amplitude, noises[k])
                    factors *= np.broadcast_to(widening, len(noises))[k]
                    amplitudes[k] *= factors
                    noises[k] *= factors
            evidence += solution.log_evidence(amplitudes[k], n_rows)
        self._prior = {"kernel": prior.kernel, "amplitude": amplitudes, "white": noises}
        self.log_marginal_likelihood_value_ = evidence
        pairs = zip(amplitudes.tolist(), noises.tolist(), strict=True)
        kernels = [self._fitted_kernel(prior.kernel, *pair) for pair in pairs]
        self.kernel_: Any = kernels[0]
        self.alpha_: Any = float(noises[0]) if self._fits_noise else self.alpha
        if self._fits_noise and len(noises) > 1:
            self.kernel_, self.alpha_ = kernels, noises.copy()

    def predict(
        self, X: Data, return_std: bool = False, return_cov: bool = False
    ) -> Any:
        """Predict, as sklearn's Gaussian process does.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The rows.
        return_std : bool, default=False
            Whether to return the standard deviations too. See `alpha` for the noise.
            They grow for dates outside those of the training rows.
        return_cov : bool, default=False
            Whether to return the covariance of the rows instead.

        Returns
        -------
        mean : ndarray of shape (n_samples,) or (n_samples, n_outputs)
            The posterior mean.
        std : ndarray of the shape of `mean`
            Only with `return_std`.
        cov : ndarray of shape (n_samples, n_samples)
            Only with `return_cov`. With several outputs, they are a last axis.
        """
        if return_std and return_cov:
            raise ValueError("Ask for return_std or return_cov, and not for both.")
        X = self._checked(X)
        if return_cov:
            mean, covariance = self._joint(X)
            results = [covariance * self._unit**2]
        else:
            mean, variance = np.empty((2, len(X), len(self._unit)))
            for i in batches(len(X), BLOCK):
                rows = self._embed(X[i])
                mean[i], variance[i] = self._moments(rows, spread=return_std)
            variance = self._prior["amplitude"] * variance + self._prior["white"]
            variance += drift_variances(self._drift, X, len(self._unit)).sum(axis=0)
            results = [np.sqrt(variance) * self._unit] if return_std else []
        results = [self._offset + self._unit * mean, *results]
        results = [v[..., 0] for v in results] if len(self._unit) == 1 else results
        return tuple(results) if len(results) > 1 else results[0]

    def _joint(self, X: Array) -> tuple[Array, Array]:
        """Return the standardised mean and covariance, with the outputs last."""
        n, n_outputs = len(X), len(self._unit)
        width = (3 + 2 * n_outputs) * n + 2 * len(self._posteriors[0]["dual"])
        check_dense_size((n, width), "the covariance")
        mean, covariance = np.empty((n, n_outputs)), np.empty((n, n, n_outputs))
        for outputs, predictor in self._predictors():
            mean[:, outputs], own = predictor.joint(self._embed(X))
            covariance[..., outputs] = own[..., None]
        covariance *= self._prior["amplitude"]
        covariance[range(n), range(n)] += self._prior["white"]
        for variances in filter(np.any, drift_variances(self._drift, X, n_outputs)):
            covariance += np.minimum(variances[:, None], variances)
        return mean, covariance

    def sample_y(self, X: Data, n_samples: int = 1, random_state: Seed = 0) -> Array:
        """Draw from the joint distribution that `predict` describes.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            The rows. The time grows with the cube of their number.
        n_samples : int, default=1
            The number of draws.
        random_state : int, RandomState instance or None, default=0
            Seeds the draws.

        Returns
        -------
        y : ndarray of shape (n_rows, n_samples) or (n_rows, n_outputs, n_samples)
            The draws.
        """
        mean, covariance = self._joint(self._checked(X))
        shape = *mean.shape, check_integer(n_samples, "n_samples")
        noise = substream(as_seed(random_state), "samples").standard_normal(shape)
        draws = mean[..., None] + np.stack(
            [square_root(covariance[..., k]) @ noise[:, k] for k in range(shape[1])], 1
        )
        draws = self._offset[:, None] + self._unit[:, None] * draws
        return draws[:, 0] if len(self._unit) == 1 else draws
