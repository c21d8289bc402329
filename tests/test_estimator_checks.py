import numpy as np
import pytest
import sklearn
from helpers import ESTIMATORS, SLOW_POLICIES, WRAPPERS, small
from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks

from sknbandit import ArmBandit, AutoPolicy, BanditClassifier, Policy, make_log


class PackedArmBandit(ArmBandit):
    """Takes the plain `y` of sklearn's checks for a log: its parity is the arm."""

    @staticmethod
    def _pack(y):
        if y is None:
            return None
        y = np.real(np.asarray(y)).astype(float).ravel()
        return make_log(np.nan_to_num(y).round() % 2, y, np.ones(len(y)))

    def fit(self, X, y, sample_weight=None):
        return super().fit(X, self._pack(y), sample_weight)

    def partial_fit(self, X, y, sample_weight=None):
        return super().partial_fit(X, self._pack(y), sample_weight)

    def score(self, X, y, sample_weight=None):
        return super().score(X, self._pack(y), sample_weight)


class ClickPolicy(Policy):
    """Takes the plain `y` of sklearn's checks for clicks: by its parity."""

    @staticmethod
    def _pack(y):
        if y is None or np.asarray(y).dtype.kind not in "iufO":
            return y
        with np.errstate(invalid="ignore"):
            return np.asarray(y, dtype=float).round() % 2

    def fit(self, X, y, sample_weight=None):
        return super().fit(X, self._pack(y), sample_weight)

    def partial_fit(self, X, y, sample_weight=None):
        return super().partial_fit(X, self._pack(y), sample_weight)

    def score(self, X, y, sample_weight=None):
        return super().score(X, self._pack(y), sample_weight)


def instance_of(kind):
    if getattr(kind, "classifies", False):
        return ClickPolicy(kind().estimator, random_state=0)
    return small(PackedArmBandit if kind is ArmBandit else kind)


SLOW = [k for k in ESTIMATORS + WRAPPERS if k.__name__ in SLOW_POLICIES]
SLOW += [BanditClassifier]  # each fit plays the rows one at a time
QUICK = [k for k in ESTIMATORS + WRAPPERS if k not in SLOW]


def weighs_otherwise(estimator):
    if type(estimator).__name__ == "BayesianRidge":  # it fails this check by itself
        return sklearn.__version__.startswith("1.6.")
    return hasattr(estimator, "steps") or type(estimator).__name__.startswith(
        ("ExtraTrees", "HistGradient", "SGD")
    )


def expected_failures(estimator):
    if hasattr(estimator, "steps"):
        reason = "Like sklearn's Pipeline, it fits its steps in place."
        names = "check_estimators_overwrite_params", "check_dont_overwrite_parameters"
        return dict.fromkeys(names, reason)
    if isinstance(estimator, ArmBandit):
        return {"check_estimators_empty_data_messages": "No columns is no context."}
    if hasattr(estimator, "solver"):
        reason = "Training is by minibatches, in float32: equality to 1e-7 is luck."
    elif isinstance(estimator, AutoPolicy):
        reason = "Its columns' scales go by the distinct rows, which repeats change."
    elif isinstance(estimator, Policy) and weighs_otherwise(estimator.estimator):
        reason = "To the estimator itself, weights are not repeats."
    else:
        return {}
    return {
        f"check_sample_weight_equivalence_on_{kind}_data": reason
        for kind in ("dense", "sparse")
    }


def with_checks(kinds):
    instances = [instance_of(kind) for kind in kinds]
    return parametrize_with_checks(instances, expected_failed_checks=expected_failures)


def run(estimator, check):
    if "sample_weight_equivalence" in check.func.__name__:
        # Estimates of sigma are due at fixed counts of rows, which repeats change.
        estimator = clone(estimator)
        prefix = "policy__" if isinstance(estimator, ArmBandit) else ""
        if isinstance(estimator, Policy) and estimator.estimator is None:
            prefix = "estimator__"
        if prefix or hasattr(estimator, "sigma"):
            estimator.set_params(**{f"{prefix}sigma": 0.3})
    check(estimator)


@with_checks(QUICK)
def test_sklearns_checks(estimator, check):
    run(estimator, check)


@pytest.mark.slow
@with_checks(SLOW)
def test_sklearns_checks_on_the_other_estimators(estimator, check):
    run(estimator, check)
