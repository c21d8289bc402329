"""The records of `AutoPolicy`'s model. doc/storage.md has the schema."""

from __future__ import annotations

import numpy as np

from .._utils.linalg import CholeskyFactor, product
from .._utils.typing import Array
from ..data._arm_features import differ
from ..data._encoding import Encoding
from ..data._expansions import TextComponents, TimeCycles
from ..kernels._prepared import Rows
from ..models.auto import AutoModel, AutoSettings
from ..models.auto._catalogue import Catalogue
from ..models.auto._features import EmbeddedRows, FeatureMap, InputMap
from ..models.auto._history import CONTEXT, REWARD, STAMP, TIME, VERSION, Clock
from ..models.auto._likelihoods import Bernoulli, Gamma, Gaussian
from ..models.auto._posterior import ExactResidual, LatentPosterior, exact_factor
from ..models.auto._prior import LatentPrior
from ..models.auto._process import CategoryEffects, LatentProcess
from ._arrays import if_small, packed, without_repeats
from ._format3 import prior_of_format3
from ._records import Record, declare, declare_plain, fields_of

SETTINGS = "n_features has_arms depth sigma likelihood budget decay"
_COLUMNS = "numbers low width knots heights gaps categorical owners codes spread"
_COLUMNS += " still values tolerances trends identifiers expansions"
_CYCLES = "position periods steps phases amplitudes means groups"
_TEXT = "position words idf loadings means groups"
_BASIS = "columns depth blur linear scales landmarks mixing knots n_slots"
_PRIOR = "theta basis arm_basis has_arms played unit signal unexplained least_noises"
# These follow from `theta`. They are stored too, because a posterior holds only under
# the variances that it was computed with, and a later release may derive others.
_VARIANCES = "parts variances owns shared noises residual_scale n_crossed"
_CLOCK = "n_rows weight now last origin batch refitted_rows refitted_weight"
_PROCESS = "likelihood posterior is_exact n_parameters past_effects effects"
_MODEL = "settings catalogue clock family processes units least"
_MODEL += " pending key_counts"
_NO_ID = -2  # a missing value among integer codes

declare_plain("auto settings", AutoSettings, SETTINGS)
declare_plain("clock", Clock, _CLOCK)
declare_plain("inputs", InputMap, _COLUMNS)
declare_plain("time cycles", TimeCycles, _CYCLES)
declare_plain("text components", TextComponents, _TEXT)
declare_plain("features", FeatureMap, _BASIS)
declare_plain("effects", CategoryEffects, "keys sums")
declare_plain("gaussian link", Gaussian, "offset scale")
declare_plain("bernoulli link", Bernoulli, "offset scale curvature")
declare_plain("gamma link", Gamma, "offset scale")


def _read_prior(record: Record) -> LatentPrior:
    if "owns" not in record:
        record = prior_of_format3(record)
    prior = LatentPrior(**{name: record[name] for name in _PRIOR.split()})
    vars(prior).update({name: record[name] for name in _VARIANCES.split()})
    return prior


declare(
    "auto prior",
    LatentPrior,
    lambda prior: fields_of(prior, f"{_PRIOR} {_VARIANCES}"),
    _read_prior,
)


def _by_arm(arrays: dict[int, Array], *, lower: bool = False) -> Record:
    arms = np.array(list(arrays), dtype=np.int64)
    return {"arms": arms, "arrays": packed(list(arrays.values()), lower=lower)}


def of_arms(record: Record) -> dict[int, Array]:
    return dict(zip(record["arms"].tolist(), record["arrays"], strict=True))


def _write_posterior(posterior: LatentPosterior) -> Record:
    factors = {arm: if_small(exact.factor) for arm, exact in posterior.exact.items()}
    parts = posterior.exact.values()
    return fields_of(posterior, "prior directions own_gain") | {
        "shared": packed([posterior.factor], lower=True),
        "own": _by_arm(posterior.own),
        "factors": _by_arm(factors, lower=True),
        "roots": packed([exact.roots for exact in parts]),
        "vectors": packed([exact.whitened.rows.vectors for exact in parts]),
        "leading": packed([exact.whitened.leading for exact in parts]),
        "whitened": packed([exact.whitened.design for exact in parts]),
        "designs": packed([exact.design for exact in parts]),
    }


def _read_posterior(record: Record) -> LatentPosterior:
    prior, exact = record["prior"], {}
    for k, (arm, stored) in enumerate(of_arms(record["factors"]).items()):
        roots, factor = record["roots"][k], stored
        amplitudes = np.full(len(roots), (prior.basis.depth + 1) ** -0.5)
        rows = Rows(record["vectors"][k], amplitudes)
        whitened = EmbeddedRows(record["whitened"][k], rows, record["leading"][k])
        if len(stored) < len(roots):
            factor = exact_factor(prior.residual_covariance(whitened), roots)
        if "designs" in record:
            design = record["designs"][k]
        else:  # release 0.3 did not store them
            design = product(factor, whitened.design) / roots[:, None]
        exact[arm] = ExactResidual(whitened, roots, CholeskyFactor.of(factor), design)
    weights = record["shared"][0], of_arms(record["own"]), record["own_gain"]
    return LatentPosterior(prior, record["directions"], *weights, exact)


declare("auto posterior", LatentPosterior, _write_posterior, _read_posterior)


def _write_process(process: LatentProcess) -> Record:
    record = fields_of(process, f"{_PROCESS} news is_surprised")
    return record | {"coreset": process.coreset, "recent": _by_arm(process.recent)}


def _with_versions(table: Array) -> Array:
    """Add the column `VERSION`, which the tables of format 3 lack."""
    return np.insert(table, VERSION, 0.0, axis=1) if table.shape[1] else table


def _read_process(record: Record) -> LatentProcess:
    if "summary" in record:  # from format 3
        record["coreset"] = _with_versions(record.pop("summary"))
    record["recent"] = of_arms(record["recent"])
    return LatentProcess(**record)


declare("latent process", LatentProcess, _write_process, _read_process)


def _write_catalogue(catalogue: Catalogue) -> Record:
    """Of each past version, store the entries that differ from the arm's latest."""
    latest = catalogue.features[catalogue.owners]
    places = np.flatnonzero(differ(catalogue.past, latest))
    record = fields_of(catalogue, "features owners")
    record |= fields_of(catalogue.encoding, "kinds sources")
    return record | {"places": places, "values": catalogue.past.ravel()[places]}


def _read_catalogue(record: Record) -> Catalogue:
    features, owners = record["features"], record["owners"]
    past = features[owners]
    past.flat[record["places"]] = record["values"]
    encoding = Encoding(tuple(record["kinds"]), tuple(record["sources"]))
    return Catalogue(features, encoding, past, owners)


declare("catalogue", Catalogue, _write_catalogue, _read_catalogue)


def _write_model(model: AutoModel) -> Record:
    limits = {arm: np.array(ends) for arm, ends in model.limits.items()}
    has_many_times = 100 * len(np.unique(model.table[:, :1])) > len(model.table)
    rest, identifiers = _without_identifiers(model.table, model.encoding)
    table = without_repeats(rest, [REWARD, TIME, STAMP][: 1 + 2 * has_many_times])
    record = fields_of(model, _MODEL) | fields_of(model.encoding, "kinds sources")
    return record | {"table": table, "limits": _by_arm(limits)} | identifiers


def _without_identifiers(table: Array, encoding: Encoding) -> tuple[Array, Record]:
    """Take out the category columns with few repeats, to store them as 32-bit integers.

    Left in, they would keep `without_repeats` from merging the rest of the rows.
    """
    columns = [
        int(j)
        for j in CONTEXT + encoding.positions("category")
        if j < table.shape[1] and 2 * len(np.unique(table[:, j])) > len(table)
    ]
    ids = np.nan_to_num(table[:, columns], nan=_NO_ID).astype(np.int32)
    return np.delete(table, columns, axis=1), {"id_columns": columns, "ids": ids}


def _read_model(record: Record) -> AutoModel:
    limits = {a: tuple(ends.tolist()) for a, ends in of_arms(record["limits"]).items()}
    record["limits"] = limits
    if "categorical" in record:  # from format 3, where all other columns are numbers
        sources, categorical = (
            range(record["settings"].n_features),
            record.pop("categorical"),
        )
        kinds = ["category" if j in categorical else "number" for j in sources]
        record["table"] = _with_versions(record["table"])
        if (features := record.pop("arm_features")) is not None:
            record["catalogue"] = Catalogue.of(features)
    else:
        kinds, sources = record.pop("kinds"), record.pop("sources")
        for j, ids in zip(record.pop("id_columns"), record.pop("ids").T, strict=True):
            codes = np.where(ids == _NO_ID, np.nan, ids)
            record["table"] = np.insert(record["table"], j, codes, axis=1)
    record["table"] = np.ascontiguousarray(record["table"])
    return AutoModel(encoding=Encoding(tuple(kinds), tuple(sources)), **record)


declare("auto model", AutoModel, _write_model, _read_model)
