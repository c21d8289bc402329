"""Changes of an experiment's arms: finding them, applying them, and looking back.

A checkpoint has the arms as they were when it was trained. Later changes are stored as
differences, and each process applies them to its model. Undoing them in turn gives the
arms on offer, and their features, at the time of any decision.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from .._utils.typing import Array
from ..data import Arms
from ..data._arm_features import FeatureRows, ShownFeatures, differ, widened
from ..estimators import ArmBandit
from ..persistence._files import dumps
from .store import ArmChange, Rows

# Up to so many arms, a decision's row has a bit for each.
_FEW_ARMS = 64


def difference(old: Arms, new: Arms, version: int) -> ArmChange:
    """Return the change from one set of arms to a later one."""
    n_old, n = len(old.labels), len(new.labels)
    before, after, entries = _offer(old, n), _offer(new, n), np.zeros((0, 4))
    has_schema = False
    if old.features is not None and new.features is not None:
        values, was = new.features.values, np.full(new.features.values.shape, np.nan)
        was[:n_old] = widened(old.features.values, values.shape[1])
        changed = differ(was, values).nonzero()
        entries = np.c_[np.transpose(changed), was[changed], values[changed]]
        has_schema = _types(old.features) != _types(new.features)
    numbers = np.union1d(np.flatnonzero(before != after), entries[:, 0].astype(np.intp))
    additions = None
    if n > n_old or has_schema:
        # A bandit carries them, so that they are stored as its own arms would be.
        carrier, features = ArmBandit(), new.features
        features = features and features._replace(values=features.values[:0])
        carrier._arms = Arms(None, new.labels[n_old:], [], features)
        additions = dumps(carrier)
    return ArmChange(
        version, numbers, before[numbers], after[numbers], entries, additions
    )


def _types(features: FeatureRows) -> tuple[Any, ...]:
    """Return how each column is read. One that has had only gaps has no type yet."""
    return features.encoding, [column.kind for column in features.schema.columns]


def _offer(arms: Arms, n_arms: int) -> Array:
    is_offered = np.zeros(n_arms, dtype=bool)
    is_offered[arms.offered_array] = True
    return is_offered


def applied(
    arms: Arms, changes: list[ArmChange], unpack: Callable[[bytes], Any]
) -> Arms:
    """Return the arms after some changes. They may know some new arms already."""
    labels, features, is_updated = arms.labels.copy(), arms.features, arms.is_updated
    for change in changes:
        is_updated = is_updated or bool((change.features[:, 0] < len(labels)).any())
        if change.additions:
            added = unpack(change.additions)._arms
            first = change.numbers[-1] + 1 - len(added.labels)
            labels += added.labels[max(len(labels) - first, 0) :]
            features = features and (added.features or features)
    is_offered, entries = _offer(arms, len(labels)), [c.features for c in changes]
    for change in changes:
        is_offered[change.numbers] = change.is_offered
    if arms.features is not None and features is not None and any(map(len, entries)):
        old = arms.features.values
        width = max(old.shape[1], len(features.encoding))
        values = np.full((len(labels), width), np.nan)
        values[: len(old)] = widened(old, width)
        for part in entries:
            values[tuple(part[:, :2].T.astype(np.intp))] = part[:, 3]
        features = FeatureRows(values, features.schema)
    elif arms.features is not None:
        values = arms.features.values
        gaps = np.full((len(labels) - len(values), values.shape[1]), np.nan)
        features = arms.features._replace(values=np.vstack([values, gaps]))
    offered = np.flatnonzero(is_offered).tolist()
    return replace(
        arms, labels=labels, offered=offered, features=features, is_updated=is_updated
    )


def stored_masks(arms: Arms, columns: Array | slice, mask: Array | None) -> list[Any]:
    """Return `available` and `shortlist` for each row of a mask, or once for all.

    `columns` says which arms on offer the mask covers. With many arms, a round without
    a mask stores nothing, and any other the shorter of the bits and the arms' numbers.
    """
    numbers, n_arms = arms.offered_array[columns], len(arms.labels)
    if mask is None:
        if n_arms > _FEW_ARMS:
            return [(b"", None)]
        mask = np.ones((1, len(numbers)), dtype=bool)
    if n_arms <= _FEW_ARMS:
        flags = np.zeros((len(mask), n_arms), dtype=bool)
        flags[:, numbers] = mask
        return [(bits.tobytes(), None) for bits in np.packbits(flags, axis=1)]
    pairs: list[Any] = []
    for row in mask:
        if len(own := numbers[row]) == len(arms.offered):
            pairs.append((b"", None))
        elif 32 * len(own) < n_arms:
            pairs.append((b"", own.astype("<i4").tobytes()))
        else:
            pairs.append((_bits(own, n_arms), None))
    return pairs


def _bits(numbers: Array, n_arms: int) -> bytes:
    flags = np.zeros(n_arms, dtype=bool)
    flags[numbers] = True
    return np.packbits(flags).tobytes()


def as_decided(
    rows: Rows, arms: Arms, changes: list[ArmChange], *, features: bool
) -> Rows:
    """Complete some decisions with what the arms were when they were made.

    Each gets a bit for each arm in `available`. With `features`, and if some have
    changed, it also gets its arm's `ShownFeatures` in `arm_features`. The `changes`
    lead from the earliest decision to these `arms`.
    """
    n_arms, available = len(arms.labels), rows["available"].copy()
    versions = [change.version for change in changes]
    n_before = np.searchsorted(versions, rows["version"], "right")
    is_offered, is_empty = _offer(arms, n_arms), ~available.astype(bool)
    values, keys, shown = None, (), np.empty(len(available), dtype=object)
    if features and arms.features is not None and arms.is_updated:
        values, keys = arms.features.values.copy(), arms.features.keys()
    order = np.argsort(n_before, kind="stable")
    groups = np.split(order, n_before[order].searchsorted(np.arange(len(changes)) + 1))
    for k, i in reversed(list(enumerate(groups))):
        if len(own := i[is_empty[i]]):
            available[own] = np.array([np.packbits(is_offered).tobytes()], dtype=object)
        if values is not None:
            numbers, which = np.unique(rows["arm"][i], return_inverse=True)
            entries = [ShownFeatures(keys, row) for row in values[numbers]]
            shown[i] = np.array(entries, dtype=object)[which]
        if k:
            change = changes[k - 1]
            is_offered[change.numbers] = change.was_offered
            if values is not None:
                places = tuple(change.features[:, :2].T.astype(np.intp))
                values[places] = change.features[:, 2]
    for t in np.flatnonzero(rows["shortlist"].astype(bool)):
        available[t] = _bits(np.frombuffer(rows["shortlist"][t], "<i4"), n_arms)
    return (
        rows
        | {"available": available}
        | ({} if values is None else {"arm_features": shown})
    )
