import numpy as np
from helpers import ESTIMATORS, small
from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks

from sknbandit import ArmBandit, make_log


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


INSTANCES = [small(PackedArmBandit if k is ArmBandit else k) for k in ESTIMATORS]


def expected_failures(estimator):
    if hasattr(estimator, "steps"):
        reason = "Like sklearn's Pipeline, it fits its steps in place."
        names = "check_estimators_overwrite_params", "check_dont_overwrite_parameters"
        return dict.fromkeys(names, reason)
    if not hasattr(estimator, "solver"):
        return {}
    reason = "Training is by minibatches, in float32: equality to 1e-7 is luck."
    return {
        f"check_sample_weight_equivalence_on_{kind}_data": reason
        for kind in ("dense", "sparse")
    }


@parametrize_with_checks(INSTANCES, expected_failed_checks=expected_failures)
def test_sklearns_checks(estimator, check):
    if "sample_weight_equivalence" in check.func.__name__:
        # Estimates of sigma are due at fixed counts of rows, which repeats change.
        estimator = clone(estimator)
        prefix = "policy__" if isinstance(estimator, ArmBandit) else ""
        if prefix or hasattr(estimator, "sigma"):
            estimator.set_params(**{f"{prefix}sigma": 0.3})
    check(estimator)
