"""Seeds, and which part of an estimator they belong to."""

from __future__ import annotations

import copy
from typing import Any, TypeVar

import numpy as np
from sklearn.utils import check_random_state

from .parameters import check_integer
from .pipelines import unwrap
from .typing import Seed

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
