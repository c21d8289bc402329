"""One context a round, and arms with names."""

from __future__ import annotations

import copy
from itertools import compress
from typing import Any, ClassVar, Self

import numpy as np

from .._learner import Learner
from .._utils.atomic import atomic
from .._utils.linalg import batches
from .._utils.memory import check_dense_size
from .._utils.parameters import check_integer
from .._utils.pipelines import Steps, unwrap
from .._utils.random import as_seed, substream, wrapper_seed
from .._utils.typing import Array, Data, Seed
from ..data import (
    NoContext,
    as_table,
    check_aligned,
    check_labels,
    check_matrix,
    wrapped_input,
)
from ..data._arms import Arms
from ..data._available import read_available
from ..data._log import check_log
from ..data._rounds import Actions, Group, check_choice
from ..data._slates import NOTHING_SEEN
from ..data._transformers import fit_missing, transform
from ..evaluation._episode import Episode, Player
from ..evaluation._off_policy import OffPolicyScorer
from ..limits import Bounds, Limits
from ..models import Feedback, has_std
from ._auto_policy import AutoPolicy
from ._base import Problem
from ._base_policy import BasePolicy
from ._clones import Clones, OneClonePerArm
from ._kernel_policies import linear_weights
from ._policy import Policy
from ._roster import Roster
from ._wrapper import Wrapper

_DEFAULT = AutoPolicy()


class ArmBandit(Roster, Wrapper):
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
        Numbers that describe each arm: in the order of `arms`, or in a data frame
        indexed by arm. Arms then learn from those that are like them. The policy's row
        is the context beside them; `LinUCB` gets their products too.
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
        features = self._all_arms().features
        return Problem(n_features, lambda: self._stream().seed, True, features)

    def _adjustments(self) -> dict[str, Any]:
        settings = self._policy()._adjustments()
        if self.arm_features is None:
            return settings
        return settings | {"arm_features": self._all_arms().features}

    def _given_seed(self) -> Seed:
        return wrapper_seed(self.random_state, self.policy)

    def _forget(self) -> None:
        super()._forget()
        self.__dict__.pop("_steps", None)

    def _rows(self, X: Data, *, reset: bool = False, learns: bool = False) -> Array:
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
            return np.ones((as_table(X).shape[0], 1))
        if not (steps := vars(self).get("_steps") or unwrap(self.policy)[0]):
            return super()._rows(X, reset=reset, learns=learns)
        X = transform(steps, wrapped_input(self, X))
        return check_matrix(X, allow_nan=self._policy()._allows_nan())

    def _training_rows(self, X: Data, *, is_batch: bool = True) -> Array:
        if "_steps" in vars(self):
            return self._rows(X)
        if type(X) is NoContext or not (steps := unwrap(self.policy)[0]):
            return super()._training_rows(X)
        self._check_input(X, reset=True)
        self._steps, X = fit_missing(copy.deepcopy(steps), X, None, is_batch=is_batch)
        return check_matrix(X, allow_nan=self._policy()._allows_nan())

    def _weights(self) -> Array:
        self._fitted()
        weights = linear_weights(self._current(self.n_features_in_), self._arms.offered)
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
        keys, times = log.keys, log.times
        if log.n_slots is not None:
            places, rounds, slots = log.seen()
            X, weights, rewards = X[rounds], weights[rounds], rewards[places]
            actions = [actions[place] for place in places]
            keys, times = (v if v is None else v[rounds] for v in (keys, times))
            if not (weights.any() or self.__sklearn_is_fitted__()):
                raise ValueError(NOTHING_SEEN)
        actions = list(compress(actions, weights.tolist()))
        self._arms = arms = self._arms_for(actions, complete=complete)
        numbers = known = arms.number(actions)
        if len(known) < len(X):
            numbers = np.zeros(len(X), dtype=np.intp)
            numbers[weights > 0] = known
        return Feedback(
            X, numbers, rewards, weights, complete, None, slots, keys, times
        )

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
            there can be no `keys`, and no `top_k`.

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
        if keys is not None:
            check_aligned(X=X, keys=keys)
            keys = check_labels(keys, "keys")
            n_rounds = len(keys) if X is None and n_rounds == 1 else n_rounds
        arms, learner, actions = self._offer(X, available, n_rounds)
        if keys is not None:
            names = dict(zip(arms.offered, arms.on_offer, strict=True))
            keys = self._keys(keys, actions.n_rounds, names)
        if limits is None:
            columns, chances = learner.choose(actions, top_k, keys)
            columns %= len(arms.offered)
            if top_k is None:
                columns, chances = columns[:, 0], chances[:, 0]
        else:
            bounds = Bounds.of(limits, arms.on_offer, arms.number, actions.n_rounds)
            columns, proba = learner.allocate(actions, bounds)
            chances = proba[range(len(proba)), columns]
        labels = arms.columns[columns]
        return (labels, chances) if return_proba else labels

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
        _, learner, actions = self._offer(X, available, n_rounds)
        return learner.distribution(actions)[0]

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
        return self._bounds(self._rows(X), arms, len(arms))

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
        arms, rows, mask = self._contest(X, available)
        model, wanted = self._current(rows.shape[1]), np.flatnonzero(mask.any(axis=0))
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
        arms, rows = self._on_offer().offered, self._rows(X)
        n_samples = check_integer(n_samples, "n_samples")
        check_dense_size(
            (4 * len(rows) + n_samples * len(arms), len(rows)), "the draws"
        )
        rng = substream(as_seed(random_state), "samples")
        return self._current(rows.shape[1]).sample(rows, arms, rng, n_samples)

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
        arms, rows, mask = self._contest(X, available)
        model, proba = self._current(rows.shape[1]), np.empty(mask.shape)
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

    def _offer(
        self, X: Data, available: Data, n_rounds: int
    ) -> tuple[Arms, Learner, Actions]:
        if X is None:
            X = NoContext.of(check_integer(n_rounds, "n_rounds"))
        elif n_rounds != 1:
            raise ValueError("n_rounds is for X=None; each row of X is a round.")
        arms, rows = self._on_offer(), self._rows(X)
        index = np.arange(len(rows) * len(arms.offered)).reshape(len(rows), -1)
        group = Group(slice(None), index, read_available(arms, available, len(rows), X))
        if type(X) is NoContext:
            rows, group.index = rows[:1], index % len(arms.offered)
        return arms, self._learner(rows.shape[1]), Actions(rows, arms.offered, [group])

    def _contest(self, X: Data, available: Data) -> tuple[Arms, Array, Array]:
        """Return the arms of a fitted bandit, the rows, and who competes at each."""
        self._fitted()
        arms, rows = self._on_offer(), self._rows(X)
        if (mask := read_available(arms, available, len(rows), X)) is None:
            mask = np.ones((len(rows), len(arms.offered)), dtype=bool)
        check_choice(int(mask.sum(axis=1).min()), None)
        return arms, rows, mask
