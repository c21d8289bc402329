"""Which decisions `Experiment.exclude` has left out.

An exclusion is a rule, and not a list of decisions. It is applied whenever decisions
are read, so it covers those that come later too.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass

import numpy as np

from .._utils.typing import Array
from .store import Change, Rows, take, unpack_masks


@dataclass(frozen=True)
class Exclusion:
    """A rule that matches the decisions that meet all of its conditions."""

    start: int | None = None
    end: int | None = None  # the first time that is not excluded
    arms: list[int] | None = None
    keys: list[str] | None = None
    ids: list[int] | None = None

    def covers(self, rows: Rows) -> Array:
        """Tell which rows meet the conditions other than that on the arm."""
        covered = np.ones(len(rows["id"]), dtype=bool)
        if self.start is not None:
            covered &= rows["time"] >= self.start
        if self.end is not None:
            covered &= rows["time"] < self.end
        if self.keys is not None:
            keys = set(self.keys)
            covered &= np.array([key in keys for key in rows["key"]], dtype=bool)
        if self.ids is not None:
            covered &= np.isin(rows["id"], self.ids)
        return covered


def exclusions_in(history: list[Change]) -> dict[int, Exclusion]:
    """Return the exclusions that have not been restored, by their numbers."""
    restored = {c.details["exclusion"] for c in history if c.kind == "restore"}
    return {
        change.number: Exclusion(**change.details["rule"])
        for change in history
        if change.kind == "exclude" and change.number not in restored
    }


def are_excluded(rows: Rows, exclusions: dict[int, Exclusion]) -> Array:
    """Tell which rows are left out. A slate is left out if any of its slots is."""
    matches = np.zeros(len(rows["id"]), dtype=bool)
    for rule in exclusions.values():
        has_arm = True if rule.arms is None else np.isin(rows["arm"], rule.arms)
        matches |= rule.covers(rows) & has_arm
    if not (matches.any() and rows["slot"].any()):
        return matches
    rounds = rows["id"] - rows["slot"]
    return np.isin(rounds, rounds[matches])


def without_excluded(rows: Rows, exclusions: dict[int, Exclusion], n_arms: int) -> Rows:
    """Drop the excluded rows, and mark excluded arms as unavailable in the others.

    The result has two further columns. Of the rounds in which the same arms are
    excluded, `kept` is the share in which none of them was chosen. Dividing a
    propensity by it keeps an arm's importance weighting unbiased. `is_selected` marks
    the rounds that were kept only because the bandit did not choose such an arm, and
    which therefore cannot judge the bandit.
    """
    is_kept, share = ~are_excluded(rows, exclusions), np.ones(len(rows["id"]))
    is_selected = np.zeros(len(is_kept), dtype=bool)
    by_arm = [rule for rule in exclusions.values() if rule.arms is not None]
    if by_arm and len(is_kept):
        others = {k: rule for k, rule in exclusions.items() if rule.arms is None}
        counts = ~are_excluded(rows, others)
        covered = np.transpose([rule.covers(rows) for rule in by_arm])
        patterns, group = np.unique(covered, axis=0, return_inverse=True)
        available = rows["available"].copy()
        for k, pattern in enumerate(patterns):
            i = np.flatnonzero((group.ravel() == k) & counts)
            if pattern.any() and len(i):
                masks, which = unpack_masks(available[i], n_arms)
                rules = itertools.compress(by_arm, pattern)
                barred = [arm for rule in rules for arm in rule.arms or ()]
                is_selected[i] = masks[:, barred][which].any(axis=1)
                masks[:, barred] = False
                packed = [bits.tobytes() for bits in np.packbits(masks, axis=1)]
                available[i] = np.array(packed, dtype=object)[which]
                if len(i := i[is_selected[i]]):
                    share[i] = is_kept[i].mean()
        rows = rows | {"available": available}
    rows = rows | {"kept": share, "is_selected": is_selected}
    return rows if is_kept.all() else take(rows, is_kept)
