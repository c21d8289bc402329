"""Seeds and random streams."""

from __future__ import annotations

import copy
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from sklearn.utils import check_random_state

from ._steps import unwrap
from ._typing import Seed
from ._validation import check_integer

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


@dataclass
class Stream:
    """An estimator's source of chance."""

    given: int | None  # its random_state, if that was an integer
    seed: int
    position: dict[str, Any] | None = None  # where a stored generator had got to

    def __post_init__(self) -> None:
        self.generator = substream(self.seed, "choices")
        if self.position is not None:
            self.generator.bit_generator.state = self.position

    def _stored(self) -> dict[str, Any]:
        return {"position": self.generator.bit_generator.state}

    @classmethod
    def start(cls, random_state: Seed) -> Stream:
        return cls(integer_or_none(random_state), as_seed(random_state))


def integer_or_none(random_state: Seed) -> int | None:
    """Check `random_state`, and return it if it is an integer."""
    generators = np.random.RandomState, np.random.Generator
    if random_state is None or isinstance(random_state, generators):
        return None
    return as_seed(random_state)


def wrapper_seed(random_state: Seed, policy: Any) -> Seed:
    """Return a wrapper's own seed, or else that of its policy."""
    if random_state is None:
        return getattr(unwrap(policy)[1], "random_state", None)
    return random_state


def seeded_copy(estimator: T, seed: int) -> T:
    """Copy an estimator with all that it has learned, and seed what has no seed."""
    twin: Any = copy.deepcopy(estimator)
    if names := unseeded(twin):
        twin.set_params(**dict.fromkeys(names, seed))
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
    return [
        f"{owner}random_state"
        for owner in owners
        if wrapper_seed(params[f"{owner}random_state"], params.get(f"{owner}policy"))
        is None
        and not any(owner.startswith(other) for other in owners if other != owner)
    ]
