"""Choosing the prior anew, from all that has been seen."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from ..._utils.typing import Array
from .._noise import resent
from ._basis import LINEAR, Basis, Embedded
from ._columns import Columns, novel_columns
from ._evidence import arm_fits, evidence_of
from ._history import History
from ._likelihood import Bernoulli, Gaussian, Likelihood
from ._metric import Metric
from ._posterior import Posterior
from ._prior import N_STEPS, Prior
from ._settings import Settings
from ._table import Table
from ._variances import Variances

# The features of a context: so many linear, of the NTK, and novel. Then an arm's.
_N_LINEAR, _N_NTK, _N_NOVEL = 64, 48, 16
_N_ARM_LINEAR, _N_ARM_NTK = 64, 6
# Steps of Newton's method on the logits, and of MacKay's on the variances. Rows that
# stand for many rewards can move them far, and get more.
_N_STEPS = 2
# The detail is learned if its variance is this share of the noise, or the rows few.
_FAINT, _FEW = 0.04, 200
# How fast the variance that a rule sees grows with the log of rows over information.
_INFLATION = 0.35


def refit(
    settings: Settings,
    history: History,
    n_rows: int,
    old: Prior | None,
    arm_features: Array | None,
    *,
    new_basis: bool,
    solved: bool,
) -> tuple[History, Posterior]:
    """Return the history within its capacity, and the posterior under a new prior."""
    if old is not None and len(history.table) > settings.capacity:
        history = Table(settings, history, n_rows).shortened(old)
    table = Table(settings, history, n_rows)
    likelihood = _likelihood(table, old)
    if old is None:
        variances = Variances.first(settings.n_features, has_arms=settings.has_arms)
    else:
        variances = old.variances
    if old is None or new_basis:
        basis, contexts = _basis(table, likelihood, variances, old)
        table.history = history if old is None else history.rebased(old.basis, basis)
    else:
        basis, contexts = old.basis, old.basis.embed(table.X)

    arm_basis = _arm_basis(arm_features, settings.depth)
    n_directions = 0 if arm_basis is None else len(arm_basis.kinds) - 1
    if n_directions != len(variances.directions):
        variances = replace(variances, directions=np.ones(n_directions))
    span = table.times[0], settings.next_refit(n_rows)
    steps = np.ceil(np.linspace(*span, N_STEPS + 2)[1:-1])
    if table.has_counts:  # a total of many rewards was not earned at one time
        steps[:] = np.inf
    prior = Prior(basis, arm_basis, variances, likelihood, steps, table.weight_unit)
    rows = prior.widened(contexts, table.times, table.slots)
    directions = prior.directions(arm_features)
    detail = float(basis.detail_diag(rows).mean())
    for _ in range(_N_STEPS * (4 if table.has_counts else 1)):
        posterior, detailed = table.solve(
            _at_signal(prior, detail, len(rows)), directions, rows
        )
        prior = _improved(table, posterior, rows, detailed)
    prior = _at_signal(prior, detail, len(rows))
    history = table.history.expecting(table.expected)
    if not solved:
        return history, Posterior.empty(prior, directions)
    return history, _inflated(
        table.solve(prior, directions, rows)[0], detail, len(rows)
    )


def _at_signal(prior: Prior, detail: float, n_rows: int) -> Prior:
    """Settle what follows from the variances. `detail` is its mean share of the NTK."""
    signal = prior.detail * detail / prior.likelihood.noise
    return replace(
        prior,
        likelihood=prior.likelihood.at_signal(prior.variances.signal),
        has_detail=signal > (1e-4 if n_rows < _FEW else _FAINT),
    )


def _inflated(posterior: Posterior, detail: float, n: int) -> Posterior:
    prior = posterior.prior
    signal = prior.detail * detail / prior.likelihood.noise
    # As in Bayes-UCB (Kaufmann et al. 2012), it explores by the log of the rounds:
    # here, of those for each thing that there is to learn.
    gain = posterior.information_gain + (0 if prior.has_detail else n * signal / 2)
    inflation = 1 + _INFLATION * math.log1p(n / max(gain, 1.0))
    return replace(posterior, prior=replace(prior, inflation=inflation))


def _improved(
    table: Table, posterior: Posterior, rows: Embedded, detailed: dict[int, Array]
) -> Prior:
    """Take one step on the variances, the noise, and the table's expected rewards."""
    prior, fits = posterior.prior, arm_fits(posterior)
    evidence, likelihood = evidence_of(posterior), prior.likelihood
    if table.settings.sigma is None:
        noise = table.noise(prior, rows, fits, detailed, evidence[0].determined.sum())
        likelihood = replace(likelihood, noise=noise)
    p = len(prior.basis.kinds)
    prior = replace(
        prior,
        likelihood=likelihood,
        variances=prior.variances.updated(
            prior.kinds, prior.columns, *evidence, len(fits), table.n_compared
        ),
        effects=(posterior.weights * prior.shared)[p - len(prior.kinds) :],
        anchors={arm: fit.weights[:p] for arm, fit in fits.items()},
    )
    for arm, i in table.groups.items():
        table.expected[i] = prior.expected(arm, rows.features[i])
    return prior


def _likelihood(table: Table, old: Prior | None) -> Likelihood:
    settings, before = table.settings, None if old is None else old.likelihood
    noise = 0.5 if before is None else before.noise
    if settings.sigma is not None:
        noise = settings.sigma**2
    counts = table.weights / table.weight_unit
    were_clicks = settings.likelihood != "gaussian" and not isinstance(before, Gaussian)
    if were_clicks and np.isin(table.y, (0, 1)).all():
        return Bernoulli.of(table.y, counts, noise)
    return Gaussian.of(table.y, counts, noise, robust=settings.sigma is None)


def _basis(
    table: Table, likelihood: Likelihood, variances: Variances, old: Prior | None
) -> tuple[Basis, Embedded]:
    """Return new features, and the table's contexts in them."""
    settings, columns = table.settings, Columns.of(table.history.contexts())
    forms = columns.transform(table.X)
    y = (likelihood.held(table.y) - likelihood.offset) / likelihood.scale
    metric = Metric.flat(settings.n_features) if old is None else old.basis.metric
    shares = variances.parts[:, LINEAR] / variances.parts[:, LINEAR].sum()
    hints = 0.5 * np.log(shares.dot(variances.columns))
    groups = list(table.groups.values())
    keys = np.einsum("ij,j->i", forms.values, np.sin(1 + columns.kept))[:, None]
    distinct = [i[~resent(keys[i], y[i])] for i in groups]
    metric = metric.fitted(columns, forms, distinct, y, hints, settings.depth)

    # Columns are ranked by how far they go with the rewards of each arm, and of all.
    # The last term keeps chance from deciding, which would pass for evidence later.
    moments = [
        np.einsum("ij,i->j", forms.values[i], y[i] - y[i].mean()) for i in groups
    ]
    scores = np.sum(np.square(moments), axis=0) + np.sum(moments, axis=0) ** 2
    scores += 8 * len(y) * columns.spread**2
    scores *= variances.columns.max(axis=0)[columns.kept]
    linear = np.argsort(-scores.astype(np.float32), kind="stable")[:_N_LINEAR]
    basis = Basis.of(forms, columns, metric, settings.depth, linear, _N_NTK)
    basis = replace(basis, novel=novel_columns(columns, forms.values)[:_N_NOVEL])
    return basis, basis.embed_forms(forms)


def _arm_basis(features: Array | None, depth: int) -> Basis | None:
    if features is None:
        return None
    columns, metric = Columns.of(features), Metric.flat(features.shape[1])
    linear = np.argsort(-columns.spread.round(6), kind="stable")[:_N_ARM_LINEAR]
    basis = Basis.of(
        columns.transform(features), columns, metric, depth, linear, _N_ARM_NTK
    )
    return basis if len(basis.kinds) > 1 else None
