"""The experiments in the stored databases, and how they go on. Times are in seconds."""

import numpy as np
import pandas as pd

from sknbandit import ArmBandit, Experiment, Limits, LinUCB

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


ITEMS = pd.DataFrame({"price": [1.0, 2, 3], "kind": [*"xyx"]}, index=[*"abc"])
LIMITS = Limits(cost={"b": 1}, budget=5, per="1D")


def fill_operated(url):
    """Add experiments with what schema 2 brought: repairs, limits and catalogues."""
    options = {"url": url, "window": 10}
    bandit = ArmBandit(arms=["a", "b"], random_state=0)
    test = Experiment("paced", bandit, guardrails={"harm": (None, 0.5)}, **options)
    for now in 0, 10, 20:
        sent = test.decide(X, keys=range(12), limits=LIMITS, now=now)
        test.reward(sent.id, np.arange(12) % 3, now=now + 1)
        test.reward(sent.id[:2], 1, metric="harm", now=now + 1)
        test.learn(now=now)
    test.update(window=9).restore(test.exclude(start=10, end=20, reason="by mistake"))
    test.exclude(keys=3)  # which the model has yet to follow
    shop = Experiment("shop", ArmBandit(arm_features=ITEMS, random_state=0), **options)
    for now in 0, 10:
        sent = shop.decide(X, top_k=2, now=now)
        shop.reward(sent.id[:3], [[1, np.nan], [0, 1], [1, 0]], now=now)
        shop.set_arms(ITEMS.assign(price=[now, 2, 3]).rename({"c": f"c{now}"}))
        shop.learn(now=now)


def carry_on_operated(url):
    test, shop = Experiment("paced", url=url), Experiment("shop", url=url)
    exact = [[change.kind for change in each.history()] for each in (test, shop)]
    exact += [shop.all_arms_, test.status(now=30).needs_repair]
    numbers = [
        *test.bandit.predict_rewards(X).flat,
        *shop.bandit.predict_rewards(X).flat,
    ]
    for each in test, shop:
        table = each.export(now=30).select_dtypes(["number", "bool"])
        numbers += table.astype(float).fillna(-9).to_numpy().ravel().tolist()
    test.decide(X, limits=LIMITS, now=30)
    assert test.export()["cost"].sum() <= 5  # the ledger has kept what was spent
    exact += [test.learn(now=30), shop.learn(now=30), len(test.log(now=30)[1])]
    return exact, numbers
