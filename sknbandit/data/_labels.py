"""Checking, numbering and comparing the labels of arms, classes and rounds."""

from __future__ import annotations

import datetime
import decimal
import reprlib
import unicodedata
from collections import Counter
from collections.abc import Collection, Container, Iterable, Sequence
from typing import Any

import numpy as np

from .._utils.typing import Array, Data
from ._tables import as_python

# More distinct fractions than this are a quantity, and not a list of arms.
_MOST_FRACTIONS = 30


def check_labels(values: Data, name: str) -> list[Any]:
    """Return a column of labels as Python objects; none may be missing."""
    if type(values) is np.ndarray and values.ndim == 1 and values.dtype.kind in "biuU":
        return values.tolist()
    if type(values) is list and {*map(type, values)} <= {int, str}:
        return values.copy()
    if isinstance(values, str | bytes) or not hasattr(values, "__len__"):
        raise TypeError(f"{name} must be a list of labels; got {values!r}.")
    if len(getattr(values, "shape", (0,))) != 1:
        raise ValueError(f"{name} must be one-dimensional; got shape {values.shape}.")
    labels = [_item(v) if isinstance(v, np.generic) else v for v in as_python(values)]
    try:
        once = set(labels)
    except TypeError as error:
        raise TypeError(
            f"{name} must hold one label an entry, such as a string or an integer: "
            f"{error}."
        ) from None
    if any(map(is_missing, once)):
        raise ValueError(
            f"{name} has a missing value, first at position "
            f"{[*map(is_missing, labels)].index(True)}. Drop or fill such entries."
        )
    return labels


def is_missing(label: Any) -> bool:
    """Tell whether a value is None, NaN, or pandas's NA or NaT."""
    if isinstance(label, np.datetime64 | np.timedelta64):  # NaT has become None
        return False
    same = label is not None and label == label  # pandas's NA gives itself
    return not (same is True or same is np.True_ or isinstance(same, np.ndarray))


def _item(value: Any) -> Any:
    """Return a numpy scalar as Python's, unless that makes a time an integer."""
    item = value.item()
    return value if type(item) is int and value.dtype.kind in "mM" else item


def is_collection(entry: Any, labels: Container[Any]) -> bool:
    """Tell whether `entry` holds several labels. A tuple does, unless it is one."""
    if isinstance(entry, tuple):
        return any(isinstance(v, list) for v in entry) or entry not in labels
    return hasattr(entry, "__len__") and not isinstance(entry, str | bytes)


def label_array(labels: Sequence[Any]) -> Array:
    """Return labels as an array: of their own type if they are alike, else objects."""
    kinds = set(map(type, labels))
    if kinds in ({int}, {float}, {bool}):
        numbers = np.array(labels)
        if numbers.tolist() == list(labels):  # huge integers may have been rounded
            return numbers
    elif kinds in ({np.datetime64}, {np.timedelta64}):
        return np.array(labels)
    return np.fromiter(labels, dtype=object, count=len(labels))


def number_labels(labels: Sequence[Any]) -> dict[Any, int]:
    """Map each label to its position. A time is found in numpy's or Python's form."""
    numbers = {label: number for number, label in enumerate(labels)}
    for label, number in list(numbers.items()):
        if isinstance(label, np.datetime64 | np.timedelta64):
            if (coarse := label.astype(f"{label.dtype.kind}8[us]")) == label:
                numbers.setdefault(coarse.item(), number)
        elif isinstance(label, datetime.timedelta):
            numbers.setdefault(np.timedelta64(label, "ns"), number)
        elif isinstance(label, datetime.datetime) and label.tzinfo is None:
            numbers.setdefault(np.datetime64(label, "ns"), number)
    return numbers


def distinct(labels: Iterable[Any]) -> list[Any]:
    """Return each label once, sorted if they can be."""
    once = list(dict.fromkeys(labels))
    try:
        return sorted(once)
    except TypeError:
        return once


def spelling(label: Any) -> Any:
    """Return a label's normal form, which ignores case, blanks, type and rounding."""
    if isinstance(label, tuple):
        return tuple(map(spelling, label))
    if isinstance(label, bytes):
        label = label.decode(errors="replace")
    elif isinstance(label, float | decimal.Decimal):
        label = f"{label:.0f}" if float(label).is_integer() else f"{float(label):.7g}"
    text = unicodedata.normalize("NFKC", str(label)).casefold()
    return " ".join(text.split()).removesuffix(".0")


def check_distinct_arms(found: Collection[Any], named: Collection[Any] = ()) -> None:
    """Raise if labels that were `found` in a log are unlikely to be different arms.

    Labels that the user has `named` as arms are never questioned.
    """
    if not found:
        return
    spellings = {label: spelling(label) for label in (*named, *found)}
    counts = Counter(spellings.values())
    ambiguous = dict.fromkeys(spellings[v] for v in found if counts[spellings[v]] > 1)
    if ambiguous:
        groups = [[v for v, s in spellings.items() if s == d] for d in [*ambiguous][:5]]
        raise ValueError(
            "These labels may be one arm, spelt in several ways, or different arms: "
            f"{', '.join(map(reprlib.repr, groups))}. If they are one, clean the log's "
            "actions; if they differ, name them all in `arms`."
        )
    floats = [label for label in found if isinstance(label, float | decimal.Decimal)]
    if len(floats) > _MOST_FRACTIONS:
        raise ValueError(
            f"The log has {len(floats)} distinct floats as actions, which may be a "
            "quantity or ids. If they are a quantity such as a price, bin them, or "
            "give the values as `arm_features`. If they are ids, name them in `arms`."
        )
