"""What is on offer in some rounds, from the shapes in which it arrives."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._utils.parameters import check_integer
from .._utils.typing import Array, Data
from ._frames import check_aligned, is_frame
from ._labels import check_labels, label_array
from ._tables import as_python, as_table, check_length, is_dicts


@dataclass(slots=True)
class Group:
    """The rounds that have the same number of candidates."""

    rounds: Array | slice
    index: Array  # (n_rounds, n_candidates), positions in the table
    available: Array | None


@dataclass(slots=True)
class Actions:
    """Each pair of a row of `X` and one of `arms`, known by its place in that table.

    Candidates have a row each, and all belong to arm 0. With named arms, a round
    has one row.
    """

    X: Array
    arms: list[int]
    groups: list[Group]

    @property
    def n_rounds(self) -> int:
        return count_rounds(self.groups)

    @property
    def wanted(self) -> Array:
        """Whether each pair is available in some round."""
        wanted = np.zeros((len(self.X), len(self.arms)), dtype=bool)
        for group in self.groups:
            wanted.ravel()[group.index[group.available]] = True
        return wanted

    def count_slots(self, top_k: int | None) -> int:
        """Return how many actions are to be chosen, if every round has so many."""
        sizes = [
            g.index.shape[1] if g.available is None else int(g.available.sum(1).min())
            for g in self.groups
        ]
        return check_choice(min(sizes), top_k)


def check_choice(fewest: int, top_k: int | None) -> int:
    """Return the number of slots, if the smallest round can fill them."""
    n_slots = 1 if top_k is None else check_integer(top_k, "top_k")
    if not fewest:
        raise ValueError(
            "A round has no available arm. Offer at least one in every round."
        )
    if fewest < n_slots:
        raise ValueError(
            f"top_k={top_k}, but a round has only {fewest} available. Lower top_k."
        )
    return n_slots


@dataclass(slots=True)
class Candidates:
    """A table with a row for each candidate, and the rounds that they belong to."""

    table: Data
    shape: tuple[int, ...]  # that of the input, less its last axis
    groups: list[Group]
    is_long: bool

    @property
    def is_single(self) -> bool:
        """Whether there is one round, given without an axis for rounds."""
        return len(self.shape) == 1 and not self.is_long


def read_candidates(Z: Data, rounds: Data = None, available: Data = None) -> Candidates:
    """Sort out the arguments of `select`. The values in `Z` are left as they are."""
    if isinstance(Z, list | tuple) and any(map(is_frame, Z)):
        raise TypeError(
            "Z is a list of data frames. Concatenate them, and say which round each "
            "row belongs to with `rounds`."
        )
    table = as_table(Z, "Z")
    if rounds is not None or type(Z) is not np.ndarray:
        check_aligned(Z=Z, rounds=rounds, available=available)
    shape = table.shape if is_dicts(table) else table.shape[:-1]
    n_axes = len(shape) + 1
    if rounds is not None and n_axes != 2:
        raise ValueError(
            "With rounds, Z must be one table of shape (n_candidates, n_features); "
            f"got shape {table.shape}."
        )
    if n_axes not in (2, 3):
        raise ValueError(
            "Z must have shape (n_arms, n_features) or (n_rounds, n_arms, "
            f"n_features); got {table.shape}. Give each candidate a row."
        )
    if 0 in shape:
        raise ValueError("Z is empty: give each round at least one candidate.")
    if n_axes == 3:
        table = table.reshape(shape[0] * shape[1], -1)
    mask = None if available is None else check_mask(available, shape).ravel()
    layout: list[tuple[Array | slice, Array]]
    if rounds is None:
        layout = [(slice(None), np.arange(table.shape[0]).reshape(-1, shape[-1]))]
    else:
        layout = list(group_rounds(rounds, shape[0]))
    groups = [Group(r, i, None if mask is None else mask[i]) for r, i in layout]
    return Candidates(table, shape, groups, rounds is not None)


def round_keys(keys: Data, candidates: Candidates) -> list[Any]:
    """Return a key for each round. A long table may have them in a column."""
    if candidates.is_single and (isinstance(keys, str) or not hasattr(keys, "__len__")):
        keys = [keys]
    keys = check_labels(keys, "keys")
    if not (candidates.is_long and len(keys) == candidates.shape[0]):
        return keys
    given, found = label_array(keys), np.empty(count_rounds(candidates.groups), object)
    for group in candidates.groups:
        if (given[group.index] != given[group.index[:, :1]]).any():
            raise ValueError("keys differ within a round. Give its rows the same key.")
        found[group.rounds] = given[group.index[:, 0]]
    return found.tolist()


def count_rounds(groups: list[Group]) -> int:
    return sum([len(group.index) for group in groups])


def number_rounds(rounds: Data, n_rows: int) -> Array:
    """Number the ids of the rounds from 0, in order of first appearance."""
    if isinstance(rounds, str):
        raise TypeError(f"rounds must hold an id for each row: give table[{rounds!r}].")
    ids = check_labels(rounds, "rounds")
    check_length(ids, "rounds", n_rows)
    seen: dict[object, int] = {}
    return np.array([seen.setdefault(id_, len(seen)) for id_ in ids])


def group_rounds(rounds: Data, n_rows: int) -> list[tuple[Array, Array]]:
    """Return, for each size of round, those rounds and the positions of their rows."""
    numbers = number_rounds(rounds, n_rows)
    order, sizes = np.argsort(numbers, kind="stable"), np.bincount(numbers)
    starts = sizes.cumsum() - sizes
    layout = []
    for size in np.unique(sizes):
        members = np.flatnonzero(sizes == size)
        layout.append((members, order[starts[members, None] + np.arange(size)]))
    return layout


def check_mask(available: Data, shape: tuple[int, ...]) -> Array:
    """Return a boolean for each action; one row of them may serve every round."""
    is_table = type(available) is np.ndarray or is_frame(available)
    is_scalar = not hasattr(available, "__len__")
    mask = np.asarray(available if is_table or is_scalar else as_python(available))
    columns = mask.T if mask.ndim == 2 else [mask.ravel()]  # errors name the round
    if mask.dtype != bool and not all(
        {0, 1}.issuperset(check_labels(column, "available")) for column in columns
    ):
        raise TypeError(
            "available must hold True or False for each action, not their positions."
        )
    if mask.shape not in (shape, shape[-1:]):
        raise ValueError(
            f"available must have shape {shape}, a boolean for each action; "
            f"got shape {mask.shape}."
        )
    return np.broadcast_to(mask.astype(bool), shape)
