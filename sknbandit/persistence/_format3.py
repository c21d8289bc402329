"""The migration from format 3, of release 0.3, to format 4: data in, data out."""

from __future__ import annotations

import numpy as np

from ._records import KIND, Record

_MEDIANS = [
    [1, 0.03, 0.1, 0.05, 0.1],
    [0.25, 0.03, 0.03, 0, 0],
    [0.25, 0.25, 0.6, 0.15, 0],
]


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
        state |= {"_ridge": None} if "classes_" in state else {"_drift": np.zeros(0)}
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


def prior_of_format3(record: Record) -> Record:
    """Add the variances of `AutoPolicy`'s prior, as release 0.3 derived them.

    It had a size of the NTK for each arm, and more relevances. Those hold until the
    next refit, which starts from the other hyperparameters.
    """
    theta, basis, signal = dict(record["theta"]), record["basis"], record["signal"]
    sizes, relevance = theta.pop("sizes"), theta["relevance"]
    parts = signal * np.array(_MEDIANS) * np.exp(theta["parts"])
    parts[2, 1:3] *= min(2 * signal, 1.0) ** 2.5 / signal
    parts[2] *= 1.0 if record["arm_basis"] is None else 0.05
    if not record["has_arms"]:
        parts[0, 1:3] = parts[2, [0, 3]] = 0.0
    sources = basis.columns.sources(relevance.shape[1] // 2)[basis.linear]
    ranks = np.log1p(np.arange(len(basis.at_ntk))) / np.log(480)
    variances = parts[:, basis.kinds]
    variances[:, basis.at_linear] *= np.exp(relevance[:3] + relevance[3])[:, sources]
    variances[:, basis.at_ntk] *= np.exp(theta["roughness"] * ranks)

    drifts = np.exp(np.append(theta["drifts"], -5.5))[:, None]
    owns = np.append(variances[2], 0.0) * drifts ** np.append(basis.kinds == 3, False)
    owns[:-1, basis.at_ntk] *= np.exp(sizes - sizes.mean())[:, None]
    owns[np.setdiff1d(np.arange(len(owns)), record["played"]), 0] *= 3.0
    n_crossed = min(basis.n_context, 400 // max(len(theta["directions"]), 1))
    crossed = np.outer(np.exp(theta["directions"]), variances[1, :n_crossed])
    residual_scale = parts[2, 2] * np.exp(theta["roughness"]).item()
    totals = record["unit"] * np.exp(theta["noise"] + np.append(theta["arms"], 0))
    beside = residual_scale * record["unexplained"]
    noises = totals**2 / (np.hypot(totals, beside) + beside) + record["least_noises"]
    # The effects of rare categories take their variance from the first relevance left.
    left, categorical = relevance[3:].copy(), basis.columns.categorical
    shares = np.exp(relevance[:3:2, categorical])
    left[:, categorical] += np.log(np.average(shares, 0, parts[::2, 1])) * [[1], [-1]]
    return record | {
        "theta": theta | {"relevance": left},
        "parts": parts,
        "variances": variances,
        "owns": owns,
        "shared": np.sqrt(np.r_[crossed.ravel(), variances[0]]),
        "noises": noises,
        "residual_scale": residual_scale,
        "n_crossed": n_crossed,
    }
