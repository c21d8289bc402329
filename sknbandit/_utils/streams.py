"""The random numbers of an estimator's choices, which no two processes share."""

from __future__ import annotations

import os
import pickle
import secrets
from dataclasses import dataclass, field
from numbers import Integral

import numpy as np

from .forks import after_fork
from .random import as_seed, integer_or_none, substream
from .typing import Array, Seed


def _global_state() -> bytes | None:
    """Return that of numpy's generator, or None while it is locked. It never waits."""
    generator = np.random.get_bit_generator()  # type: ignore[attr-defined]
    if not generator.lock.acquire(blocking=False):
        return None  # for good, in a process that was forked during a draw
    generator.lock.release()
    return pickle.dumps(generator.state)


# In a forked process, the state of numpy's generator that all its siblings have too.
_inherited: list[bytes | None] = []
after_fork(lambda: _inherited.append(_global_state()))


@dataclass
class Stream:
    """An estimator's source of chance.

    Copies of a stream draw the same numbers. That is what a study asks for, but it
    would make a server's choices defy their propensities. So a stream goes on only in
    its own `process`; anywhere else it starts anew, and is no longer `seeded`.
    """

    given: int | None  # the estimator's random_state, if that was an integer
    seed: int  # for the weights of a network
    seeded: bool  # whether a copy goes on with it
    generator: np.random.Generator
    source: Seed = None  # the estimator's random_state itself
    process: int | None = field(default_factory=os.getpid)

    @classmethod
    def of(cls, source: Seed, seed: Seed) -> Stream:
        """Return a stream from `seed`, for an estimator whose parameter is `source`."""
        number = secrets.randbits(31) if seed is None else as_seed(seed)
        generator = substream(number, "choices")
        process = None if seed is None else os.getpid()
        return cls(integer_or_none(source), number, True, generator, source, process)

    def follows(self, source: Seed) -> bool:
        """Tell whether this is the random_state that the stream was started under."""
        if source is self.source:
            return True
        return isinstance(source, Integral) and source == self.given

    def here(self) -> np.random.Generator:
        """Return the generator, which is a new one if it came from elsewhere."""
        if self.process != os.getpid():
            self.generator, self.seeded = np.random.default_rng(), False
            self.process = os.getpid()
        return self.generator

    def uniforms(self, shape: tuple[int, ...]) -> Array:
        return self.here().random(shape)


@dataclass
class Unstarted:
    """Stands for a stream until its first draw, so that a fork is noticed even then."""

    process: int | None = field(default_factory=os.getpid)

    def start(self, source: Seed) -> Stream:
        """Return the stream; with no seed, ``np.random.seed`` sets it."""
        is_here, seed = self.process == os.getpid(), source
        is_shared = _inherited and _global_state() in (None, *_inherited)
        if source is None and is_here and not is_shared:
            seed = as_seed(None)
        stream = Stream.of(source, seed)
        stream.seeded = source is not None
        stream.process = stream.process if is_here else None
        return vars(self).setdefault("stream", stream)  # of two threads, one wins
