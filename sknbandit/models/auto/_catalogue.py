"""The arms' features, as they are now and as they were when a row was learned.

A row's latent function has the term ``u W features``, where `u` embeds the features
that its arm had then. The posterior knows one `u` for each arm. What the row's
*deviation* from that adds is subtracted from the observation (backfitting). A refit
also learns `W` from the deviations, as the within estimator of panel data does.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..._utils.linalg import batches, distinct_rows, product
from ..._utils.typing import Array
from ...data._arm_features import differ, widened
from ...data._encoding import Encoding
from ._history import ARM, VERSION
from ._prior import LatentPrior


@dataclass(slots=True)
class Catalogue:
    """Immutable features of the arms. The version `v` of a table is ``past[v - 1]``."""

    features: Array  # a row for each arm
    encoding: Encoding
    past: Array
    owners: Array  # the arm of each row of `past`

    @classmethod
    def of(cls, features: Array, encoding: Encoding | None = None) -> Catalogue:
        encoding = encoding or Encoding.of_numbers(features.shape[1])
        return cls(features, encoding, features[:0], np.zeros(0, np.intp))

    def with_rows(self, arms: Array, shown: Array) -> tuple[Catalogue, Array]:
        """Note the features that some rows had, and return the version of each row."""
        is_old = differ(shown, self.features[arms]).any(axis=1)
        versions = np.zeros(len(arms))
        if not is_old.any():
            return self, versions
        first, which = distinct_rows(np.c_[arms, shown][is_old])
        versions[is_old] = len(self.past) + 1 + which
        return self._extended(arms[is_old][first], shown[is_old][first]), versions

    def _extended(self, arms: Array, rows: Array) -> Catalogue:
        past, owners = np.vstack([self.past, rows]), np.r_[self.owners, arms]
        return replace(self, past=past, owners=owners)

    def updated(self, features: Array, encoding: Encoding) -> tuple[Catalogue, Array]:
        """Return it with new features, and the version of each arm's old ones."""
        old, past = (widened(v, features.shape[1]) for v in (self.features, self.past))
        changed = np.flatnonzero(differ(old, features[: len(old)]).any(axis=1))
        versions = np.zeros(len(old))
        versions[changed] = len(past) + 1 + np.arange(len(changed))
        new = Catalogue(features, encoding, past, self.owners)
        return new._extended(changed, old[changed]), versions

    def pruned(self, tables: list[Array]) -> tuple[Catalogue, list[Array]]:
        """Drop the versions that no row has, and return the tables renumbered."""
        used = np.unique(np.concatenate([[0], *(t[:, VERSION] for t in tables)]))
        if len(used) > len(self.past):
            return self, tables
        tables, kept = [table.copy() for table in tables], used[1:].astype(np.intp) - 1
        for table in tables:
            table[:, VERSION] = used.searchsorted(table[:, VERSION])
        return replace(self, past=self.past[kept], owners=self.owners[kept]), tables

    def sample(self) -> Array:
        """Return the features for a basis: today's, and each number's extremes."""
        numbers = np.nan_to_num(self.past[:, self.encoding.positions("number")])
        if not numbers.size:
            return self.features
        extremes = np.union1d(numbers.argmin(axis=0), numbers.argmax(axis=0))
        return np.vstack([self.features, self.past[extremes]])

    def deviations(self, prior: LatentPrior, table: Array) -> Array | None:
        """Return each row's `u` less its arm's of today; None if they are all equal."""
        if prior.arm_basis is None or not table[:, VERSION].any():
            return None
        used, which = np.unique(table[:, VERSION].astype(np.intp), return_inverse=True)
        arms, owner = np.unique(self.owners[used - 1], return_inverse=True)
        then = prior.directions(self.past[used - 1])
        now = prior.directions(self.features[arms])
        assert then is not None
        assert now is not None
        return ((then - now[owner]) * (used > 0)[:, None])[which]


def outdated(table: Array, versions: Array) -> Array:
    """Return a table whose rows with their arm's latest features have its version."""
    if not (len(table) and versions.any()):
        return table
    table, is_latest = table.copy(), table[:, VERSION] == 0
    table[is_latest, VERSION] = versions[table[is_latest, ARM].astype(np.intp)]
    return table


def within_gram(
    deviations: Array, design: Array, targets: Array, precisions: Array
) -> Array:
    """Return the Gram matrix of the rows' deviations crossed with their design.

    Its last row and column are those of the targets.
    """
    moves = np.abs(deviations).max(axis=0) > 1e-12
    is_used = np.append(moves.repeat(design.shape[1]), True)
    gram = np.zeros((len(is_used), len(is_used)))
    for i in batches(len(design), 4096):
        crossed = deviations[i][:, moves, None] * design[i, None]
        rows = np.c_[crossed.reshape(len(crossed), -1), targets[i]]
        rows *= np.sqrt(precisions[i, None])
        gram[np.ix_(is_used, is_used)] += product(rows.T, rows)
    return gram
