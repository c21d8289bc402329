"""The set of arms: their labels and features, and the numbers that models use."""

from __future__ import annotations

import reprlib
from collections import Counter
from collections.abc import Mapping, Sized
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._utils.typing import Array, Data
from ._labels import (
    check_distinct_arms,
    check_labels,
    distinct,
    label_array,
    number_labels,
    spelling,
)
from ._numbers import check_matrix
from ._tables import column_names, row_labels

MAX_ARMS = 50_000


@dataclass
class Arms:
    """An immutable set of arms, which remembers those that were removed.

    An arm's number is its position in `labels`, and never changes. `offered` has the
    numbers of the arms that can be chosen now; `on_offer` and `columns` have their
    labels, as a list and as an array.
    """

    given: list[Any] | None  # the bandit's parameter `arms`
    labels: list[Any]
    offered: list[int]
    features: Array | None = None  # a row for each of `labels`
    feature_names: list[Any] | None = None

    def __post_init__(self) -> None:
        self.table: Data = None  # the parameter, as `features` were last checked
        self.numbers = number_labels(self.labels)
        self.on_offer = [self.labels[number] for number in self.offered]
        self.by_number = dict(zip(self.offered, self.on_offer, strict=True))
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
        """Tell whether the parameter `arm_features`, `table`, matches `features`."""
        if table is None or self.features is None:
            return False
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
        check_count(arms)
        labels = check_labels(arms, "arms")
        if not labels:
            raise ValueError("arms is empty: name at least one arm.")
        if len(set(labels)) < len(labels):
            label = Counter(labels).most_common(1)[0][0]
            raise ValueError(f"arms has {label!r} more than once. Name each arm once.")
        return cls(labels, labels, list(range(len(labels))))

    def with_found(self, actions: list[Any]) -> Arms:
        """Return the set with the other arms that occur in a log added."""
        found = [label for label in distinct(actions) if label not in self.numbers]
        check_count(range(len(self.offered) + len(found)))
        check_distinct_arms(found, named=self.labels)
        new = range(len(self.labels), len(self.labels) + len(found))
        return Arms(None, self.labels + found, [*self.offered, *new])

    def with_changes_of(self, old: Arms, added: list[Any]) -> Arms:
        """Apply to this set the additions and removals that were made to `old`."""
        arms, offered = self, set(old.offered)
        for n, label in enumerate(old.labels):
            is_kept = n not in offered or label in added or old.given is not None
            if is_kept and label not in arms.numbers:
                has_row = old.features is not None and arms.features is not None
                arms = arms.add(label, old.features[n] if has_row else None)  # type: ignore[index]
            if n not in offered:
                arms = arms.remove(label)
        return arms

    def number(self, labels: list[Any]) -> Array:
        """Return the number of each arm, whether it is on offer or was removed."""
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
        """Raise if the arms of a log look misspelt. It may have some that are gone."""
        logged = distinct(actions)
        unknown = [label for label in logged if label not in self.numbers]
        if len(unknown) == len(logged):
            raise ValueError(
                f"Unknown arms: the log has {reprlib.repr(logged)}, and none of the "
                f"bandit's, {reprlib.repr(self.labels)}. Check their spelling and type."
            )
        if self.given is None:
            check_distinct_arms([*self.labels, *unknown])
        else:
            check_distinct_arms(unknown, named=self.labels)
            seen = {spelling(label) for label in logged}
            unseen = [arm for arm in self.on_offer if spelling(arm) not in seen]
            if unknown and unseen:
                raise ValueError(
                    f"The log has unknown arms, {reprlib.repr(unknown)}, and lacks "
                    f"{reprlib.repr(unseen)}. If those are the same under other names, "
                    "rename them. If they are retired, call add_arm and remove_arm."
                )

    def add(self, label: Any, row: Data) -> Arms:
        """Return the set with one more arm on offer, whose features are `row`."""
        number = self.numbers.get(label, len(self.labels))
        if number in self.offered:
            raise ValueError(f"The arm {label!r} is already on offer.")
        check_count(range(len(self.offered) + 1))
        is_new, features = number == len(self.labels), self.features
        if row is not None:
            if features is None:
                raise ValueError("The bandit has no arm_features, so give no features.")
            row = _read_row(row, self.feature_names or [], features.shape[1])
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

    def remove(self, label: Any) -> Arms:
        """Return the set with one arm no longer on offer."""
        number = self.number([label])[0]
        if number not in self.offered:
            raise ValueError(f"The arm {label!r} has been removed already.")
        return replace(self, offered=[n for n in self.offered if n != number])


def check_count(arms: Data) -> None:
    """Raise for more arms than can be on offer."""
    if isinstance(arms, Sized) and len(arms) > MAX_ARMS:
        raise ValueError(
            f"There are {len(arms):,} arms, and the limit is {MAX_ARMS:,}. Give a "
            "policy a shortlist of candidates in each round instead."
        )


def read_features(table: Data, labels: list[Any]) -> Array:
    """Return a row for each arm: by the index of a pandas table, else in order."""
    values = table.to_frame() if hasattr(table, "to_frame") else table
    if len(getattr(values, "shape", None) or np.shape(values)) == 1:
        values = np.asarray(values)[:, None]
    features = check_matrix(values, "arm_features").copy()
    if (index := row_labels(table)) is not None:
        index = check_labels(index, "The index of arm_features")
        if len(set(index)) < len(index):
            raise ValueError("The index of arm_features names an arm more than once.")
        rows = number_labels(index)
        if not (missing := [label for label in labels if label not in rows]):
            return features[[rows[label] for label in labels]]
        if index != list(range(len(labels))):
            raise ValueError(
                f"arm_features has no row for the arm {missing[0]!r}; its index is "
                f"{reprlib.repr(index)}. Index it by arm."
            )
    if len(features) != len(labels):
        raise ValueError(
            f"arm_features has {len(features)} rows for {len(labels)} arms. Give one "
            "for each, in the order of `arms`."
        )
    return features


def _read_row(features: Data, names: list[Any], width: int) -> Array:
    """Return one arm's features; by name, if both sides have names."""
    is_named = isinstance(features, Mapping) or row_labels(features) is not None
    given = column_names(features) or (list(features.keys()) if is_named else [])
    if names and given and given != list(range(width)):
        if set(given) != set(names):
            raise ValueError(f"features has {given}, but arm_features has {names}.")
        features = [np.ravel(features[name])[0] for name in names]
    row = check_matrix(np.reshape(features, (1, -1)), "features")
    if row.shape[1] != width:
        raise ValueError(
            f"features has {row.shape[1]} values, but each arm has {width}."
        )
    return row
