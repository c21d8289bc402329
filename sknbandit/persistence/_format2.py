"""The migration of stored state from format 2, of release 0.2, to format 3.

To change a kind of record, add a function to `_RECORDS`. To change an estimator's own
attributes, add a step to `migrate`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .._utils.random import substream, wrapper_seed
from ..estimators import NTKUCB, ArmBandit, BanditClassifier
from ._records import KIND, READERS, Record, rewritten


def migrate(state: Record, kind: type) -> Record:
    state = {k: v for k, v in state.items() if k not in ("_learned", "_copies")}
    state = rewritten(state, lambda old: _RECORDS.get(old.get(KIND), dict)(old), {})
    state = migrate_input(state)
    if (
        issubclass(kind, ArmBandit | BanditClassifier)
        and state.get("policy", 0) is None
    ):
        state["policy"] = NTKUCB()  # the default then
    if state.get("_arms") and state["_arms"]["given"] is None:
        # Nothing tells the arms that were added from those of a log, so all stay.
        state["_added"] = list(state["_arms"]["labels"])
    if stream := state.get("_random"):
        if stream.get("seeded") is None:  # it was first stored in format 1
            seed = wrapper_seed(state.get("random_state"), state.get("policy"))
            stream["seeded"] = seed is not None
        if stream.get("position") is None:
            stream["position"] = substream(
                stream["seed"], "choices"
            ).bit_generator.state
    return state


def migrate_input(state: Record) -> Record:
    """Migrate the attributes that a `Pipeline` has too. Newer ones are left alone."""
    return _with_frame(_with_snapshots(state))


def _with_snapshots(state: Record) -> Record:
    """Turn format 1's snapshot of a torch module, two lists, into today's dict."""

    def named(settings: Record) -> Record:
        match settings.get("network"):
            case [[str(), *_] as layers, [list(), *_] as shapes]:
                settings["network"] = {"layers": layers, "shapes": shapes}
        return settings

    if "_fitted_with" not in state:
        return state
    return state | {"_fitted_with": rewritten(state["_fitted_with"], named, {})}


def _with_frame(state: Record) -> Record:
    """Convert `_column_names`, which held pandas's non-string names as strings."""
    if names := state.pop("_column_names", None):
        state["_frame"] = {"names": names, "library": "pandas", "is_checked": False}
    return state


def _process(old: Record) -> Record:
    """Give a linear model its own kind of record, and drop its sampled contexts."""
    if "budget" in old:
        return {"summaries": None} | old
    new, noise = old | {KIND: "linear process", "squares": 0.0}, old["noise"]
    if noise is None:
        return new
    table, factors = _unpacked(noise["table"])[:, :4].copy(), _unpacked(old["factors"])
    table[:, 1:2] = 0.0  # the arms
    new["noise"] = noise | {"kernel": None, "table": table}
    if not old["rewards"]["normalize"]:
        # What the factors explain, and the rest as the latest estimate has it.
        rate, n = old["decay"], old["n_rows"]
        n = n if rate == 1 else (1 - rate**n) / (1 - rate)
        explained = sum(np.sum(factor[-3, :-3] ** 2) for factor in factors)
        new["squares"] = (
            float(explained + n * noise["amplitude"] ** 2) * old["sigma"] ** 2
        )
    return new


def _noise(old: Record) -> Record:
    """Use the weight of the noise sample as that of all rows, which was not stored."""
    weight = float(_unpacked(old["table"])[:, 3:4].sum())
    return old | {"weight": weight, "weight_due": np.inf}


def _unpacked(part: Any) -> Any:
    return READERS[part[KIND]](part) if type(part) is dict else part


_RECORDS: dict[str | None, Callable[[Record], Record]] = {
    "gaussian process": _process,
    "noise": _noise,
}
