"""The labels of the arms, and the numbers by which the posterior knows them."""

from __future__ import annotations

import reprlib
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._utils.typing import Array, Data
from ._arm_features import read_features, read_row
from ._frames import column_names, row_labels
from ._labels import (
    check_labels,
    distinct,
    doubt_arms,
    label_array,
    number_labels,
    spelling,
)


@dataclass
class Arms:
    """Every arm that there has been, by number, and those now on offer."""

    given: list[Any] | None  # the parameter `arms` that this grew from
    labels: list[Any]
    offered: list[int]
    features: Array | None = None  # a row for each of `labels`
    feature_names: list[Any] | None = None

    def __post_init__(self) -> None:
        self.table: Data = None  # the parameter, as `features` were last checked
        self.numbers = number_labels(self.labels)
        self.on_offer = [self.labels[number] for number in self.offered]
        self.columns = label_array(self.on_offer)

    @classmethod
    def of(cls, arms: Data, table: Data) -> Arms:
        """Check the parameters `arms` and `arm_features`."""
        if table is None:
            return cls._named(arms)
        if arms is None and row_labels(table) is None:
            raise ValueError(
                "arm_features needs `arms` to say whose rows they are, unless it is a "
                "pandas data frame indexed by arm."
            )
        named = cls._named(row_labels(table) if arms is None else arms)
        given = None if arms is None else named.labels
        features = read_features(table, named.labels)
        return cls(given, named.labels, named.offered, features, column_names(table))

    def has_features(self, table: Data) -> bool:
        """Tell whether the parameter `arm_features` is still the one it was."""
        if table is None or self.features is None:
            return table is None and self.features is None
        if table is not self.table:
            first = Arms.of(self.given, table)
            assert first.features is not None
            n = len(first.labels)
            if first.labels != self.labels[:n] or not np.array_equal(
                first.features, self.features[:n]
            ):
                return False
            self.table = table
        return True

    @classmethod
    def _named(cls, arms: Data) -> Arms:
        if arms is None:
            return cls(None, [], [])
        labels = check_labels(arms, "arms")
        if not labels:
            raise ValueError("arms is empty: name at least one arm.")
        if len(set(labels)) < len(labels):
            label = Counter(labels).most_common(1)[0][0]
            raise ValueError(f"arms has {label!r} more than once. Name each arm once.")
        return cls(labels, labels, list(range(len(labels))))

    def with_found(self, actions: list[Any]) -> Arms:
        """Return these and, on offer, the other arms of a log."""
        found = [label for label in distinct(actions) if label not in self.numbers]
        doubt_arms(found, named=self.labels)
        new = range(len(self.labels), len(self.labels) + len(found))
        return Arms(None, self.labels + found, [*self.offered, *new])

    def changed_as(self, old: Arms, added: list[Any]) -> Arms:
        """Return these with the arms that were `added` to `old`, or removed from it."""
        arms, offered = self, set(old.offered)
        for n, label in enumerate(old.labels):
            is_kept = n not in offered or label in added or old.given is not None
            if is_kept and label not in arms.numbers:
                has_row = old.features is not None and arms.features is not None
                arms = arms.adding(label, old.features[n] if has_row else None)  # type: ignore[index]
            if n not in offered:
                arms = arms.removing(label)
        return arms

    def number(self, labels: list[Any]) -> Array:
        """Look up arms, on offer or not."""
        try:
            return np.array([self.numbers[label] for label in labels], dtype=np.intp)
        except KeyError as error:
            unknown = error.args[0]
        alike = [arm for arm in self.labels if spelling(arm) == spelling(unknown)]
        raise ValueError(
            f"Unknown arm {unknown!r}: the arms are {reprlib.repr(self.labels)}. "
            + (f"Is it {alike[0]!r}? If not, list" if alike else "List")
            + " it in `arms`, or call add_arm before partial_fit. If it is no longer "
            "on offer, call remove_arm after learning from it, or drop its rounds."
        )

    def check_logged(self, actions: list[Any]) -> None:
        """Check the log of an estimate, which may have arms that are gone."""
        logged = distinct(actions)
        strangers = [label for label in logged if label not in self.numbers]
        if len(strangers) == len(logged):
            raise ValueError(
                f"Unknown arms: the log has {reprlib.repr(logged)}, and none of the "
                f"bandit's, {reprlib.repr(self.labels)}. Check their spelling and type."
            )
        if self.given is None:
            doubt_arms([*self.labels, *strangers])
        else:
            doubt_arms(strangers, named=self.labels)
            seen = {spelling(label) for label in logged}
            unseen = [arm for arm in self.on_offer if spelling(arm) not in seen]
            if strangers and unseen:
                raise ValueError(
                    f"The log has unknown arms, {reprlib.repr(strangers)}, and lacks "
                    f"{reprlib.repr(unseen)}. If those are the same under other names, "
                    "rename them. If they are retired, call add_arm and remove_arm."
                )

    def adding(self, label: Any, row: Data) -> Arms:
        number = self.numbers.get(label, len(self.labels))
        if number in self.offered:
            raise ValueError(f"The arm {label!r} is already on offer.")
        is_new, features = number == len(self.labels), self.features
        if row is not None:
            if features is None:
                raise ValueError("The bandit has no arm_features, so give no features.")
            row = read_row(row, self.feature_names or [], features.shape[1])
            if not (is_new or (row == features[number]).all()):
                raise ValueError(
                    f"The arm {label!r} had other features. Give it a new label."
                )
            features = np.vstack([features, row]) if is_new else features
        elif is_new and features is not None:
            raise ValueError(f"The other arms have features: give those of {label!r}.")
        labels = self.labels + [label] * is_new
        offered = sorted([*self.offered, number])
        return replace(self, labels=labels, offered=offered, features=features)

    def removing(self, label: Any) -> Arms:
        number = self.number([label])[0]
        if number not in self.offered:
            raise ValueError(f"The arm {label!r} has been removed already.")
        return replace(self, offered=[n for n in self.offered if n != number])
