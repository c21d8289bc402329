"""The records of `AutoPolicy`'s model. doc/storage.md has the schema."""

from __future__ import annotations

import numpy as np

from .._utils.typing import Array
from ..kernels._prepared import Rows
from ..models import Triangle
from ..models.learned import LearnedProcess, Settings
from ..models.learned._basis import Basis, Embedded
from ..models.learned._columns import Columns
from ..models.learned._history import REWARD, History
from ..models.learned._likelihood import Bernoulli, Gaussian
from ..models.learned._metric import Metric
from ..models.learned._posterior import Detail, Posterior, detail_factor
from ..models.learned._prior import Prior
from ..models.learned._variances import Variances
from ._arrays import if_small, packed, without_repeats
from ._records import Record, declare, declare_plain, fields_of

_SETTINGS = "n_features has_arms depth sigma likelihood budget decay"
_COUNTS = "n_rows refitted_at rebased_at varies"
_PRIOR = "basis arm_basis variances likelihood steps weight_unit has_detail inflation"
_PRIOR += " effects"

declare_plain("columns", Columns, "kept low width mean scale spread knots ranks")
declare_plain("metric", Metric, "log_scales blends log_radius log_noise")
declare_plain("basis", Basis, "columns metric depth linear landmarks projection novel")
declare_plain("variances", Variances, "parts columns directions")
declare_plain("gaussian", Gaussian, "offset scale noise low high")
declare_plain("bernoulli", Bernoulli, "offset scale noise smoothing")


def _by_arm(arrays: dict[int, Array], *, lower: bool = False) -> Record:
    arms = np.array(list(arrays), dtype=np.int64)
    return {"arms": arms, "arrays": packed(list(arrays.values()), lower=lower)}


def _of_arms(record: Record) -> dict[int, Array]:
    return dict(zip(record["arms"].tolist(), record["arrays"], strict=True))


declare(
    "learned prior",
    Prior,
    lambda prior: fields_of(prior, _PRIOR) | {"anchors": _by_arm(prior.anchors)},
    lambda record: Prior(**record | {"anchors": _of_arms(record["anchors"])}),
)


def _write_posterior(posterior: Posterior) -> Record:
    details = posterior.details
    factors = {arm: if_small(detail.factor) for arm, detail in details.items()}
    return fields_of(posterior, "prior directions own_gain") | {
        "shared": packed([posterior.factor], lower=True),
        "own": _by_arm(posterior.own),
        "factors": _by_arm(factors, lower=True),
        "roots": packed([d.roots for d in details.values()]),
        "vectors": packed([d.whitened.rows.vectors for d in details.values()]),
        "leading": packed([d.whitened.leading for d in details.values()]),
        "whitened": packed([d.whitened.features for d in details.values()]),
    }


def _read_posterior(record: Record) -> Posterior:
    prior, details = record["prior"], {}
    for k, (arm, stored) in enumerate(_of_arms(record["factors"]).items()):
        roots, factor = record["roots"][k], stored
        amplitudes = np.full(len(roots), (prior.basis.depth + 1) ** -0.5)
        rows = Rows(record["vectors"][k], amplitudes)
        whitened = Embedded(record["whitened"][k], rows, record["leading"][k])
        if len(stored) < len(roots):
            factor = detail_factor(prior.detail_covariance(whitened), roots)
        details[arm] = Detail(whitened, roots, Triangle.of(factor))
    return Posterior(
        prior,
        record["directions"],
        record["shared"][0],
        details,
        _of_arms(record["own"]),
        record["own_gain"],
    )


declare("learned posterior", Posterior, _write_posterior, _read_posterior)


def _write_process(process: LearnedProcess) -> Record:
    return {
        **fields_of(process.settings, _SETTINGS),
        **fields_of(process, f"arm_features posterior {_COUNTS}"),
        "table": without_repeats(process.history.table, [REWARD]),
        "sample": without_repeats(process.history.sample, [0]),
        "summaries": _by_arm(process.history.summaries),
    }


def _read_process(record: Record) -> LearnedProcess:
    return LearnedProcess(
        Settings(**{name: record[name] for name in _SETTINGS.split()}),
        record["arm_features"],
        History(record["table"], _of_arms(record["summaries"]), record["sample"]),
        record["posterior"],
        **{name: record[name] for name in _COUNTS.split()},
    )


declare("learned process", LearnedProcess, _write_process, _read_process)
