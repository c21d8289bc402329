"""Stored decisions in the forms that users get: a log, and a data frame."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._utils.optional import require
from .._utils.typing import Array
from ..data import Arms, RequestFormat, label_array, make_log
from ..data._log import HAD_EXCLUDED_ARM, structured
from ._settings import Settings
from .store import Rows, cluster_keys, take

# With more arms, a log lists the available ones in place of a flag for each.
_MOST_FLAGS = 64


def with_default(rows: Rows, settings: Settings) -> Array:
    """Return each closed decision's reward or the default; NaN if it was unseen."""
    is_missing = np.isnan(rows["reward"]) & ~rows["unseen"]
    return np.where(is_missing, settings.default_reward, rows["reward"])


def as_log(
    rows: Rows,
    arms: Arms,
    form: RequestFormat,
    settings: Settings,
    *,
    masks: bool = True,
) -> Array:
    """Return closed decisions as a log. Learning needs no `masks`."""
    labels, n_slots = label_array(arms.labels), form.top_k
    first = take(rows, slice(None, None, n_slots or 1))
    available = _available(first["available"], arms.labels) if masks else None
    actions, rewards = labels[rows["arm"]], with_default(rows, settings)
    propensities = rows["propensity"]
    if n_slots:
        columns = actions, rewards, propensities
        actions, rewards, propensities = (v.reshape(-1, n_slots) for v in columns)
    keys, times = cluster_keys(first), first["time"].astype("M8[us]")
    log = make_log(actions, rewards, propensities, available, keys=keys, times=times)
    more = {}
    if "arm_features" in rows:
        more["arm_features"] = rows["arm_features"].reshape(rewards.shape)
    if "is_selected" in rows and first["is_selected"].any():
        more[HAD_EXCLUDED_ARM] = first["is_selected"]
    fields = {name: log[name] for name in log.dtype.names or ()}
    return structured(fields | more, len(log)) if more else log


def _available(packed: Array, labels: list[Any]) -> Array | None:
    """Return a log's column `available`, or None if every arm always was."""
    entries: dict[bytes, Any] = {}
    is_complete, names = True, np.fromiter(labels, object, len(labels))
    for bits in set(map(bytes, packed)):
        mask = np.unpackbits(np.frombuffer(bits, np.uint8), count=len(labels)) > 0
        is_complete = is_complete and bool(mask.all())
        if len(labels) > _MOST_FLAGS:
            entries[bits] = set(names[mask])
        else:
            entries[bits] = dict(zip(labels, mask.tolist(), strict=True))
    rounds = (entries[bytes(bits)] for bits in packed)
    return None if is_complete else np.fromiter(rounds, object, len(packed))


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
