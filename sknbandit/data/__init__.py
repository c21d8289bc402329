"""The boundary at which input in any form becomes plain arrays, or a clear error.

No code outside this package asks what kind of table it holds.
"""

from ._arms import Arms
from ._keys import Keys
from ._labels import (
    check_distinct_arms,
    check_labels,
    distinct,
    is_missing,
    label_array,
    number_labels,
)
from ._log import Log, check_log, make_log
from ._numbers import (
    check_magnitude,
    check_matrix,
    check_scaled,
    check_targets,
    check_vector,
    check_weights,
)
from ._raw import raw_numbers
from ._requests import RequestFormat
from ._rounds import RoundBatch, read_candidates
from ._schema import (
    Accepts,
    Schema,
    check_column_types,
    match_columns,
    pass_through,
    read_large_table,
    read_numbers,
    read_table,
    record_columns,
    schema_of,
)
from ._tables import (
    NoContext,
    as_array,
    as_dense,
    as_python,
    as_table,
    check_aligned,
    check_length,
    column_names,
    column_values,
    find_column,
    is_scalar,
    permute_column,
    row_labels,
    sparse_width,
    table_shape,
    take_rows,
    without_names,
)
from ._transformers import split_pipeline, transform
