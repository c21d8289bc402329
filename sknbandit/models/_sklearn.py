"""Any sklearn regressor or classifier as a model of the rewards."""

from __future__ import annotations

import copy
import inspect
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.base import clone, is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils import metadata_routing
from sklearn.utils.validation import has_fit_parameter

from .._utils.growing import append
from .._utils.pipelines import unwrap
from .._utils.typing import Array, Data
from ..data import transform, without_names
from ._base import Feedback, Model, rows_by_arm
from ._scale import RewardScale

# An arm is refitted when its rows grow by this share, or their weight by twice it.
_GROWTH = 0.1
# On fewer rows than this, an estimator may fail for want of neighbours or folds.
_FEW = 50


@dataclass(slots=True)
class ArmFit:
    """One arm's fitted estimator, or None, and the rows that are kept to refit it."""

    fitted: Any = None
    #: The reward, the weight and the features of each row.
    table: Array = field(default_factory=lambda: np.zeros((0, 0)))
    n_fitted: int = 0
    mean: float = 0.0  # of the rewards at that time

    @property
    def weight(self) -> float:
        """The total weight of the rows that were fitted, if they are kept."""
        return float(self.table[: self.n_fitted, 1:2].sum())

    @property
    def room(self) -> int:
        """How many more rows of weight 1 it takes to trigger a refit."""
        n, new = self.n_fitted, self.table[self.n_fitted :, 1:2]
        by_weight = max(1.0, 2 * _GROWTH * self.weight) - new.sum()
        return min(math.ceil(_GROWTH * n or 1) - len(new), math.ceil(by_weight))


@dataclass(slots=True)
class SklearnModel(Model):
    """The model of a `Policy`: a clone of `estimator` for each arm.

    An arm's clone is fitted once its rewards vary. Until then the arm predicts their
    mean, with its standard error as the std. A forest's std is the spread of its trees
    plus that standard error, because the trees agree where they have few rows.

    `running` is the scale of all rewards so far, and `scale` that at the last refit.
    """

    estimator: Any
    fits: dict[int, ArmFit] = field(default_factory=dict)
    running: RewardScale = field(default_factory=lambda: RewardScale(True))
    scale: RewardScale = field(default_factory=lambda: RewardScale(True))
    n_rows: int = 0
    table: Any = None  # the `Schema` that decodes the rows; `adjusted` sets it

    @property
    def units(self) -> tuple[float, float]:
        return self.scale.offset, self.scale.unit

    def adjusted(self, settings: dict[str, Any]) -> Self:
        return replace(self, table=settings.get("table"))

    def _given(self, X: Array) -> Data:
        """Return rows for the estimator, with category codes turned back to labels."""
        return X if self.table is None else self.table.decode(X)

    def predict(self, X: Array, arms: Sequence[int]) -> tuple[Array, Any]:
        (mean, std), X = np.empty((2, len(X), len(arms))), self._given(X)
        for k, arm in enumerate(arms):
            fit = self.fits.get(arm) or ArmFit(mean=self.scale.offset)
            least = self.scale.unit / math.sqrt(fit.weight + 1)
            if fit.fitted is None:
                mean[:, k], std[:, k] = fit.mean, least
            else:
                mean[:, k], std[:, k] = predictions(fit.fitted, X, least)
        return mean, std if has_std(self.estimator) else None

    def compare(self, X: Array, arms: Sequence[int]) -> tuple[Array, Any]:
        """Treat all arms alike until the rewards vary, and a new one as the best."""
        mean, std = self.predict(X, arms)
        if not self.scale.spread:
            return mean, std if std is None else np.ones_like(std)
        untried = [arm not in self.fits for arm in arms]
        mean[:, untried] = mean.max(axis=1, keepdims=True)
        return mean, std

    def compare_some(
        self, X: Array, arms: Sequence[int], wanted: Array
    ) -> tuple[Array, Any]:
        if self.fits.keys() >= set(arms):
            return Model.compare_some(self, X, arms, wanted)
        return self.compare(X, arms)  # the best of all arms is needed

    def window(self, X: Array, arms: Sequence[int]) -> _UntilRefit | None:
        if can_stream(self.estimator):
            return None
        rooms = [self.fits.get(arm, ArmFit()).room for arm in arms]
        return _UntilRefit(*self.compare(X, arms), rooms, self.n_rows, self.units)

    def learn(self, feedback: Feedback) -> Self:
        X, arms, y, weights = feedback[:4]
        check_targets(self.estimator, y)
        # Rows are kept, so bad ones would fail every later refit. Try them out now.
        weight_options(self.estimator, weights)
        fits, scale = dict(self.fits), self.scale
        running, table = self.running.update(y, weights), np.c_[y, weights, X]
        for arm, i in rows_by_arm(arms):
            fit = fits.get(arm, ArmFit())
            if fit.fitted is not None and np.isnan(X[i]).any():
                predictions(fit.fitted, self._given(X[i]), 0.0)  # does it take NaN?
            least = fit.table[:, :1].min(initial=np.finfo(float).tiny)
            fit = replace(fit, table=append(fit.table, table[i]))
            if fit.room <= 0 or can_stream(self.estimator):
                fit, scale = self._refitted(fit, feedback.complete), running
            elif y[i].min() < least:  # a new low, which a log of the rewards may refuse
                self._refitted(fit, feedback.complete)
            fits[arm] = fit
            feedback.progress(len(y[i]))
        return replace(
            self, fits=fits, running=running, scale=scale, n_rows=self.n_rows + len(y)
        )

    def _refitted(self, fit: ArmFit, complete: bool) -> ArmFit:
        """Fit an arm to its kept rows. A streaming estimator then drops them."""
        y, weights = fit.table[:, 0], fit.table[:, 1]
        unfitted = ArmFit(None, fit.table, len(y), np.average(y, weights=weights))
        streams = can_stream(self.estimator)
        if streams and fit.fitted is not None:
            fitted = self._fitted(copy.deepcopy(fit.fitted), fit.table, complete)
            return ArmFit(fitted, n_fitted=fit.n_fitted + len(y))
        if not np.ptp(y):
            return unfitted
        try:
            fitted = self._fitted(clone(self.estimator), fit.table, complete)
            predictions(fitted, self._given(fit.table[:1, 2:]), 0.0)
        except ValueError:
            # The rows are merely too few if it can learn them with some repeated.
            values, counts = np.unique(y, return_counts=True)
            is_common = y == values[counts.argmax()]
            if (~is_common).sum() >= _FEW:
                raise
            more = (np.resize(np.flatnonzero(i), _FEW) for i in (is_common, ~is_common))
            table = np.vstack([fit.table, *(fit.table[i] for i in more)])
            self._fitted(clone(self.estimator), table, complete)
            return unfitted
        if streams:
            return ArmFit(fitted, n_fitted=len(y))
        return replace(unfitted, fitted=fitted)

    def _fitted(self, estimator: Any, table: Array, complete: bool) -> Any:
        """Train an estimator in place on rows laid out as in `ArmFit.table`."""
        X, y = self._given(table[:, 2:].copy()), table[:, 0].copy()
        options: dict[str, Any] = weight_options(estimator, table[:, 1])
        if complete or not can_stream(estimator):
            estimator.fit(X, y, **options)
        else:
            options |= {"classes": [0.0, 1.0]} if is_classifier(estimator) else {}
            estimator.partial_fit(X, y, **options)
        return estimator


@dataclass(slots=True)
class _UntilRefit:
    """A `Window` on predictions that stand until an arm is fitted again."""

    mean: Array
    std: Array | None
    rooms: list[int]
    n_rows: int
    units: tuple[float, float]
    information_gain: float = math.nan

    def compare(self, rows: Array) -> tuple[Array, Any]:
        return self.mean[rows], None if self.std is None else self.std[rows]

    def observe(self, row: int, arm: int, reward: float) -> bool:
        self.rooms[arm] -= 1
        self.n_rows += 1
        return self.rooms[arm] > 0


def _is_forest(estimator: Any) -> bool:
    from sklearn import ensemble

    forests = (
        ensemble.ExtraTreesClassifier,
        ensemble.ExtraTreesRegressor,
        ensemble.RandomForestClassifier,
        ensemble.RandomForestRegressor,
    )
    return isinstance(estimator, forests)


def _reports_std(estimator: Any) -> bool:
    return "return_std" in inspect.signature(type(estimator).predict).parameters


def has_std(estimator: Any) -> bool:
    """Tell whether `predictions` gives an uncertainty for this estimator."""
    last = unwrap(estimator)[1]
    return _is_forest(last) or _reports_std(last)


def can_stream(estimator: Any) -> bool:
    """Tell whether to use `partial_fit`. A pipeline's would never refit its steps."""
    return hasattr(estimator, "partial_fit") and not unwrap(estimator)[0]


def check_targets(estimator: Any, y: Array) -> None:
    """Raise for rewards that the estimator's loss rejects, before they are kept."""
    if is_classifier(estimator) and not np.isin(y, (0, 1)).all():
        raise ValueError(
            f"{estimator!r} is a classifier, so each reward must be 0 or 1. Give a "
            "rate as two rows, 1 and 0, with their counts as the weights. Use a "
            "regressor for other rewards."
        )
    if y.min(initial=1) <= 0 and (power := _tweedie_power(unwrap(estimator)[1])) >= 1:
        wanted = "above 0" if power >= 2 else "at least 0"
        if power >= 2 or y.min() < 0:
            raise ValueError(
                f"For {estimator!r}, each reward must be {wanted}; got {y.min():g}."
            )


def _tweedie_power(estimator: Any) -> float:
    """Return 1 for a Poisson loss and 2 for a gamma loss, in sklearn's own models."""
    if not type(estimator).__module__.startswith("sklearn."):
        return 0
    given = vars(estimator)
    name = type(estimator).__name__.removesuffix("Regressor").lower()
    loss = given.get("loss", given.get("criterion", name))
    return given.get("power", {"poisson": 1, "gamma": 2}.get(loss, 0))


def weight_options(estimator: Any, weights: Array) -> dict[str, Array]:
    """Return the argument that gives an estimator these weights, unless all are 1."""
    if (weights == 1).all():
        return {}
    router = metadata_routing.get_routing_for_object(estimator)
    if get_config()["enable_metadata_routing"] and hasattr(router, "route_params"):
        metadata_routing.process_routing(estimator, "fit", sample_weight=weights)
        return {"sample_weight": np.array(weights)}
    return {_weight_name(estimator): np.array(weights)}


def _weight_name(estimator: Any) -> str:
    if isinstance(estimator, Pipeline):
        return f"{estimator.steps[-1][0]}__{_weight_name(estimator.steps[-1][1])}"
    if has_fit_parameter(estimator, "sample_weight"):
        return "sample_weight"
    if inspect.getfullargspec(inspect.unwrap(estimator.fit)).varkw is None:
        raise ValueError(f"{estimator!r} takes no sample_weight. Leave it out.")
    # A meta-estimator, which passes on what it is given.
    inner = getattr(estimator, "estimator", getattr(estimator, "regressor", None))
    return "sample_weight" if inner is None else _weight_name(inner)


def predictions(fitted: Any, X: Data, least: float) -> tuple[Array, Any]:
    """Return the mean and the std. A forest's std is at least `least`."""
    steps, last = unwrap(fitted)
    X = transform(steps, X)

    def mean(model: Any) -> Array:
        return model.predict_proba(X)[:, 1] if is_classifier(last) else model.predict(X)

    if _is_forest(last):
        X = without_names(X)  # its trees know no names
        votes = np.array([mean(tree) for tree in last.estimators_])
        return votes.mean(axis=0), np.hypot(votes.std(axis=0), least)
    return last.predict(X, return_std=True) if _reports_std(last) else (mean(last), 0.0)
