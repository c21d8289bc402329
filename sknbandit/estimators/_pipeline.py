"""sklearn's Pipeline, with the methods of a policy."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

from sklearn import pipeline
from sklearn.base import clone
from sklearn.utils.metaestimators import available_if

from .._utils.atomic import atomic
from .._utils.mixins import CheckedSubclasses
from .._utils.pipelines import is_active, is_fitted
from .._utils.typing import Array, Data, Seed
from ..data import as_table, check_aligned, record_columns
from ..data._transformers import (
    by_row,
    check_wrapped_columns,
    fit_missing,
    flatten_rounds,
    transform,
    transform_candidates,
    transformed,
)
from ..evaluation._logged import chosen_rows, is_stack
from ..evaluation._online import OnlineScorer
from ..evaluation._play import Episode, Player, player_of
from ._snapshot import check_unchanged, snapshot


def _last_has(name: str) -> Callable[[Any], bool]:
    return lambda self: hasattr(self.steps[-1][1], name)


class Pipeline(CheckedSubclasses, pipeline.Pipeline):
    """Transformers and a policy, which together are a policy.

    This is :class:`sklearn.pipeline.Pipeline`, plus `partial_fit`, `select` and
    their kin. The transformers are fitted once: by `fit`, by `fit_transformers`, or
    by the first `partial_fit`. They are never updated, since the rows that the policy
    has stored would go stale.

    Parameters
    ----------
    steps : list of (str, estimator)
        The transformers, then a policy, an `ArmBandit` or a `BanditClassifier`.
    transform_input : list of str, default=None
        As in sklearn.
    memory : str or joblib.Memory, default=None
        As in sklearn; only `fit` uses it.
    verbose : bool, default=False
        As in sklearn.

    Examples
    --------
    >>> from sklearn.preprocessing import StandardScaler
    >>> from sknbandit import NTKUCB, Pipeline
    >>> pipe = Pipeline([("scale", StandardScaler()), ("policy", NTKUCB())])
    >>> Z = [[100.0], [200.0], [300.0]]
    >>> pipe.fit_transformers(Z).partial_fit(Z, [0.0, 1.0, 0.0]).select(Z)
    1
    """

    steps: list[tuple[str, Any]]

    @property
    def _last(self) -> Any:
        return self.steps[-1][1]

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        last = self.steps[-1][0], copy.copy(self._last)
        twin.__dict__.update(vars(self), steps=[*self.steps[:-1], last])
        return twin

    @property
    def arms_(self) -> Array:
        """The arms that the last step offers."""
        return self._last.arms_

    @property
    def information_gain_(self) -> float:
        """That of the last step."""
        return self._last.information_gain_

    @property
    def sigma_(self) -> float:
        """That of the last step."""
        return self._last.sigma_

    def fit(self, X: Data, y: Data = None, **params: Any) -> Self:
        """Fit the transformers and the policy afresh; or raise, and change nothing.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or \
                (n_rounds, n_arms, n_features)
            What the first step takes, or the candidates of a log.
        y : array-like or log of shape (n_samples,), default=None
            What the last step takes.
        **params : dict
            As in sklearn.

        Returns
        -------
        self : object
            The fitted pipeline.
        """
        weights = {k: v for k, v in params.items() if k.endswith("sample_weight")}
        check_aligned(X=X, y=y, **weights)
        before = [*copy.deepcopy(self.steps[:-1]), self.steps[-1]]
        try:
            rows, rewards, _ = chosen_rows(X, y, None)
            params |= {k: chosen_rows(X, y, v)[2] for k, v in weights.items()}
            super().fit(rows, rewards, **params)
        except BaseException:
            self.steps = before
            raise
        self._fitted_with = self._settings()
        record_columns(self, X)
        return self

    @available_if(_last_has("predict"))
    def predict(self, X: Data, **params: Any) -> Any:
        """Transform the rows, and return the last step's `predict`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows, before the transformers.
        **params : dict
            As in sklearn; for an `ArmBandit`, `available`.

        Returns
        -------
        y : ndarray
            What the last step's `predict` returns.
        """
        check_aligned(X=X, available=by_row(self, params.get("available")))
        X = check_wrapped_columns(self, X)
        if hasattr(self._last, "_fitted"):
            self._last._fitted()  # whose error says more than sklearn's
        return super().predict(X, **params)

    def _settings(self) -> dict[str, Any]:
        return {"A transformer": snapshot([step for _, step in self.steps[:-1]])}

    def score(
        self, X: Data, y: Data = None, sample_weight: Data = None, **params: Any
    ) -> float:
        """Return the last step's `score` on the transformed rows.

        Parameters
        ----------
        X : array-like
            As in `fit`.
        y : array-like or log, default=None
            As in `fit`.
        sample_weight : array-like of shape (n_samples,), default=None
            Passed to the last step.
        **params : dict
            As in sklearn.

        Returns
        -------
        score : float
            That of the last step.
        """
        check_aligned(X=X, y=y, sample_weight=sample_weight)
        X = check_wrapped_columns(self, X)
        if is_stack(X, y):
            return OnlineScorer()(self, X, y, sample_weight)
        return super().score(X, y, sample_weight, **params)

    @atomic
    def fit_transformers(self, X: Data, y: Data = None) -> Self:
        """Fit the transformers alone, so that the pipeline can start to choose.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or \
                (n_rounds, n_arms, n_features)
            Typical rows: of many users and many actions.
        y : array-like of shape (n_samples,), default=None
            For a transformer that needs it.

        Returns
        -------
        self : object
            The pipeline.
        """
        check_aligned(X=X, y=y)
        if is_fitted(self._last):
            raise ValueError(
                "The policy has learned from the transformers as they are, so they "
                "cannot be fitted again. Call fit to start again."
            )
        steps = [
            (name, clone(step, safe=False) if is_active(step) else step)
            for name, step in self.steps[:-1]
        ]
        fitted, rows = fit_missing(steps[:-1], flatten_rounds(X), y, is_batch=False)
        last, _ = fit_missing(steps[-1:], rows, y, is_batch=False, trains=False)
        self.steps = [*fitted, *last, self.steps[-1]]
        record_columns(self, X)
        return self

    @available_if(_last_has("partial_fit"))
    @atomic
    def partial_fit(self, X: Data, y: Data, *args: Any, **params: Any) -> Self:
        """Transform some rows, and let the policy learn from them.

        The first call fits the transformers that are not fitted. A call that raises
        changes nothing.

        Parameters
        ----------
        X : array-like
            As in `fit`.
        y : array-like or log
            As in `fit`.
        *args, **params
            Passed to the last step, such as `sample_weight`.

        Returns
        -------
        self : object
            The updated pipeline.
        """
        prefix = f"{self.steps[-1][0]}__"  # as `fit` has it
        params = {name.removeprefix(prefix): value for name, value in params.items()}
        weights = args[0] if args else params.get("sample_weight")
        check_aligned(X=X, y=y, sample_weight=weights)
        X, y, weights = chosen_rows(X, y, weights)
        if args:
            args = weights, *args[1:]
        elif weights is not None:
            params["sample_weight"] = weights
        is_first = "_schema" not in vars(self) and not is_fitted(self._last)
        steps, rows = self._ready(X, y, is_batch=True)
        self._last.partial_fit(rows, y, *args, **params)
        self.steps, self._fitted_with = steps, self._settings()
        if is_first:
            record_columns(self, X)
        return self

    def _ready(self, X: Data, y: Data, *, is_batch: bool) -> tuple[Any, Data]:
        """Return the steps, fitted, and the transformed rows."""
        X = check_wrapped_columns(self, X)
        if is_fitted(self._last):
            check_unchanged(vars(self).get("_fitted_with", {}), self._settings())
            return self.steps, transform(self.steps[:-1], X)
        steps, X = fit_missing(self.steps[:-1], X, y, is_batch=is_batch)
        return [*steps, self.steps[-1]], X

    def _player(self, episode: Episode) -> Player | None:
        if not self._is_plain:
            return None
        self.steps, table = self._ready(episode.table, None, is_batch=False)
        self._fitted_with = self._settings()
        return player_of(self._last, replace(episode, table=as_table(table)))

    @available_if(_last_has("select"))
    def select(self, Z: Data, **options: Any) -> Any:
        """Transform the candidates or contexts, and choose. Nothing is fitted.

        Parameters
        ----------
        Z : array-like
            As for the last step, before the transformers.
        **options : dict
            Those of the last step's `select`.

        Returns
        -------
        choice : int, ndarray or tuple
            What the last step's `select` returns.
        """
        Z, shape = transform_candidates(self, Z, options)
        result = self._last.select(Z, **options)
        if shape is None:
            return result
        if isinstance(result, tuple):
            return result[0] % shape[1], result[1]
        return result % shape[1]

    @available_if(_last_has("select_batch"))
    def select_batch(self, Z: Data, size: int) -> Array:
        """Choose candidates to try side by side; see `NTKUCB.select_batch`.

        Parameters
        ----------
        Z : array-like of shape (n_candidates, n_features)
            Candidates, before the transformers.
        size : int
            How many to choose.

        Returns
        -------
        choices : ndarray of shape (size,)
            Their positions in `Z`.
        """
        return self._last.select_batch(transformed(self, Z), size)

    @available_if(_last_has("select_proba"))
    def select_proba(self, Z: Data, **options: Any) -> Array:
        """Return the distribution that `select` draws from.

        Parameters
        ----------
        Z : array-like
            As for the last step, before the transformers.
        **options : dict
            Those of the last step's `select_proba`.

        Returns
        -------
        proba : ndarray
            The probability of each action.
        """
        Z, shape = transform_candidates(self, Z, options)
        proba = self._last.select_proba(Z, **options)
        return proba if shape is None else proba.reshape(shape)

    @available_if(_last_has("acquisition"))
    def acquisition(self, X: Data, **options: Any) -> Array:
        """Return the last step's upper confidence bounds.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows, before the transformers.
        **options : dict
            Those of the last step's `acquisition`.

        Returns
        -------
        bounds : ndarray
            In the rewards' unit.
        """
        return self._last.acquisition(transformed(self, X), **options)

    @available_if(_last_has("predict_rewards"))
    def predict_rewards(self, X: Data, return_std: bool = False) -> Any:
        """Return the last step's prediction for every arm.

        Parameters
        ----------
        X : array-like of shape (n_rounds, n_features)
            Contexts, before the transformers.
        return_std : bool, default=False
            Whether to return the uncertainty too.

        Returns
        -------
        rewards : ndarray of shape (n_rounds, n_arms), or a pair of them
            See `ArmBandit.predict_rewards`.
        """
        return self._last.predict_rewards(transformed(self, X), return_std)

    @available_if(_last_has("sample_rewards"))
    def sample_rewards(
        self, X: Data, n_samples: int = 1, *, random_state: Seed = None
    ) -> Any:
        """Return the last step's joint draws of the expected rewards.

        Parameters
        ----------
        X : array-like of shape (n_rounds, n_features)
            Contexts, before the transformers.
        n_samples : int, default=1
            The number of draws.
        random_state : int, RandomState instance or None, default=None
            Seeds the draws.

        Returns
        -------
        rewards : ndarray of shape (n_samples, n_rounds, n_arms)
            See `ArmBandit.sample_rewards`.
        """
        X = transformed(self, X)
        return self._last.sample_rewards(X, n_samples, random_state=random_state)

    @available_if(_last_has("best_proba"))
    def best_proba(self, X: Data, *, available: Data = None) -> Any:
        """Return each arm's probability of being the best, by the last step.

        Parameters
        ----------
        X : array-like of shape (n_rounds, n_features)
            Contexts, before the transformers.
        available : array-like, default=None
            The arms that compete.

        Returns
        -------
        proba : ndarray of shape (n_rounds, n_arms)
            See `ArmBandit.best_proba`.
        """
        check_aligned(X=X, available=by_row(self, available))
        return self._last.best_proba(transformed(self, X), available=available)

    @available_if(_last_has("reseed"))
    def reseed(self, random_state: Seed = None) -> Self:
        """Start a new stream of choices; see `ArmBandit.reseed`.

        Parameters
        ----------
        random_state : int, RandomState instance or None, default=None
            Its seed; by default one from the operating system.

        Returns
        -------
        self : object
            The pipeline.
        """
        self._last.reseed(random_state)
        return self

    @available_if(_last_has("set_arms"))
    def set_arms(self, arms: Data) -> Self:
        """Offer just these arms; see `ArmBandit.set_arms`.

        Parameters
        ----------
        arms : array-like of labels, data frame or dict
            The labels, or a table of features that is indexed by them.

        Returns
        -------
        self : object
            The pipeline.
        """
        self._last.set_arms(arms)
        return self

    @available_if(_last_has("add_arm"))
    def add_arm(self, arm: Any, features: Data = None) -> Self:
        """Offer a new arm; see `ArmBandit.add_arm`.

        Parameters
        ----------
        arm : hashable
            Its label.
        features : array-like or dict of shape (n_arm_features,), default=None
            Its features, if the arms have any.

        Returns
        -------
        self : object
            The pipeline.
        """
        self._last.add_arm(arm, *([] if features is None else [features]))
        return self

    @available_if(_last_has("remove_arm"))
    def remove_arm(self, arm: Any) -> Self:
        """Stop offering an arm; see `ArmBandit.remove_arm`.

        Parameters
        ----------
        arm : hashable
            Its label.

        Returns
        -------
        self : object
            The pipeline.
        """
        self._last.remove_arm(arm)
        return self


def make_pipeline(*steps: Any, **options: Any) -> Pipeline:
    """Make a `Pipeline`, whose steps are named after their classes.

    Parameters
    ----------
    *steps : estimators
        The transformers, then the policy.
    **options : dict
        The other parameters of `Pipeline`.

    Returns
    -------
    pipeline : Pipeline
        With names such as "standardscaler" and "ntkucb".

    Examples
    --------
    >>> from sklearn.preprocessing import StandardScaler
    >>> from sknbandit import NTKUCB, make_pipeline
    >>> list(make_pipeline(StandardScaler(), NTKUCB()).named_steps)
    ['standardscaler', 'ntkucb']
    """
    return Pipeline(pipeline.make_pipeline(*steps).steps, **options)
