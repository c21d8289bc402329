"""Predicting, and learning row by row between refits."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from ..._utils.batches import batches
from ..._utils.typing import Array
from ..._utils.validation import check_memory
from ..._utils.warnings import warn
from .._base import Feedback, Model, Window, rows_by_arm
from .._scale import check_rewards
from ._history import CONTEXT, REWARD, WEIGHT, History
from ._likelihood import Bernoulli
from ._mean import latent_mean
from ._posterior import Posterior, without_detail
from ._refit import refit
from ._report import length_scales, part_variances
from ._settings import Settings
from ._window import LearnedWindow, Undecided

# Rows are predicted, and learned, so many at a time.
_PREDICTED, _LEARNED = 2048, 128


@dataclass(slots=True)
class LearnedProcess(Model):
    """What it has learned depends on the sequence of rows alone, not on batches.

    The exception is rows with weights above 1, after which a call may end with a refit.
    """

    settings: Settings
    arm_features: Array | None = None
    history: History = field(default_factory=History)
    posterior: Posterior | None = None  # None while there are no rows
    n_rows: int = 0
    refitted_at: int = 0
    rebased_at: int = 0
    varies: bool = False  # whether two rewards have differed

    @property
    def _known(self) -> Posterior:
        assert self.posterior is not None
        return self.posterior

    @property
    def units(self) -> tuple[float, float]:
        if self.posterior is None:
            return 0.0, 1.0
        likelihood = self.posterior.prior.likelihood
        return likelihood.offset, likelihood.scale

    @property
    def noise(self) -> float:
        return math.sqrt(self._known.prior.likelihood.noise)

    @property
    def information_gain(self) -> float:
        return 0.0 if self.posterior is None else self.posterior.information_gain

    @property
    def variances(self) -> dict[str, float]:
        return part_variances(self._known, self.history.table[-1024:, CONTEXT:])

    @property
    def length_scale(self) -> Array:
        return length_scales(self._known.prior.basis, self.settings.n_features)

    def adjusted(self, settings: dict[str, Any]) -> Self:
        features, posterior = settings["arm_features"], self.posterior
        if features is self.arm_features:
            return self
        if posterior is not None:
            directions = posterior.prior.directions(features)
            posterior = replace(posterior, directions=directions)
        return replace(self, arm_features=features, posterior=posterior)

    def check_room(self, counts: dict[int, float], width: int) -> None:
        n_rows = self.n_rows + sum(counts.values())
        n_values = 4 * min(n_rows, 2 * self.settings.capacity) * (width + 150)
        n_values += 200 * width  # the quantiles, and the NTK's landmarks
        details = {} if self.posterior is None else self.posterior.details
        rows = Counter(counts) + Counter({a: len(d.roots) for a, d in details.items()})
        limit = 1.25 * min(self.settings.budget or math.inf, self.settings.capacity)
        n_values += sum(min(n, limit) ** 2 for n in rows.values())
        check_memory(8 * n_values, round(n_rows))

    def predict(self, X: Array, arms: Sequence[int]) -> tuple[Array, Array]:
        if self.posterior is None:
            return np.zeros((len(X), len(arms))), np.ones((len(X), len(arms)))
        return self.posterior.prior.likelihood.moments(
            *self._latent(X, arms, whole=True)
        )

    def mean(self, X: Array, arms: Sequence[int]) -> Array:
        if self.posterior is None:
            return np.zeros((len(X), len(arms)))
        return self.posterior.prior.likelihood.mean(
            latent_mean(self.posterior, X, arms, self.n_rows)
        )

    def compare(self, X: Array, arms: Sequence[int]) -> tuple[Array, Array]:
        """Leave out of the std what all arms share: it cannot change the choice.

        Until the rewards vary, all actions are alike.
        """
        if not self.varies:
            shape = len(X), len(arms)
            return np.full(shape, self.units[0]), np.ones(shape)
        return self._known.prior.for_rule(*self._latent(X, arms, whole=False))

    def _latent(self, X: Array, arms: Sequence[int], *, whole: bool) -> Array:
        posterior, moments = self._known, np.empty((2, len(X), len(arms)))
        for i in batches(len(X), _PREDICTED):
            rows = posterior.prior.embed(X[i], self.n_rows)
            moments[:, i] = posterior.moments(rows, arms, whole=whole)
        return moments

    def window(self, X: Array, arms: Sequence[int]) -> Window | None:
        if self.arm_features is not None:
            return None
        if not self.varies:
            return Undecided(self, len(arms))
        rooms = [self._detail_room(arm) for arm in arms]
        due = self.settings.next_refit(self.refitted_at)
        return LearnedWindow(self._known, X, arms, rooms, self.n_rows, due)

    def learn(self, feedback: Feedback) -> Self:
        self._check(feedback)
        model, start, n = self, 0, len(feedback.y)
        while start < n:
            # Where a refit follows, it needs the rows alone and not their posterior.
            if (stop := model._refit_after(feedback.y, start)) is None:
                part = feedback.take(slice(start, start + _LEARNED))
                part = part.take(slice(model._until_full(part)))
                model = model._conditioned(part)
            else:
                part = feedback.take(slice(start, stop))
                model = model._noted(part)
                is_last = model.settings.next_refit(model.n_rows) > self.n_rows + n
                model = model._refitted(solved=is_last)
            start += len(part.y)
            feedback.progress(len(part.y))
        is_heavy = (feedback.weights > 1).any() and model._is_outweighed()
        return model._refitted() if is_heavy else model

    def _is_outweighed(self) -> bool:
        """Tell whether the latest rows, by their weights, have outdated the prior."""
        weights, n_new = self.history.table[:, WEIGHT], self.n_rows - self.refitted_at
        return bool(weights[len(weights) - n_new :].sum() > 0.05 * weights.sum())

    def _check(self, feedback: Feedback) -> None:
        X, arms, y = feedback[:3]
        if len(X) > 1 or self.n_rows % 64 == 0:
            self.check_room(dict(Counter(arms.tolist())), X.shape[1])
        if len(y) >= 30 and _is_sorted(y):
            warn(
                "The rewards are sorted. AutoPolicy takes the rows to be in order of "
                "time, and will take this for a drift. Sort them by time, or shuffle."
            )
        # A row that is let in is in every later refit.
        check_rewards(y)
        if (np.abs(X) > 1e300).any():
            raise ValueError("X has values too large to subtract. Scale the features.")
        if self.settings.likelihood == "bernoulli" and (y * y != y).any():
            raise ValueError(
                "With likelihood='bernoulli', each reward must be 0 or 1; got "
                f"{y[y * y != y][0]:g}. Use 'auto' or 'gaussian' for other rewards."
            )

    def _surprises(self, y: Any) -> Any:
        """Tell which rewards the prior has no place for, so that it is refitted."""
        if self.posterior is None:
            return np.ones(np.shape(y), dtype=bool)
        if not self.varies:
            return y != self.history.table[0, REWARD]
        return isinstance(self.posterior.prior.likelihood, Bernoulli) & (y * y != y)

    def _detail_room(self, arm: int) -> float:
        """Return how many more of an arm's rows are learned in detail."""
        if not self._known.prior.has_detail:
            return 0
        detail, budget = self._known.details.get(arm), self.settings.budget
        n_rows = 0 if detail is None else len(detail.roots)
        return math.inf if budget is None else budget + budget // 4 - n_rows

    def _refit_after(self, y: Array, start: int) -> int | None:
        """Return where the rewards from `start` on reach a refit, if they do."""
        stop = start + self.settings.next_refit(self.refitted_at) - self.n_rows
        if (surprises := self._surprises(y[start:stop])).any():
            return start + int(surprises.argmax()) + 1
        return stop if stop <= len(y) else None

    def _until_full(self, feedback: Feedback) -> int:
        """Return how many of the rows come before an arm has no room for detail."""
        if (n := len(feedback.y)) == 1:
            return n
        places = np.arange(n)
        for arm, i in rows_by_arm(feedback.arms):
            if 0 < (room := self._detail_room(arm)) < len(places[i]):
                n = min(n, places[i][int(room)])
        return n

    def _noted(self, feedback: Feedback) -> Self:
        """Return it with these rows in its history, but not in its posterior."""
        expected = np.full(len(feedback.y), 0.5)
        if self.posterior is not None:
            prior = self.posterior.prior
            features = prior.basis.embed(feedback.X).features
            for arm, i in rows_by_arm(feedback.arms):
                expected[i] = prior.expected(arm, features[i])
            if self._surprises(feedback.y[-1]):
                expected[-1] = 0.5
        history = self.history.extended(feedback, expected)
        return replace(self, history=history, n_rows=self.n_rows + len(expected))

    def _conditioned(self, feedback: Feedback) -> Self:
        """Return it after these rows too, under the same prior."""
        posterior, (X, arms, y, weights) = self._known, feedback[:4]
        prior, times = posterior.prior, self.n_rows + np.arange(len(y))
        rows = prior.embed(X, times, 0 if feedback.slots is None else feedback.slots)
        expected, designs = np.empty(len(y)), {}
        for arm, i in rows_by_arm(arms):
            at = posterior.passage(arm, rows[i])
            expected[i] = prior.expected(arm, at.rows.features)
            values, precisions = prior.likelihood.sites(y[i], expected[i])
            sites = values, precisions * weights[i] / prior.weight_unit
            if self._detail_room(arm) > 0:
                posterior, designs[arm] = posterior.with_detail(arm, at, *sites)
            else:
                designs[arm] = without_detail(at.between, at.detail_variance, *sites)
        return replace(
            self,
            history=self.history.extended(feedback, expected),
            posterior=posterior.with_weights(designs),
            n_rows=self.n_rows + len(y),
        )

    def _refitted(self, *, solved: bool = True) -> Self:
        """Unless it is `solved`, the result has a prior but is only fit to refit."""
        settings, n = self.settings, self.n_rows
        varies = self.varies or bool(np.ptp(self.history.table[:, REWARD]))
        new_basis = n >= settings.next_basis(self.rebased_at) or varies != self.varies
        history = self.history.faded(settings.decay ** (n - self.refitted_at))
        # Rewards that are all alike have taught the prior nothing.
        has_taught = self.varies or len(history.table) > settings.capacity
        history, posterior = refit(
            settings,
            history,
            n,
            self._known.prior if has_taught else None,
            self.arm_features,
            new_basis=new_basis,
            solved=solved,
        )
        rebased_at = n if new_basis else self.rebased_at
        return type(self)(
            settings, self.arm_features, history, posterior, n, n, rebased_at, varies
        )


def _is_sorted(y: Array) -> bool:
    """Tell whether they are, and vary too much for that to be chance."""
    steps = np.diff(y)
    is_monotone = steps.min() >= 0 or steps.max() <= 0
    return bool(is_monotone and np.count_nonzero(y != y[len(y) // 2]) >= 8)
