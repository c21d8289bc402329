"""A batch of rounds: the actions that compete in each, with their masks and keys."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._utils.parameters import check_integer
from .._utils.typing import Array, Data
from ._keys import Keys
from ._labels import check_labels, label_array
from ._masks import check_mask
from ._tables import as_table, check_aligned, check_length, is_dicts, is_frame


@dataclass(slots=True)
class Group:
    """The rounds of a batch that have the same number of actions."""

    rounds: Array | slice  # their positions in the batch
    index: Array  # (n_rounds, n_actions): the number of each action
    available: Array | None  # of the same shape; None if all are


@dataclass(slots=True)
class RoundBatch:
    """Rounds in each of which one action, or one slate, is to be chosen.

    An action is a pair of a row of `X` and one of `arms`, and its number is
    ``row * len(arms) + column``. With named arms, a round has one row, its context.
    With candidates, a round has a row for each, and `arms` is ``[0]``.
    """

    X: Data  # a float matrix by the time that a learner gets it
    arms: list[int]
    groups: list[Group]
    n_rounds: int
    #: The shape in which the actions were given, and in which results are returned.
    shape: tuple[int, ...]
    #: Whether candidates came as one long table, with an id for each row's round.
    is_long: bool = False
    #: If set, the draws are made from these and not from a random stream.
    keys: Keys | None = None
    #: Which of the arms on offer are in `arms`. The others are available in no round.
    columns: Array | slice = field(default_factory=lambda: slice(None))

    @property
    def is_single(self) -> bool:
        """Whether there is one round, given without an axis for rounds."""
        return len(self.shape) == 1 and not self.is_long

    @property
    def wanted(self) -> Array:
        """Whether each pair of a row and an arm is available in some round."""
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

    def padded(self) -> tuple[Array, Array]:
        """Return the actions of all rounds as one matrix, and which are not padding."""
        shape = self.n_rounds, max(group.index.shape[1] for group in self.groups)
        index, present = np.empty(shape, dtype=np.intp), np.zeros(shape, dtype=bool)
        for group in self.groups:
            size = group.index.shape[1]
            index[group.rounds] = group.index[:, :1]
            index[group.rounds, :size], present[group.rounds, :size] = group.index, True
        return index, present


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


def read_candidates(Z: Data, rounds: Data = None, available: Data = None) -> RoundBatch:
    """Read the arguments of a policy's `select`. `Z` keeps its raw values."""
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
        layout = list(_group_rounds(rounds, shape[0]))
    groups = [Group(r, i, None if mask is None else mask[i]) for r, i in layout]
    n_rounds = sum(len(group.index) for group in groups)
    return RoundBatch(table, [0], groups, n_rounds, shape, rounds is not None)


def round_keys(keys: Data, candidates: RoundBatch) -> list[Any]:
    """Return a key for each round. A long table may have them in a column."""
    if candidates.is_single and (isinstance(keys, str) or not hasattr(keys, "__len__")):
        keys = [keys]
    keys = check_labels(keys, "keys")
    if not (candidates.is_long and len(keys) == candidates.shape[0]):
        return keys
    given, found = label_array(keys), np.empty(candidates.n_rounds, object)
    for group in candidates.groups:
        if (given[group.index] != given[group.index[:, :1]]).any():
            raise ValueError("keys differ within a round. Give its rows the same key.")
        found[group.rounds] = given[group.index[:, 0]]
    return found.tolist()


def number_rounds(rounds: Data, n_rows: int) -> Array:
    """Number the ids of the rounds from 0, in order of first appearance."""
    if isinstance(rounds, str):
        raise TypeError(f"rounds must hold an id for each row: give table[{rounds!r}].")
    ids = check_labels(rounds, "rounds")
    check_length(ids, "rounds", n_rows)
    seen: dict[object, int] = {}
    return np.array([seen.setdefault(id_, len(seen)) for id_ in ids])


def _group_rounds(rounds: Data, n_rows: int) -> list[tuple[Array, Array]]:
    """Return, for each size of round, those rounds and the positions of their rows."""
    numbers = number_rounds(rounds, n_rows)
    order, sizes = np.argsort(numbers, kind="stable"), np.bincount(numbers)
    starts = sizes.cumsum() - sizes
    layout = []
    for size in np.unique(sizes):
        members = np.flatnonzero(sizes == size)
        layout.append((members, order[starts[members, None] + np.arange(size)]))
    return layout
