"""The migration from format 3, of release 0.3, to format 4: data in, data out."""

from __future__ import annotations

import numpy as np

from ._records import KIND, Record


def migrate(state: Record, kind: type) -> Record:
    """Return the state of an object of this class in format 4."""
    return _with_schema(_with_posteriors(dict(state)))


def _with_posteriors(state: Record) -> Record:
    """Give a regressor or a classifier a list of posteriors, and no embedding."""
    if "_posterior" in state and "centre_" in state:
        posterior = state.pop("_posterior")
        outputs = np.arange(posterior["dual"].shape[1])
        state["_posteriors"] = [{"outputs": outputs, **posterior}]
        state["embedding_"], state["_centre"] = None, state["centre_"]
        state |= {"_ridge": None} if "classes_" in state else {}
    return state


def _with_schema(state: Record) -> Record:
    """Merge the attributes `_frame` and `_categories` into one schema."""
    frame, categories = state.pop("_frame", None), state.pop("_categories", None)
    if frame is None and categories is None:
        return state
    frame = frame or {"names": list(state.get("feature_names_in_", ()))}
    columns = []
    if categories and (categories["labels"] or categories["empty"]):
        for j in range(state["n_features_in_"]):
            labels = categories["labels"].get(j)
            name = "number" if labels is None else "category"
            is_empty = j in categories["empty"]
            columns.append(
                {KIND: "column", "kind": None if is_empty else name, "labels": labels}
            )
    state["_schema"] = {
        KIND: "schema",
        "names": frame["names"],
        "library": frame.get("library"),
        "dtypes": frame.get("types"),
        "is_checked_by_sklearn": frame.get("is_checked", True),
        "columns": tuple(columns),
    }
    return state
