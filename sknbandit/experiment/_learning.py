"""Training the stored model on the stored decisions, and retraining after erasure."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._utils.typing import Array, Data
from ..data import (
    NoContext,
    RequestFormat,
    label_array,
    make_log,
    split_pipeline,
    transform,
)
from ..estimators._arm_bandit import arms_of
from ..estimators._base import read_rows
from ..persistence._files import dumps
from ._model_store import ModelStore
from ._settings import Settings, last_step
from .store import Conflict, Rows, cluster_keys, retry_on_conflict, unpack_masks

# A training batch has at most so many rounds, and about so many context values.
_MAX_ROUNDS, _MAX_VALUES = 20_000, 2_000_000
# Without a control, a round's expected reward is the mean over so many arms.
_N_ARMS = 10


def as_log(bandit: Any, form: RequestFormat, rows: Rows) -> tuple[Data, Array]:
    """Return stored decisions as the arguments `X` and `y` of `fit`."""
    labels, k = arms_of(last_step(bandit)).labels, form.top_k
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
    return form.table(first["context"]), log


class TrainingBatch:
    """Stored decisions, transformed for the `ArmBandit` that is to learn them."""

    def __init__(self, bandit: Any, form: RequestFormat, rows: Rows) -> None:
        X, self.log = as_log(bandit, form, rows)
        steps, self.bandit, X = split_pipeline(bandit, X)
        self.table = NoContext.of(len(self.log)) if X is None else transform(steps, X)
        self.rows, self.n_slots = rows, form.top_k or 1

    def expected(self, control: int | None) -> Array:
        """Predict each decision's reward before it is learned.

        The report uses these predictions as a control variate.
        """
        if not self.bandit.__sklearn_is_fitted__():
            return np.full(len(self.rows["id"]), None)
        X, learner = read_rows(self.bandit, self.table)
        arms = arms_of(self.bandit).offered[:_N_ARMS] if control is None else [control]
        return learner.model.mean(X, arms).mean(axis=1).repeat(self.n_slots)

    def learn(self) -> None:
        if (levels := self.rows["level"])[0] is not None:
            # A Sup policy must know which level chose, and that was in another process.
            X, learner = read_rows(self.bandit, self.table)
            learner.remember(X.repeat(self.n_slots, axis=0), self.rows["arm"], levels)
        self.bandit.partial_fit(self.table, self.log)


def learn(models: ModelStore, settings: Settings, now: int) -> int:
    """Learn the decisions whose window has closed, in batches. Return their number."""
    record, latest = models.record, now - settings.window

    def learn_batch() -> int:
        if not len(record.unlearned(latest, 0.0, 1)["id"]):
            return 0
        version, _, form, bandit = models.load()
        assert form is not None
        n_rounds = min(_MAX_ROUNDS, 1 + _MAX_VALUES // max(len(form.holds), 1))
        size = n_rounds * (form.top_k or 1)
        rows = record.unlearned(latest, settings.default_reward, size)
        if len(rows["id"]):
            try:
                batch = TrainingBatch(bandit, form, rows)
                rows["expected"] = batch.expected(settings.control)
                batch.learn()
            except Exception as error:
                if record.version() != version:  # the rows may have a newer arm
                    raise Conflict from None
                error.add_note(_describe_batch(rows["id"], rows["reward"]))
                raise
            record.mark_learned(version, dumps(bandit), rows)
        return len(rows["id"])

    return sum(iter(lambda: retry_on_conflict(learn_batch), 0))


def _describe_batch(ids: Array, rewards: Array) -> str:
    """Name the extreme rewards, since an estimator refuses those beyond its range."""
    least, most = (
        f"{rewards[i]:g} (id {ids[i]})" for i in (rewards.argmin(), rewards.argmax())
    )
    return (
        f"This was among the decisions {ids.min()} to {ids.max()}, none of which has "
        f"been learned. Their rewards range from {least} to {most}. To correct a "
        "reward, send it again with a `now` at the end of its window."
    )


def forget(models: ModelStore, keys: list[str]) -> int:
    """Delete the decisions of some keys, and retrain the model on all the others."""
    record, gone = models.record, set(keys)

    def attempt() -> int:
        version = record.version()
        if not record.has_learned(keys):
            return record.erase(version, {}, keys)
        start, done = models.load("start"), 0
        version, bandit, form = start.version, start.bandit, start.request_format
        assert form is not None
        changes = _arm_state(bandit)
        while True:
            while len((rows := record.next_training_batch(done, version))["id"]):
                done = int(rows["learned"][0])
                if (i := np.array([key not in gone for key in rows["key"]])).any():
                    kept = {name: column[i] for name, column in rows.items()}
                    TrainingBatch(bandit, form, kept).learn()
            try:
                return record.erase(version, {"current": dumps(bandit)}, keys)
            except Conflict:  # if another process only learned more, catch up
                latest = models.load("start")
                same = (
                    latest.erasures == start.erasures and latest.request_format == form
                )
                if not (same and _arm_state(latest.bandit) == changes):
                    raise
                version = latest.version

    return retry_on_conflict(attempt)


def _arm_state(bandit: object) -> tuple[int, list[int]]:
    arms = arms_of(last_step(bandit))
    return len(arms.labels), arms.offered
