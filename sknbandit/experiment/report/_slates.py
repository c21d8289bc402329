"""The findings of an experiment with slates, and which items lead in a catalogue.

A whole slate is one round, whose reward is the sum over its slots. The bandit's slates
and the hold-out's take the place of two arms, so that the lift and the problems are
found as for single arms.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from ..._utils.typing import Array
from ...data import Arms, label_array
from ...data._log import structured
from ...evaluation._intervals import are_clicks
from .._settings import Settings
from ..store import Rows, take
from ._damage import Group
from ._findings import Findings

_GROUPS = Arms(
    None, [Group("the bandit's slates"), Group("the hold-out's slate")], [0, 1]
)
# The rounds of fitting the items' rates and the slots' effects to each other.
_N_SWEEPS = 50


@dataclass(frozen=True)
class SlateFindings(Findings):
    """Findings whose `rows` are whole slates. `slots` has the decisions themselves."""

    slots: Findings

    @classmethod
    def of(cls, slots: Findings, n_slots: int) -> SlateFindings:
        rows = _by_slate(slots.rows, n_slots, slots.settings)
        settings = replace(slots.settings, control=None)
        return cls(rows, _GROUPS, settings, slots.confidence, slots.now, slots)

    @property
    def baseline(self) -> str:
        n_fixed = len(self.slots.settings.controls)
        if not n_fixed:
            return "slates chosen at random"
        if n_fixed > 1:
            return "the control's slate"
        first = self.slots.settings.control_labels(self.slots.arms)
        return f"always showing {first!r} first"

    @property
    def can_go_back(self) -> bool:
        """Whether the baseline is a fixed slate that everyone could be given."""
        return self.settings.holdout > 0  # which keeps it available in every round

    @cached_property
    def ranking(self) -> None:
        """No single arm can win."""
        return None


def _by_slate(rows: Rows, n_slots: int, settings: Settings) -> Rows:
    """Return a row for each slate. An unseen slot earns nothing."""

    def by_slot(name: str) -> Array:
        return rows[name].reshape(-1, n_slots)

    slates = take(rows, slice(None, None, n_slots))
    rewards = np.nan_to_num(by_slot("reward"))
    metrics = [name for name in rows if name.startswith("metric:")]
    for name in ("expected", "n_events", "n_late", "late", *metrics):
        slates[name] = by_slot(name).sum(axis=1)
    slates |= {"reward": rewards.sum(axis=1), "delay": by_slot("delay").max(axis=1)}
    # A problem names a slate by its largest reward.
    slates["id"] = slates["id"] + np.abs(rewards).argmax(axis=1)
    if not settings.holdout:
        weights, has_control = _baseline_weights(
            by_slot("arm"),
            by_slot("propensity"),
            slates["available"],
            settings.controls,
        )
        slates |= {
            "baseline": weights,
            "is_selected": slates["is_selected"] | ~has_control,
        }
    group = slates["held_out"].astype(np.intp)
    # A round that an exclusion has selected tells nothing about the hold-out's share.
    is_free = ~slates["is_selected"] & (settings.holdout > 0)
    share = np.where(group, settings.holdout, 1 - settings.holdout)
    masks = np.array([b"\x80", b"\x40", b"\xc0"], dtype=object)
    return slates | {
        "arm": group,
        "propensity": np.where(is_free, share, 1.0),
        "available": masks[np.where(is_free, 2, group)],
    }


def _baseline_weights(
    arms: Array, propensities: Array, available: Array, controls: list[int]
) -> tuple[Array, Array]:
    """Return the baseline's importance weights, and whether it was available.

    It starts each slate with the control or, without one, fills it at random.
    """
    counts, has_control = {}, {}
    for bits in set(map(bytes, available)):
        mask = np.unpackbits(np.frombuffer(bits, np.uint8))
        counts[bits] = int(mask.sum())
        has_control[bits] = all(arm < len(mask) and mask[arm] for arm in controls)
    if controls:
        fixed = slice(len(controls))
        ratios = (arms[:, fixed] == controls) / propensities[:, fixed]
    else:
        n_available = np.array([counts[bytes(bits)] for bits in available])
        n_left = (n_available[:, None] - np.arange(arms.shape[1])).clip(1)
        ratios = 1 / n_left / propensities
    is_possible = np.array([has_control[bytes(bits)] for bits in available], dtype=bool)
    return ratios.prod(axis=1), is_possible


def item_table(found: Findings) -> Array:
    """Return each arm's mean reward when it was seen, as if always in the first slot.

    It has the fields of `Report.arms`. The intervals hold for all arms together, so
    that a lucky one among thousands does not lead. They are those of a quasi-Poisson
    rate, or normal ones if a reward is negative.
    """
    rows, n = take(found.rows, ~found.rows["unseen"]), len(found.arms.labels)
    arms, rewards = rows["arm"], rows["reward"]
    is_signed, risk = bool((rewards < 0).any()), (1 - found.confidence) / (2 * n)
    effects = np.ones(len(arms)) if is_signed else _position_effects(rows, n)
    counts, exposures, totals = (
        np.bincount(arms, w, n) for w in (None, effects, rewards)
    )
    exposures = np.where(counts > 0, exposures, math.nan)
    means = totals / exposures
    if is_signed:
        margins = -special.ndtri(risk) * rewards.std() / np.sqrt(exposures)
        low, high = means - margins, means + margins
    else:
        unit = rewards @ rewards / rewards.sum() if rewards.any() else 1.0
        low = unit * np.nan_to_num(special.gammaincinv(totals / unit, risk)) / exposures
        high = unit * special.gammainccinv(totals / unit + 1, risk) / exposures
    most = 1.0 if are_clicks(rewards) else math.inf
    columns = {"arm": label_array(found.arms.labels), "rounds": counts}
    columns["share"] = counts / max(len(arms), 1)
    estimates = {"reward": means, "low": low, "high": high}
    columns |= {name: np.minimum(values, most) for name, values in estimates.items()}
    return structured(columns | {"best": np.full(n, math.nan)}, n)


def _position_effects(rows: Rows, n_arms: int) -> Array:
    """Return each row's factor for its slot, in a model of an item's rate times that.

    It is fitted by iterative proportional fitting. One typical reward is added to each
    item and slot, so that none gets a rate of 0.
    """
    arms, slots, rewards = rows["arm"], rows["slot"], rows["reward"]
    if not (slots.any() and rewards.any()):
        return np.ones(len(arms))
    prior = rewards[rewards > 0].mean()
    by_arm, by_slot = np.bincount(arms, rewards, n_arms), np.bincount(slots, rewards)
    effects = np.ones(len(by_slot))
    for _ in range(_N_SWEEPS):
        exposures = np.bincount(arms, effects[slots], n_arms)
        rates = (by_arm + prior) / (exposures + prior * exposures.sum() / by_arm.sum())
        effects = (by_slot + prior) / (np.bincount(slots, rates[arms]) + prior)
        effects /= effects[0]
    return effects[slots]
