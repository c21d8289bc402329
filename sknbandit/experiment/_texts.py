"""Names, keys and event ids, as text that any database can hold."""

from __future__ import annotations

from collections.abc import Set

import numpy as np

from .._utils.typing import Data
from ..data import check_labels
from ..data._stamps import read_keys


def read_texts(values: Data, name: str) -> list[str]:
    """Take one of them, or several."""
    values = list(values) if isinstance(values, Set) else values
    values = check_labels(values if np.ndim(values) else [values], name)
    try:
        texts = read_keys(values, len(values)).tolist()
    except TypeError:
        raise TypeError(f"{name} must be integers, strings or UUIDs.") from None
    if "\0" in (joined := "".join(texts)):
        raise ValueError(f"{name} must not hold the character NUL.")
    joined.encode()  # which refuses half a surrogate pair
    return texts
