"""Stored decisions in the forms that users get: a log, and a data frame."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._utils.optional import require
from .._utils.typing import Array
from ..data import Arms, RequestFormat, label_array, make_log
from ._settings import Settings
from .store import Rows, cluster_keys, take, unpack_masks


def with_default(rows: Rows, settings: Settings) -> Array:
    """Return the reward of each closed decision, which may be the default one."""
    return np.where(np.isnan(rows["reward"]), settings.default_reward, rows["reward"])


def as_log(rows: Rows, arms: Arms, form: RequestFormat, settings: Settings) -> Array:
    """Return closed decisions as the argument `y` of `fit`."""
    labels, n_slots = arms.labels, form.top_k
    first = take(rows, slice(None, None, n_slots or 1))
    masks, which = unpack_masks(first["available"], len(labels))
    available = None
    if not masks.all():
        flags = [dict(zip(labels, mask, strict=True)) for mask in masks.tolist()]
        available = np.fromiter(flags, object, len(flags))[which]
    actions, rewards = label_array(labels)[rows["arm"]], with_default(rows, settings)
    propensities = rows["propensity"]
    if n_slots:
        columns = actions, rewards, propensities
        actions, rewards, propensities = (v.reshape(-1, n_slots) for v in columns)
    keys, times = cluster_keys(first), first["time"].astype("M8[us]")
    return make_log(actions, rewards, propensities, available, keys=keys, times=times)


def as_frame(
    rows: Rows, arms: Arms, form: RequestFormat | None, settings: Settings, now: int
) -> Any:
    """Return the result of `Experiment.export`, given rows with a column `excluded`."""
    pandas = require("pandas", "export")
    is_open = rows["time"] > now - settings.window
    n_slots = (form and form.top_k) or 1
    columns = {
        "id": rows["id"],
        "time": pandas.to_datetime(rows["time"], unit="us", utc=True),
        "key": rows["key"],
        **({"slot": rows["slot"]} if form and form.top_k else {}),
        "action": label_array(arms.labels)[rows["arm"]],
        "propensity": rows["propensity"],
        "held_out": rows["held_out"],
        "reward": np.where(is_open, rows["reward"], with_default(rows, settings)),
        "cost": rows["cost"],
        "open": is_open,
        "excluded": rows["excluded"],
    }
    contexts = form.columns(rows["context"][::n_slots].repeat(n_slots)) if form else {}
    metrics = {
        k.removeprefix("metric:"): v for k, v in rows.items() if k.startswith("metric:")
    }
    for prefix, more in (("metric", metrics), ("context", contexts)):
        for name, values in more.items():
            if name in columns:
                while name in columns or name in more:
                    name = f"{prefix}_{name}"
            columns[name] = values
    return pandas.DataFrame(columns)
