"""Checks of data and parameters, with errors that name the cause and the fix."""

from ._floats import (
    check_features,
    check_matrix,
    check_vector,
    check_weights,
    doubt_times,
)
from ._frames import (
    check_aligned,
    check_column_order,
    column_names,
    is_frame,
    is_series,
    row_labels,
)
from ._labels import (
    check_labels,
    distinct,
    doubt_arms,
    is_collection,
    label_array,
    number_labels,
    spelling,
)
from ._memory import check_dense_size, check_memory
from ._parameters import (
    check_flag,
    check_integer,
    check_number,
    check_option,
    check_sigma,
)
from ._tables import (
    NoContext,
    as_array,
    as_python,
    as_table,
    check_length,
    refuse_dicts,
    take_rows,
)

__all__ = [
    "NoContext",
    "as_array",
    "as_python",
    "as_table",
    "check_aligned",
    "check_column_order",
    "check_dense_size",
    "check_features",
    "check_flag",
    "check_integer",
    "check_labels",
    "check_length",
    "check_matrix",
    "check_memory",
    "check_number",
    "check_option",
    "check_sigma",
    "check_vector",
    "check_weights",
    "column_names",
    "distinct",
    "doubt_arms",
    "doubt_times",
    "is_collection",
    "is_frame",
    "is_series",
    "label_array",
    "number_labels",
    "refuse_dicts",
    "row_labels",
    "spelling",
    "take_rows",
]
