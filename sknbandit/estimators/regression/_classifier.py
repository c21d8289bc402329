"""`NTKClassifier`: Gaussian process regression on each class's indicator."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from scipy import optimize, special
from sklearn.base import ClassifierMixin
from sklearn.utils import assert_all_finite
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from ..._utils.atomic import atomic
from ..._utils.linalg import distinct_rows
from ..._utils.memory import check_dense_size
from ..._utils.typing import Array, Data, Seed
from ...data import check_length
from ...gp._batch import MANY
from ._base import BaseProcess

# A table of counts gains about this many rows at most.
_COPIES = 4000


class NTKClassifier(ClassifierMixin, BaseProcess):
    """Classification with the NTK, for any number of rows.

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
    device : str or torch.device, default="cpu"
        As in `NTKRegressor`.
    random_state : int, RandomState instance or None, default=None
        Seeds the samples of rows, if there are over 1,500.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    kernel_, centre_, alpha_, log_marginal_likelihood_value_ : as in `NTKRegressor`
        They are those of the regression.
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
        device: Any = "cpu",
        random_state: Seed = None,
    ) -> None:
        self.kernel = kernel
        self.alpha = alpha
        self.budget = budget
        self.device = device
        self.random_state = random_state

    @atomic
    def fit(
        self, X: Data, y: Data, sample_weight: Data = None, *, progress: bool = False
    ) -> Self:
        """Fit the kernel, the posterior and the probabilities.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Numbers in any unit, without gaps.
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
        X, weights = self._training(X, y, sample_weight)
        y = column_or_1d(y, warn=True)
        assert_all_finite(y, input_name="y")
        check_classification_targets(y)
        check_length(y, "y", len(X))
        self.classes_, labels = np.unique(y, return_inverse=True)
        check_dense_size((2 * len(X), len(self.classes_)), "the classes' indicators")
        X, labels, weights = _as_rows(X, labels, weights)
        shares = np.bincount(labels, weights, len(self.classes_)) / weights.sum()
        unit = np.sqrt(np.mean(shares * (1 - shares))) or 1.0
        Y = ((labels[:, None] == np.arange(len(shares))) - shares) / unit
        solution = self._fit(X, Y, weights, progress)
        rows, residuals = solution.left_out()
        self._shares, self._unit = shares, unit
        features = self._features(rows.Y - residuals)
        truth = (shares + unit * rows.Y).argmax(axis=1)
        self._slopes, self._intercepts = _softmax_of(features, truth, rows.weights)
        self._posterior |= {"factor": None, "inner": None}  # only a std needs them
        return self

    def _features(self, scores: Array) -> Array:
        """Return the predicted indicators, and the logs of their positive parts.

        Where the classes overlap, the former are nearly the probabilities already.
        """
        means, soft = self._shares + self._unit * scores, 0.1 * self._shares + 1e-9
        logs = np.log(soft * (np.logaddexp(0, means / soft) + 1e-3))
        return np.stack([means, logs], axis=2)

    def predict_proba(self, X: Data) -> Array:
        """Return the probability of each class.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        proba : ndarray of shape (n_samples, n_classes)
            In the order of `classes_`.
        """
        X = self._checked(X, reset=False)
        scores = self._predictor(spread=False).moments(X, self.centre_)[0]
        logits = self._features(scores) @ self._slopes + self._intercepts
        return special.softmax(logits, axis=1)

    def predict(self, X: Data) -> Array:
        """Return the most probable class.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        y : ndarray of shape (n_samples,)
            Labels.
        """
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]


def _as_rows(X: Array, labels: Array, weights: Array) -> tuple[Array, Array, Array]:
    """Write out a table of counts, whose rows could not be left out one at a time.

    It has whole weights, and most of its rows come again with another label.
    """
    is_counts = weights.max() >= MANY and (weights % 1 == 0).all()
    if not is_counts or len(distinct_rows(X.astype(float))[0]) > 0.75 * len(X):
        return X, labels, weights
    copies = np.ceil(weights * min(1, (len(X) + _COPIES) / weights.sum())).astype(int)
    i = np.arange(len(X)).repeat(copies)
    return X[i], labels[i], weights[i] / copies[i]


def _softmax_of(features: Array, truth: Array, weights: Array) -> tuple[Array, Array]:
    """Return two slopes and each class's intercept, as in Platt's scaling.

    Weak priors keep them finite where the classes are separable. No slope is
    negative: leaving a row out biases the predictions against its own class.
    """
    n_classes, weights = features.shape[1], weights / np.median(weights)
    start, indicators = np.r_[0.0, 1.0, np.zeros(n_classes)], np.eye(n_classes)[truth]
    precisions = np.r_[10.0, np.ones(1 + n_classes)] ** -2

    def loss(x: Array) -> tuple[float, Array]:
        logs = special.log_softmax(features @ x[:2] + x[2:], axis=1)
        errors = weights[:, None] * (np.exp(logs) - indicators)
        pull = precisions * (x - start)
        value = pull @ (x - start) / 2 - weights @ logs[range(len(truth)), truth]
        return value, pull + np.r_[np.tensordot(errors, features), errors.sum(axis=0)]

    bounds = [(0.0, None)] * 2 + [(None, None)] * n_classes
    x = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds).x
    return x[:2], x[2:]
