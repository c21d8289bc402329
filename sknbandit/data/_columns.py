"""The type of one column: how it is inferred, and how it encodes the values."""

from __future__ import annotations

import contextlib
import math
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._utils.typing import Data
from ._dtypes import is_categorical
from ._labels import distinct, is_missing
from ._numbers import other_kinds
from ._tables import frame_of, is_frame
from ._text import encode_text
from ._values import category_hash, form_of, infer_kind, is_gap, read_as, zone_of

# So many distinct strings decide whether a column holds numerals, dates or text.
_SAMPLE_SIZE = 100
# With fewer distinct phrases than this, a column is not yet taken for text.
_FEWEST_TEXTS = 10
# Stands for the zone of a declared column of times, until its first value has come.
_FIRST_ZONE = ""


@dataclass(frozen=True, slots=True)
class Column:
    """How one column is read. It is immutable: learning from rows makes a new one.

    Its first values that are not gaps fix its `kind`. Strings are categories, since a
    single one does not tell more. If most of them turn out to be numerals, dates or
    text, the column gains that as a further reading, beside the categories.
    """

    #: "number", "category", "time" or "ignore"; None while it has had only gaps.
    kind: str | None = None
    #: The code of each category, from 0. If it is None, categories are hashed.
    codes: dict[Any, int] | None = None
    zone: str | None = None  # of a column of times
    #: Further ways in which a column of categories is read: "number", "time", "text".
    readings: tuple[str, ...] = ()
    #: While the readings are still being inferred, the form of each distinct value by
    #: its hash, and the number of values so far.
    sample: dict[int, str] | None = None
    n_values: int = 0

    @classmethod
    def declared(cls, kind: str) -> Column:
        """Return a column whose type the user has given in `column_types`."""
        if kind == "text":
            return cls("category", readings=("text",))
        return cls(kind, zone=_FIRST_ZONE if kind == "time" else None)

    @property
    def shown_type(self) -> str | None:
        """The name that `column_types_` shows."""
        return self.readings[-1] if self.readings else self.kind

    def inferred(self, values: Data, categorical: bool) -> Column:
        """Return the column after more values, for a model that takes raw tables.

        `categorical` tells whether they came with a categorical dtype.
        """
        column = self
        if self.zone == _FIRST_ZONE and infer_kind(values):
            return Column("time", zone=zone_of(values))
        if self.kind is None and (kind := infer_kind(values)):
            if categorical:
                return Column("category")
            if kind == "time":
                return Column("time", zone=zone_of(values))
            if kind != "category":
                return Column("number")
            column = Column("category", sample={})
        return column if column.sample is None else column._sampled(values)

    def _sampled(self, values: Data) -> Column:
        """Add values to the sample, and adopt the reading that most of it allows."""
        sample, n_values = dict(self.sample or {}), self.n_values
        for value in values:
            if len(sample) == _SAMPLE_SIZE:
                break
            if not is_gap(value):
                n_values += 1
                if (code := category_hash(value)) not in sample:
                    sample[code] = form_of(value)
        ((form, count),) = Counter(sample.values()).most_common(1)
        is_full = len(sample) == _SAMPLE_SIZE
        mostly_differ = is_full or len(sample) >= max(_FEWEST_TEXTS, n_values / 2)
        is_reading = form in ("number", "time") or (form == "text" and mostly_differ)
        readings = self.readings
        if is_reading and 2 * count > len(sample) and form not in readings:
            readings = *readings, form
        kept = None if is_full else sample
        return replace(self, readings=readings, sample=kept, n_values=n_values)

    def enumerated(self, values: Data, categorical: bool, name: str) -> Column:
        """Return the column after more values, for a third-party estimator.

        Such an estimator gets numbers and categories, but no dates. Its categories are
        numbered and not hashed, so that `Schema.decode` can restore their labels.
        """
        if self.codes is None and type(values) is list:
            other_kinds(np.fromiter(values, object, len(values)), name)
        if self.kind is not None or (kind := infer_kind(values)) is None:
            return self
        is_category = categorical or kind == "category"
        return Column("category", {}) if is_category else Column("number")

    def encode(self, values: Data, name: str) -> tuple[Column, Data]:
        """Return the column with codes for new categories, and a float per value."""
        if self.kind in ("number", "time"):
            return self, read_as(self.kind, values, name, self.zone)
        if self.kind != "category":
            return self, math.nan
        if self.codes is None:
            return self, [math.nan if is_gap(v) else category_hash(v) for v in values]
        codes, numbers = _enumerate(self.codes, values)
        return self if codes is self.codes else replace(self, codes=codes), numbers


def encode_reading(reading: str, values: Data) -> Data:
    """Return a further reading of some categories, with a row per matrix position."""
    if reading == "text":
        return encode_text([None if is_gap(v) else str(v) for v in values]).T
    return [read_as(reading, list(values), None)]


def columns_of(X: Data) -> tuple[list[Any], set[int]]:
    """Return each column, as a numeric array or a list, and which are categorical."""
    if not is_frame(X):
        is_typed = X.dtype.kind in "mM"  # `tolist` would turn nanoseconds into integers
        X = X.astype(f"{X.dtype.kind}8[us]") if is_typed else X
        return list(X.T) if X.dtype.kind in "biuf" else X.T.tolist(), set()
    columns = list(frame_of(X).iter_columns())
    return [c.to_numpy() if _is_numeric(c) else c.to_list() for c in columns], {
        j for j, column in enumerate(columns) if is_categorical(column.dtype)
    }


def _is_numeric(series: Any) -> bool:
    dtype = series.dtype
    fits_numpy = dtype.is_float() or (dtype.is_integer() and "128" not in str(dtype))
    return fits_numpy and not series.null_count()


def _enumerate(codes: dict[Any, int], values: Data) -> tuple[dict[Any, int], Data]:
    """Return the codes with any new categories added, and the code of each value."""
    with contextlib.suppress(KeyError, TypeError):
        return codes, [codes[label] for label in values]
    labels = [v if type(v) is str else _plain(v) for v in values]
    once = [label for label in dict.fromkeys(labels) if label is not None]
    kinds = [type(next(iter(codes)))] if codes else list(map(type, once))
    kind = str if str in kinds or not kinds else kinds[0]
    typed = {label: _like(label, kind) for label in once}
    if new := distinct(label for label in typed.values() if label not in codes):
        codes = codes | {label: len(codes) + k for k, label in enumerate(new)}
    return codes, [math.nan if v is None else codes[typed[v]] for v in labels]


def _plain(label: Any) -> Any:
    """Return a category as plain data, and a gap as None."""
    label = label.item() if isinstance(label, np.generic) else label
    if is_missing(label):
        return None
    return label if type(label) in (int, float, bool, bytes) else str(label)


def _like(label: Any, kind: type) -> Any:
    """Give an id its column's type, whether it came as 7, 7.0 or "7"."""
    if type(label) is float and label % 1 == 0 and kind is not float:
        label = int(label)
    if kind is str:
        return label if label is None else str(label)
    if type(label) is str and kind is bool:
        return {"True": True, "False": False}.get(label, label)
    if type(label) is str:
        for read in (int, float):
            with contextlib.suppress(ValueError):
                if _like(number := _plain(read(label)), str) == label:
                    return number
    return label
