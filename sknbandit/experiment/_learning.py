"""Bringing the stored model up to date with the record, and taking rows out of it."""

from __future__ import annotations

import numpy as np

from .._utils.typing import Array
from ..persistence._files import dumps
from ._last_step import last_step
from ._lessons import Lesson, lesson_size
from ._settings import Settings
from ._shelf import Shelf
from .store import Conflict, retry_on_conflict


def learn(shelf: Shelf, settings: Settings, now: int) -> int:
    """Learn the closed decisions, a lesson at a time, and return their number."""
    record, decided = shelf.record, now - settings.window

    def attempt() -> int:
        if not len(record.unlearned(decided, 0.0, 1)["id"]):
            return 0
        version, _, layout, bandit = shelf.take()
        assert layout is not None
        rows = record.unlearned(decided, settings.default_reward, lesson_size(layout))
        if len(rows["id"]):
            try:
                lesson = Lesson(bandit, layout, rows)
                rows["expected"] = lesson.expected(settings.control)
                lesson.teach()
            except Exception as error:
                if record.version() != version:  # the rows may have a newer arm
                    raise Conflict from None
                error.add_note(_whereabouts(rows["id"], rows["reward"]))
                raise
            record.mark_learned(version, dumps(bandit), rows)
        return len(rows["id"])

    return sum(iter(lambda: retry_on_conflict(attempt), 0))


def _whereabouts(ids: Array, rewards: Array) -> str:
    """Name the extreme rewards, since an estimator refuses those beyond its range."""
    least, most = (
        f"{rewards[i]:g} (id {ids[i]})" for i in (rewards.argmin(), rewards.argmax())
    )
    return (
        f"This was among the decisions {ids.min()} to {ids.max()}, none of which has "
        f"been learned. Their rewards range from {least} to {most}. To correct a "
        "reward, send it again with a `now` at the end of its window."
    )


def forget(shelf: Shelf, keys: list[str]) -> int:
    """Delete the rows of some keys, with a model that has learned all but those."""
    record, gone = shelf.record, set(keys)

    def attempt() -> int:
        version = record.version()
        if not record.has_learned(keys):
            return record.erase(version, {}, keys)
        start, done = shelf.take("start"), 0
        version, bandit, layout = start.version, start.bandit, start.layout
        assert layout is not None
        changes = _arms_of(bandit)
        while True:
            while len((rows := record.next_training_batch(done, version))["id"]):
                done = int(rows["learned"][0])
                if (i := np.array([key not in gone for key in rows["key"]])).any():
                    kept = {name: column[i] for name, column in rows.items()}
                    Lesson(bandit, layout, kept).teach()
            try:
                return record.erase(version, {"current": dumps(bandit)}, keys)
            except Conflict:  # if that was only a learner, catch up with it
                latest = shelf.take("start")
                same = latest.erasures == start.erasures and latest.layout == layout
                if not (same and _arms_of(latest.bandit) == changes):
                    raise
                version = latest.version

    return retry_on_conflict(attempt)


def _arms_of(bandit: object) -> tuple[int, list[int]]:
    arms = last_step(bandit)._all_arms()
    return len(arms.labels), arms.offered
