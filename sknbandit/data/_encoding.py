"""What each position of an encoded table holds: all that a model knows of the table."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._utils.typing import Array

KINDS = ("number", "category", "time", "text", "ignore")


@dataclass(frozen=True, slots=True)
class Encoding:
    """The kind of each position of a float64 matrix, and the column that it comes from.

    The first positions are the user's columns, in order. Further positions are second
    readings of a column of strings: a number for numerals, a time for ISO dates, or
    `TEXT_WIDTH` adjacent positions for free text. NaN is a missing value.

    ========== ==========================================================
    Kind       Value
    ========== ==========================================================
    number     The number itself.
    category   An integer code, from -1 up to but excluding ``2**28``.
    time       Seconds since 1970, on the column's local clock.
    text       Packed word hashes; see `encode_text`.
    ignore     Anything. Models do not read it.
    ========== ==========================================================

    An encoding may change between calls in two ways only. A position that held nothing
    but missing values may get another kind, and positions may be appended, in which
    the earlier rows count as missing.
    """

    kinds: tuple[str, ...]
    #: For each position, the index of the user's column.
    sources: tuple[int, ...]

    @classmethod
    def of_numbers(cls, n_columns: int) -> Encoding:
        """Return the encoding of a plain numeric matrix."""
        return cls(("number",) * n_columns, tuple(range(n_columns)))

    def __len__(self) -> int:
        return len(self.kinds)

    @property
    def n_columns(self) -> int:
        """The number of the user's columns."""
        return max(self.sources, default=-1) + 1

    def positions(self, kind: str) -> Array:
        """Return the positions of one kind, in ascending order."""
        return np.flatnonzero([own == kind for own in self.kinds])
