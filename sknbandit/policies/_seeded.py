"""An estimator's stream of choices, and what copies of it draw."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any, Self

from sklearn.base import BaseEstimator

from .._utils.keys import Keys
from .._utils.random import Stream, integer_or_none
from .._utils.stored import Stored
from .._utils.typing import Array, Data, Seed


class Seeded(Stored, BaseEstimator):
    """Holds a random stream, beside a model that never changes."""

    random_state: Seed
    _model: Any
    _random: Stream

    def _given_seed(self) -> Seed:
        return self.random_state

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        given, stream = self._given_seed(), vars(self).get("_random")
        if stream is not None:
            self._random = stream.reopened(given)
        elif given is None and self.__sklearn_is_fitted__():
            self.reseed()

    def __copy__(self) -> Self:
        return self._twin(lambda state: state)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self._twin(lambda state: copy.deepcopy(state, memo))

    def _twin(self, duplicate: Callable[[Any], Any]) -> Self:
        """Copy all but the model, which never changes and so can be shared."""
        shell, twin = object.__new__(type(self)), object.__new__(type(self))
        shell.__dict__.update(vars(self))
        if (model := shell.__dict__.pop("_model", None)) is not None:
            twin._model = model
        twin.__setstate__(duplicate(shell.__getstate__()))
        return twin

    def reseed(self, random_state: Seed = None) -> Self:
        """Start a new stream of choices. Nothing learned changes, nor any parameter.

        A model with no seed does this by itself when it is loaded, unpickled, copied
        or forked. A seeded one resumes its stream, so its copies all choose alike
        until this is called. `fit` returns to the parameter `random_state`.

        Parameters
        ----------
        random_state : int, RandomState instance or None, default=None
            The stream's seed; by default one from the operating system.

        Returns
        -------
        self : object
            The estimator.
        """
        before = vars(self).get("_random")
        self._random = Stream.renewed(self._given_seed(), random_state, before)
        return self

    def _stream(self) -> Stream:
        """Return the random stream, which starts again when the seed is changed."""
        given = self._given_seed()
        stream = vars(self).get("_random")
        if stream is None:  # of two threads that get here, one wins
            return self.__dict__.setdefault("_random", Stream.start(given))
        if not stream.follows(given):
            stream = self._random = Stream.renewed(given, given)
        return stream

    def _uniforms(self, shape: tuple[int, ...]) -> Array:
        return self._stream().uniforms(shape)

    def _keys(self, keys: Data, n_rounds: int, names: dict[int, Any]) -> Keys:
        return Keys.of(keys, n_rounds, names, integer_or_none(self._given_seed()))
