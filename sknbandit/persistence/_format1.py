"""The migration from format 1, of release 0.1, to format 2.

Format 1 held a tagged dict for each internal object of that release.
"""

from __future__ import annotations

import numpy as np
from scipy import linalg

from .._utils.linalg import product
from ..gp import Admission, SparseGP, WeightPosterior, inducing_factor
from ..kernels._prepared import Rows
from ..models import GaussianProcess
from ._model_records import OverfullSparseGP
from ._records import KIND, READERS, Record, rewritten

_ATTRIBUTES = {"_posterior": "_model", "_geometry": "_kernel"}
_RENAMED = {
    "roster": "arms",
    "scale": "rewards",
    "dense geometry": "ntk",
    "pooled geometry": "cntk",
    "linear geometry": "linear kernel",
    "opaque geometry": "sklearn kernel",
    "jax geometry": "jax kernel",
    "factored geometry": "gradient product",
    "gradient geometry": "empirical ntk",
}


def migrate(state: Record, kind: type) -> Record:
    state = {_ATTRIBUTES.get(k, k): v for k, v in rewritten(state, _record, {}).items()}
    dtype = getattr(state.get("arms"), "dtype", None)
    if "_arms" in state and isinstance(dtype, np.dtype) and dtype.kind in "mM":
        for name in ("given", "labels"):  # nanoseconds were stored as integers
            state["_arms"][name] = [
                np.array(label, dtype)[()] if type(label) is int else label
                for label in state["_arms"][name]
            ]
    return state


def _record(old: Record) -> Record:
    for name, value in old.items():
        if isinstance(value, np.ndarray) and value.dtype == np.float64:
            old[name] = np.asarray(value, order="C")
    tag = old.get(KIND)
    if tag in _RENAMED:
        return old | {KIND: _RENAMED[tag]}
    if tag == "noise":
        kernel = old.pop("geometry")
        return old | {"kernel": kernel}
    if tag == "blocks":
        return _process(old)
    return _network(old) if tag == "neural" else old


def _process(old: Record) -> Record:
    is_linear = old["prior"][KIND] == "linear block"
    condensed = {
        a: b for a, b in old["blocks"].items() if not is_linear and _is_past(b)
    }
    blocks = {a: b for a, b in old["blocks"].items() if a not in condensed}
    new = {
        KIND: "gaussian process",
        "kernel": old["geometry"],
        "sigma": old["sigma"],
        "n_rows": old["n_rows"],
        "rewards": old["scale"],
        "noise": old["estimator"],
        "decay": 1.0 if old["decay"] is None else old["decay"]["rate"],
        "arms": np.array(list(blocks), dtype=np.int64),
        "factors": [block["factor"] for block in blocks.values()],
    }
    if is_linear:
        return new
    exact = list(blocks.values())
    evidence = [block["evidence"] for block in exact]
    new |= {
        "budget": old["prior"]["budget"],
        "vectors": [e["rows"]["vectors"] for e in evidence],
        "amplitudes": [e["rows"]["amplitudes"] for e in evidence],
        "targets": [e["targets"] for e in evidence],
        "variances": [e["noise"] for e in evidence],
        "whitened": [block["whitened"] for block in exact],
        "totals": np.array([[*b["coupling"], b["information_gain"]] for b in exact]),
    }
    past = {
        arm: _untagged(block["evidence"])
        | {
            "rows": _untagged(block["evidence"]["rows"]),
            "gain": block["information_gain"],
        }
        for arm, block in condensed.items()
    }
    return {KIND: "condensed", "process": new, "past": past, "arms": [*old["blocks"]]}


def _is_past(block: Record) -> bool:
    """Tell an arm past its budget, whose first rows have correlated noise."""
    evidence = block["evidence"]
    return len(evidence["noise"]) < len(evidence["targets"])


def _with_sparse_arms(record: Record) -> GaussianProcess:
    """Give a process its arms that were past the budget. All their rows are inducing.

    That takes the kernel, so it waits until the rest has been read.
    """
    process = record["process"]
    kernel, budget = process.kernel, process.prior.budget
    for arm, old in record["past"].items():
        rows = Rows(old["rows"]["vectors"], old["rows"]["amplitudes"])
        factor = inducing_factor(kernel.gram(rows, rows))
        white = (kernel.diag(rows) - kernel.latent_diag(rows))[len(old["root"]) :]
        root = linalg.block_diag(old["root"], np.diag((old["noise"] + white) ** -0.5))
        design = product(root, np.hstack([factor.dense(), old["targets"]]))
        admission = Admission(budget, len(rows), len(rows))
        weights = WeightPosterior.prior(len(rows)).added(design)
        kind = OverfullSparseGP if admission.is_full else SparseGP
        process.posteriors[arm] = kind.of(
            rows, factor, weights, admission, process.scale.mean, old["gain"]
        )
    process.posteriors = {arm: process.posteriors[arm] for arm in record["arms"]}
    return process


READERS["condensed"] = _with_sparse_arms


def _network(old: Record) -> Record:
    covariance = _untagged(old["covariance"])
    return {
        KIND: "network",
        "network": old["network"],
        "moving_gradients": old["moving_gradients"],
        "n_rows": old["n_rows"],
        **_untagged(old["training"]),
        **_untagged(old["memory"]),
        "rewards": old["scale"],
        "noise": old["estimator"],
        "covariance": covariance.get("process", covariance),
    }


def _untagged(record: Record) -> Record:
    return {name: value for name, value in record.items() if name != KIND}
