"""A log that remembers the index of the pandas objects that it was made of."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._utils.typing import Array


class LabelledLog(np.ndarray):
    """A structured array with a pandas index, so that its alignment can be checked.

    The index, `row_labels`, follows slicing and copying. Other operations drop it.
    """

    row_labels: Any = None

    def __getitem__(self, key: Any) -> Any:
        part = np.asarray(self)[key]
        if self.row_labels is None or np.ndim(part) != 1 or not part.dtype.names:
            return part
        if part.dtype != self.dtype:  # some of the fields
            return labelled(part, self.row_labels)
        if isinstance(key, tuple):  # sklearn asks for log[rows, ...]
            key = next((k for k in key if k is not ...), ...)
        if not isinstance(key, slice):
            key = np.arange(len(self))[key]
        return labelled(part, self.row_labels[key])

    def copy(self, order: Any = "C") -> Any:
        return labelled(np.array(self, order=order), self.row_labels)

    def __copy__(self) -> Any:
        return self.copy()

    def __deepcopy__(self, memo: Any) -> Any:
        return labelled(np.asarray(self).__deepcopy__(memo), self.row_labels)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return labelled, (np.asarray(self), self.row_labels)

    def __repr__(self) -> str:
        return repr(np.asarray(self))


def labelled(log: Array, labels: Any) -> Array:
    """Return the log with these labels, or as it is if there are none."""
    if labels is None:
        return log
    view = log.view(LabelledLog)
    view.row_labels = labels
    return view
