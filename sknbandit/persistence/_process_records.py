"""The records of kernel and linear models. doc/storage.md has the schema."""

from __future__ import annotations

from dataclasses import astuple, fields
from typing import Any

import numpy as np

from .._utils.linalg import CholeskyFactor
from .._utils.typing import Array
from ..kernels._ntk import PreparedNTK
from ..kernels._prepared import PreparedKernel, Rows
from ..models import (
    Admission,
    Decay,
    ExactGP,
    GaussianProcess,
    IncrementalGP,
    LinearGP,
    LinearProcess,
    Observations,
    SparseGP,
    WeightPosterior,
    inducing_factor,
)
from ._arrays import LARGE, if_small, packed
from ._records import Record, declare, fields_of

_WEIGHTS = "whitened", "couplings", "waiting", "Q", "mean"


class OverfullSparseGP(SparseGP):
    """One from format 1, with more rows than it may admit. It sheds them to learn."""

    def extend(self, kernel: PreparedKernel, batch: Any) -> tuple[IncrementalGP, int]:
        plain = SparseGP(*(getattr(self, field.name) for field in fields(self)))
        return plain._condensed(kernel, batch.centres[0]), 0


def _write_common(process: GaussianProcess) -> Record:
    return fields_of(process, "kernel sigma n_rows") | {
        "rewards": process.scale,
        "noise": process.estimator,
        "decay": 1.0 if process.decay is None else process.decay.rate,
        "arms": np.array(list(process.blocks), dtype=np.int64),
    }


def _read_common(record: Record) -> Record:
    return {name: record[name] for name in ("kernel", "sigma", "n_rows")} | {
        "scale": record["rewards"],
        "estimator": record["noise"],
        "decay": None if record["decay"] == 1 else Decay(record["decay"]),
    }


def _write_linear(process: Any) -> Record:
    factors = packed((block.factor for block in process.blocks.values()), lower=True)
    return _write_common(process) | {"factors": factors, "squares": process.squares}


def _read_linear(record: Record) -> LinearProcess:
    pairs = zip(record["arms"].tolist(), record["factors"], strict=True)
    return LinearProcess(
        prior=LinearGP(),
        blocks={arm: LinearGP(L) for arm, L in pairs},
        squares=record["squares"],
        **_read_common(record),
    )


def _write(process: Any) -> Record:
    blocks = process.blocks
    exact = [b for b in blocks.values() if isinstance(b, ExactGP)]
    summaries = {a: b for a, b in blocks.items() if isinstance(b, SparseGP)}
    observed = [block.observed for block in exact]
    return _write_common(process) | {
        "budget": process.prior.budget,
        **_write_rows(process.kernel, [o.rows for o in observed], exact),
        "targets": packed([o.targets for o in observed]),
        "variances": packed([o.noise for o in observed]),
        "whitened": packed([b.whitened for b in exact]),
        "totals": np.array([[*b.coupling, b.information_gain] for b in exact]),
        "summaries": _write_summaries(process.kernel, summaries) if summaries else None,
    }


def _write_rows(kernel: PreparedKernel, rows: list[Rows], blocks: list[Any]) -> Record:
    stored = if_small if isinstance(kernel, PreparedNTK) else CholeskyFactor.dense
    return {
        "vectors": packed([r.vectors for r in rows]),
        "amplitudes": packed([r.amplitudes for r in rows]),
        "factors": packed([stored(block.factor) for block in blocks], lower=True),
    }


def _write_summaries(kernel: PreparedKernel, by_arm: dict[int, SparseGP]) -> Record:
    blocks = [*by_arm.values()]
    weights = [
        b.weights if len(b.rows) < LARGE else b.weights.settled() for b in blocks
    ]
    return {
        "arms": np.array(list(by_arm), dtype=np.int64),
        **_write_rows(kernel, [block.rows for block in blocks], blocks),
        "precisions": packed((w.factor.dense() for w in weights), lower=True),
        **{name: packed(getattr(w, name) for w in weights) for name in _WEIGHTS},
        "anchors": packed(block.anchor for block in blocks),
        "gains": np.array([[b.weights.information_gain, b.gain_lost] for b in blocks]),
        "admissions": np.array([astuple(block.admission)[1:] for block in blocks]),
    }


def _read(record: Record) -> GaussianProcess:
    arms = record["arms"].tolist()
    budget, summaries = record["budget"], record["summaries"]
    summarised = [] if summaries is None else summaries["arms"].tolist()
    blocks: dict[int, Any] = dict.fromkeys(arms)  # in their order
    for k, arm in enumerate(summarised):
        blocks[arm] = _read_summary(summaries, k, record["kernel"], budget)
    for k, arm in enumerate(arm for arm in arms if arm not in summarised):
        blocks[arm] = _read_exact(record, k)
    return GaussianProcess(prior=ExactGP(budget), blocks=blocks, **_read_common(record))


def _read_exact(record: Record, k: int) -> IncrementalGP:
    rows = Rows(record["vectors"][k], record["amplitudes"][k])
    observed = Observations(rows, record["targets"][k], record["variances"][k])
    factor, totals = record["factors"][k], record["totals"][k]
    if len(factor) < len(rows):
        return ExactGP.of(record["kernel"], record["budget"], observed)
    return ExactGP(
        record["budget"],
        observed,
        CholeskyFactor.of(factor),
        record["whitened"][k],
        totals[:3].copy(),
        float(totals[3]),
    )


def _read_summary(record: Any, k: int, kernel: PreparedKernel, budget: int) -> SparseGP:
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
