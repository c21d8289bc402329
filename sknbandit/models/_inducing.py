"""Which rows a summary keeps."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack

from .._utils.linalg import CholeskyFactor, cholesky
from .._utils.typing import Array
from ._regression import JITTER

# A bounded number of rows is admitted while an arm's rewards grow e-fold. So the
# choices of inducing rows grow in number as the log of the rewards. Each costs the
# cube of the budget, so they are rarer with a larger one.
_LEAST_INTAKE, _MOST_INTAKE = 128, 1024
_BY_SURPRISE = 0.75
# Each of an arm's first rows takes a place: they are too few to judge a row by.
_FIRST_ROWS = 128
#: A row repeats the inducing rows if they leave less than this share of its variance.
REPEAT = 100 * JITTER


@dataclass(slots=True)
class Admission:
    """Picks the new rows that become inducing rows, by systematic sampling.

    Part of a row's chance is in proportion to its novelty: the variance that the
    inducing rows leave of it, over that of its noise. So a new region is let in at
    once. The rest is in proportion to that times its squared residual, since such rows
    matter the most to the mean.
    """

    budget: int
    n_rows: int  # of the arm
    size: int  # the places taken
    n_judged: int = 0
    novelty: float = 0.0  # of those, in sum
    surprise: float = 0.0  # the sum of novelty times squared residual
    credit: float = 0.0  # the chances since the last row that was admitted

    @property
    def limit(self) -> int:
        """The number of inducing rows at which they are chosen anew."""
        spare = min(max((self.budget // 125) ** 2, 32), self.budget // 4, 256)
        return self.budget + spare + 1

    @property
    def intake(self) -> float:
        return min(_LEAST_INTAKE * max(2000 / self.budget, 1) ** 2, _MOST_INTAKE)

    @property
    def is_full(self) -> bool:
        return self.size >= self.limit

    def rescaled(self, factor: float) -> Admission:
        """Return it for noise variances that have been multiplied."""
        return replace(
            self, novelty=self.novelty / factor, surprise=self.surprise / factor
        )

    def next(self, novelty: Array, residuals: Array) -> tuple[Admission, int, bool]:
        """Judge rows until one takes a place. Return how many, and if it is let in."""
        steps = np.arange(1, len(novelty) + 1)
        scores = np.array([novelty, novelty * np.minimum(abs(residuals), 1e100) ** 2])
        totals = scores.cumsum(axis=1) + np.array([[self.novelty], [self.surprise]])
        shares = np.divide(scores, totals, out=np.zeros(scores.shape), where=totals > 0)
        chances = (1 - _BY_SURPRISE) * shares[0] + _BY_SURPRISE * shares[1]
        chances *= self.intake * (self.n_judged + steps) / (self.n_rows + steps)
        credits = self.credit + chances.cumsum()
        takes = (novelty > 0) & ((self.size < self.budget) | (credits >= 1))
        takes[0] |= self.n_rows < _FIRST_ROWS
        is_any = bool(takes.any())
        n = int(takes.argmax()) + 1 if is_any else len(steps)
        counts = self.n_rows + n, self.size + is_any, self.n_judged + n
        credit = 0.0 if is_any else float(credits[-1])
        novelty_sum, surprise_sum = totals[:, n - 1].tolist()
        after = Admission(self.budget, *counts, novelty_sum, surprise_sum, credit)
        return after, n, is_any and bool(novelty[n - 1] > 0)


def choose(
    K: Array, alpha: Array, signal: Array, budget: int
) -> tuple[Array, CholeskyFactor]:
    """Return at most `budget` rows, and the factor of their kernel matrix.

    They are taken greedily, by their variance given the earlier ones. A row weighs by
    its part in the mean, `alpha`, and evenly for its part in the variance. The weight
    levels off with its `signal`, the rewards that it stands for, or the old rows
    would keep out every new region. Rounding makes it the same for any batches.
    """
    squares = (alpha / (np.abs(alpha).max() or 1.0)) ** 2
    weights = (squares / (squares.mean() or 1.0) + 1.0) * signal / (1 + signal)
    weights = weights / weights.max() if weights.any() else np.ones(len(K))
    importance = np.sqrt(weights).astype(np.float32).astype(float)
    weighted = K * importance
    weighted *= importance[:, None]
    least = 1e-9 * weighted.diagonal().max()
    order, rank = lapack.dpstrf(weighted.T, tol=least, overwrite_a=1)[1:3]
    chosen = order[: min(max(rank, 1), budget)] - 1
    return chosen, inducing_factor(K[np.ix_(chosen, chosen)])


def inducing_factor(K: Array) -> CholeskyFactor:
    """Return that of the kernel matrix of inducing rows, which it overwrites."""
    diag = K.diagonal()  # where it is 0, so is the row, and the feature stays 0
    K.flat[:: len(K) + 1] = np.where(diag > 0, diag * (1 + JITTER), 1.0)
    return CholeskyFactor.of(cholesky(K))
