"""What policies and `ArmBandit` share: they check input, and keep what is learned."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.exceptions import NotFittedError
from tqdm.auto import tqdm

from .._learner import Learner
from .._utils.memory import check_dense_size
from .._utils.random import integer_or_none
from .._utils.subclasses import Sealed
from .._utils.typing import Array, Data
from ..data import (
    check_aligned,
    check_features,
    check_scaled,
    check_weights,
    known_names,
    library_of,
)
from ..evaluation._episode import Episode
from ..evaluation._fingerprint import Fingerprint, update_fingerprint
from ..evaluation._lookahead import LookAhead
from ..models import Feedback, Model
from ..rules._ucb import bonus_of
from ._seeded import Seeded
from ._snapshot import check_unchanged


class Problem(NamedTuple):
    """What a policy is told when it makes its model."""

    n_features: int
    seed: Callable[[], int]
    has_arms: bool = False
    arm_features: Array | None = None


class BaseBandit(Sealed, Seeded):
    """Holds a model. `_policy` says how to use it."""

    _model: Model
    _fitted_with: dict[str, Any]
    _seen: Fingerprint
    _surplus = 0.0  # see `Learner`

    def _policy(self) -> Any:
        """Return the `BasePolicy` whose parameters apply."""
        return self

    def _problem(self, n_features: int) -> Problem:
        return Problem(n_features, lambda: self._stream().seed)

    def _adjustments(self) -> dict[str, Any]:
        """Return the settings of the model that may change between calls."""
        return {}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.required = True
        return tags

    @property
    def information_gain_(self) -> float:
        """``1/2 log det(I + K / sigma²)`` of the rows learned."""
        return self._fitted().information_gain

    @property
    def sigma_(self) -> float:
        """The noise level in use: `sigma`, or the latest estimate of it."""
        return self._fitted().noise

    def _fitted(self) -> Model:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(
                f"This {type(self).__name__} is not fitted yet: nothing has been "
                "learned. Give 'fit' or 'partial_fit' rewards; choosing needs none."
            )
        return self._model

    def _attribute(self, name: str) -> Any:
        """Return something that only the model of `AutoPolicy` has."""
        if not hasattr(model := self._fitted(), name):
            raise AttributeError(f"Only a bandit with AutoPolicy has {name}_.")
        return getattr(model, name)

    def _current(self, n_features: int) -> Model:
        """Return the model, which is the prior before any data."""
        model = vars(self).get("_model")
        if model is None:
            model = self._policy()._prior(self._problem(n_features))
        settings = self._adjustments()
        if categories := vars(self).get("_categories"):
            table = categories, known_names(self), library_of(self)
            settings = settings | {"table": table}
        return model.adjusted(settings) if settings else model

    def _learner(self, n_features: int) -> Learner:
        return self._policy()._make_learner(self, self._current(n_features))

    def _forget(self) -> None:
        """Return to the state of a new instance."""
        for name in (
            "_model",
            "_fitted_with",
            "_random",
            "_decisions",
            "_seen",
            "_surplus",
            "_categories",
        ):
            self.__dict__.pop(name, None)

    def _rows(self, X: Data, *, reset: bool = False, learns: bool = False) -> Array:
        policy = self._policy()
        return check_features(
            self,
            X,
            reset=reset,
            allow_nan=policy._allows_nan(),
            categories=policy._takes_categories(),
            learns=learns,
        )

    def _training_rows(self, X: Data, *, is_batch: bool = True) -> Array:
        if type(X) is not np.ndarray and sparse.issparse(X):  # before it is made dense
            check_dense_size(X.shape, "X")
            self._current(X.shape[1]).check_room({0: 1}, X.shape[1])
        return self._rows(X, reset=not self.__sklearn_is_fitted__(), learns=True)

    def _training_weights(self, sample_weight: Data, n_rows: int) -> Array:
        is_fitted = self.__sklearn_is_fitted__()
        return check_weights(sample_weight, n_rows, allow_all_zero=is_fitted)

    def _check_settings(self) -> dict[str, Any]:
        integer_or_none(self._given_seed())
        settings = self._policy()._settings()
        check_unchanged(vars(self).get("_fitted_with", settings), settings)
        return settings

    def _feedback(
        self, X: Data, y: Data, sample_weight: Data, complete: bool
    ) -> Feedback | None:
        """Check the arguments of `fit`; None if there is nothing to learn."""
        raise NotImplementedError

    def _add(
        self,
        X: Data,
        y: Data,
        sample_weight: Data,
        *,
        complete: bool,
        progress: bool = False,
    ) -> Self:
        check_aligned(X=X, y=y, sample_weight=sample_weight)
        if (feedback := self._feedback(X, y, sample_weight, complete)) is None:
            return self
        if progress:
            total = int(np.count_nonzero(feedback.weights))
            with tqdm(total=total, unit="row", smoothing=0) as bar:
                self._learn(feedback._replace(progress=bar.update))
                bar.update(total - bar.n)  # of rows that a model passed over
        else:
            self._learn(feedback)
        return self

    def _learn(self, feedback: Feedback) -> Model:
        settings = self._check_settings()
        learner = self._learner(feedback.X.shape[1])
        if np.count_nonzero(feedback.weights) < len(feedback.weights):
            feedback = feedback.take(np.flatnonzero(feedback.weights))
        if len(feedback.y):
            if "_model" not in vars(self) and self._policy()._needs_scaling():
                check_scaled(feedback.X)
            self._model, self._fitted_with = learner.learn(feedback), settings
            self._seen = update_fingerprint(vars(self).get("_seen"), feedback)
            if surplus := sum(feedback.weights.tolist()) - len(feedback.y):
                self._surplus += surplus
        return self._model

    def _look_ahead(self, episode: Episode, arms: list[int]) -> LookAhead | None:
        """Return the fast player, but not for slates, or choices to be remembered."""
        if not self._is_plain:
            return None
        self._check_settings()
        X = self._training_rows(episode.table, is_batch=False)
        learner = self._learner(X.shape[1])
        if type(learner) is not Learner or episode.top_k is not None:
            return None
        n_rewards = np.isfinite(episode.rewards).mean(axis=1).sum()
        # Even if all arms are played equally often:
        learner.model.check_room(dict.fromkeys(arms, n_rewards / len(arms)), X.shape[1])
        learner.uniforms = self._stream().uniforms
        return LookAhead(learner, self._learn, episode, X, arms)

    def _bounds(self, X: Array, arms: list[int], n_arms: int) -> Array:
        """Return the upper confidence bounds among so many arms."""
        learner = self._learner(X.shape[1])
        mean, std = learner.model.predict(X, arms)
        beta = getattr(learner.rule, "beta", 0.0) if std is not None else 0.0
        belief = learner.belief(mean, std, np.ones((len(X), n_arms), bool))
        return mean + bonus_of(belief, beta)

    def _predict(self, X: Data, arms: list[int], return_std: bool) -> Any:
        """Return the mean, and if asked the std, of each arm at each row."""
        self._fitted()
        X = self._rows(X)
        model = self._current(X.shape[1])
        if not return_std:
            return model.mean(X, arms)
        mean, std = model.predict(X, arms)
        if std is None:
            raise ValueError(
                "The estimator has no std. Leave out return_std, or use a forest or "
                "an estimator whose predict takes it."
            )
        return mean, std
