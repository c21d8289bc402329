"""A synthetic log of any size, for the benchmarks that time work on one."""

import numpy as np

from sknbandit import make_log


def random_log(n_rows, n_arms, whole=False):
    """Return contexts and a log, or else the rewards of all arms. None is linear."""
    rng = np.random.default_rng(0)
    first, second = rng.standard_normal((2, n_arms, 16))
    X, arms = rng.standard_normal((n_rows, 16)), rng.integers(n_arms, size=n_rows)

    def rewards(arms):
        mean = (X * first[arms]).sum(1) + 2 * np.abs((X * second[arms]).sum(1))
        return mean / 4 + 0.3 * rng.standard_normal(n_rows)

    if whole:
        return X, np.transpose([rewards(arm) for arm in range(n_arms)])
    return X, make_log(arms, rewards(arms))
