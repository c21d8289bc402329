"""The rows that an exact kernel block has seen."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from .._utils.growing import append
from .._utils.linalg import distinct_rows, inner
from .._utils.typing import Array
from ..gp._exact import append_rows
from ..kernels._prepared import PreparedKernel, Rows
from ._regression import FORGOTTEN, JITTER, N_TARGETS


@dataclass(slots=True)
class Observations:
    """Rows, their targets, and the variance of their noise."""

    rows: Rows = field(default_factory=lambda: Rows(np.zeros((0, 0)), np.zeros(0)))
    targets: Array = field(default_factory=lambda: np.zeros((0, N_TARGETS)))
    noise: Array = field(default_factory=lambda: np.zeros(0))

    def extend(self, rows: Rows, targets: Array, noise: Array) -> Observations:
        return Observations(
            append_rows(self.rows, rows),
            append(self.targets, targets),
            append(self.noise, noise),
        )

    def rescaled(self, kernel: PreparedKernel, factor: float) -> Observations:
        """Multiply all noise variances, and drop the rows that tell nothing then."""
        noise = self.noise * factor
        keep = kernel.diag(self.rows) * FORGOTTEN > noise
        if keep.all():
            return Observations(self.rows, self.targets, noise)
        return Observations(self.rows[keep], self.targets[keep], noise[keep])

    def merged(self, kernel: PreparedKernel) -> Observations | None:
        """Take the rewards of equal rows for their mean, if that halves the rows.

        The posterior stays the same, unless the kernel has white noise of its own.
        """
        rows, diag = self.rows, kernel.diag(self.rows)
        first, which = distinct_rows(np.c_[rows.vectors, rows.amplitudes])
        if 2 * len(first) > len(rows) or (diag != kernel.latent_diag(rows)).any():
            return None
        shares = (which == np.arange(len(first))[:, None]) / np.maximum(
            self.noise, JITTER * diag
        )
        noise = 1 / shares.sum(axis=1)
        gaps = inner(shares, (self.targets - self.targets[first[which]]).T)
        return Observations(
            rows[first], self.targets[first] + gaps * noise[:, None], noise
        )
