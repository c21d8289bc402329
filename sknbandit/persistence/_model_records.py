"""What was learned, as records of plain data. doc/storage.md has the schema.

The names here are the format's. If a class changes, its writer and reader change with
it, and the records stay as they are.
"""

from __future__ import annotations

from dataclasses import astuple, fields
from typing import Any

import numpy as np

from .._utils.linalg import CholeskyFactor
from .._utils.random import Stream
from .._utils.shifts import Pooling
from .._utils.typing import Array
from ..data import Arms, Schema
from ..data._arm_features import FeatureRows
from ..data._basis import Ranks, TableBasis
from ..data._columns import Column
from ..estimators._clones import Clones
from ..estimators._sup_policies import PendingChoices
from ..gp import (
    Admission,
    ExactGP,
    IncrementalGP,
    LinearGP,
    LinearKernel,
    SparseGP,
    WeightPosterior,
    inducing_factor,
)
from ..gp._embedding import Embedding
from ..kernels._cntk import PreparedCNTK
from ..kernels._empirical import GradientProduct, PreparedEmpiricalNTK
from ..kernels._neural_tangents import PreparedJaxKernel
from ..kernels._ntk import PreparedNTK
from ..kernels._prepared import PreparedKernel, PreparedSklearnKernel, Rows
from ..models import (
    ArmFeatureModel,
    ArmFit,
    Decay,
    DiagonalCovariance,
    ExactCovariance,
    GaussianProcess,
    LinearProcess,
    NetworkModel,
    NoiseEstimator,
    ReplayMemory,
    RewardScale,
    SklearnModel,
    SupModel,
)
from ..networks import Training
from ._arrays import LARGE, if_small, long_list, packed, without_repeats
from ._records import Record, declare, declare_plain, fields_of

declare_plain("pooling", Pooling, "shape window")
declare_plain("ntk", PreparedNTK, "depth bias length_scale normalize offset")
declare_plain("cntk", PreparedCNTK, "depth bias pooling normalize offset")
declare_plain("linear kernel", LinearKernel, "bias")
declare_plain("sklearn kernel", PreparedSklearnKernel, "kernel")
declare_plain("jax kernel", PreparedJaxKernel, "kernel_fn shape get")
declare_plain("gradient product", GradientProduct, "layout")
declare_plain("empirical ntk", PreparedEmpiricalNTK, "layout network normalize")
declare_plain(
    "paper network",
    "sknbandit.networks._paper:PaperNetwork",
    "seed device initial n_features depth width bias pooling",
)
declare_plain(
    "module network",
    "sknbandit.networks._module:ModuleNetwork",
    "seed device initial module shape takes_doubles",
)
declare_plain("rewards", RewardScale, "normalize origin weight mean spread")
declare(
    "noise",
    NoiseEstimator,
    lambda e: (
        fields_of(e, "kernel memory ratio amplitude weight weight_due")
        | {"table": without_repeats(e.table, [0, 1, 2, 3])}
    ),
    lambda record: NoiseEstimator(**record),
)
declare_plain("levels", SupModel, "prior n_levels levels n_rows")
declare_plain("paired", ArmFeatureModel, "model features crossed")
declare_plain("clones", Clones, "prior clones n_rows")
declare_plain("regressors", SklearnModel, "estimator fits running scale n_rows")
declare_plain("fit", ArmFit, "fitted table n_fitted mean")
declare_plain("decisions", PendingChoices, "waiting size")


def _write_arms(arms: Arms) -> Record:
    values, schema = arms.features or (None, None)
    lists = {name: long_list(getattr(arms, name)) for name in _ARM_LISTS}
    return lists | {"features": values, "schema": schema, "is_updated": arms.is_updated}


def _read_arms(record: Record) -> Arms:
    features = None
    if (values := record.get("features")) is not None:  # format 1 may lack it
        schema = record.get("schema") or Schema(record["feature_names"] or [])
        features = FeatureRows(values, schema)
    lists = {name: record[name] for name in _ARM_LISTS}
    return Arms(**lists, features=features, is_updated=record.get("is_updated", False))


_ARM_LISTS = "given", "labels", "offered"
declare("arms", Arms, _write_arms, _read_arms)


def _write_column(column: Column) -> Record:
    labels = None if column.codes is None else list(column.codes)
    return fields_of(column, "kind zone readings sample n_values") | {"labels": labels}


def _read_column(record: Record) -> Column:
    if (labels := record.pop("labels")) is not None:
        record["codes"] = {label: code for code, label in enumerate(labels)}
    return Column(**record)


declare("column", Column, _write_column, _read_column)
declare_plain(
    "schema", Schema, "names library dtypes is_checked_by_sklearn columns readings"
)


def _write_stream(stream: Stream) -> Record:
    position = stream.generator.bit_generator.state
    return fields_of(stream, "given seed seeded") | {"position": position}


def _read_stream(record: Record) -> Stream:
    generator = np.random.Generator(np.random.PCG64(0))
    generator.bit_generator.state = record.pop("position")
    return Stream(**record, generator=generator)


declare("stream", Stream, _write_stream, _read_stream)


def _write_network(model: NetworkModel) -> Record:
    covariance: Any = model.covariance
    is_exact = isinstance(covariance, ExactCovariance)
    return {
        **fields_of(model, "network moving_gradients n_rows"),
        **fields_of(model.training, "weights moments n_steps"),
        **fields_of(model.memory, "capacity table"),
        "rewards": model.scale,
        "noise": model.estimator,
        "covariance": covariance.process
        if is_exact
        else fields_of(covariance, "sigma squares gains"),
    }


def _read_network(record: Record) -> NetworkModel:
    covariance = record["covariance"]
    is_exact = isinstance(covariance, GaussianProcess)
    return NetworkModel(
        record["network"],
        ExactCovariance(covariance) if is_exact else DiagonalCovariance(**covariance),
        record["rewards"],
        record["moving_gradients"],
        ReplayMemory(record["capacity"], record["table"]),
        record["noise"],
        Training(record["weights"], record["moments"], record["n_steps"]),
        record["n_rows"],
    )


declare("network", NetworkModel, _write_network, _read_network)


# Kernel and linear models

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


def _write_process(process: Any) -> Record:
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


def _read_process(record: Record) -> GaussianProcess:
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


declare("gaussian process", GaussianProcess, _write_process, _read_process)
declare("linear process", LinearProcess, _write_linear, _read_linear)


_TABLE_BASIS = "numbers low width ranks gaps owners codes expansions means units"
declare_plain("ranks", Ranks, "position quantiles ranks knots")
declare_plain("table basis", TableBasis, _TABLE_BASIS)
declare_plain("embedding", Embedding, "basis scales mixed mixing")
