"""The set of arms: their labels and features, and the numbers that models use."""

from __future__ import annotations

import reprlib
from collections import Counter
from collections.abc import Mapping, Sized
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._utils.typing import Array, Data
from ._arm_features import (
    FeatureRows,
    differ,
    read_features,
    read_row,
    rows_of,
    widened,
)
from ._keys import hash_actions
from ._labels import (
    check_distinct_arms,
    check_labels,
    distinct,
    label_array,
    number_labels,
    spelling,
)
from ._tables import is_frame, row_labels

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
    features: FeatureRows | None = None  # a row for each of `labels`
    #: Whether `set_arms` has replaced the features that the parameter gave.
    is_updated: bool = False
    table: Data = None  # the parameter `arm_features`, as it was last checked

    def __post_init__(self) -> None:
        self.numbers = number_labels(self.labels)
        self.on_offer = [self.labels[number] for number in self.offered]
        self.columns = label_array(self.on_offer)
        self.offered_array = np.array(self.offered, dtype=np.intp)

    @cached_property
    def hashes(self) -> Array:
        """A hash of each arm on offer, for `Keys`."""
        return hash_actions(dict(zip(self.offered, self.on_offer, strict=True)))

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
        values, schema = read_features(table)
        features = FeatureRows(
            values[rows_of(table, len(values), named.labels)], schema
        )
        return cls(given, named.labels, named.offered, features, table=table)

    def has_features(self, table: Data) -> bool:
        """Tell whether these arms began with `table` as their `arm_features`."""
        if table is None or self.features is None:
            return False
        if table is not self.table:
            first = Arms.of(self.given, table)
            assert first.features is not None
            n, width = first.features.values.shape
            own = self.features.values[:n, :width]
            if (
                self.is_updated
                or first.labels != self.labels[:n]
                or own.shape != (n, width)
                or differ(first.features.values, own).any()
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
        removed = set(old.labels) - set(old.on_offer)
        kept = set(old.labels) if old.given is not None else removed.union(added)
        new = [v for v in old.labels if v in kept and v not in self.numbers]
        if not (new or removed):
            return self
        rows = None
        if new and self.features is not None and old.features is not None:
            rows = old.features._replace(values=old.features.values[old.number(new)])
            if rows.keys()[: self.features.values.shape[1]] != self.features.keys():
                raise ValueError(
                    f"arm_features has other columns than when {new[0]!r} was added. "
                    "Give it a row for that arm, or make a new bandit."
                )
        arms = self._including(new, rows)
        return arms.offering([v for v in arms.labels if v not in removed])

    def number(self, labels: list[Any]) -> Array:
        """Return the number of each arm, whether it is on offer or was removed."""
        try:
            return np.array([self.numbers[label] for label in labels], dtype=np.intp)
        except KeyError as error:
            unknown = error.args[0]
        alike = [arm for arm in self.labels if spelling(arm) == spelling(unknown)]
        raise ValueError(
            f"Unknown arm {unknown!r}: the arms are {reprlib.repr(self.labels)}. "
            + (f"Is it {alike[0]!r}? " if alike else "Check its spelling. ")
            + "If it is a new arm, list it in `arms`, or call add_arm. If it is "
            "retired, call remove_arm after learning from it, or drop its rounds."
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
        if self.numbers.get(label) in self.offered:
            raise ValueError(f"The arm {label!r} is already on offer.")
        rows = None if row is None else read_row(row, self._known_features())
        arms = self._including([label], rows)
        return arms.offering([*self.on_offer, label])

    def set_to(self, given: Data) -> Arms:
        """Return the set that offers just these arms: labels, or a table by label."""
        table = None
        if isinstance(given, Mapping):
            given, table = list(given), list(given.values())
        elif is_frame(given) or _is_column_by_label(given, self):
            given, table = row_labels(given), given
            if given is None:
                raise TypeError(
                    "This table has no index to say whose rows they are. Give a pandas "
                    "data frame indexed by arm, or a dict of each arm's features."
                )
        elif given is None:
            raise TypeError("arms must be a list of labels, or a table; got None.")
        labels = self._named(given).labels
        self._check_not_respelt(labels, has_index=hasattr(table, "iloc"))
        if table is None:
            return self._including(labels, None).offering(labels)
        known = self._known_features().uncounted()
        rows = read_features(table, known, "The table of arms")
        return self._including(labels, rows).offering(labels)

    def _check_not_respelt(self, labels: list[Any], *, has_index: bool) -> None:
        """Raise if new labels seem to stand for the arms that they would replace."""
        new = [label for label in labels if label not in self.numbers]
        gone = {spelling(label): label for label in set(self.on_offer) - set(labels)}
        for label in new:
            if spelling(label) in gone:
                raise ValueError(
                    f"{label!r} would replace the arm {gone[spelling(label)]!r}. If it "
                    "is the same arm, give its label as before. If not, call add_arm."
                )
        if has_index and gone and 0 in new and labels == list(range(len(labels))):
            raise ValueError(
                "The table has the default index 0, 1, ..., but the arms are "
                f"{reprlib.repr(self.on_offer)}. Index it by arm."
            )

    def _known_features(self) -> FeatureRows:
        if self.features is None:
            raise ValueError("The bandit has no arm_features, so give no features.")
        return self.features

    def _including(self, labels: list[Any], rows: FeatureRows | None) -> Arms:
        """Return the set that knows these arms too, with these features."""
        new = [label for label in labels if label not in self.numbers]
        if rows is None:
            if new and self.features is not None:
                raise ValueError(
                    f"The other arms have features: give those of {new[0]!r}."
                )
            return replace(self, labels=self.labels + new)
        arms = replace(self, labels=self.labels + new)
        old = widened(self._known_features().values, rows.values.shape[1])
        values = np.vstack([old, old[:1].repeat(len(new), axis=0)])
        values[arms.number(labels)] = rows.values
        is_updated = self.is_updated or bool(differ(values[: len(old)], old).any())
        features = FeatureRows(values, rows.schema)
        return replace(arms, features=features, is_updated=is_updated)

    def offering(self, labels: list[Any]) -> Arms:
        """Return the set that offers just these, which it knows."""
        check_count(labels)
        return replace(self, offered=sorted(self.number(labels).tolist()))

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


def _is_column_by_label(given: Data, arms: Arms) -> bool:
    """Tell a series of one feature, indexed by arm, from a series of labels."""
    if arms.features is None or row_labels(given) is None:
        return False
    if arms.features.encoding.n_columns > 1:
        return False
    # The values of a feature may happen to be labels too, as when the arms are prices.
    if given.name is not None and [given.name] == arms.features.schema.names:
        return True
    labels = check_labels(given.dropna(), "arms")
    return not all(label in arms.numbers for label in labels)
