"""Reads the `AutoPolicy` of format 2, by fitting today's model to its stored data.

That format kept recent rows as they came, and older ones as a sufficient statistic for
each arm (a "summary"), from which a coreset is reconstructed.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import linalg
from scipy.special import expit, logit

from .._utils.typing import Array
from ..data._encoding import Encoding
from ..kernels._ntk import PreparedNTK
from ..kernels._prepared import Rows
from ..models.auto import AutoModel, AutoSettings
from ..models.auto._catalogue import Catalogue
from ..models.auto._history import ARM, CONTEXT, POOLED, REWARD, SLOT, WEIGHT, Clock
from ._auto_records import SETTINGS, of_arms
from ._records import READERS, Record

# Format 2 kept rows in order of time, but not their calls. They count as `_N_CALLS`
# calls, or as one if the level drifted by under `_STEADY`: 1/4 of the rewards' std.
_N_CALLS, _STEADY = 32, 1.0


def _model(old: Record) -> AutoModel:
    settings = AutoSettings(**{name: old[name] for name in SETTINGS.split()})
    features = old["arm_features"]
    catalogue = None if features is None else Catalogue.of(features)
    model = AutoModel(settings, Encoding.of_numbers(settings.n_features), catalogue)
    if old["posterior"] is None:
        return model
    prior, rows, n_rows = old["posterior"]["prior"], old["table"], old["n_rows"]
    arms, y, weights, slots = rows[:, :4].T
    weights, stamps = weights / prior["weight_unit"], np.arange(n_rows - len(y), n_rows)
    n_calls = _N_CALLS if np.ptp(prior["effects"][:16].cumsum()) > _STEADY else 1
    times = np.arange(len(y)) * n_calls // len(y)
    table = np.c_[times, arms, slots, weights, stamps + 1, y * 0 + 1, y, y * 0]
    table = np.c_[table, rows[:, 5:]]
    weight, now = float(weights.mean()) * n_rows, float(times[-1])
    clock = Clock(n_rows, weight, now, now, None, weights.sum() / _N_CALLS + 1)
    if summaries := of_arms(old["summaries"]):
        coreset = _rows_for(summaries, old["sample"][:, 1:], prior, table[0], len(y))
        family = "bernoulli" if "smoothing" in prior["likelihood"] else "gaussian"
        model.settings = replace(settings, likelihood=family)
        model = model.refitted(table, clock, is_last=False)
        model.processes = (replace(model.processes[0], coreset=coreset),)
        model.settings, table = settings, table[:0]
    return model.refitted(table, clock)


def _rows_for(
    summaries: dict[int, Array], X: Array, prior: Record, first: Array, n_rows: int
) -> Array:
    """Return a coreset, at the contexts `X`, that is equivalent to the summaries.

    A summary is a weighted design in the old features, with the target as last column.
    """
    X, link = np.unique(X, axis=0), prior["likelihood"]
    (features, kinds), tables = _features(prior["basis"], X), []
    variances = prior["variances"]["parts"].sum(axis=0)[kinds]
    precision = np.diag(link["noise"] / (variances + 1e-12))
    total = sum(S[:, 0].dot(S[:, 0]) for S in summaries.values())
    for arm, S in summaries.items():
        A, count = S[:, :-1], S[:, 0].dot(S[:, 0])
        ridge = np.diag(np.mean(features**2, axis=0) + 1e-12)
        gram, kept = A.T.dot(A) + ridge, np.arange(len(X))
        weights = np.full(len(X), count / len(X))
        # Weigh the contexts to have its second moments, and keep the heaviest.
        for size in (len(X), 4 + int((n_rows / 2 + 600) * count / total)):
            order = np.argsort(-weights, kind="stable")[:size]
            kept, weights = kept[order], weights[order]
            F = features[kept]
            for _ in range(10):
                G = linalg.solve((F.T * weights).dot(F) + ridge, F.T, assume_a="pos").T
                weights *= np.sum(G.dot(gram) * G, axis=1) / np.sum(G * F, axis=1)
                weights *= count / weights.sum()
        mean = A[:, 0].dot(S[:, -1]) / count
        rest = A.T.dot(S[:, -1] - mean * A[:, 0])
        y = F.dot(linalg.solve(A.T.dot(A) + precision, rest, assume_a="pos"))
        y += mean - weights.dot(y) / count
        if "smoothing" in link:  # the target was a logit, on the scale of a rate
            rate, share, variance = (
                link["offset"],
                1 - link["smoothing"],
                link["scale"] ** 2,
            )
            p = expit(logit(rate) + (y - rate) * share / variance).clip(1e-6, 1 - 1e-6)
            y, weights = rate + (p - rate) / share, weights * variance / (p * (1 - p))
        table = np.c_[np.tile(first[:CONTEXT], (len(y), 1)), X[kept]]
        table[:, ARM], table[:, SLOT], table[:, REWARD] = arm, 0, y
        table[:, WEIGHT], table[:, POOLED] = weights + 1e-9, np.maximum(weights, 2.0)
        tables.append(table)
    return np.vstack(tables)


def _features(basis: Record, X: Array) -> tuple[Array, Array]:
    """Return the old features, and the kind of each."""
    columns, metric, depth = basis["columns"], basis["metric"], basis["depth"]
    unit = (np.c_[X, np.isnan(X)][:, columns["kept"]] - columns["low"]) / columns[
        "width"
    ]
    places = unit.clip(0, 1) + 2 * np.arange(unit.shape[1])
    ranks = np.nan_to_num(np.interp(places, columns["knots"], columns["ranks"]))
    values = np.nan_to_num((unit.clip(-1, 2) - columns["mean"]) / columns["scale"])
    scales = np.exp(metric["log_scales"][columns["kept"]])
    length = max(
        np.linalg.norm(scales * columns["spread"]), 1e-3 * scales.max(initial=1)
    )
    inputs = values + expit(metric["blends"][columns["kept"]]) * (ranks - values)
    inputs *= scales * 2.5 * np.exp(metric["log_radius"]) / length
    kernel = PreparedNTK(depth, 1.0, None, True, 0.0)
    landmarks, linear, novel = basis["landmarks"], basis["linear"], basis["novel"]
    centres = Rows(landmarks, np.full(len(landmarks), (depth + 1) ** -0.5))
    ntk = kernel.gram(kernel.embed(inputs), centres).dot(basis["projection"])[:, 1:]
    size = np.linalg.norm(columns["spread"][linear]) or 1.0
    places = np.r_[np.arange(len(linear)), 2 * np.arange(ntk.shape[1]) + 0.5]
    order = np.argsort(places, kind="stable")
    middle = np.c_[values[:, linear] / size, ntk][:, order]
    last = values[:, novel] * columns["scale"][novel]
    kinds = np.r_[0, 1 + (order >= len(linear)), np.full(len(novel), 5)]
    return np.c_[np.ones(len(X)), middle, last], kinds


_PARTS = "columns, metric, basis, variances, gaussian, bernoulli, learned prior"
READERS.update(dict.fromkeys([*_PARTS.split(", "), "learned posterior"], dict))
READERS["learned process"] = _model
