"""Checks of data and parameters, with errors that name the cause and the fix."""

from ._floats import check_features, check_matrix, check_vector, check_weights
from ._parameters import (
    check_flag,
    check_integer,
    check_number,
    check_option,
    check_sigma,
)
from ._tables import (
    as_array,
    as_table,
    check_labels,
    check_length,
    label_array,
    take_rows,
)

__all__ = [
    "as_array",
    "as_table",
    "check_features",
    "check_flag",
    "check_integer",
    "check_labels",
    "check_length",
    "check_matrix",
    "check_number",
    "check_option",
    "check_sigma",
    "check_vector",
    "check_weights",
    "label_array",
    "take_rows",
]
