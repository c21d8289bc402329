"""The belief about the rewards: the product of one or two processes' means."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from ..._utils.growing import append
from ..._utils.memory import check_memory
from ..._utils.typing import Array
from .._base import Feedback, Model
from . import _families as families
from ._families import BERNOULLI, GAUSSIAN, HURDLE, admits, parts_of
from ._history import ARM, CONTEXT, REWARD, SLOT, STAMP, WEIGHT, held_back, table_of
from ._likelihoods import Bernoulli, Gaussian
from ._process import Process
from ._refit import Refit
from ._report import length_scales, part_variances
from ._schedule import AutoSettings, Clock

# The std of a rate about which nothing is known. A straight link could give more.
UNIFORM = 12**-0.5
# A first fit of more rows starts from one to a sample, which finds the columns' scales.
SAMPLED = 8000


def _product(means: list[Array], stds: list[Array]) -> tuple[Array, Array]:
    if len(means) == 1:
        return means[0], stds[0]
    return means[0] * means[1], np.hypot(stds[0] * means[1], stds[1] * means[0])


@dataclass(slots=True)
class AutoModel(Model):
    """The rows of a call are simultaneous, unless they have times."""

    settings: AutoSettings
    arm_features: Array | None = None
    categorical: list[int] = field(default_factory=list)
    table: Array = field(default_factory=lambda: np.zeros((0, 0)))
    clock: Clock = field(default_factory=Clock)
    family: str = BERNOULLI
    processes: tuple[Process, ...] = ()
    limits: dict[int, tuple[float, float]] = field(default_factory=dict)
    units: tuple[float, float] = (0.0, 1.0)
    least: float = 0.0  # no reward was lower, so no arm is thought to be

    @property
    def n_rows(self) -> int:  # type: ignore[override]
        return self.clock.n_rows

    @property
    def pace(self) -> tuple[float, float]:
        return self.clock.batch, self.processes[0].n_parameters if self.processes else 1

    @property
    def noise(self) -> float:
        noises = self.processes[0].prior.noise(self.table[:, ARM].astype(np.intp))
        return math.sqrt(noises.mean())

    @property
    def information_gain(self) -> float:
        return sum(process.posterior.information_gain for process in self.processes)

    @property
    def variances(self) -> dict[str, float]:
        return part_variances(self.processes[0].posterior, self.table[-1024:, CONTEXT:])

    @property
    def length_scale(self) -> Array:
        return length_scales(self.processes[0].prior.basis, self.settings.n_features)

    def adjusted(self, settings: dict[str, Any]) -> Self:
        model, features = self, settings.get("arm_features")
        if "table" in settings and settings["table"][0].codes:
            model = replace(model, categorical=[*settings["table"][0].codes])
        if features is self.arm_features:
            return model
        processes = tuple(p.with_arms(features) for p in self.processes)
        return replace(model, arm_features=features, processes=processes)

    def check_room(self, counts: dict[int, float], width: int) -> None:
        n_rows, settings = self.n_rows + sum(counts.values()), self.settings
        n_values = 4 * min(n_rows, 3 * settings.capacity) * (width + 150)
        n_values += 400 * width  # the quantiles, and the NTK's landmarks
        exact = self.processes[0].posterior.exact if self.processes else {}
        rows = Counter(counts) + Counter({a: len(e.roots) for a, e in exact.items()})
        limit = 1.25 * min(settings.budget or math.inf, settings.capacity)
        n_values += sum(min(n, limit) ** 2 for n in rows.values())
        check_memory(8 * n_values, round(n_rows))

    def predict(self, X: Array, arms: Sequence[int]) -> tuple[Array, Array]:
        """Return the median, and how far a std of the latent moves it."""
        if not self.processes:
            return np.zeros((len(X), len(arms))), np.ones((len(X), len(arms)))
        means, stds = [], []
        for process in self.processes:
            latent, variance = process.moments(X, arms, self.clock.now, whole=True)
            std, link = np.sqrt(variance), process.likelihood
            means.append(link.possible(link.mean(latent)))
            above, below = link.mean(latent + std), link.mean(latent - std)
            # The doubt about an amount is mostly upwards.
            is_amount = self.family == HURDLE
            stds.append(above - link.mean(latent) if is_amount else (above - below) / 2)
        return _product(means, stds)

    def compare(self, X: Array, arms: Sequence[int]) -> tuple[Array, Array]:
        """Leave out of the std what all arms share: it cannot change the choice.

        A link skews the belief, and the upper side is what matters. So the std is half
        of what two stds of the latent add.
        """
        if not self.processes:
            return self.predict(X, arms)
        means, stds = [], []
        for process in self.processes:
            latent, variance = process.moments(X, arms, self.clock.now, whole=False)
            mean = (link := process.likelihood).mean(latent)
            std = (link.mean(latent + 2 * np.sqrt(variance)) - mean) / 2
            stds.append(np.minimum(std, UNIFORM) if type(link) is Bernoulli else std)
            means.append(np.maximum(mean, self.least))
        return _product(means, stds)

    def _reward(self, latents: list[Array]) -> Any:
        likelihoods = (process.likelihood for process in self.processes)
        pairs = zip(likelihoods, latents, strict=True)
        return math.prod(link.possible(link.mean(latent)) for link, latent in pairs)

    def mean(self, X: Array, arms: Sequence[int]) -> Array:
        if not self.processes:
            return np.zeros((len(X), len(arms)))
        return self._reward([p.mean(X, arms, self.clock.now) for p in self.processes])

    def sample(
        self, X: Array, arms: Sequence[int], rng: np.random.Generator, n_samples: int
    ) -> Array:
        given = X, arms, self.clock.now, rng, n_samples
        return self._reward([process.sample(*given) for process in self.processes])

    def fantasise(self, X: Array) -> Self:
        now, ones, new = self.clock.now, np.ones(len(X)), []
        for process in self.processes if len(X) else ():
            link = process.likelihood
            y = link.possible(link.mean(process.mean(X, [0], now)[:, 0]))
            table = table_of(Feedback(X, 0 * ones, y, ones), now, self.n_rows)
            new.append(process.conditioned(table, None))
        return replace(self, processes=tuple(new) or self.processes)

    def learn(self, feedback: Feedback) -> Self:
        self._check(feedback)
        clock, times = self.clock.after(feedback, counts=self.family != GAUSSIAN)
        model, table = self, table_of(feedback, times, self.n_rows)
        size, k = int(min(self.settings.capacity, len(table))), 0
        # A long log passes through the table, and into the summary.
        while len(table) >= 2 * size:
            first, table, k = table[:size], table[size:], k + 1
            model = model.refitted(first, clock, tune=k.bit_count() == 1, is_last=False)
            feedback.progress(size)
        model = model.refitted(table, clock) if k else self._with(table, clock)
        feedback.progress(len(table))
        return model

    def _check(self, feedback: Feedback) -> None:
        X, arms, y, weights = feedback[:4]
        if len(X) > 1 or self.n_rows % 64 == 0:
            self.check_room(dict(Counter(arms.tolist())), X.shape[1])
        # A row that is let in is in every later refit.
        families.check_admitted(self.settings.likelihood, y, weights)
        if np.count_nonzero(np.abs(X) > 1e300):
            raise ValueError("X has values too large to subtract. Scale the features.")

    def _with(self, table: Array, clock: Clock) -> Self:
        """Learn some rows under the same prior, unless they call for a new one."""
        settings = self.settings
        if clock.is_due(settings, False) or not self._expects(table, clock):
            return self.refitted(table, clock)
        parts = zip(self.processes, parts_of(self.family, table), strict=False)
        new = tuple(p.conditioned(rows, settings.budget) for p, (rows, _) in parts)
        if any(p.is_surprised for p in new) and clock.is_due(settings, True):
            return self.refitted(table, clock)
        table = append(self.table, table)
        return replace(self, table=table, clock=clock, processes=new)

    def _expects(self, table: Array, clock: Clock) -> bool:
        """Tell whether the likelihood and the features have a place for these rows."""
        y, basis = table[:, REWARD], self.processes[0].prior.basis
        if self.family != BERNOULLI:
            for arm, reward in zip(table[:, ARM].tolist(), y.tolist(), strict=True):
                low, high = self.limits.get(arm, (-math.inf, math.inf))
                if not low <= reward <= high:
                    return False
        return bool(
            admits(self.family, y, table[:, WEIGHT]).all()
            and basis.knots[len(basis.knots) // 2] <= clock.now <= basis.knots[-1]
            and table[:, SLOT].max() < basis.n_slots
            and len(self.categorical) == len(basis.columns.categorical)
            and (self.family != HURDLE or len(self.processes) == 2 or not y.any())
        )

    def refitted(
        self, new: Array, clock: Clock, *, tune: bool = True, is_last: bool = True
    ) -> Self:
        settings, table = self.settings, append(self.table, new)
        held = table.copy()
        held[:, REWARD], limits = held_back(table)
        has_summary = any(len(process.summary) for process in self.processes)
        family = families.family_of(settings, held, self.family, has_summary)
        olds = families.carried(self.processes, self.family, family, clock.now)
        n_old = len(table) - settings.capacity
        is_full = n_old >= settings.capacity / 2
        held[:, STAMP] += np.arange(len(table)) * 1e-6 / len(table)
        last_stamp = held[int(n_old) - 1, STAMP] if is_full else -1.0
        processes = []
        for k, (rows, kind) in enumerate(parts_of(family, held)):
            old, about = olds[k], (self.categorical, self.arm_features)
            known = rows if len(rows) or old is None else old.summary
            if not len(known):
                continue
            link = kind.of(known[:, REWARD], known[:, WEIGHT])
            for step in (8, 1) if old is None and len(rows) > SAMPLED else (1,):
                refit = Refit(settings, clock, rows[::step], link, old, *about)
                if tune:
                    refit.tune()
                old = refit.process(-1.0, exactly=False) if step > 1 else old
            processes.append(refit.process(last_stamp, exactly=is_last))
        clock = replace(clock, refitted_rows=clock.n_rows, refitted_weight=clock.weight)
        units = Gaussian.of(held[:, REWARD], held[:, WEIGHT])
        if family == BERNOULLI:
            units = processes[0].likelihood
        return replace(
            self,
            table=table[int(n_old) :].copy() if is_full else table,
            clock=clock,
            family=family,
            processes=tuple(processes),
            limits=limits,
            least=float(held[:, REWARD].min()) if family == GAUSSIAN else 0.0,
            units=(units.offset, units.scale),
        )
