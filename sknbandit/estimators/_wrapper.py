"""What the estimators that have a parameter `policy` share."""

from __future__ import annotations

from typing import Any

from sklearn.utils.validation import validate_data

from .._utils.default_part import DefaultPart
from .._utils.pipelines import allows_nan, unwrap
from .._utils.typing import Data
from ..data import as_table, check_column_order, check_matrix, is_dicts, wrapped_input
from ._auto_policy import AutoPolicy


class Wrapper(DefaultPart):
    """Takes the input that its policy takes, which is `AutoPolicy` by default."""

    policy: Any

    def _default_part(self, name: str) -> AutoPolicy:
        return AutoPolicy()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.policy is None or allows_nan(self.policy)
        return tags

    def _check_input(self, X: Data, *, reset: bool = False) -> Data:
        """Record or verify the columns, and leave their values to the policy."""
        check_column_order(self, X, reset=reset)
        X = as_table(wrapped_input(self, X))
        if is_dicts(X):
            return X
        if not unwrap(self.policy)[0] and (len(X.shape) != 2 or not X.shape[1]):
            check_matrix(X)  # which says what is wrong
        return validate_data(self, X, reset=reset, skip_check_array=True)
