"""`NTKClassifier`: Gaussian process regression on each class's indicator."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy import special
from sklearn.base import ClassifierMixin
from sklearn.utils import assert_all_finite
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d
from tqdm.auto import tqdm

from ..._utils.atomic import atomic
from ..._utils.linalg import batches, product
from ..._utils.memory import check_dense_size
from ..._utils.typing import Array, Data, Seed
from ...data import check_length
from ...gp._training_set import BLOCK, MANY, TrainingSet
from ._base import BaseProcess
from ._calibration import fit_ridge, fit_softmax

# A table of counts gains about this many rows at most.
_COPIES = 4000


class NTKClassifier(ClassifierMixin, BaseProcess):
    """Classification with the NTK, for raw tables of any length.

    It is `NTKRegressor` on an indicator of each class. A softmax turns the predictions
    into probabilities; it is fitted to those that the training rows would have had if
    each had been left out.

    Parameters
    ----------
    kernel : sklearn kernel, default=None
        As in `NTKRegressor`. For images, try a `CNTK`.
    alpha : float or "auto", default="auto"
        As in `NTKRegressor`.
    budget : int, default=8000
        As in `NTKRegressor`.
    column_types : dict, default=None
        As in `NTKRegressor`.
    device : str or torch.device, default="cpu"
        As in `NTKRegressor`.
    random_state : int, RandomState instance or None, default=None
        As in `NTKRegressor`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    embedding_, kernel_, alpha_, log_marginal_likelihood_value_ : as in `NTKRegressor`
        They are those of the regression, whose outputs share one noise.
    column_types_ : dict
        The type of each column, by name or else position; None if it had only gaps.
    n_features_in_ : int
        Number of features seen during `fit`.
    feature_names_in_ : ndarray of shape (`n_features_in_`,)
        Their names, if `X` had names that are all strings.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sknbandit import NTKClassifier
    >>> X, y = load_wine(return_X_y=True)
    >>> NTKClassifier().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.95
    True
    """

    def __init__(
        self,
        kernel: Any = None,
        *,
        alpha: float | str = "auto",
        budget: int = 8000,
        column_types: Mapping[Any, str] | None = None,
        device: Any = "cpu",
        random_state: Seed = None,
    ) -> None:
        self.kernel = kernel
        self.alpha = alpha
        self.budget = budget
        self.column_types = column_types
        self.device = device
        self.random_state = random_state

    @atomic
    def fit(
        self, X: Data, y: Data, sample_weight: Data = None, *, progress: bool = False
    ) -> Self:
        """Fit the kernel, the posterior and the probabilities.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            A data frame, an array or dicts, with columns of any type.
        y : array-like of shape (n_samples,)
            The labels.
        sample_weight : array-like of shape (n_samples,), default=None
            A row of weight 2 counts as two.
        progress : bool, default=False
            Whether to show the rows that have been passed over.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        matrix, weights = self._training(X, y, sample_weight)
        y = column_or_1d(y, warn=True)
        assert_all_finite(y, input_name="y")
        check_classification_targets(y)
        check_length(y, "y", len(matrix))
        self.classes_, labels = np.unique(y, return_inverse=True)
        n_classes = len(self.classes_)
        check_dense_size((2 * len(y), n_classes), "the classes' indicators")
        known, weights = self._known_noise(weights)
        indicators = labels[:, None] == np.arange(n_classes)
        table = _as_rows(TrainingSet.of(matrix, indicators, weights)).merged()

        # A class's total weight moves its intercept, and makes its labels no surer.
        counts = table.Y.sum(axis=0)
        means = table.weights @ table.Y / counts.clip(1)
        class_weights = means if known is None else np.ones(n_classes)
        weights = table.weights / (table.Y @ class_weights)
        self._shares = weights @ table.Y / weights.sum()
        self._unit = np.sqrt(np.mean(self._shares * (1 - self._shares))) or 1.0
        table = replace(table, Y=(table.Y - self._shares) / self._unit, weights=weights)

        # Two indicators are one output with two signs, whose evidence counts once.
        distinct = replace(table, Y=table.Y[:, :1]) if n_classes == 2 else table
        with tqdm(desc="Fitting the kernel", unit="row", disable=not progress) as bar:
            prior = self._fit_prior(X, distinct, 1 if known is None else known)
            ((_, solution, noise),) = self._solve(table, prior, bar)
        self._posteriors[0] |= {"factor": None, "inner": None}  # only a std needs them
        self._prior, self.alpha_ = {"kernel": prior.kernel}, noise
        self.kernel_ = self._fitted_kernel(prior.kernel, prior.amplitude, noise)
        evidence = solution.log_evidence(prior.amplitude, len(table))
        self.log_marginal_likelihood_value_ = evidence

        checks = solution.checks
        truth = (self._shares + self._unit * checks.Y).argmax(axis=1)
        self._ridge = None
        linear: list[Array] = []
        if self.embedding_ is not None:
            self._ridge, *linear = fit_ridge(replace(table, embed=self._embed), checks)
        features = self._features(checks.Y - solution.residuals, *linear)
        weights = checks.weights * class_weights[truth]
        self._slopes, self._intercepts = fit_softmax(features, truth, weights)
        return self

    def _features(self, scores: Array, *linear: Array) -> Array:
        """Return the predicted indicators, and the logs of their positive parts.

        Where the classes overlap, the former are nearly the probabilities already.
        Any `linear` scores follow, which rank the rows better if a class is rare.
        """
        means, soft = self._shares + self._unit * scores, 0.1 * self._shares + 1e-9
        logs = np.log(soft * (np.logaddexp(0, means / soft) + 1e-3))
        return np.stack([means, logs, *linear], axis=2)

    def predict_proba(self, X: Data) -> Array:
        """Return the probability of each class.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        proba : ndarray of shape (n_samples, n_classes)
            In the order of `classes_`.
        """
        X, logits = self._checked(X), []
        for i in batches(len(X), BLOCK):
            rows = self._embed(X[i])
            linear = [] if self._ridge is None else [product(rows, self._ridge)]
            features = self._features(self._moments(rows, spread=False)[0], *linear)
            logits.append(features @ self._slopes + self._intercepts)
        return special.softmax(np.concatenate(logits), axis=1)

    def predict(self, X: Data) -> Array:
        """Return the most probable class.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        y : ndarray of shape (n_samples,)
            Labels.
        """
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]


def _as_rows(table: TrainingSet) -> TrainingSet:
    """Write out a table of counts, whose rows could not be left out one at a time.

    It has whole weights, and most of its rows come again with another label.
    """
    weights, n = table.weights, len(table)
    is_counts = weights.max() >= MANY and (weights % 1 == 0).all()
    if not is_counts or len(np.unique(table.digests())) > 0.75 * n:
        return table
    copies = np.ceil(weights * min(1, (n + _COPIES) / weights.sum())).astype(int)
    return replace(table, weights=weights / copies).take(np.arange(n).repeat(copies))
