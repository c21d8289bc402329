"""`NTKRegressor`: Gaussian process regression that tunes its own kernel."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin

from ..._utils.atomic import atomic
from ..._utils.linalg import square_root
from ..._utils.memory import check_dense_size
from ..._utils.parameters import check_flag, check_integer
from ..._utils.random import as_seed, substream
from ..._utils.typing import Array, Data, Seed
from ...data import check_length, check_targets
from ._base import BaseProcess


class NTKRegressor(MultiOutputMixin, RegressorMixin, BaseProcess):
    """Gaussian process regression with the NTK, for any number of rows.

    It needs no scaling and no tuning: the amplitude, the noise and a length scale for
    each column maximise the marginal likelihood of up to 1,500 rows. It is exact up to
    `budget` rows. Beyond that its time grows in proportion to the rows, and its memory
    does not grow.

    Parameters
    ----------
    kernel : sklearn kernel, default=None
        By default an `NTK` on columns that are centred and scaled for it. A kernel of
        your own gets the columns as they are. Its parameters that are not "fixed" are
        fitted, unless it holds a `CNTK`.
    alpha : float or "auto", default="auto"
        The variance of the noise, relative to that of `y` with `normalize_y`. "auto"
        fits it as a ``WhiteKernel``, along with the kernel's amplitude, so the
        predicted std is that of a new `y`. A number is sklearn's `alpha`, which the std
        leaves out.
    budget : int, default=8000
        The most rows that the model keeps. A fit takes up to ``32 * budget**2`` bytes.
    normalize_y : bool, default=True
        Whether to standardise each output, as in sklearn's Gaussian process.
    device : str or torch.device, default="cpu"
        Any other value, such as "cuda", computes the `NTK`, the `CNTK` and the
        posterior through torch on that device. It may be changed after `fit`.
    random_state : int, RandomState instance or None, default=None
        Seeds the samples of rows, if there are over 1,500.

    Attributes
    ----------
    kernel_ : sklearn kernel
        The fitted kernel, which takes ``X - centre_``.
    centre_ : ndarray of shape (`n_features_in_`,)
        The means of the columns; zeros with a kernel of your own.
    alpha_ : float
        The variance of the noise in use.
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
        alpha: float | str = "auto",
        budget: int = 8000,
        normalize_y: bool = True,
        device: Any = "cpu",
        random_state: Seed = None,
    ) -> None:
        self.kernel = kernel
        self.alpha = alpha
        self.budget = budget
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
        X : array-like of shape (n_samples, n_features)
            Numbers in any unit, without gaps.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets. Several outputs share one kernel and one level of noise.
        sample_weight : array-like of shape (n_samples,), default=None
            A row of weight 2 is the mean of two.
        progress : bool, default=False
            Whether to show the rows that have been passed over.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        X, weights = self._training(X, y, sample_weight)
        y = check_targets(y)
        check_length(y, "y", len(X))
        Y = y.reshape(len(y), -1)
        Y = np.where(weights[:, None] > 0, Y, Y[weights.argmax()])
        offset, unit = np.zeros(Y.shape[1]), np.ones(Y.shape[1])
        if check_flag(self.normalize_y, "normalize_y"):
            offset = Y[0] + np.average(Y - Y[0], 0, weights)
            peak = np.abs(Y - offset).max(axis=0) + 1e-300  # the squares may overflow
            unit = peak * np.average(((Y - offset) / peak) ** 2, 0, weights) ** 0.5
            unit[unit == 0] = 1.0
        self._fit(X, (Y - offset) / unit, weights, progress)
        self._offset, self._unit = offset, unit
        return self

    def predict(
        self, X: Data, return_std: bool = False, return_cov: bool = False
    ) -> Any:
        """Predict, as sklearn's Gaussian process does.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.
        return_std : bool, default=False
            Whether to return the standard deviations too. See `alpha` for the noise.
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
        X = self._checked(X, reset=False)
        if return_cov:
            mean, covariance = self._joint(X)
            results = [covariance[..., None] * self._unit**2]
        else:
            mean, parts = self._predictor(spread=return_std).moments(X, self.centre_)
            prior = self._prior
            variance = prior["amplitude"] * parts.sum(axis=1) + prior["white"]
            results = [np.sqrt(variance)[:, None] * self._unit] if return_std else []
        results = [self._offset + self._unit * mean, *results]
        results = [v[..., 0] for v in results] if len(self._unit) == 1 else results
        return tuple(results) if len(results) > 1 else results[0]

    def _joint(self, X: Array) -> tuple[Array, Array]:
        width = (3 + len(self._unit)) * len(X) + 2 * len(self._posterior["dual"])
        check_dense_size((len(X), width), "the covariance")
        mean, covariance = self._predictor(spread=True).joint(X, self.centre_)
        covariance *= self._prior["amplitude"]
        covariance.flat[:: len(X) + 1] += self._prior["white"]
        return mean, covariance

    def sample_y(self, X: Data, n_samples: int = 1, random_state: Seed = 0) -> Array:
        """Draw from the joint distribution that `predict` describes.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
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
        mean, covariance = self._joint(self._checked(X, reset=False))
        shape = *mean.shape, check_integer(n_samples, "n_samples")
        noise = substream(as_seed(random_state), "samples").standard_normal(shape)
        draws = mean[..., None] + np.tensordot(square_root(covariance), noise, 1)
        draws = self._offset[:, None] + self._unit[:, None] * draws
        return draws[:, 0] if len(self._unit) == 1 else draws
