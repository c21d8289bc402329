"""One context a round, and arms with names."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import replace
from itertools import compress
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.pipeline import Pipeline

from .._learner import Learner
from .._utils.atomic import atomic
from .._utils.linalg import batches
from .._utils.memory import check_dense_size
from .._utils.mixins import DefaultPart
from .._utils.parameters import check_integer, check_n_rounds
from .._utils.pipelines import Steps, allows_nan, unwrap
from .._utils.random import as_seed, substream, wrapper_seed
from .._utils.typing import Array, Data, Seed
from ..data import (
    Accepts,
    Arms,
    NoContext,
    RoundBatch,
    Schema,
    as_table,
    check_aligned,
    check_labels,
    check_log,
    check_magnitude,
    check_matrix,
    check_scaled,
    match_columns,
    pass_through,
    row_labels,
    take_rows,
)
from ..data._arm_features import logged_features, rows_of
from ..data._masks import read_available
from ..data._rounds import Group
from ..data._slates import NOTHING_SEEN
from ..data._transformers import fit_missing, transform
from ..evaluation._off_policy import OffPolicyScorer
from ..evaluation._play import Episode, Player
from ..limits import Bounds, Limits, check_cost_rows
from ..models import Feedback, Model, has_std
from ._auto_policy import AutoPolicy
from ._base import BaseBandit, Problem, read_rows
from ._base_policy import BasePolicy
from ._clones import Clones, OneClonePerArm
from ._kernel_policies import linear_weights
from ._policy import Policy

_DEFAULT = AutoPolicy()
# With more arms than this, those that are available in no round are not looked at.
_MANY_ARMS = 256


class ArmBandit(BaseBandit, DefaultPart):
    """Choose one of several named arms for each context.

    The result is that of the policy on the block encoding of Kassraie and Krause
    (2022, Appendix A.1), in which each arm has its own copy of the features. That
    encoding is never built.

    Parameters
    ----------
    policy : estimator, default=None
        The policy, ``AutoPolicy()`` by default. Only its parameters are used. Any other
        regressor with `partial_fit` gets a clone for each arm, and the arm with the
        highest `acquisition`, or else `predict`, is chosen. In a pipeline, the
        transformers serve all arms; unfitted ones are fitted to the first rows.
    arms : array-like of labels, default=None
        The arms: strings, integers or other hashable values. By default they are
        the index of `arm_features`, or those of the first log.
    arm_features : array-like of shape (n_arms, n_arm_features), default=None
        A table that describes each arm: in the order of `arms`, or a data frame indexed
        by arm. Arms then learn from those that are like them. `AutoPolicy` takes text,
        categories, dates and gaps. The other policies take numbers, which they get
        beside the context; `LinUCB` gets their products too. `set_arms` changes them.
    random_state : int, RandomState instance or None, default=None
        Seeds the choices, and the weights of a network. By default the policy's.

    Attributes
    ----------
    arms_ : ndarray of shape (n_arms,)
        The arms on offer, in the order of the columns of every result.
    coef_ : ndarray of shape (n_arms, `n_features_in_`)
        With `LinUCB`, the weights of each of `arms_`.
    intercept_ : ndarray of shape (n_arms,)
        With `LinUCB`, their expected rewards at a context of zeros.
    column_types_ : dict
        How each column of `X` is read; see `AutoPolicy`.
    sigma_ : float
        The noise level in use.
    information_gain_ : float
        ``1/2 log det(I + K / sigma²)`` of the rows learned.
    n_features_in_ : int
        Number of features seen during `fit`; 0 with no context.
    feature_names_in_ : ndarray of shape (`n_features_in_`,)
        Their names, if `X` had names that are all strings.

    Examples
    --------
    >>> from sknbandit import NTKUCB, ArmBandit, make_log
    >>> bandit = ArmBandit(NTKUCB(), arms=["email", "sms"], random_state=0)
    >>> X = [[-1.0], [1.0]]
    >>> for _ in range(10):
    ...     actions = bandit.select(X)
    ...     rewards = actions == ["email", "sms"]
    ...     bandit = bandit.partial_fit(X, make_log(actions, rewards))
    >>> bandit.predict(X)
    array(['email', 'sms'], dtype=object)
    """

    __metadata_request__predict: ClassVar = {"available": True}
    _steps: Steps  # the fitted transformers, if the policy is a pipeline
    _arms: Arms
    _added: list[Any]  # the labels that `add_arm` brought; absent before any change

    def __init__(
        self,
        policy: Any = None,
        *,
        arms: Data = None,
        arm_features: Data = None,
        random_state: Seed = None,
    ) -> None:
        self.policy = policy
        self.arms = arms
        self.arm_features = arm_features
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.policy is None or allows_nan(self.policy)
        return tags

    def _default_part(self, name: str) -> AutoPolicy:
        return AutoPolicy()

    def __sklearn_clone__(self) -> Self:
        twin = super().__sklearn_clone__()
        twin.__dict__.update(_arm_changes(self))
        _match_table(twin)
        return twin

    def __getstate__(self) -> dict[str, Any]:
        state, arms = super().__getstate__(), vars(self).get("_arms")
        if arms and arms.table is not None and arms.table is self.arm_features:
            state["_is_table_checked"] = True  # a copy cannot tell that by identity
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if self.__dict__.pop("_is_table_checked", False):
            _match_table(self)

    def _policy(self) -> BasePolicy:
        if self.policy is None:
            return _DEFAULT
        policy = unwrap(self.policy)[1]
        if (
            isinstance(policy, BasePolicy)
            and type(vars(self).get("_model")) is not Clones
        ):
            if policy._is_plain:
                return policy
            if has_std(policy):
                return Policy(policy)
        return OneClonePerArm(policy)

    def _problem(self, n_features: int) -> Problem:
        features = check_features(self, arms_of(self)).features
        values = features and features.values
        return Problem(n_features, lambda: self._stream().seed, True, values)

    def _adjustments(self) -> dict[str, Any]:
        settings = self._policy()._adjustments()
        if self.arm_features is None or (features := arms_of(self).features) is None:
            return settings
        described = {"arm_features": features.values, "arm_encoding": features.encoding}
        return settings | described

    def _given_seed(self) -> Seed:
        if self.random_state is not None or self.policy is None:
            return self.random_state
        if isinstance(self.policy, BaseBandit):  # this runs in every round
            return self.policy._given_seed()
        return wrapper_seed(None, self.policy)

    def _forget(self) -> None:
        super()._forget()
        changes = _arm_changes(self)
        for name in ("_arms", "_added"):
            self.__dict__.pop(name, None)
        self.__dict__.update(changes)

    def _on_offer(self) -> Arms:
        return arms_of(self, need_offer=True)

    def _rows(self, X: Data, *, learns: bool = False) -> tuple[Array, Schema | None]:
        reset = learns and not self.__sklearn_is_fitted__()
        X = NoContext.of(1) if X is None else X
        n_features = None if reset else vars(self).get("n_features_in_")
        is_empty = getattr(X, "shape", ())[1:] == (0,)
        if n_features is not None and is_empty != (n_features == 0):
            fitted = f"{n_features} features" if n_features else "no context"
            raise ValueError(
                f"The bandit was fitted with {fitted}, so X must "
                f"{'not ' if n_features else ''}be None. Call fit to start again."
            )
        if is_empty:
            if reset:
                self.n_features_in_ = 0
                self.__dict__.pop("feature_names_in_", None)
            return np.ones((as_table(X).shape[0], 1)), None
        steps = vars(self).get("_steps")
        if steps is None and isinstance(self.policy, Pipeline):
            steps = unwrap(self.policy)[0]
        if not steps:
            return super()._rows(X, learns=learns)
        X = transform(steps, match_columns(self, X))
        return check_matrix(X, allow_nan=accepted_input(self).missing), None

    def _training_rows(self, X: Data, *, is_batch: bool = True) -> Array:
        if "_steps" in vars(self):
            return self._rows(X)[0]
        if type(X) is NoContext or not (steps := unwrap(self.policy)[0]):
            return super()._training_rows(X)
        if accepted_input(self).column_types:
            raise ValueError(
                "column_types has no effect behind transformers inside an ArmBandit. "
                "Put them in front of it: make_pipeline(transformers, ArmBandit(...))."
            )
        pass_through(self, X, reset=True, is_2d=False)
        self._steps, X = fit_missing(copy.deepcopy(steps), X, None, is_batch=is_batch)
        return check_matrix(X, allow_nan=accepted_input(self).missing)

    @property
    def arms_(self) -> Array:
        """The arms on offer."""
        arms = self._arms if self.__sklearn_is_fitted__() else arms_of(self)
        if not arms.labels:
            raise AttributeError("There are no arms yet: give `arms`, or call fit.")
        return arms.columns.copy()

    def _weights(self) -> Array:
        fitted = self._fitted()
        model = self._learner(self.n_features_in_, fitted, None).model
        weights = linear_weights(model, self._arms.offered)
        return weights if self.n_features_in_ else weights.sum(axis=1, keepdims=True)

    @property
    def coef_(self) -> Array:
        """With `LinUCB`, the weight of each feature for each of `arms_`."""
        return self._weights()[:, :-1]

    @property
    def intercept_(self) -> Array:
        """With `LinUCB`, the expected reward of each of `arms_` at a row of zeros."""
        return self._weights()[:, -1]

    @property
    def column_types_(self) -> dict[Any, str | None]:
        """How each column of `X` is read; see `AutoPolicy`."""
        return self._column_types()

    @property
    def variances_(self) -> dict[str, float]:
        """With `AutoPolicy`, the fitted variance of each part of the rewards."""
        return self._attribute("variances")

    @property
    def length_scale_(self) -> Array:
        """With `AutoPolicy`, what the NTK divides each column by."""
        return self._attribute("length_scale")

    @atomic
    def fit(
        self, X: Data, y: Data, sample_weight: Data = None, *, progress: bool = False
    ) -> Self:
        """Forget what was learned, and learn from a log. The arms on offer stay.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_rounds, n_features) or None
            The context of each round.
        y : log of shape (n_rounds,)
            The actions and rewards, from `make_log` or in a data frame. A slate gives
            a row for each slot that was seen.
        sample_weight : array-like of shape (n_rounds,), default=None
            A round of weight 2 counts as two.
        progress : bool, default=False
            Whether to show a progress bar over the rows. A network's training comes
            after it. An interrupt leaves the old model.

        Returns
        -------
        self : object
            The fitted bandit.
        """
        self._forget()
        return self._add(X, y, sample_weight, complete=True, progress=progress)

    @atomic
    def partial_fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Learn from some more rounds. A call that raises changes nothing.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_rounds, n_features) or None
            The context of each round.
        y : log of shape (n_rounds,)
            The actions and rewards, from `make_log` or in a data frame. A slate gives
            a row for each slot that was seen.
        sample_weight : array-like of shape (n_rounds,), default=None
            A round of weight 2 counts as two.

        Returns
        -------
        self : object
            The updated bandit.
        """
        return self._add(X, y, sample_weight, complete=False)

    def _feedback(
        self, X: Data, y: Data, sample_weight: Data, complete: bool
    ) -> Feedback:
        X = NoContext.of(check_log(y).n_rounds) if X is None else X
        X = self._training_rows(X, is_batch=not complete)
        log = check_log(y, len(X))
        weights = self._training_weights(sample_weight, len(X))
        actions, rewards, slots = log.actions, log.rewards, None
        keys, times, shown = log.keys, log.times, log.arm_features
        if log.n_slots is not None:
            places, rounds, slots = log.seen()
            X, weights, rewards = X[rounds], weights[rounds], rewards[places]
            actions = [actions[place] for place in places]
            keys, times = (v if v is None else v[rounds] for v in (keys, times))
            shown = None if shown is None else shown[places]
            if not (weights.any() or self.__sklearn_is_fitted__()):
                raise ValueError(NOTHING_SEEN)
        actions = list(compress(actions, weights.tolist()))
        arms = arms_of(self)
        is_named = arms.given is not None or arms.features is not None
        if not (is_named or self.__sklearn_is_fitted__()):
            # The first log names the arms, since the parameters do not.
            arms = arms.with_found(actions) if complete or not arms.offered else arms
        self._arms = arms
        numbers = known = arms.number(actions)
        if len(known) < len(X):
            numbers = np.zeros(len(X), dtype=np.intp)
            numbers[weights > 0] = known
        feedback = Feedback(
            X, numbers, rewards, weights, complete, None, slots, keys, times
        )
        if shown is None or arms.features is None:
            return feedback
        current = arms.features._replace(values=arms.features.values[numbers])
        return feedback._replace(arm_features=logged_features(shown, current))

    @atomic
    def set_arms(self, arms: Data) -> Self:
        """Offer just these arms: add, withdraw, bring back and update them in one step.

        An arm keeps what it has learned, and the rows that it was learned from keep the
        features that it had then. Later rows get the new features, unless their log is
        from an `Experiment`. A call that raises changes nothing.

        Parameters
        ----------
        arms : array-like of labels, data frame or dict
            The labels. If the bandit has `arm_features`, it may be a pandas data frame
            with the same columns and indexed by label, or a dict of each label's row.

        Returns
        -------
        self : object
            The bandit. The change outlasts `fit` and `clone`.

        Examples
        --------
        >>> import pandas as pd
        >>> from sknbandit import ArmBandit
        >>> items = pd.DataFrame({"price": [5, 9]}, index=["pen", "ink"])
        >>> bandit = ArmBandit(arm_features=items)
        >>> today = pd.DataFrame({"price": [4, 20]}, index=["pen", "lamp"])
        >>> bandit.set_arms(today).arms_.tolist()
        ['pen', 'lamp']
        """
        adopt_arms(self, check_features(self, arms_of(self).set_to(arms)))
        return self

    @atomic
    def add_arm(self, arm: Any, features: Data = None) -> Self:
        """Offer a new arm, or one that was removed.

        A new one starts from what arms like it have taught, or else from the prior.

        Parameters
        ----------
        arm : hashable
            Its label.
        features : array-like or dict of shape (n_arm_features,), default=None
            Its row of `arm_features`, if the bandit has them and they lack it.

        Returns
        -------
        self : object
            The bandit. The change outlasts `fit` and `clone`.
        """
        arm, table = check_labels([arm], "arm")[0], self.arm_features
        index, arms = row_labels(table), arms_of(self)
        needed = arm, *(arms.given or [])
        is_indexed = index is not None and all(a in index for a in needed)
        if features is None and is_indexed and arm not in arms.numbers:
            features = take_rows(table, np.array(rows_of(table, len(table), [arm])))
            features = features.to_frame() if features.ndim == 1 else features
        self._arms = check_features(self, arms.add(arm, features))
        self._added = [*vars(self).get("_added", []), arm]
        return self

    @atomic
    def remove_arm(self, arm: Any) -> Self:
        """Stop offering an arm. Its late rewards are still accepted.

        Parameters
        ----------
        arm : hashable
            Its label.

        Returns
        -------
        self : object
            The bandit. The change outlasts `fit` and `clone`.
        """
        self._arms = arms_of(self).remove(check_labels([arm], "arm")[0])
        self._added = vars(self).get("_added", [])
        return self

    def _player(self, episode: Episode) -> Player | None:
        if episode.arms is None:
            raise TypeError(
                "An ArmBandit takes one context a round, but these rounds have a row "
                "for each candidate. Use the bare policy."
            )
        arms = self._arms = self._on_offer()
        if arms.on_offer != check_labels(episode.arms, "arms"):
            return None
        return self._look_ahead(episode, arms.offered)

    def select(
        self,
        X: Data,
        *,
        available: Data = None,
        top_k: int | None = None,
        return_proba: bool = False,
        n_rounds: int = 1,
        keys: Data = None,
        limits: Limits | None = None,
    ) -> Array | tuple[Array, Array]:
        """Choose an arm for each context. This works before any data.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_rounds, n_features) or None
            The context of each round.
        available : array-like, default=None
            The arms that may be chosen: a list of labels, or a flag for each of
            `arms_`, in their order or by label; either one for all rounds, or one
            for each.
        top_k : int, default=None
            Choose so many different arms in each round, the best first. The results
            get a last axis of this length.
        return_proba : bool, default=False
            Whether to return the probability of each choice too.
        n_rounds : int, default=1
            With no context and no `keys`, the number of rounds.
        keys : array-like of shape (n_rounds,), default=None
            An integer or a string for each round, such as the user's id. The draw then
            depends on it and on `random_state` alone, which must be an integer. So a
            user keeps their choice for as long as its probabilities stand.
        limits : Limits, default=None
            What these rounds may use together. The draws then depend on each other, so
            there can be no `keys`, and no `top_k`. Limits with `per` need an
            `Experiment`.

        Returns
        -------
        actions : ndarray of shape (n_rounds,)
            The labels of the chosen arms.
        proba : ndarray of shape (n_rounds,)
            Their probabilities; with `top_k`, given the earlier slots. Only with
            `return_proba`.
        """
        if limits is not None and (keys is not None or top_k is not None):
            raise ValueError("With limits, select takes neither keys nor top_k.")
        if limits is not None:
            check_cost_rows(limits, X)
            if limits.per is not None:
                raise ValueError(
                    "Limits with per need a record of what earlier calls have used, "
                    "which a bare bandit does not keep. Use Experiment.decide."
                )
        if keys is not None:
            check_aligned(X=X, keys=keys)
            keys = check_labels(keys, "keys")
            n_rounds = len(keys) if X is None and n_rounds == 1 else n_rounds
        is_free = limits is None
        arms, learner, batch = read_rounds(self, X, available, n_rounds, narrow=is_free)
        if keys is not None:
            batch.keys = self._keys(keys, batch.n_rounds, arms.hashes[batch.columns])
        if limits is None:
            actions, proba, _ = self._choose(learner, batch, top_k)
        else:
            bounds = Bounds.of(limits, arms.on_offer, arms.number, batch.n_rounds)
            seed = (self._uniforms((1, 2))[0] * 2**53).astype(np.int64)
            actions, proba = learner.allocate(batch, bounds, seed).chosen()
        if top_k is None:
            actions, proba = actions[:, 0], proba[:, 0]
        labels = arms.columns[batch.columns][actions % len(batch.arms)]
        return (labels, proba) if return_proba else labels

    def select_proba(
        self, X: Data, *, available: Data = None, n_rounds: int = 1
    ) -> Array:
        """Return the distribution that `select` draws from.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_rounds, n_features) or None
            The context of each round.
        available : array-like, default=None
            The arms that may be chosen, as in `select`.
        n_rounds : int, default=1
            With no context, the number of rounds.

        Returns
        -------
        proba : ndarray of shape (n_rounds, n_arms)
            The probability of each of `arms_`.
        """
        _, learner, batch = read_rounds(self, X, available, n_rounds)
        return learner.distribution(batch)[0]

    def acquisition(self, X: Data) -> Array:
        """Return the upper confidence bound of every arm.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_rounds, n_features) or None
            Contexts.

        Returns
        -------
        bounds : ndarray of shape (n_rounds, n_arms)
            For each of `arms_`, in the rewards' unit.
        """
        arms = self._on_offer().offered
        return self._bounds(X, arms, len(arms))

    def predict(self, X: Data, *, available: Data = None) -> Array:
        """Return the arm with the highest expected reward, without exploring.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_rounds, n_features) or None
            Contexts.
        available : array-like, default=None
            The arms that may be chosen, as in `select`.

        Returns
        -------
        actions : ndarray of shape (n_rounds,)
            Labels; of equal arms, the first.
        """
        arms, model, rows, mask = self._contest(X, available)
        wanted = np.flatnonzero(mask.any(axis=0))
        mean = model.mean(rows, [arms.offered[k] for k in wanted])
        best = np.where(mask[:, wanted], mean, -np.inf).argmax(axis=1)
        return arms.columns[wanted[best]]

    def predict_rewards(
        self, X: Data, return_std: bool = False
    ) -> Array | tuple[Array, Array]:
        """Predict the reward of every arm.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_rounds, n_features) or None
            Contexts.
        return_std : bool, default=False
            Whether to return the uncertainty too.

        Returns
        -------
        mean : ndarray of shape (n_rounds, n_arms)
            The expected reward of each of `arms_`.
        std : ndarray of shape (n_rounds, n_arms)
            The standard deviation of that expectation; for a policy from
            elsewhere, its bonus. Only with `return_std`.
        """
        self._fitted()
        return self._predict(X, self._on_offer().offered, return_std)

    def sample_rewards(
        self, X: Data, n_samples: int = 1, *, random_state: Seed = None
    ) -> Array:
        """Draw the expected reward of every arm at every context, jointly.

        Each sample is one world that fits the data. So any function of it, such as
        an arm's lead averaged over the contexts, has its posterior distribution.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_rounds, n_features) or None
            Contexts. The time grows with the cube of their number.
        n_samples : int, default=1
            The number of draws.
        random_state : int, RandomState instance or None, default=None
            Seeds the draws.

        Returns
        -------
        rewards : ndarray of shape (n_samples, n_rounds, n_arms)
            For each of `arms_`, without the noise.
        """
        self._fitted()
        arms, (rows, learner) = self._on_offer().offered, read_rows(self, X)
        n_samples = check_integer(n_samples, "n_samples")
        check_dense_size(
            (4 * len(rows) + n_samples * len(arms), len(rows)), "the draws"
        )
        rng = substream(as_seed(random_state), "samples")
        return learner.model.sample(rows, arms, rng, n_samples)

    def best_proba(self, X: Data, *, available: Data = None) -> Array:
        """Return each arm's probability of having the highest expected reward.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_rounds, n_features) or None
            Contexts.
        available : array-like, default=None
            The arms that compete, as in `select`.

        Returns
        -------
        proba : ndarray of shape (n_rounds, n_arms)
            For each of `arms_`, from 4,000 draws of `sample_rewards`: good to about
            0.015.
        """
        arms, model, rows, mask = self._contest(X, available)
        proba = np.empty(mask.shape)
        for i in batches(len(rows), max(1, min(64, 2048 // mask.shape[1]))):
            draws = model.sample(rows[i], arms.offered, substream(0, "samples"), 4000)
            draws = np.where(mask[i], draws, -np.inf)
            is_best = draws == draws.max(axis=2, keepdims=True)
            proba[i] = np.mean(is_best / is_best.sum(axis=2, keepdims=True), axis=0)
        return proba

    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """Estimate the mean reward of the bandit as it is, from a log (SNIPS).

        The log must be one that it has not learned from.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_rounds, n_features) or None
            The context of each round.
        y : log of shape (n_rounds,)
            The actions, rewards and propensities of another policy.
        sample_weight : array-like of shape (n_rounds,), default=None
            The weight of each round.

        Returns
        -------
        score : float
            The self-normalised importance-weighted reward.
        """
        self._fitted()
        return OffPolicyScorer("snips")(self, X, y, sample_weight)

    def _contest(self, X: Data, available: Data) -> tuple[Arms, Model, Array, Array]:
        """Return a fitted bandit's arms and model, the rows, and each row's mask."""
        self._fitted()
        arms, learner, batch = read_rounds(self, X, available)
        batch.count_slots(None)
        rows, mask = batch.X, batch.groups[0].available
        rows = rows.repeat(batch.n_rounds // len(rows), axis=0)
        mask = np.ones(batch.shape, dtype=bool) if mask is None else mask
        return arms, learner.model, rows, mask


def read_rounds(
    bandit: ArmBandit,
    X: Data,
    available: Data = None,
    n_rounds: int = 1,
    *,
    narrow: bool = False,
) -> tuple[Arms, Learner, RoundBatch]:
    """Return a bandit's arms, its learner, and some contexts as rounds for that.

    With `narrow`, the batch may leave out arms that are available in none of them.
    """
    if X is None:
        X = NoContext.of(check_n_rounds(n_rounds))
    elif n_rounds != 1:
        raise ValueError("n_rounds is for X=None; each row of X is a round.")
    arms, (rows, learner) = bandit._on_offer(), read_rows(bandit, X)
    n, numbers = len(rows), arms.offered
    if n * len(numbers) > 1_000_000:
        check_dense_size((n, len(numbers)), "the rounds and arms")
    mask = read_available(arms, available, n, X)
    columns: Array | slice = slice(None)
    if narrow and len(numbers) > _MANY_ARMS and mask is not None and mask.any():
        columns = np.flatnonzero(mask.any(axis=0))
        mask, numbers = mask[:, columns], arms.offered_array[columns].tolist()
    shape = n, len(numbers)
    if n * len(numbers) > 1_000_000:
        check_dense_size((8 * n, len(numbers)), "the rounds and arms")
    index = np.arange(n * len(numbers)).reshape(shape)
    if type(X) is NoContext:  # all rounds share one row
        rows, index = rows[:1], index % len(numbers)
    groups = [Group(slice(None), index, mask)]
    return arms, learner, RoundBatch(rows, numbers, groups, n, shape, columns=columns)


def accepted_input(bandit: ArmBandit) -> Accepts:
    """Return what the bandit's policy can take in a table."""
    return bandit._policy()._accepts()


def check_rows(bandit: ArmBandit, X: Array) -> None:
    """Raise for rows that the bandit can choose for, but might fail to learn from."""
    check_magnitude(X)
    if not bandit.__sklearn_is_fitted__() and bandit._policy()._needs_scaling():
        check_scaled(X.max(axis=0, keepdims=True))


def reward_check(bandit: ArmBandit) -> Callable[[Array], None]:
    """Return a function that raises for rewards that the bandit could never learn."""
    return bandit._policy()._check_rewards


def arms_of(bandit: ArmBandit, *, need_offer: bool = False) -> Arms:
    """Return the arms of a bandit's parameters or first log, with all changes since."""
    arms, given, table = vars(bandit).get("_arms"), bandit.arms, bandit.arm_features
    if arms is not None and isinstance(given, list | tuple | range):
        given = list(given)  # this runs in every round
    elif arms is not None and given is not None:
        given = check_labels(given, "arms")
    is_same = arms is not None and arms.given == given
    if not (
        arms is not None
        and is_same
        and ((table is None and arms.features is None) or arms.has_features(table))
    ):
        if bandit.__sklearn_is_fitted__():
            raise ValueError(
                f"{'arm_features' if is_same else 'arms'} changed since the bandit was "
                "fitted. Set it back and use set_arms, add_arm or remove_arm, or call "
                "fit to start again."
            )
        arms = _arm_changes(bandit).get("_arms") or Arms.of(bandit.arms, table)
    if need_offer and not arms.offered:
        bandit._policy()  # raises if the arms were given in place of the policy
        raise ValueError(
            "There is no available arm. Give `arms`, or call add_arm or fit."
        )
    return arms


def adopt_arms(bandit: ArmBandit, arms: Arms) -> None:
    """Give a bandit some arms, of which its own are the first."""
    old = arms_of(bandit)
    added = arms.labels[len(old.labels) :]
    bandit._arms = replace(arms, given=old.given, table=old.table)
    bandit._added = [*vars(bandit).get("_added", []), *added]


def check_features(bandit: ArmBandit, arms: Arms) -> Arms:
    """Return the arms, if the bandit's policy can take their features."""
    if arms.features is not None and not accepted_input(bandit).raw:
        arms.features.check_numbers(arms.labels)
    return arms


def _match_table(bandit: ArmBandit) -> None:
    """Note that the arms of a copy began with its copy of `arm_features`."""
    if "_arms" in vars(bandit):
        bandit._arms = replace(bandit._arms, table=bandit.arm_features)


def _arm_changes(bandit: ArmBandit) -> dict[str, Any]:
    """Return the attributes by which added and removed arms outlast `fit` and `clone`.

    They are not part of what was learned: a withdrawn offer must not come back.
    """
    old, added = vars(bandit).get("_arms"), vars(bandit).get("_added")
    if old is None:
        return {}
    given = None if bandit.arms is None else check_labels(bandit.arms, "arms")
    if old.is_updated and old.table is bandit.arm_features and old.given == given:
        return {"_arms": old, "_added": added or []}
    first = Arms.of(bandit.arms, bandit.arm_features)
    # Once the user has changed arms that came from a log, all of those are kept.
    keeps_all = added is not None and old.features is None and not first.labels
    kept = old.labels if keeps_all else added or []
    arms = first.with_changes_of(old, kept) if first.given == old.given else first
    return {} if arms is first else {"_arms": arms, "_added": added or []}
