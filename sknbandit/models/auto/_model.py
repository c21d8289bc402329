"""`AutoModel`: it predicts rewards, and decides between updating and refitting."""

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
from ...data._arm_features import widened
from ...data._encoding import Encoding
from .._base import Feedback, Model, rows_by_arm
from ._catalogue import Catalogue, outdated
from ._features import (
    CONSTANT,
    DRIFT,
    LINEAR,
    NTK,
    FeatureMap,
    TextComponents,
    compiled,
)
from ._history import (
    ARM,
    CONTEXT,
    REWARD,
    SLOT,
    STAMP,
    WEIGHT,
    AutoSettings,
    Clock,
    discounted,
    table_of,
    winsorised,
)
from ._likelihoods import (
    BERNOULLI,
    GAUSSIAN,
    HURDLE,
    Bernoulli,
    Gaussian,
    admits,
    check_admitted,
    family_of,
    parts_of,
)
from ._posterior import LatentPosterior
from ._prior import COMMON, FEATURES, OWN
from ._process import LatentProcess
from ._refit import Refit

# A first fit of more rows than this starts on a subsample, to find the columns' scales.
SUBSAMPLE_ROWS = 8000
# Single rows are learned in blocks, which is far cheaper. They wait until they are
# `BLOCK_ROWS`, or one in `BLOCK_ROWS` of all rows by weight.
BLOCK_ROWS = 64


def _product(means: list[Array], stds: list[Array]) -> tuple[Array, Array]:
    """Return the mean and, to first order, the std of the factors' product."""
    if len(means) == 1:
        return means[0], stds[0]
    return means[0] * means[1], np.hypot(stds[0] * means[1], stds[1] * means[0])


@dataclass(slots=True)
class AutoModel(Model):
    """Immutable model of the rewards, for `AutoPolicy`.

    The expected reward is the mean of one `LatentProcess` or, for a hurdle model, the
    product of two. New rows update the processes in closed form. When the data have
    grown enough, or do not fit the prior, everything is refitted to the kept rows.

    The latest few rows may be *pending*: `compare`, by which choices are made, and
    `information_gain` do not reflect them yet. Everything else does.

    The rows of one call count as simultaneous, unless they have times.
    """

    settings: AutoSettings
    encoding: Encoding
    catalogue: Catalogue | None = None
    table: Array = field(default_factory=lambda: np.zeros((0, 0)))
    clock: Clock = field(default_factory=Clock)
    family: str = BERNOULLI
    processes: tuple[LatentProcess, ...] = ()
    #: Each arm's range of plausible rewards; see `winsorised`.
    limits: dict[int, tuple[float, float]] = field(default_factory=dict)
    units: tuple[float, float] = (0.0, 1.0)
    least: float = 0.0  # the lowest reward, below which `compare` puts no arm
    #: The rows of `table` that `processes` have not learned yet.
    pending: Array | None = None
    key_counts: Array | None = None  # see `discounted`
    _settled: tuple[LatentProcess, ...] = field(default=(), init=False)

    @property
    def settled(self) -> tuple[LatentProcess, ...]:
        """The processes after the pending rows."""
        if self.pending is not None and not self._settled:
            self._settled = self._conditioned(self.pending)
        return self._settled or self.processes

    def _conditioned(self, table: Array) -> tuple[LatentProcess, ...]:
        parts = zip(self.processes, parts_of(self.family, table), strict=False)
        options = self.settings.budget, self.catalogue
        return tuple(p.conditioned(rows, *options) for p, (rows, _) in parts)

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
        return _part_variances(
            self.processes[0].posterior, self.table[-1024:, CONTEXT:]
        )

    @property
    def length_scale(self) -> Array:
        return _length_scales(self.processes[0].prior.basis, self.encoding)

    def adjusted(self, settings: dict[str, Any]) -> Self:
        model, features = self, settings.get("arm_features")
        encoding = settings.get("encoding") or self.encoding
        if encoding != self.encoding:
            # The fitted features still read their positions; a refit adds the others.
            model = replace(self, encoding=encoding, clock=self.clock.overdue())
        if features is None or (self.catalogue and features is self.catalogue.features):
            return model
        return model._with_arms(features, settings["arm_encoding"])

    def _with_arms(self, features: Array, encoding: Encoding) -> Self:
        if self.catalogue is None or not self.processes:
            return replace(self, catalogue=Catalogue.of(features, encoding))
        catalogue, versions = self.catalogue.updated(features, encoding)
        is_same = encoding == self.catalogue.encoding
        return replace(
            self,
            catalogue=catalogue,
            clock=self.clock if is_same else self.clock.overdue(),
            table=outdated(self.table, versions),
            pending=None if self.pending is None else outdated(self.pending, versions),
            processes=tuple(p.with_arms(features, versions) for p in self.processes),
        )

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
        """Return the median reward, and how far one std of the latent moves it."""
        if not self.processes:
            return np.zeros((len(X), len(arms))), np.ones((len(X), len(arms)))
        means, stds = [], []
        for process in self.settled:
            latent, variance = process.moments(X, arms, self.clock.now)
            std, link = np.sqrt(variance), process.likelihood
            means.append(link.possible(link.mean(latent)))
            above, below = link.mean(latent + std), link.mean(latent - std)
            # The uncertainty about an amount is mostly upwards.
            is_amount = self.family == HURDLE
            stds.append(above - link.mean(latent) if is_amount else (above - below) / 2)
        return _product(means, stds)

    def compare(self, X: Array, arms: Sequence[int]) -> tuple[Array, Array]:
        """Return the mean and the std that a rule chooses by.

        The std leaves out what all arms share, which cannot change the choice. A link
        skews the posterior, and the upper side is what matters. So the std is half of
        what two stds of the latent add. The belief about a click rate is censored at 1,
        so that an uncertain arm cannot outbid one that always pays.
        """
        if not self.processes:
            return self.predict(X, arms)
        means, stds = [], []
        for process in self.processes:
            latent, variance = process.contrasts(X, arms, self.clock.now)
            upper = latent + 2 * np.sqrt(variance)
            mean, upper = process.likelihood.mean(np.array([latent, upper]))
            std = (upper - mean) / 2
            if type(process.likelihood) is Bernoulli:
                compiled().censor(mean.reshape(-1), std.reshape(-1))
            stds.append(std)
            means.append(np.maximum(mean, self.least))
        return _product(means, stds)

    def _reward(self, latents: list[Array]) -> Any:
        likelihoods = (process.likelihood for process in self.processes)
        pairs = zip(likelihoods, latents, strict=True)
        return math.prod(link.possible(link.mean(latent)) for link, latent in pairs)

    def mean(self, X: Array, arms: Sequence[int]) -> Array:
        if not self.processes:
            return np.zeros((len(X), len(arms)))
        return self._reward([p.mean(X, arms, self.clock.now) for p in self.settled])

    def sample(
        self, X: Array, arms: Sequence[int], rng: np.random.Generator, n_samples: int
    ) -> Array:
        given = X, arms, self.clock.now, rng, n_samples
        return self._reward([process.sample(*given) for process in self.settled])

    def fantasise(self, X: Array) -> Self:
        now, ones, new = self.clock.now, np.ones(len(X)), []
        for process in self.settled if len(X) else ():
            link = process.likelihood
            y = link.possible(link.mean(process.mean(X, [0], now)[:, 0]))
            table = table_of(Feedback(X, 0 * ones, y, ones), now, self.n_rows)
            new.append(process.conditioned(table, None))
        return replace(self, processes=tuple(new) or self.settled, pending=None)

    def learn(self, feedback: Feedback) -> Self:
        self._check(feedback)
        n_given = len(feedback.y)
        feedback, counts = discounted(feedback, self.key_counts)
        model = self if counts is None else replace(self, key_counts=counts)
        if n_given > len(feedback.y):
            feedback.progress(n_given - len(feedback.y))
            if not len(feedback.y):
                return model
        clock, times = self.clock.after(feedback, counts=self.family != GAUSSIAN)
        versions: Array | int = 0
        if self.catalogue and (shown := feedback.arm_features) is not None:
            catalogue, versions = self.catalogue.with_rows(feedback.arms, shown)
            model = replace(model, catalogue=catalogue)
        table = table_of(feedback, times, self.n_rows, versions)
        size, k = int(min(self.settings.capacity, len(table))), 0
        # A long log is learned in parts, each of which moves older rows to the coreset.
        while len(table) >= 2 * size:
            first, table, k = table[:size], table[size:], k + 1
            model = model.refitted(first, clock, tune=k.bit_count() == 1, is_last=False)
            feedback.progress(size)
        model = model.refitted(table, clock) if k else model._updated(table, clock)
        feedback.progress(len(table))
        return model._pruned() if model.catalogue and model.pending is None else model

    def _pruned(self) -> Self:
        """Return the model without the past features that no kept row had."""
        assert self.catalogue is not None
        if not len(self.catalogue.past):
            return self
        tables = [self.table, *(process.coreset for process in self.processes)]
        catalogue, (table, *coresets) = self.catalogue.pruned(tables)
        pairs = zip(self.processes, coresets, strict=True)
        processes = tuple(replace(p, coreset=coreset) for p, coreset in pairs)
        return replace(self, catalogue=catalogue, table=table, processes=processes)

    def _check(self, feedback: Feedback) -> None:
        X, arms, y, weights = feedback[:4]
        if len(X) > 1 or self.n_rows % 64 == 0:
            self.check_room(dict(Counter(arms.tolist())), X.shape[1])
        # Refuse a bad row now: once kept, it would make every later refit fail.
        check_admitted(self.settings.likelihood, y, weights)
        if np.count_nonzero(np.abs(X) > 1e300):
            raise ValueError("X has values too large to subtract. Scale the features.")

    def _updated(self, table: Array, clock: Clock) -> Self:
        """Learn some rows under the same prior, unless they call for a new one."""
        settings = self.settings
        if clock.is_due(settings, False) or not self._can_update(table, clock):
            return self.refitted(table, clock)
        rows = table if self.pending is None else append(self.pending, table)
        model = replace(
            self, table=append(self.table, table), clock=clock, pending=rows
        )
        if len(table) == 1 and self._can_wait(rows, clock):
            return model
        is_due = np.full(len(rows), True)
        if len(table) == 1 and len(rows) == BLOCK_ROWS:
            is_due = self._next_block(rows)
        new = self._conditioned(rows[is_due])
        if any(p.is_surprised for p in new) and clock.is_due(settings, True):
            return self.refitted(table, clock)
        pending = None if is_due.all() else rows[~is_due]
        return replace(model, processes=new, pending=pending)

    def _next_block(self, rows: Array) -> Array:
        """Mark the pending rows to learn now, so that no single update takes long.

        They are those of the arms that have waited longest, up to the work of one arm
        with a full budget.
        """
        exact, arms = self.processes[0].posterior.exact, rows[:, ARM].tolist()
        order = list(dict.fromkeys(arms))
        work = np.cumsum([len(exact[a].roots) ** 2 if a in exact else 0 for a in order])
        n = max(1, int(np.sum(work <= (self.settings.budget or np.inf) ** 2)))
        return np.isin(arms, order[:n])

    def _can_wait(self, rows: Array, clock: Clock) -> bool:
        """Tell whether these rows are too few to matter to the next choices."""
        weight = clock.weight * min(self.settings.memory / clock.n_rows, 1.0)
        return (
            len(rows) < BLOCK_ROWS
            and sum(rows[:, WEIGHT].tolist()) < weight / BLOCK_ROWS
            and self.processes[0].posterior.own.keys() >= set(rows[:, ARM].tolist())
        )

    def _can_update(self, table: Array, clock: Clock) -> bool:
        """Tell whether the fitted likelihood and features can represent these rows."""
        y, basis = table[:, REWARD], self.processes[0].prior.basis
        if self.family != BERNOULLI:
            for arm, reward in zip(table[:, ARM].tolist(), y.tolist(), strict=True):
                low, high = self.limits.get(arm, (-math.inf, math.inf))
                if not low <= reward <= high:
                    return False
        return bool(
            admits(self.family, y, table[:, WEIGHT]).all()
            and basis.knots[len(basis.knots) // 2] <= clock.now <= basis.knots[-1]
            and max(table[:, SLOT].tolist()) < basis.n_slots
            and (self.family != HURDLE or len(self.processes) == 2 or not y.any())
        )

    def refitted(
        self, new: Array, clock: Clock, *, tune: bool = True, is_last: bool = True
    ) -> Self:
        """Return the model with `new` rows added, and everything fitted anew.

        Unless `tune`, the hyperparameters stay. `is_last` is False if another refit
        follows before any prediction.
        """
        settings, table = self.settings, append(widened(self.table, new.shape[1]), new)
        clipped = table.copy()
        clipped[:, REWARD], limits = winsorised(table)
        has_coreset = any(len(process.coreset) for process in self.processes)
        family = family_of(settings, clipped, self.family, has_coreset)
        olds = _carried_over(self.processes, self.family, family, clock.now)
        n_old = len(table) - settings.capacity
        is_full = n_old >= settings.capacity / 2
        clipped[:, STAMP] += np.arange(len(table)) * 1e-6 / len(table)
        last_stamp = clipped[int(n_old) - 1, STAMP] if is_full else -1.0
        processes = []
        for k, (rows, kind) in enumerate(parts_of(family, clipped)):
            old, about = olds[k], (self.encoding, self.catalogue)
            known = rows if len(rows) or old is None else old.coreset
            if not len(known):
                continue
            link = kind.of(known[:, REWARD], known[:, WEIGHT])
            for step in (8, 1) if old is None and len(rows) > SUBSAMPLE_ROWS else (1,):
                refit = Refit(settings, clock, rows[::step], link, old, *about)
                if tune:
                    refit.tune()
                old = refit.process(-1.0, exactly=False) if step > 1 else old
            processes.append(refit.process(last_stamp, exactly=is_last))
        clock = replace(clock, refitted_rows=clock.n_rows, refitted_weight=clock.weight)
        units = Gaussian.of(clipped[:, REWARD], clipped[:, WEIGHT])
        if family == BERNOULLI:
            units = processes[0].likelihood
        return replace(
            self,
            table=table[int(n_old) :].copy() if is_full else table,
            clock=clock,
            family=family,
            processes=tuple(processes),
            pending=None,
            limits=limits,
            least=float(clipped[:, REWARD].min()) if family == GAUSSIAN else 0.0,
            units=(units.offset, units.scale),
        )


def _carried_over(
    processes: tuple[LatentProcess, ...], before: str, family: str, now: float
) -> list[LatentProcess | None]:
    """Return the processes that a refit starts from, with coresets for `family`."""
    if not processes or family == before:
        return [*processes, None, None]
    first, coreset = processes[0], processes[0].coreset.copy()
    if before == HURDLE and len(processes) == 2 and len(coreset):
        size = processes[1]
        for arm, i in rows_by_arm(coreset[:, ARM].astype(np.intp)):
            latent = size.mean(coreset[i, CONTEXT:], [arm], now)[:, 0]
            coreset[i, REWARD] *= size.likelihood.mean(latent)
    if family != HURDLE:
        return [replace(first, coreset=coreset)]
    sizes = coreset[coreset[:, REWARD] > 0]
    sizes[:, WEIGHT] *= sizes[:, REWARD]
    sizes[:, REWARD] = 1.0
    return [first, replace(first, coreset=sizes) if len(sizes) else None]


def _part_variances(posterior: LatentPosterior, X: Array) -> dict[str, float]:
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
    found["own ntk"] += float(prior.residual_variance(rows).mean())
    found["drift"] = found.pop("common drift")
    return found


def _length_scales(basis: FeatureMap, encoding: Encoding) -> Array:
    """Return, for each of the user's columns, its length scale in the NTK.

    That is the change of a number, or of a time in seconds, that moves the NTK's input
    by about 1. For categories and text, which have no unit, it is the inverse of their
    inputs' scale. A column that is read in two ways reports its second reading.
    """
    columns, lengths = basis.columns, np.full(len(encoding), np.inf)
    ends = 4.0 * np.arange(len(columns.numbers)) + [[0], [1]]
    if ends.size:
        rise = np.diff(np.interp(ends, columns.knots, columns.heights), axis=0)[0]
        lengths[columns.numbers] = columns.width / rise / basis.scales[: len(rise)]
    start = len(columns.numbers) + len(columns.gaps)
    for expansion in columns.expansions:
        i = slice(start, start := start + len(expansion.groups))
        if isinstance(expansion, TextComponents):
            moved = np.linalg.norm(basis.scales[i] * columns.spread[i])
            lengths[expansion.position] = np.linalg.norm(columns.spread[i]) / moved
    lengths[columns.categorical[columns.owners]] = 1 / basis.scales[start:]
    by_column = np.full(encoding.n_columns, np.inf)
    for source, length in zip(encoding.sources, lengths, strict=True):
        if length < np.inf:
            by_column[source] = length
    return by_column
