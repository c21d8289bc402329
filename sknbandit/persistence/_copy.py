"""A copy of an estimator in which what skops cannot store has been replaced.

The copy is made by pickling and unpickling in memory, because pickle's hooks reach
every nested object, also inside the estimators of other libraries.
"""

from __future__ import annotations

import functools
import inspect
import io
import pickle
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.metrics import check_scoring
from sklearn.utils.metadata_routing import MetadataRequest

from .._utils.mixins import Stored
from . import _pandas


def storable_copy(estimator: Any) -> Any:
    """Return a copy with lists for pandas's labels, and without reference cycles."""
    buffer = io.BytesIO()
    kept: list[Any] = []  # what goes into the copy as it is, without being pickled

    class Flattener(pickle.Pickler):
        def persistent_id(self, value: Any) -> int | None:
            if (plain := _pandas.stand_in(value)) is not None:
                kept.append(plain)
            elif isinstance(value, np.dtype) and value.kind in "mM":
                kept.append(np.dtype(value.str))  # numpy 1 would add metadata
            elif type(value) is np.ndarray and not value.dtype.hasobject:
                kept.append(value)
            elif inspect.isfunction(value) or isinstance(value, type | np.ufunc):
                kept.append(value)  # whether or not pickle could find it again
            else:
                return None
            return len(kept) - 1

        def reducer_override(self, value: Any) -> Any:
            if isinstance(value, Stored):
                return _stand_in, (type(value), value.__getstate__())
            if (state := _acyclic_state(value)) is None:
                return NotImplemented
            return *value.__reduce_ex__(pickle.DEFAULT_PROTOCOL)[:2], state

    class Restorer(pickle.Unpickler):
        def persistent_load(self, number: int) -> Any:
            return kept[number]

    Flattener(buffer).dump(estimator)
    return Restorer(io.BytesIO(buffer.getvalue())).load()


def _stand_in(kind: type, state: dict[str, Any]) -> Any:
    """Return an empty instance that reports this state, without rebuilding a model."""
    instance: Any = object.__new__(kind)
    instance.__getstate__ = functools.partial(dict, state)
    return instance


def _acyclic_state(value: Any) -> dict[str, Any] | None:
    """Return an sklearn object's state without its cycle; None if it has no cycle."""
    from sklearn import ensemble

    if type(value).__module__ == MetadataRequest.__module__ and hasattr(value, "owner"):
        # The owner of a request is only named in messages, so a name does as well.
        owner = value.owner
        name = owner if isinstance(owner, str) else type(owner).__name__
        return vars(value) | {"owner": name}
    boosters = (
        ensemble.HistGradientBoostingClassifier,
        ensemble.HistGradientBoostingRegressor,
    )
    if isinstance(value, boosters) and getattr(value, "_scorer", None):
        # Early stopping leaves a bound method, and a scorer that may hold the model.
        state = dict(value.__getstate__())
        state.pop("_raw_predict", None)
        if value.scoring is None:
            state["_scorer"] = check_scoring(clone(value))
        return state
    return None
