"""The base class of policies and `ArmBandit`, which holds their state."""

from __future__ import annotations

import copy
import operator
import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from tqdm.auto import tqdm

from .._learner import Choices, Learner
from .._utils.mixins import CheckedSubclasses, Stored
from .._utils.random import Stream, Unstarted, integer_or_none
from .._utils.typing import Array, Data, Seed
from ..data import (
    Keys,
    RoundBatch,
    Schema,
    check_aligned,
    check_scaled,
    check_weights,
    read_table,
    schema_of,
    sparse_width,
)
from ..evaluation._fingerprint import Fingerprint, update_fingerprint
from ..evaluation._lookahead import LookAhead
from ..evaluation._play import Episode
from ..models import Feedback, Model
from ..rules._ucb import bonus_of
from ._snapshot import check_unchanged

# The attributes that `fit` drops.
_LEARNED = "_model _fitted_with _random _decisions _seen _surplus _schema _steps"


class Problem(NamedTuple):
    """What a policy needs to know to make its model: the shape of the task."""

    n_features: int
    seed: Callable[[], int]
    has_arms: bool = False
    arm_features: Array | None = None


class BaseBandit(CheckedSubclasses, Stored, BaseEstimator):
    """An estimator that reads tables, learns from rewards, and makes random choices.

    Its state is the schema of its input, an immutable model, and a random stream.
    `_policy` gives the parameters that turn these into a `Learner`.
    """

    # The latest learner, with the attributes that it was made from. As a slot, it is
    # not copied or stored, and sklearn does not take it for a change of state.
    __slots__ = ("_cache",)
    _cache: tuple[list[Any], Learner | None]

    random_state: Seed
    _schema: Schema
    _model: Model
    _random: Stream | Unstarted
    _fitted_with: dict[str, Any]
    _seen: Fingerprint
    _surplus = 0.0  # see `Learner`

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.required = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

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

    def _column_types(self) -> dict[Any, str | None]:
        self._fitted()
        if "_steps" in vars(self):
            raise AttributeError(
                "Its transformers read the columns, and not the bandit."
            )
        return schema_of(self).column_types(self.n_features_in_)

    # From the parameters to a learner

    def _policy(self) -> Any:
        """Return the `BasePolicy` whose parameters apply."""
        return self

    def _problem(self, n_features: int) -> Problem:
        return Problem(n_features, lambda: self._stream().seed)

    def _adjustments(self) -> dict[str, Any]:
        """Return the settings of the model that may change between calls."""
        return {}

    def _rows(self, X: Data, *, learns: bool = False) -> tuple[Array, Schema | None]:
        """Return a table as the model's rows, and the schema by which it was read."""
        schema = vars(self).get("_schema")
        reset = learns and not self.__sklearn_is_fitted__()
        if schema and not reset and schema.is_ready(X, self.n_features_in_):
            return X, schema
        return read_table(
            self, X, self._policy()._accepts(), reset=reset, learns=learns
        )

    def _learner(
        self, n_features: int, model: Model | None, schema: Schema | None
    ) -> Learner:
        """Return the learner of a model, or of the prior if the model is None."""
        key = [model, schema, *_attribute_values(self)]
        old_key, learner = getattr(self, "_cache", ([], None))
        if (
            learner
            and len(key) == len(old_key)
            and all(map(operator.is_, key, old_key))
        ):
            return learner
        policy, settings = self._policy(), self._adjustments()
        if schema is not None and schema.columns:
            settings = settings | {"table": schema, "encoding": schema.encoding}
        current = policy._prior(self._problem(n_features)) if model is None else model
        learner = policy._make_learner(self, current.adjusted(settings))
        if model is not None:
            self._cache = key, learner
        return learner

    # Learning

    def _forget(self) -> None:
        """Return to the state of a new instance."""
        for name in _LEARNED.split():
            self.__dict__.pop(name, None)

    def _training_rows(self, X: Data, *, is_batch: bool = True) -> Array:
        """Return the rows of a table that is to be learned, and keep its schema."""
        if width := sparse_width(X):  # refuse it before it is made dense
            learner = self._learner(width, vars(self).get("_model"), None)
            learner.model.check_room({0: 1}, width)
        rows, schema = self._rows(X, learns=True)
        if schema is not None:
            self._schema = schema
        return rows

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
        state = vars(self).get("_model"), vars(self).get("_schema")
        learner = self._learner(feedback.X.shape[1], *state)
        self._cache = [], None  # so that it does not keep the old model alive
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

    # Choosing and predicting

    def _choose(
        self, learner: Learner, batch: RoundBatch, top_k: int | None
    ) -> Choices:
        choices = learner.choose(batch, top_k, self._uniforms)
        if choices.levels is not None:
            rows, columns = np.divmod(choices.actions.ravel(), len(batch.arms))
            arms = np.take(batch.arms, columns)
            learner.remember(batch.X[rows], arms, choices.levels.ravel())
        return choices

    def _look_ahead(self, episode: Episode, arms: list[int]) -> LookAhead | None:
        """Return the fast player of an episode; None for slates and Sup policies."""
        if not self._is_plain:
            return None
        self._check_settings()
        X = self._training_rows(episode.table, is_batch=False)
        state = vars(self).get("_model"), vars(self).get("_schema")
        learner = self._learner(X.shape[1], *state)
        if type(learner) is not Learner or episode.top_k is not None:
            return None
        n_rewards = np.isfinite(episode.rewards).mean(axis=1).sum()
        # Even if all arms are played equally often:
        learner.model.check_room(dict.fromkeys(arms, n_rewards / len(arms)), X.shape[1])
        uniforms = self._stream().uniforms
        return LookAhead(replace(learner), uniforms, self._learn, episode, X, arms)

    def _bounds(self, X: Data, arms: list[int], n_arms: int | None) -> Array:
        """Return the upper confidence bounds, in a round of `n_arms` or of all rows."""
        X, learner = read_rows(self, X)
        mean, std = learner.model.predict(X, arms)
        beta = getattr(learner.rule, "beta", 0.0) if std is not None else 0.0
        belief = learner.belief(mean, std, np.ones((len(X), n_arms or len(X)), bool))
        return mean + bonus_of(belief, beta)

    def _predict(self, X: Data, arms: list[int], return_std: bool) -> Any:
        """Return the mean, and if asked the std, of each arm at each row."""
        self._fitted()
        X, learner = read_rows(self, X)
        if not return_std:
            return learner.model.mean(X, arms)
        mean, std = learner.model.predict(X, arms)
        if std is None:
            raise ValueError(
                "The estimator has no std. Leave out return_std, or use a forest or "
                "an estimator whose predict takes it."
            )
        return mean, std

    # The random stream, and what copies of the estimator draw

    def reseed(self, random_state: Seed = None) -> Self:
        """Start a new stream of choices. Nothing learned changes, nor any parameter.

        Every model does this by itself when it is opened by `load`, or forked. One
        with no seed also does when it is unpickled or copied, whereas the pickles and
        copies of a seeded one all choose alike until this is called. `fit` returns to
        the parameter `random_state`.

        Parameters
        ----------
        random_state : int, RandomState instance or None, default=None
            The stream's seed; by default one from the operating system.

        Returns
        -------
        self : object
            The estimator.
        """
        given, before = self._given_seed(), vars(self).get("_random")
        stream = Stream.of(given, random_state)
        if isinstance(before, Stream) or (random_state is None and given is not None):
            stream.seed = self._stream().seed  # a network keeps its initial weights
        self._random = stream
        return self

    def _given_seed(self) -> Seed:
        return self.random_state

    def _stream(self) -> Stream:
        """Return the random stream, which starts again when the seed is changed."""
        given, stream = self._given_seed(), vars(self).get("_random")
        stream = stream or self.__dict__.setdefault("_random", Unstarted())
        if isinstance(stream, Unstarted):
            stream = self._random = stream.start(given)
        if not stream.follows(given):  # it is the seed of a policy inside that changed
            process = stream.process or os.getpid()
            stream = self._random = Unstarted(process).start(given)
        return stream

    def _uniforms(self, shape: tuple[int, ...]) -> Array:
        return self._stream().uniforms(shape)

    def _keys(self, keys: Data, n_rounds: int, actions: Array) -> Keys:
        return Keys.of(keys, n_rounds, actions, integer_or_none(self._given_seed()))

    def _keep_stream(self, keep: bool) -> None:
        """Set whether the next draw continues the stream, or starts a new one."""
        self._random.process = os.getpid() if keep else None

    def _return_to_seed(self) -> None:
        """Make a copy's choices repeatable, even if it was loaded or forked."""
        if vars(self).get("_random", Unstarted()).process is None:
            self._random = Unstarted()

    def __setattr__(self, name: str, value: Any) -> None:
        """Record the process that sets a seed or a model, so that a fork is noticed."""
        super().__setattr__(name, value)
        if name == "random_state":
            stream = vars(self).get("_random")
            if not (isinstance(stream, Stream) and stream.follows(self._given_seed())):
                self._random = Unstarted()
        elif name == "_model" and "_random" not in vars(self):
            self.__dict__.setdefault("_random", Unstarted())

    def __getstate__(self) -> dict[str, Any]:
        if vars(self).get("_random", Unstarted()).process != os.getpid():
            self._stream().here()  # a copy must not return to the stream that it left
        return super().__getstate__()

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        given, stream = self._given_seed(), vars(self).get("_random")
        if isinstance(stream, Stream) and stream.given == integer_or_none(given):
            stream.source, is_exact = given, stream.seeded
        else:
            is_exact = given is not None or not self.__sklearn_is_fitted__()
            self._random = Unstarted()
        self._keep_stream(is_exact)

    def __copy__(self) -> Self:
        return self._twin(lambda state: state)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self._twin(lambda state: copy.deepcopy(state, memo))

    def _twin(self, duplicate: Callable[[Any], Any]) -> Self:
        """Copy all but the model, which never changes and so can be shared."""
        shell, twin = object.__new__(type(self)), object.__new__(type(self))
        shell.__dict__.update(vars(self))
        if (model := shell.__dict__.pop("_model", None)) is not None:
            twin.__dict__["_model"] = model
        twin.__setstate__(duplicate(shell.__getstate__()))
        return twin


def read_rows(bandit: BaseBandit, X: Data) -> tuple[Array, Learner]:
    """Return a table as the rows of a bandit's model, and its learner for them."""
    # Another thread may be learning, so this reads by a snapshot of the attributes. The
    # writer replaces the schema first, so that is never older than the model.
    frozen: BaseBandit = object.__new__(type(bandit))
    (state := frozen.__dict__).update(vars(bandit))
    if (model := state.get("_model")) is None and "_steps" not in state:
        for name in ("_schema", "n_features_in_", "feature_names_in_"):
            state.pop(name, None)  # a first table may be half recorded
    rows, schema = frozen._rows(X)
    return rows, bandit._learner(rows.shape[1], model, schema)


def _attribute_values(estimator: Any) -> list[Any]:
    """Return what a learner may depend on, in an estimator and the policy inside it."""
    while isinstance(estimator, Pipeline):
        estimator = estimator.steps[-1][1]
    attributes = getattr(estimator, "__dict__", {}).copy()  # a writer may add one
    inner = attributes.get("policy", attributes.get("estimator"))
    values = [type(estimator), *(v for k, v in attributes.items() if k != "_random")]
    return values if inner is None else values + _attribute_values(inner)
