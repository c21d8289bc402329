"""AutoPolicy's single rounds, refits included, beside contextualbandits' LinUCB.

It needs the extra `peers`. Both learn a uniform log first, and then take turns.
"""

import time

import numpy as np
from common import load_raw, main, report
from peer_players import ContextualBandits
from sklearn.preprocessing import scale
from threadpoolctl import threadpool_limits

from sknbandit import ArmBandit, make_log


def rows(name, folder, n_rows):
    """Return shuffled rows. If the set is too short, they recur with a little noise."""
    (X, y), rng = load_raw(name, folder), np.random.default_rng(0)
    order, X = np.resize(rng.permutation(len(y)), n_rows), scale(X.astype(float))
    noise = 0.05 * (n_rows > len(y)) * rng.normal(size=(n_rows, X.shape[1]))
    return X[order] + noise, y[order]


@threadpool_limits.wrap(limits=1)
def seconds(name, folder, n_logged, n_live):
    """Return the times of our `select`, our `partial_fit` and the peer's round."""
    X, y = rows(name, folder, n_logged + n_live)
    n_arms = int(y.max()) + 1
    ours = ArmBandit(arms=range(n_arms), random_state=0)
    peer, times = ContextualBandits(n_arms, 0), []
    if n_logged:
        arms = np.random.default_rng(1).integers(n_arms, size=n_logged)
        rewards = 1.0 * (arms == y[:n_logged])
        ours.fit(X[:n_logged], make_log(arms, rewards))
        peer.model.fit(X[:n_logged], arms, rewards)
    for x, label in zip(X[n_logged:, None], y[n_logged:], strict=True):
        start = time.perf_counter()
        action = ours.select(x)
        chosen = time.perf_counter()
        ours.partial_fit(x, make_log(action, action == label))
        learned = time.perf_counter()
        peer.learn(x[0], arm := peer.choose(x[0]), float(arm == label))
        times.append([chosen - start, learned - chosen, time.perf_counter() - learned])
    return np.transpose(times)


def compare(folder, n_logged, n_live, targets=(None, None)):
    seconds("magic", folder, 100, 2)  # to load the compiled code
    for name, target in zip(("pendigits", "magic"), targets, strict=True):
        select, learn, peer = 1e3 * seconds(name, folder, n_logged, n_live)
        medians = ", ".join(f"{np.median(t):.2f}" for t in (select, learn, peer))
        print(f"{name}, {n_live:,} rounds after {n_logged:,}; medians of {medians} ms")
        total = select.sum() + learn.sum()
        report("  time over the peer's", total / peer.sum(), at_most=target)
        is_slow = learn > 100 * np.median(learn)
        what = f"  share of the {is_slow.sum()} updates over 100 times the median"
        report(what, learn[is_slow].sum() / total, at_most=1 / 3)


def trained(folder):
    compare(folder, 5000, 1000, targets=(1, 2))


def cold(folder):
    compare(folder, 0, 5000)


def large(folder):
    compare(folder, 50_000, 1000)


if __name__ == "__main__":
    main(__doc__, trained, cold, large)
