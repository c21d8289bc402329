"""Taking contexts or stacks of candidates through transformers, which take tables."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._utils.pipelines import has_arms
from .._utils.typing import Data
from ..data import as_table, check_aligned, check_matrix, is_frame
from ..data._masks import by_round
from ..data._rounds import check_mask
from ..data._transformers import check_wrapped_columns, transform


def transformed(pipeline: Any, X: Data) -> Data:
    return transform(pipeline.steps[:-1], check_wrapped_columns(pipeline, X))


def by_row(pipeline: Any, available: Data) -> Data:
    """Return `available`, unless it is a series with an entry for each arm."""
    return by_round(available) if has_arms(pipeline) else available


def transformed_offer(
    pipeline: Any, Z: Data, options: dict[str, Any]
) -> tuple[Data, Any]:
    """Transform `Z`. If that makes a stack a data frame, put it in long form.

    The stack's shape is then returned too, and the options are adapted.
    """
    shape: Any = as_table(Z, "Z").shape if _is_nested(Z) else ()
    check_aligned(
        Z=Z,
        rounds=options.get("rounds"),
        keys=options.get("keys"),
        available=by_row(pipeline, options.get("available")),
    )
    Z = transformed(pipeline, flat(Z))
    if len(shape) != 3:
        return Z, None
    if not is_frame(Z) or options.get("rounds") is not None:
        return check_matrix(Z, "Z", allow_nan=True).reshape(*shape[:2], -1), None
    options["rounds"] = np.arange(shape[0]).repeat(shape[1])
    if options.get("available") is not None:
        options["available"] = check_mask(options["available"], shape[:2]).ravel()
    return Z, shape[:2]


def _is_nested(Z: Data) -> bool:
    """Tell what may be a stack of rounds from tables and from lists of documents."""
    if isinstance(Z, list | tuple):
        return bool(Z) and isinstance(Z[0], list | tuple | np.ndarray)
    return len(getattr(Z, "shape", ())) == 3


def flat(Z: Data) -> Data:
    """Return a stack of rounds as one table, and anything else as it is."""
    if _is_nested(Z) and (stack := as_table(Z, "Z")).ndim == 3:
        return stack.reshape(-1, stack.shape[2])
    return Z
