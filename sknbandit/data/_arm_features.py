"""Reading the table that describes the arms, as any other raw table is read."""

from __future__ import annotations

import reprlib
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._utils.typing import Array, Data
from ._encoding import Encoding
from ._labels import check_labels, number_labels
from ._numbers import check_matrix
from ._schema import Accepts, Schema, declared_columns, describe_column, values_by_name
from ._tables import as_dense, column_names, frame_of, is_dicts, is_frame, row_labels

_RAW = Accepts(missing=True, categories=True, raw=True)


class FeatureRows(NamedTuple):
    """The encoded features of some arms, and the schema by which they were read."""

    values: Array
    schema: Schema

    @property
    def encoding(self) -> Encoding:
        return self.schema.encoding_of(self.values)

    def keys(self) -> tuple[Any, ...]:
        """Return a name for each position, which is the same in any like table."""
        sources, kinds = self.encoding.sources, self.encoding.kinds
        pairs, names = list(zip(sources, kinds, strict=True)), self.schema.names
        return tuple(
            (names[j] if names else j, kind, place - pairs.index((j, kind)))
            for place, (j, kind) in enumerate(pairs)
        )

    def uncounted(self) -> FeatureRows:
        """Return them for reading the whole catalogue again.

        Strings are text if most of them differ. An arm's title is not a repeated value
        just because it was in yesterday's table too.
        """
        columns = tuple(replace(column, n_values=0) for column in self.schema.columns)
        return self._replace(schema=replace(self.schema, columns=columns))

    def check_numbers(self, labels: list[Any]) -> None:
        """Raise unless all are numbers, as every policy but `AutoPolicy` needs."""
        for j, kind in enumerate(self.encoding.kinds):
            column = describe_column(self.schema.names, j, "arm_features")
            if kind != "number":
                raise ValueError(
                    f"{column} holds {'times' if kind == 'time' else 'categories'}, "
                    "but this policy needs numbers. Encode it first (OneHotEncoder, "
                    "say), or use AutoPolicy."
                )
            if (is_gap := np.isnan(self.values[:, j])).any():
                raise ValueError(
                    f"{column} is NaN for the arm {labels[is_gap.argmax()]!r}, but "
                    "this policy needs numbers. Fill the gaps, or use AutoPolicy."
                )


@dataclass(frozen=True, eq=False, slots=True)
class ShownFeatures:
    """An entry in the log of an experiment: an arm's features when it was shown."""

    keys: tuple[Any, ...]  # see `FeatureRows.keys`
    values: Array


def read_features(
    table: Data, known: FeatureRows | None = None, title: str = "arm_features"
) -> FeatureRows:
    """Encode a table. It must have the columns of the `known` rows, if any."""
    table = table.to_frame() if hasattr(table, "to_frame") else table
    names: list[Any] = []
    if is_dicts(table):
        names, table = values_by_name(table, [], allow_absent=True)
    elif is_frame(table):
        names = column_names(table)
    else:
        is_list = isinstance(table, list | tuple)
        table = np.array(table, dtype=object) if is_list else as_dense(table)
        table = table[:, None] if table.ndim == 1 else table
    if len(table.shape) != 2 or 0 in table.shape:
        raise ValueError(
            f"{title} must be a table with a row for each arm and at least one column; "
            f"got the shape {table.shape}."
        )
    width = table.shape[1]
    if known is None:
        schema = Schema(names, columns=declared_columns(_RAW, names, width))
    else:
        schema, expected = known.schema, known.encoding.n_columns
        if schema.names and names not in ([], schema.names, list(range(width))):
            table = _in_order(table, names, schema.names, title)
        elif width != expected:
            raise ValueError(
                f"{title} has {width} values, but each arm has {expected}."
            )
    schema, values = schema.encode(table, _RAW, learns=True, title=title)
    return FeatureRows(check_matrix(values, title, allow_nan=True).copy(), schema)


def _in_order(table: Data, names: list[Any], known: list[Any], title: str) -> Data:
    """Return a table with its columns in the known order. It may have no others."""
    new = [name for name in names if name not in known]
    absent = [name for name in known if name not in names]
    if new or absent:
        fault = f"has the new column {new[0]!r}" if new else f"lacks {absent[0]!r}"
        raise ValueError(
            f"{title} {fault}. The arms' features are {reprlib.repr(known)}: give "
            "those, with None for a gap."
        )
    order = [names.index(name) for name in known]
    return frame_of(table)[:, order].to_native() if is_frame(table) else table[:, order]


def read_row(features: Data, known: FeatureRows) -> FeatureRows:
    """Encode one arm's features: a dict, a series, a frame of one row, or a list."""
    if is_frame(features):
        table = features
    elif isinstance(features, Mapping) or row_labels(features) is not None:
        table = [dict(features)]
    else:
        table = np.array(features, dtype=object).reshape(1, -1)
    if len((row := read_features(table, known, "features")).values) != 1:
        raise ValueError("features has several rows. For many arms, call set_arms.")
    return row


def rows_of(table: Data, n_rows: int, labels: list[Any]) -> list[int]:
    """Return each arm's row: by the index of a pandas table, or else in order."""
    if (index := row_labels(table)) is not None:
        index = check_labels(index, "The index of arm_features")
        if len(set(index)) < len(index):
            raise ValueError("The index of arm_features names an arm more than once.")
        rows = number_labels(index)
        if not (missing := [label for label in labels if label not in rows]):
            return [rows[label] for label in labels]
        if index != list(range(len(labels))):
            raise ValueError(
                f"arm_features has no row for the arm {missing[0]!r}; its index is "
                f"{reprlib.repr(index)}. Index it by arm."
            )
    if n_rows != len(labels):
        raise ValueError(
            f"arm_features has {n_rows} rows for {len(labels)} arms. Give one for "
            "each, in the order of `arms`."
        )
    return list(range(n_rows))


def widened(table: Array, width: int) -> Array:
    """Return a table with missing values in the columns that it lacks of `width`."""
    if table.shape[1] == width:
        return table
    return np.c_[table, np.full((len(table), width - table.shape[1]), np.nan)]


def differ(a: Array, b: Array) -> Array:
    """Compare two tables entry by entry. Two gaps are equal."""
    return (a != b) & ((a == a) | (b == b))


def logged_features(entries: Array, current: FeatureRows) -> Array:
    """Return the features that a log's rows had, from their `ShownFeatures`.

    `current` has the features of each row's arm as they are now. They stand in for any
    column that the entries lack.
    """
    values, wanted = current.values.copy(), current.keys()
    rows = defaultdict(list)
    for t, entry in enumerate(entries):
        rows[id(entry.keys)].append(t)
    for i in rows.values():
        places = {key: place for place, key in enumerate(entries[i[0]].keys)}
        own = {j: places[key] for j, key in enumerate(wanted) if key in places}
        logged = np.array([entries[t].values for t in i])
        values[np.ix_(i, [*own])] = logged[:, [*own.values()]]
    return values
