"""The boundary: input in any form becomes plain arrays, or an error that says why not.

Nothing outside this folder asks which library a data frame is from.
"""

from ._categories import Categories
from ._columns import (
    by_name,
    check_column_order,
    check_features,
    known_names,
    library_of,
    wrapped_input,
)
from ._frames import check_aligned, column_names, frame_of, is_frame, row_labels
from ._labels import (
    check_labels,
    distinct,
    doubt_arms,
    is_collection,
    is_missing,
    label_array,
    number_labels,
    spelling,
)
from ._numbers import check_matrix, check_scaled, check_vector, check_weights
from ._raw import raw_numbers
from ._rows import frame_from_rows, frame_rows, frame_types
from ._tables import (
    NoContext,
    as_array,
    as_python,
    as_table,
    check_length,
    is_dicts,
    take_rows,
)
