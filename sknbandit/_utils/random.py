"""Seeds, and the random stream of an estimator's choices.

The functions tell which part of an estimator a seed belongs to. A `Stream` draws from
that seed, and no two processes share its numbers.
"""

from __future__ import annotations

import copy
import os
import pickle
import secrets
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, TypeVar

import numpy as np
from sklearn.utils import check_random_state

from .forks import after_fork
from .parameters import check_integer
from .pipelines import unwrap
from .typing import Array, Seed

T = TypeVar("T")


def as_seed(random_state: Seed) -> int:
    """Return an integer as it is, and draw one from anything else.

    None draws from numpy's global generator, as it does in sklearn.
    """
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return int(check_random_state(random_state).randint(2**31))
    return check_integer(random_state, "random_state", low=0)


def substream(seed: int, purpose: str) -> np.random.Generator:
    """Return a generator that is independent of those for other purposes.

    Users give one seed to a policy, an environment and a scorer alike; their draws
    must not be the same numbers.
    """
    return np.random.Generator(np.random.PCG64([seed, *purpose.encode()]))


def integer_or_none(random_state: Seed) -> int | None:
    """Check `random_state`, and return it if it is an integer."""
    generators = np.random.RandomState, np.random.Generator
    if random_state is None or isinstance(random_state, generators):
        return None
    return check_integer(random_state, "random_state", low=0)


def wrapper_seed(random_state: Seed, policy: Any) -> Seed:
    """Return a wrapper's own seed, or else that of its policy."""
    if random_state is None:
        last = unwrap(policy)[1]
        if hasattr(last, "_given_seed"):
            return last._given_seed()
        return getattr(last, "random_state", None)
    return random_state


def seeded_copy(estimator: T, seed: int) -> T:
    """Copy an estimator with all that it has learned, and seed what has no seed."""
    twin: Any = copy.deepcopy(estimator)
    if names := unseeded(twin):
        twin.set_params(**dict.fromkeys(names, seed))
    if hasattr(last := unwrap(twin)[1], "_return_to_seed"):
        last._return_to_seed()
    return twin


def unseeded(estimator: Any) -> list[str]:
    """Return the outermost `random_state` parameters that are None.

    An estimator that has one seeds its own parts, and a wrapper that has none takes
    the seed of its policy.
    """
    params = estimator.get_params() if hasattr(estimator, "get_params") else {}
    owners = [
        name.removesuffix("random_state")
        for name in params
        if name.rpartition("__")[2] == "random_state"
    ]

    def policy_of(owner: str) -> Any:
        inner = params.get(f"{owner}estimator")
        return inner if hasattr(inner, "select") else params.get(f"{owner}policy")

    return [
        f"{owner}random_state"
        for owner in owners
        if wrapper_seed(params[f"{owner}random_state"], policy_of(owner)) is None
        and not any(owner.startswith(other) for other in owners if other != owner)
    ]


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
