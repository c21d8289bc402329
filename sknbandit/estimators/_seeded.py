"""An estimator's stream of choices, and what copies of it draw."""

from __future__ import annotations

import copy
import os
from collections.abc import Callable
from typing import Any, Self

from sklearn.base import BaseEstimator

from .._utils.random import integer_or_none
from .._utils.stored import Stored
from .._utils.streams import Stream, Unstarted
from .._utils.typing import Array, Data, Seed
from ..data._keys import Keys


class Seeded(Stored, BaseEstimator):
    """Holds a random stream, beside a model that never changes."""

    random_state: Seed
    _model: Any
    _random: Stream | Unstarted

    def _given_seed(self) -> Seed:
        return self.random_state

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

    def __setattr__(self, name: str, value: Any) -> None:
        """Note the process in which a seed is given, or in which `fit` starts again."""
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

    def _keep_stream(self, keep: bool) -> None:
        """Say whether the next draw goes on with the stream, or starts a new one."""
        self._random.process = os.getpid() if keep else None

    def _return_to_seed(self) -> None:
        """Make a copy's choices repeatable, even if it was loaded or forked."""
        if vars(self).get("_random", Unstarted()).process is None:
            self._random = Unstarted()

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

    def _keys(self, keys: Data, n_rounds: int, names: dict[int, Any]) -> Keys:
        return Keys.of(keys, n_rounds, names, integer_or_none(self._given_seed()))
