"""What was learned, as records of plain data. doc/storage.md has the schema.

The names here are the format's. If a class changes, its writer and reader change with
it, and the records stay as they are.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from .._utils.shifts import Pooling
from .._utils.streams import Stream
from ..data import Arms, Schema
from ..data._columns import Column
from ..estimators._clones import Clones
from ..estimators._sup_policies import PendingChoices
from ..gp import LinearKernel
from ..kernels._cntk import PreparedCNTK
from ..kernels._empirical import GradientProduct, PreparedEmpiricalNTK
from ..kernels._neural_tangents import PreparedJaxKernel
from ..kernels._ntk import PreparedNTK
from ..kernels._prepared import PreparedSklearnKernel
from ..models import (
    ArmFeatureModel,
    ArmFit,
    DiagonalCovariance,
    ExactCovariance,
    GaussianProcess,
    NetworkModel,
    NoiseEstimator,
    ReplayMemory,
    RewardScale,
    SklearnModel,
    SupModel,
)
from ..networks import Training
from ._arrays import without_repeats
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
declare_plain("arms", Arms, "given labels offered features feature_names")
declare_plain("decisions", PendingChoices, "waiting size")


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
