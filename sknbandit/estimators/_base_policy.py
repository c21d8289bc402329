"""The base classes of the policies, with the public methods that all of them have."""

from __future__ import annotations

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import RegressorMixin

from .._learner import Learner, pick
from .._utils.atomic import atomic
from .._utils.parameters import check_integer, check_number
from .._utils.typing import Array, Data
from ..data import Accepts, check_aligned, check_vector, read_candidates
from ..data._keys import hash_actions
from ..data._rounds import round_keys
from ..data._slates import NOTHING_SEEN, SlotRewards
from ..evaluation._logged import chosen_rows
from ..evaluation._online import OnlineScorer
from ..evaluation._play import Episode, Player
from ..models import ArmFeatureModel, Feedback, Model, check_rewards, paired_width
from ..rules import UCB
from ..rules._belief import Rule
from ..rules._ucb import check_beta
from ._base import BaseBandit, Problem, read_rows
from ._snapshot import parameter_names, snapshot


class BasePolicy(RegressorMixin, BaseBandit):
    """A regressor from an action's row to its reward, which also chooses actions.

    A subclass gives `_make_model` and, unless it is UCB, `_make_rule`. They read the
    parameters alone, so that an `ArmBandit` can call them too.
    """

    beta: Any
    delta: float
    epsilon: float

    __metadata_request__predict: ClassVar = {"return_std": True}
    #: The parameters that may change between calls of `partial_fit`.
    _adjustable = frozenset({"beta", "delta", "epsilon", "random_state"})
    #: Whether the model needs the products of the context and an arm's features.
    _crosses = False

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        # On sklearn's test data one feature matters, which shifts hide; and a Sup
        # policy is still choosing at random.
        tags.regressor_tags.poor_score = hasattr(self, "pool_size") or hasattr(
            self, "horizon"
        )
        return tags

    def _make_model(self, problem: Problem) -> Model:
        """Check the parameters of the model, and return it without data."""
        raise NotImplementedError

    def _make_rule(self) -> Rule:
        return UCB(check_beta(self.beta, self.delta))

    def _prior(self, problem: Problem) -> Model:
        if (features := problem.arm_features) is None:
            return self._make_model(problem)
        width = paired_width(
            problem.n_features, features.shape[1], crossed=self._crosses
        )
        return ArmFeatureModel(
            self._make_model(Problem(width, problem.seed)), features, self._crosses
        )

    def _make_learner(self, owner: BaseBandit, model: Model) -> Learner:
        rule, epsilon = self._make_rule(), self._epsilon()
        return Learner(model, rule, epsilon, owner._surplus)

    def _epsilon(self) -> float:
        return check_number(self.epsilon, "epsilon", high=1.0)

    def _check_rewards(self, y: Array) -> None:
        """Raise for rewards that the model could never learn."""
        check_rewards(y)

    def _accepts(self) -> Accepts:
        return Accepts()

    def _needs_scaling(self) -> bool:
        """Tell whether the columns reach the model in the units that they have."""
        given = vars(self)
        is_ours = given.get("kernel") is None and given.get("network") is None
        return is_ours and np.array_equal(given.get("length_scale", 1), 1)

    def _settings(self) -> dict[str, Any]:
        """Return a snapshot of the parameters that the model depends on."""
        settings = {"policy": type(self).__name__}
        kind: Any = type(self)
        for name in parameter_names(kind):
            if name not in self._adjustable:
                settings[name] = snapshot(getattr(self, name, None))
        return settings

    def _player(self, episode: Episode) -> Player | None:
        return self._look_ahead(episode, [0])

    @atomic
    def fit(
        self, X: Data, y: Data, sample_weight: Data = None, *, progress: bool = False
    ) -> Self:
        """Forget everything, and learn the rewards of some actions.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The row of each action that was taken. With a log, the candidates, of
            shape (n_rounds, n_arms, n_features).
        y : array-like or log of shape (n_samples,)
            Its reward, or a log.
        sample_weight : array-like of shape (n_samples,), default=None
            Each reward is the mean of that many: a weight of 2 halves its variance.
        progress : bool, default=False
            Whether to show a progress bar over the rows. A network's training comes
            after it. An interrupt leaves the old model.

        Returns
        -------
        self : object
            The fitted policy.
        """
        self._forget()
        return self._add(X, y, sample_weight, complete=True, progress=progress)

    @atomic
    def partial_fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Learn the rewards of some more actions.

        They may come in any batches, late, or never. A call that raises changes
        nothing.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The row of each action that was taken. With a log, the candidates, of
            shape (n_rounds, n_arms, n_features).
        y : array-like or log of shape (n_samples,)
            Its reward, or a log.
        sample_weight : array-like of shape (n_samples,), default=None
            Each reward is the mean of that many: a weight of 2 halves its variance.

        Returns
        -------
        self : object
            The updated policy.
        """
        return self._add(X, y, sample_weight, complete=False)

    def _feedback(
        self, X: Data, y: Data, sample_weight: Data, complete: bool
    ) -> Feedback | None:
        X, y, sample_weight = chosen_rows(X, y, sample_weight)
        logged = vars(y) if type(y) is SlotRewards else {}
        slots = logged.get("slots")
        if slots is not None and not len(slots):
            if self.__sklearn_is_fitted__():
                return None
            raise ValueError(NOTHING_SEEN)
        X = self._training_rows(X)
        y = check_vector(y, "y", len(X))
        weights = self._training_weights(sample_weight, len(X))
        return Feedback(X, np.zeros(len(X), np.intp), y, weights, complete, **logged)

    def predict(self, X: Data, return_std: bool = False) -> Array | tuple[Array, Array]:
        """Predict the reward of each row.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Actions.
        return_std : bool, default=False
            Whether to return the uncertainty too.

        Returns
        -------
        mean : ndarray of shape (n_samples,)
            The expected reward.
        std : ndarray of shape (n_samples,)
            The standard deviation of that expectation, without the noise. Only
            with `return_std`.
        """
        result = self._predict(X, [0], return_std)
        return (result[0][:, 0], result[1][:, 0]) if return_std else result[:, 0]

    def acquisition(self, X: Data, *, n_arms: int | None = None) -> Array:
        """Return the upper confidence bound, ``mean + sqrt(beta) * std``.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Actions.
        n_arms : int, default=None
            The number of actions in a round, for a `beta` that depends on it. By
            default the rows of `X` are one round.

        Returns
        -------
        bounds : ndarray of shape (n_samples,)
            In the rewards' unit; those of the prior before any data.
        """
        n_arms = None if n_arms is None else check_integer(n_arms, "n_arms")
        return self._bounds(X, [0], n_arms)[:, 0]

    def select(
        self,
        Z: Data,
        *,
        rounds: Data = None,
        available: Data = None,
        top_k: int | None = None,
        return_proba: bool = False,
        keys: Data = None,
    ) -> Any:
        """Choose among candidates. This works before any data.

        Ties are broken at random. Nothing is learned until `partial_fit`.

        Parameters
        ----------
        Z : array-like of shape (n_arms, n_features) or \
                (n_rounds, n_arms, n_features)
            A row for each candidate of one round, or of several.
        rounds : array-like of shape (n_rows,), default=None
            An id for each row of a two-dimensional `Z`, which then holds rounds of
            any size. Results are in the order in which the ids first appear.
        available : array-like of bool, default=None
            Which candidates may be chosen: the shape of `Z` less its last axis, or
            (n_arms,) for all rounds alike.
        top_k : int, default=None
            Choose so many different candidates in each round, the best first. The
            results get a last axis of this length.
        return_proba : bool, default=False
            Whether to return the probability of each choice too.
        keys : array-like of shape (n_rounds,), default=None
            An integer or a string for each round, such as the user's id. The draw then
            depends on it and on `random_state` alone, which must be an integer. So a
            user keeps their choice for as long as its probabilities stand.
            Candidates are known by their place in the round.

        Returns
        -------
        choice : int or ndarray of shape (n_rounds,)
            The index of the candidate in its round or, with `rounds`, the position
            of its row in `Z`.
        proba : float or ndarray of shape (n_rounds,)
            Its probability; with `top_k`, given the earlier slots. Only with
            `return_proba`.
        """
        batch = read_candidates(Z, rounds, available)
        batch.X, learner = read_rows(self, batch.X)
        if keys is not None:
            check_aligned(Z=Z, keys=keys)
            size = max(group.index.shape[1] for group in batch.groups)
            places = dict(enumerate(range(size)))
            hashes = hash_actions(places)
            batch.keys = self._keys(round_keys(keys, batch), batch.n_rounds, hashes)
        choices, chances, _ = self._choose(learner, batch, top_k)
        if rounds is None:
            choices %= batch.shape[-1]
        where = 0 if batch.is_single else slice(None), slice(None) if top_k else 0
        choice, chance = choices[where], chances[where]
        if not np.ndim(choice):
            return (int(choice), float(chance)) if return_proba else int(choice)
        return (choice, chance) if return_proba else choice

    def select_proba(
        self, Z: Data, *, rounds: Data = None, available: Data = None
    ) -> Array:
        """Return the distribution that `select` draws from.

        Parameters
        ----------
        Z : array-like of shape (n_arms, n_features) or \
                (n_rounds, n_arms, n_features)
            A row for each candidate of one round, or of several.
        rounds : array-like of shape (n_rows,), default=None
            An id for each row of a two-dimensional `Z`, as in `select`.
        available : array-like of bool, default=None
            Which candidates may be chosen, as in `select`.

        Returns
        -------
        proba : ndarray of the shape of `Z` less its last axis
            The probability of each candidate within its round.
        """
        batch = read_candidates(Z, rounds, available)
        batch.X, learner = read_rows(self, batch.X)
        proba = np.empty(len(batch.X))
        for group, part in zip(batch.groups, learner.distribution(batch), strict=True):
            proba[group.index] = part
        return proba.reshape(batch.shape)

    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """Return the share of the attainable gain that the policy earns online.

        The rows are dealt into sets of 10 candidates, which a copy of the policy
        plays, learning as it goes. There are five dealings, the same for every
        model. Unlike R², which is ``scoring="r2"``, this depends on `beta`.
        Candidates with a log are replayed instead. See `online_scorer`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Actions.
        y : array-like of shape (n_samples,)
            Their rewards.
        sample_weight : array-like of shape (n_samples,), default=None
            A set counts by the mean weight of its rows; those of weight 0 are left
            out.

        Returns
        -------
        score : float
            0 for random choice, or if there is nothing to gain; 1 for always
            taking the best row.
        """
        return OnlineScorer()(self, X, y, sample_weight)


class BatchPolicy(BasePolicy):
    """A policy that can choose a batch, as its std does not depend on the rewards."""

    def select_batch(self, Z: Data, size: int) -> Array:
        """Choose distinct candidates to try side by side. This works before any data.

        Each has the highest upper confidence bound if the earlier ones are taken to
        have been observed: their means stay, and the std near them shrinks (GP-BUCB;
        Desautels et al. 2014). So the batch spreads, where `top_k` would take the
        neighbours of one best point. Whatever the policy's rule and `epsilon`, only
        ties are left to chance; before any data, `AutoPolicy` has nothing but ties.

        Parameters
        ----------
        Z : array-like of shape (n_candidates, n_features)
            A row for each candidate.
        size : int
            How many to choose.

        Returns
        -------
        choices : ndarray of shape (size,)
            Their positions in `Z`, in the order in which they were chosen.
        """
        (X, learner), size = read_rows(self, Z), check_integer(size, "size")
        if size > len(X):
            raise ValueError(f"size={size}, but there are only {len(X)} candidates.")
        is_left = np.ones((1, len(X)), dtype=bool)
        model, rule = learner.model, UCB(learner.rule.beta)  # type: ignore[attr-defined]
        mean, unit = model.mean(X, [0]).T, model.units[1]
        chosen: list[int] = []
        for uniform in self._uniforms((size, 1)):
            model = model.fantasise(X[chosen[-1:]])
            std = model.predict(X, [0])[1].T * (unit / model.units[1])
            proba = rule.probabilities(learner.belief(mean, std, is_left))
            chosen.append(pick(proba, uniform).item())
            is_left[0, chosen[-1]] = False
        return np.array(chosen, dtype=np.intp)
