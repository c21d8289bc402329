"""From a raw table, through skrub or sklearn, to choices and a file."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import skrub
from helpers import slow
from numpy.testing import assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from sknbandit import (
    ArmBandit,
    AutoPolicy,
    Policy,
    load,
    make_log,
    make_pipeline,
    off_policy_lift,
    off_policy_scorer,
    off_policy_value,
    save,
)

OFFERS = pd.DataFrame({"price": [1.0, 2, 5], "free": [0, 1, 0]}, index=list("abc"))


def customers(n=1200):
    rng = np.random.default_rng(0)
    days = pd.to_timedelta(rng.integers(900, size=n), unit="D")
    table = pd.DataFrame(
        {
            "plan": rng.choice(["basic", "plus"], n),
            "region": pd.Categorical(rng.choice(list("NESW"), n)),
            "income": np.where(rng.random(n) < 0.2, np.nan, rng.lognormal(10, 1, n)),
            "joined": pd.Timestamp("2022-01-01") + days,
            "seen": pd.Timestamp("2024-01-01", tz="Europe/Paris") + days,
        },
        index=np.arange(n) + 7000,
    )
    table.loc[table.index[::13], ["plan", "joined"]] = None
    table.loc[table.index[700::9], "plan"] = "launched later"
    return table


@pytest.mark.filterwarnings("ignore:Found unknown categories")
@pytest.mark.parametrize("library", ["pandas", "polars"])
@pytest.mark.parametrize("encoder", [slow("skrub"), "sklearn"])
def test_a_campaign_with_a_save_and_a_load_each_night(encoder, library, tmp_path):
    table, path = customers(), tmp_path / "campaign.skops"
    raw = table if library == "pandas" else pl.from_pandas(table)
    steps = {
        "skrub": skrub.TableVectorizer(),
        "sklearn": make_column_transformer(
            (OneHotEncoder(handle_unknown="ignore"), ["plan", "region"]),
            (StandardScaler(), ["income"]),
        ),
    }
    policy = AutoPolicy(epsilon=0.3)
    last = ArmBandit(policy, arms=OFFERS.index, arm_features=OFFERS, random_state=0)
    bandit = make_pipeline(steps[encoder], last).fit_transformers(raw[:600])
    best = np.where(table["plan"] == "plus", "c", "a")
    eligible = pd.DataFrame({"a": True, "b": table["region"] != "N", "c": True})
    for start in range(0, 1200, 300):
        i = slice(start, start + 300)
        today, mask, keys = raw[i], eligible[i], table.index[i]
        actions, p = bandit.select(today, available=mask, keys=keys, return_proba=True)
        log = make_log(actions, actions == best[i], p, available=mask)
        if start == 900:
            assert off_policy_value(bandit, today, log).value == pytest.approx(
                0.8, abs=0.1
            )
        save(bandit.partial_fit(today, log), path)
        before, bandit = (
            bandit,
            load(path, trusted=[skrub] if encoder == "skrub" else []),
        )
        assert_array_equal(
            bandit.select(today, keys=keys), before.select(today, keys=keys)
        )
    assert np.mean(bandit.predict(raw, available=eligible) == best) > 0.98


def test_a_module_is_trusted_for_what_it_defines_alone(tmp_path):
    save(skrub.TableVectorizer().fit(customers(20)), tmp_path / "file")
    with pytest.raises(TypeError, match=r"not trusted.*skrub"):
        load(tmp_path / "file", trusted=[pd])


class AlwaysB:
    arms = ("a", "b")

    def select_proba(self, X):
        return np.tile([0.0, 1.0], (len(X), 1))


@pytest.mark.parametrize("noise", [0.0, 0.01], ids=["clicks", "amounts"])
@pytest.mark.parametrize(
    "form", [pd.DataFrame, pl.from_pandas, lambda table: table.to_dict("records")]
)
def test_the_default_reward_model_takes_a_raw_table(form, noise):
    table, rng = customers(), np.random.default_rng(1)
    table["user"] = [f"user {k}" for k in range(1200)]
    actions, is_plus = rng.choice(["a", "b"], 1200), table["plan"].isin(["plus"])
    rewards = ((actions == "b") == is_plus).to_numpy() + noise * rng.random(1200)
    log, share = make_log(actions, rewards, [0.5] * 1200), is_plus[600:].mean()
    estimate = off_policy_value(AlwaysB(), form(table[600:]), log[600:], random_state=0)
    assert estimate.value == pytest.approx(share, abs=0.015)
    assert estimate.standard_error < 0.022  # that of the share alone is 0.02
    old, new = (form(part[["plan", "region"]]) for part in (table[:600], table[600:]))
    policy = Policy(HistGradientBoostingRegressor(max_iter=20))
    bandit, one = ArmBandit(policy).fit(old, log[:600]), ArmBandit(arms=["b"])
    value = bandit.select_proba(new)[range(600), 1 * is_plus[600:]].mean()
    assert off_policy_scorer()(bandit, new, log[600:]) == pytest.approx(value, abs=0.03)
    lift = off_policy_lift(bandit, new, log[600:], baseline=one, random_state=0)
    assert lift.value == pytest.approx(value - share, abs=0.03)
