"""The forms in which the features of arms are given."""

from __future__ import annotations

import reprlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._utils.typing import Array, Data
from ._frames import column_names, row_labels
from ._labels import check_labels, number_labels
from ._numbers import check_matrix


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


def read_row(features: Data, names: list[Any], width: int) -> Array:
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
