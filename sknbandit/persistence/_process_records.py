"""The records of kernel and linear models. doc/storage.md has the schema."""

from __future__ import annotations

from dataclasses import astuple, fields
from typing import Any

import numpy as np

from .._utils.linalg import CholeskyFactor
from .._utils.typing import Array
from ..gp import (
    Admission,
    ExactGP,
    IncrementalGP,
    LinearGP,
    SparseGP,
    WeightPosterior,
    inducing_factor,
)
from ..kernels._ntk import PreparedNTK
from ..kernels._prepared import PreparedKernel, Rows
from ..models import Decay, GaussianProcess, LinearProcess
from ._arrays import LARGE, if_small, packed
from ._records import Record, declare, fields_of

_WEIGHTS = "whitened", "couplings", "waiting", "Q", "mean"


class OverfullSparseGP(SparseGP):
    """A sparse GP from format 1 with too many rows, which it prunes to learn more."""

    def extend(self, kernel: PreparedKernel, batch: Any) -> tuple[IncrementalGP, int]:
        plain = SparseGP(*(getattr(self, field.name) for field in fields(self)))
        return plain.pruned(kernel, batch.centres[0]), 0


def _write_common(process: GaussianProcess) -> Record:
    return fields_of(process, "kernel sigma n_rows") | {
        "rewards": process.scale,
        "noise": process.estimator,
        "decay": 1.0 if process.decay is None else process.decay.rate,
        "arms": np.array(list(process.posteriors), dtype=np.int64),
    }


def _read_common(record: Record) -> Record:
    return {name: record[name] for name in ("kernel", "sigma", "n_rows")} | {
        "scale": record["rewards"],
        "estimator": record["noise"],
        "decay": None if record["decay"] == 1 else Decay(record["decay"]),
    }


def _write_linear(process: Any) -> Record:
    factors = packed((gp.factor for gp in process.posteriors.values()), lower=True)
    return _write_common(process) | {"factors": factors, "squares": process.squares}


def _read_linear(record: Record) -> LinearProcess:
    pairs = zip(record["arms"].tolist(), record["factors"], strict=True)
    return LinearProcess(
        prior=LinearGP(),
        posteriors={arm: LinearGP(L) for arm, L in pairs},
        squares=record["squares"],
        **_read_common(record),
    )


def _write(process: Any) -> Record:
    by_arm = process.posteriors
    exact = [gp for gp in by_arm.values() if isinstance(gp, ExactGP)]
    sparse = {a: gp for a, gp in by_arm.items() if isinstance(gp, SparseGP)}
    return _write_common(process) | {
        "budget": process.prior.budget,
        **_write_rows(process.kernel, exact),
        "targets": packed([gp.targets for gp in exact]),
        "variances": packed([gp.noise for gp in exact]),
        "whitened": packed([gp.whitened for gp in exact]),
        "totals": np.array([[*gp.coupling, gp.information_gain] for gp in exact]),
        "summaries": _write_sparse(process.kernel, sparse) if sparse else None,
    }


def _write_rows(kernel: PreparedKernel, posteriors: list[Any]) -> Record:
    stored = if_small if isinstance(kernel, PreparedNTK) else CholeskyFactor.dense
    return {
        "vectors": packed([gp.rows.vectors for gp in posteriors]),
        "amplitudes": packed([gp.rows.amplitudes for gp in posteriors]),
        "factors": packed([stored(gp.factor) for gp in posteriors], lower=True),
    }


def _write_sparse(kernel: PreparedKernel, by_arm: dict[int, SparseGP]) -> Record:
    posteriors = [*by_arm.values()]
    weights = [gp.weights for gp in posteriors]
    gains = [[gp.weights.information_gain, gp.gain_lost] for gp in posteriors]
    weights = [w if w.factor.size < LARGE else w.flushed() for w in weights]
    return {
        "arms": np.array(list(by_arm), dtype=np.int64),
        **_write_rows(kernel, posteriors),
        "precisions": packed((w.factor.dense() for w in weights), lower=True),
        **{name: packed(getattr(w, name) for w in weights) for name in _WEIGHTS},
        "anchors": packed(gp.anchor for gp in posteriors),
        "gains": np.array(gains),
        "admissions": np.array([astuple(gp.admission)[1:] for gp in posteriors]),
    }


def _read(record: Record) -> GaussianProcess:
    arms = record["arms"].tolist()
    budget, sparse = record["budget"], record["summaries"]
    sparse_arms = [] if sparse is None else sparse["arms"].tolist()
    posteriors: dict[int, Any] = dict.fromkeys(arms)  # in their order
    for k, arm in enumerate(sparse_arms):
        posteriors[arm] = _read_sparse(sparse, k, record["kernel"], budget)
    for k, arm in enumerate(arm for arm in arms if arm not in sparse_arms):
        posteriors[arm] = _read_exact(record, k)
    return GaussianProcess(
        prior=ExactGP(budget), posteriors=posteriors, **_read_common(record)
    )


def _read_exact(record: Record, k: int) -> IncrementalGP:
    rows = Rows(record["vectors"][k], record["amplitudes"][k])
    data = rows, record["targets"][k], record["variances"][k]
    factor, totals = record["factors"][k], record["totals"][k]
    if len(factor) < len(rows):  # it was too large to store
        return ExactGP(record["budget"]).conditioned(record["kernel"], *data)
    return ExactGP(
        record["budget"],
        *data,
        CholeskyFactor.of(factor),
        record["whitened"][k],
        totals[:3].copy(),
        float(totals[3]),
    )


def _read_sparse(record: Any, k: int, kernel: PreparedKernel, budget: int) -> SparseGP:
    rows = Rows(record["vectors"][k], record["amplitudes"][k])
    if len(lower := record["factors"][k]) == len(rows):
        factor = CholeskyFactor.of(lower)
    else:
        factor = inducing_factor(kernel.gram(rows, rows))
    gain, lost = record["gains"][k].tolist()
    parts: dict[str, Array] = {name: record[name][k] for name in _WEIGHTS}
    weights = WeightPosterior(
        CholeskyFactor.of(record["precisions"][k]), information_gain=gain, **parts
    )
    numbers = record["admissions"][k].tolist()
    admission = Admission(budget, *map(int, numbers[:3]), *numbers[3:])
    kind = OverfullSparseGP if admission.is_full else SparseGP
    return kind(rows, factor, weights, admission, record["anchors"][k], lost)


declare("gaussian process", GaussianProcess, _write, _read)
declare("linear process", LinearProcess, _write_linear, _read_linear)
