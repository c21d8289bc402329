"""The fitted prior, in the terms of `AutoPolicy`'s attributes."""

from __future__ import annotations

import numpy as np

from ..._utils.typing import Array
from ._basis import CONSTANT, DRIFT, LINEAR, NTK, Basis
from ._hyperprior import COMMON, FEATURES, OWN
from ._posterior import Posterior


def part_variances(posterior: Posterior, X: Array) -> dict[str, float]:
    """Return the prior variance of each part of the latent reward, at some contexts."""
    prior, basis = posterior.prior, posterior.prior.basis
    rows = basis.embed(X, (basis.knots[0] + basis.knots[-1]) / 2)
    each = prior.variances * np.mean(rows.design[:, :-1] ** 2, axis=0)
    each[OWN, basis.kinds == DRIFT] *= np.exp(prior.theta["drifts"]).mean()
    ways = {"common": COMMON, "own": OWN}
    if posterior.directions is not None:
        ways["features"] = FEATURES
        sizes = np.mean(posterior.directions**2, axis=0)
        each[FEATURES] *= sizes @ np.exp(prior.theta["directions"])
        each[FEATURES, prior.n_crossed :] = 0.0
    kinds = {"constant": CONSTANT, "linear": LINEAR, "ntk": NTK, "drift": DRIFT}
    found = {
        f"{sharing} {name}": float(each[way, basis.kinds == kind].sum())
        for sharing, way in ways.items()
        for name, kind in kinds.items()
        if prior.parts[way, kind] and (way, kind) != (COMMON, CONSTANT)
    }
    found["own ntk"] += float(prior.remainder_variance(rows).mean())
    found["drift"] = found.pop("common drift")
    return found


def length_scales(basis: Basis, n_features: int) -> Array:
    """Return, for each column, what changes the NTK's input by 1 on average."""
    columns, lengths = basis.columns, np.full(n_features, np.inf)
    ends = 4.0 * np.arange(len(columns.numbers)) + [[0], [1]]
    if ends.size:
        rise = np.diff(np.interp(ends, columns.knots, columns.heights), axis=0)[0]
        lengths[columns.numbers] = columns.width / rise / basis.scales[: len(rise)]
    scales = basis.scales[len(basis.scales) - len(columns.owners) :]
    lengths[columns.categorical[columns.owners]] = 1 / scales
    return lengths
