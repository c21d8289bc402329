"""One arm's regression, and how the arms' regressions make one posterior.

The reward of arm ``a`` is ``f_a(x) + c * phi(x)``. The `f_a` are independent Gaussian
processes and ``c ~ N(0, 1)`` is shared, which is what the NTK makes of the paper's
block encoding. A `IncrementalGP` regresses three targets on the rows of one arm::

    reward - origin,    1,    phi(x)

Posterior means are linear in the targets. So the first two give the fit to rewards
of any centre and scale, and the third gives `c` (Rasmussen and Williams 2006, 2.7).
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

import numpy as np

from .._utils.typing import Array
from ..kernels._prepared import PreparedKernel, Rows
from ._scale import RewardScale

N_TARGETS = 3
#: The least noise variance, relative to the prior's. Below it, rounding errors in
#: the kernel would outweigh the noise, and repeated rows would break the factor.
JITTER = 1e-10
#: A row whose noise variance is so many times the prior's tells nothing any more.
FORGOTTEN = 1e6
# The rows for each arm that has any, after which the others have waited long.
_LONG = 32


@dataclass(slots=True)
class Projection:
    """A block's posterior at some rows."""

    fits: Array  # (n_rows, N_TARGETS)
    variance: Array  # (n_rows,)
    basis: Any  # from which the block can tell the covariance


@dataclass(slots=True)
class Batch:
    """Some rows for a block to learn."""

    rows: Rows
    targets: Array
    noise: Array  # variances
    centres: Array  # the mean of the first target, over all arms, up to each row

    def __getitem__(self, i: Array | slice) -> Batch:
        return Batch(self.rows[i], self.targets[i], self.noise[i], self.centres[i])


#: Has the signature of `IncrementalGP.project`.
Projector: TypeAlias = Callable[[PreparedKernel, Rows, Array], Projection]


class ArmWindow(Protocol):
    """The covariance of one arm at a few rows, kept up to date."""

    def observe(
        self, row: int, targets: Sequence[float], noise: float, root: float
    ) -> Array | None:
        """Return each row's covariance with a reward, over `root`, the reward's std.

        None means that only the block itself can learn it.
        """


class IncrementalGP(Protocol):
    """The Gaussian process regression of one arm. It never changes."""

    __slots__ = ()

    @property
    def coupling(self) -> Array:
        """``phi' (K + noise)^-1 targets``."""

    @property
    def information_gain(self) -> float:
        """``1/2 log det(I + K / noise)``."""

    def expansion(self, mixture: Array) -> tuple[Rows, Array]:
        """Return rows, and the weights of their kernels in a mixture of the fits."""

    def project(self, kernel: PreparedKernel, rows: Rows, diag: Array) -> Projection:
        """Return the posterior at rows whose prior variance is `diag`."""

    def projector(self, n_rows: int) -> Projector:
        """Return what projects so many rows the fastest."""
        return self.project

    def at_row(self, kernel: PreparedKernel, row: Rows, diag: float) -> list[float]:
        """Return the fits and the variance at one row, as in a live round."""
        at = self.project(kernel, row, np.array([diag]))
        return [*at.fits[0].tolist(), at.variance.item()]

    def window(self, projection: Projection, prior: Array) -> ArmWindow:
        """Look ahead at rows that were projected, and have the covariance `prior`."""

    def n_bytes(self, n_rows: float, width: int) -> float:
        """Return about how large it would be after so many more rows."""

    def rescaled(self, kernel: PreparedKernel, factor: float) -> IncrementalGP | None:
        """Multiply the noise variance of all its rows. None stands for the prior."""

    def extend(self, kernel: PreparedKernel, batch: Batch) -> tuple[IncrementalGP, int]:
        """Learn the rows up to its next upkeep. Return it, and how many they were."""


def own_mixture(coupling: Array, centre: float) -> Array:
    """Return what an arm alone makes of `mixture`, in the rewards' unit."""
    return mixture(coupling, RewardScale(True, mean=centre))


def mixture(coupling: Array, scale: RewardScale) -> Array:
    """Return what turns the targets into the normalised reward less ``c phi``."""
    reward, one, phi = coupling.tolist()
    unit = scale.unit
    c = (reward - scale.mean * one) / (unit * (1.0 + phi))
    return np.array((1.0 / unit, -scale.mean / unit, -c))


def combine(
    fits: Array, variance: Array, coupling: Array, scale: RewardScale, amplitude: float
) -> tuple[Array, Array]:
    """Return the mean and std of the reward.

    The last axis of `fits` has the three targets, the last of them less ``phi(x)``.
    `coupling` is the sum over all blocks.
    """
    unit, phi = scale.unit, fits[..., 2]
    mean = scale.offset + unit * fits.dot(mixture(coupling, scale))
    shared = phi * phi / (1.0 + coupling.item(2))
    return mean, unit * amplitude * np.sqrt(np.maximum(variance, 0.0) + shared)


def optimistic_mean(
    mean: Array, untried: list[bool], n_tried: int, n_rows: int, scale: RewardScale
) -> Array:
    """Raise the mean of arms that have long had no row to that of all rewards.

    What the arms share counts each alike. So beside one good arm that has nearly all
    the rows, and poor ones, a new arm would be taken for poor and never be tried.
    """
    if True not in untried or n_rows < _LONG * max(n_tried, 1):
        return mean
    return np.where(untried, np.maximum(mean, scale.offset), mean)
