"""Rows of the record as a log, and a bandit that learns them."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._utils.typing import Array, Data
from ..data import NoContext, label_array
from ..data._transformers import parts_for, transform
from ..estimators._sup_policies import PendingChoices
from ..evaluation import make_log
from ._contexts import Layout
from ._last_step import last_step
from .store import Rows, cluster_keys, unpack_masks

# One lesson has at most so many rounds, and about so many values of their contexts.
_ROUNDS, _VALUES = 20_000, 2_000_000
# Without a control, so many arms' predictions make a round's expected reward.
_N_ARMS = 10


def lesson_size(layout: Layout) -> int:
    """Return the most decisions that are learned at once: those of whole rounds."""
    n_rounds = min(_ROUNDS, 1 + _VALUES // max(len(layout.holds), 1))
    return n_rounds * (layout.top_k or 1)


def as_log(bandit: Any, layout: Layout, rows: Rows) -> tuple[Data, Array]:
    labels, k = last_step(bandit)._all_arms().labels, layout.top_k
    first = {name: column[:: k or 1] for name, column in rows.items()}
    masks, which = unpack_masks(first["available"], len(labels))
    available = None
    if not masks.all():
        flags = [dict(zip(labels, mask, strict=True)) for mask in masks.tolist()]
        available = np.fromiter(flags, object, len(flags))[which]
    columns = label_array(labels)[rows["arm"]], rows["reward"], rows["propensity"]
    actions, rewards, propensities = (v.reshape(-1, k) if k else v for v in columns)
    log = make_log(
        actions,
        rewards,
        propensities,
        keys=cluster_keys(first),
        times=first["time"].astype("M8[us]"),
        available=available,
    )
    return layout.table(first["context"]), log


class Lesson:
    """Some rows, in the form in which the last step of a bandit takes them."""

    def __init__(self, bandit: Any, layout: Layout, rows: Rows) -> None:
        X, self.log = as_log(bandit, layout, rows)
        steps, self.last, X = parts_for(bandit, X)
        self.table = NoContext.of(len(self.log)) if X is None else transform(steps, X)
        self.rows, self.n_slots = rows, layout.top_k or 1

    def expected(self, control: int | None) -> Array:
        """Return, for each row, what the bandit now expects of its round."""
        if not (last := self.last).__sklearn_is_fitted__():
            return np.full(len(self.rows["id"]), None)
        arms = last._all_arms().offered[:_N_ARMS] if control is None else [control]
        return last._predict(self.table, arms, False).mean(axis=1).repeat(self.n_slots)

    def teach(self) -> None:
        last, levels = self.last, self.rows["level"]
        if levels[0] is not None:  # a Sup policy, which chose in another process
            X = last._rows(self.table).repeat(self.n_slots, axis=0)
            waiting = vars(last).setdefault("_decisions", PendingChoices())
            waiting.note(X, self.rows["arm"], levels)
        last.partial_fit(self.table, self.log)
