"""Classification from bandit feedback."""

from __future__ import annotations

import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import check_is_fitted, column_or_1d

from .._utils.atomic import atomic
from .._utils.mixins import DefaultPart, Stored
from .._utils.parameters import check_flag
from .._utils.pipelines import allows_nan, unwrap
from .._utils.random import as_seed, substream, wrapper_seed
from .._utils.typing import Array, Data, Seed
from ..data import (
    as_array,
    check_aligned,
    check_labels,
    check_length,
    check_vector,
    check_weights,
    pass_through,
)
from ..evaluation._play import Episode, play
from ._arm_bandit import ArmBandit
from ._auto_policy import AutoPolicy


class BanditClassifier(ClassifierMixin, Stored, DefaultPart):
    """A classifier that is only ever told whether its guess was right.

    It plays the rows once, with an arm for each class and a reward of 1 for the
    right one (Kassraie and Krause 2022, Appendix A.1).

    Parameters
    ----------
    policy : estimator, default=None
        The policy, as in `ArmBandit`; ``AutoPolicy()`` by default.
    shuffle : bool, default=True
        Whether the rows of each call are played in random order.
    random_state : int, RandomState instance or None, default=None
        Seeds the order and the choices. By default the policy's.

    Attributes
    ----------
    regret_ : ndarray of shape (n_rounds,)
        The number of mistakes up to each round.
    bandit_ : ArmBandit
        The bandit that has played. Its arms are the positions in `classes_`.
    classes_ : ndarray of shape (n_classes,)
        The labels.
    n_features_in_ : int
        Number of features seen during `fit`.
    feature_names_in_ : ndarray of shape (`n_features_in_`,)
        Their names, if `X` had names that are all strings.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sknbandit import BanditClassifier
    >>> X, y = load_digits(n_class=3, return_X_y=True)
    >>> classifier = BanditClassifier(random_state=0).fit(X, y)
    >>> print(classifier.regret_[-1] < 0.2 * len(y))
    True
    """

    def __init__(
        self, policy: Any = None, *, shuffle: bool = True, random_state: Seed = None
    ) -> None:
        self.policy = policy
        self.shuffle = shuffle
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.policy is None or allows_nan(self.policy)
        return tags

    def _default_part(self, name: str) -> AutoPolicy:
        return AutoPolicy()

    def _check_input(self, X: Data, *, reset: bool = False) -> Data:
        return pass_through(self, X, reset=reset, is_2d=not unwrap(self.policy)[0])

    @atomic
    def fit(self, X: Data, y: Data) -> Self:
        """Start afresh, and play each row once.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Contexts.
        y : array-like of shape (n_samples,)
            Their classes, which the policy is never shown.

        Returns
        -------
        self : object
            The fitted classifier.
        """
        check_aligned(X=X, y=y)
        X = self._check_input(X, reset=True)
        y = _check_classes(y, X.shape[0])
        self._start(unique_labels(y))
        return self._add(X, y)

    @atomic
    def partial_fit(self, X: Data, y: Data, classes: Data = None) -> Self:
        """Play on. A call that raises changes nothing.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Contexts.
        y : array-like of shape (n_samples,)
            Their classes, which the policy is never shown.
        classes : array-like of shape (n_classes,), default=None
            Every class that can occur. Required in the first call.

        Returns
        -------
        self : object
            The updated classifier.
        """
        is_first = not hasattr(self, "classes_")
        check_aligned(X=X, y=y)
        X = self._check_input(X, reset=is_first)
        y = _check_classes(y, X.shape[0])
        if is_first and classes is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        if is_first:
            self._start(unique_labels(classes))
        known = set(self.classes_.tolist())
        if classes is not None and set(check_labels(classes, "classes")) != known:
            raise ValueError("classes differs from the first call's. Call fit.")
        if unknown := set(y.tolist()) - known:
            raise ValueError(
                f"y has the unknown class {unknown.pop()!r}. List every class in "
                "`classes` in the first call."
            )
        return self._add(X, y)

    def _start(self, classes: Array) -> None:
        seed = as_seed(wrapper_seed(self.random_state, self.policy))
        self.classes_, self.regret_ = classes, np.zeros(0, dtype=int)
        self.bandit_ = ArmBandit(arms=list(range(len(classes))), random_state=seed)

    def _add(self, X: Data, y: Array) -> Self:
        self.bandit_, _, right = self._play(X, y)
        so_far = self.regret_[-1] if len(self.regret_) else 0
        self.regret_ = np.append(self.regret_, so_far + np.cumsum(~right))
        return self

    def _play(self, X: Data, y: Array) -> tuple[ArmBandit, Array, Array]:
        """Let a copy play on; return it, the order of the rows, and its hits."""
        bandit, episode = self._episode(X, y)
        order = np.arange(X.shape[0])
        if check_flag(self.shuffle, "shuffle"):
            seed = as_seed(bandit.random_state) + len(self.regret_)
            substream(seed, "order").shuffle(order)
        episode = replace(episode, index=order[:, None], rewards=episode.rewards[order])
        return bandit, order, play(bandit, episode).rewards == 1

    def _episode(self, X: Data, y: Array) -> tuple[ArmBandit, Episode]:
        """Return a copy of the bandit, and the rows as its rounds."""
        bandit = copy.deepcopy(self.bandit_)
        bandit.policy = copy.deepcopy(self.policy)
        places = {label: k for k, label in enumerate(self.classes_.tolist())}
        truth = np.array([places.get(label, -1) for label in y.tolist()])
        arms = np.arange(len(places))
        rewards = (truth[:, None] == arms).astype(float)
        return bandit, Episode(X, np.arange(X.shape[0])[:, None], rewards, arms)

    def _test_rows(self, X: Data, y: Data) -> tuple[Data, Array]:
        check_is_fitted(self)
        X = self._check_input(X)
        y = _check_classes(y, X.shape[0])
        unique_labels(y, self.classes_)  # raises for numbers against strings
        return X, y

    def _labelled_episode(self, X: Data, y: Data) -> tuple[ArmBandit, Episode]:
        """Return what `online_scorer` needs to play on some labelled rows."""
        return self._episode(*self._test_rows(X, y))

    def predict(self, X: Data) -> Array:
        """Return the class with the highest expected reward, without exploring.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Contexts.

        Returns
        -------
        y : ndarray of shape (n_samples,)
            The predicted classes.
        """
        check_is_fitted(self)
        return self.classes_[self.bandit_.predict(self._check_input(X))]

    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """Return the online accuracy of a copy that plays on, and learns.

        Unlike that of `predict`, which is ``scoring="accuracy"``, it depends on the
        policy's `beta`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Contexts.
        y : array-like of shape (n_samples,)
            Their classes.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each guess in the average.

        Returns
        -------
        score : float
            The share of right guesses.
        """
        check_aligned(X=X, y=y, sample_weight=sample_weight)
        X, y = self._test_rows(X, y)
        weights = check_weights(sample_weight, X.shape[0])
        _, order, right = self._play(X, y)
        return float(np.average(right, weights=weights[order]))


def _check_classes(y: Data, n_rows: int) -> Array:
    if y is None or np.asarray(y).dtype.kind == "f":
        check_vector(np.ravel(y) if y is not None else y, "y")
    if isinstance(y, list | tuple):  # before numpy turns NaN among text into "nan"
        check_labels(as_array(y, "y").ravel(), "y")
    y = column_or_1d(y, warn=True)
    check_length(check_labels(y, "y"), "y", n_rows)
    check_classification_targets(y)
    return y
