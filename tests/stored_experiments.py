"""The experiments in the stored databases, and how they go on. Times are in seconds."""

import numpy as np
import pandas as pd

from sknbandit import ArmBandit, Experiment, LinUCB

X = pd.DataFrame(
    {
        "age": [np.nan, *range(20, 31)],
        "shop": pd.Categorical([7, 3, None] * 4),
        "plan": ["basic", "plus"] * 6,
    }
)


def fill(url):
    bandit = ArmBandit(arms=["a", "b"], random_state=0)
    options = {"url": url, "window": 10, "control": "a", "holdout": 0.3}
    test = Experiment("table", bandit, default_reward=-1, **options)
    for now in 0, 10:
        sent = test.decide(X, keys=range(12), now=now)
        test.reward(sent.id[:5], range(5), now=now + 1)
        test.reward(sent.id[4:7], 2, event_ids="order", now=[now, now, now + 11])
        test.learn(now=now)
    test.add_arm("c").remove_arm("b")
    bandit = ArmBandit(LinUCB(), arms=[1, 2, 3], random_state=0)
    slates = Experiment("slates", bandit, url=url, window=10)
    slates.reward(
        slates.decide(np.eye(2), top_k=2, available=[1, 3], now=0).id, 1, now=0
    )


def carry_on(url):
    """Return what must stay exactly, and numbers that may differ by rounding."""
    test, slates = Experiment("table", url=url), Experiment("slates", url=url)
    found, log = test.log(now=20)
    pd.testing.assert_frame_equal(
        found, pd.concat([X, X], ignore_index=True), check_dtype=False
    )
    numbers = [*test.bandit.predict_rewards(X).ravel(), *log["propensity"]]
    exact = [log[name].tolist() for name in ("action", "reward", "key", "available")]
    exact += [
        log["time"].astype(int).tolist(),
        slates.log(now=10)[1]["action"].tolist(),
    ]
    sent = test.decide(X, keys=range(12), now=20)
    exact += [sent.id.tolist(), sent.held_out.tolist(), test.report(now=20).problems]
    exact += [test.learn(now=20), slates.learn(now=10), test.forget([0])]
    return exact, [*numbers, *slates.bandit.coef_.ravel()]
