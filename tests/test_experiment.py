"""The loop of an experiment, on each database. Times are in seconds."""

import datetime
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import skrub
from helpers import every_policy, small, sql
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline

from sknbandit import (
    NTKUCB,
    ArmBandit,
    AutoPolicy,
    BanditWarning,
    Experiment,
    LinUCB,
    Policy,
    SupNTKUCB,
    make_log,
    make_pipeline,
    off_policy_value,
)

MEMORY = "sqlite://"


def started(url, policy=None, arms="abc", name="test", **options):
    bandit = ArmBandit(policy, arms=list(arms), random_state=0)
    return Experiment(name, bandit, url=url, **{"window": 10} | options)


def test_it_learns_what_a_bandit_learns_from_its_log(url, rng):
    test, twin = started(url), ArmBandit(arms=list("abc"))
    for day in range(4):
        X = pd.DataFrame({"x": rng.normal(size=200), "c": rng.choice(["u", "v"], 200)})
        sent = test.decide(X, now=10 * day)
        assert_allclose(
            sent.propensity,
            twin.select_proba(X)[range(200), np.searchsorted(list("abc"), sent.action)],
            atol=1e-6,
        )
        clicks = rng.random(200) < np.where((sent.action == "a") == (X.x > 0), 0.5, 0.1)
        test.reward(sent.id[clicks], 1, now=10 * day + 1)
        assert test.learn(now=10 * day + 9) == 0
        assert test.learn(now=10 * day + 10) == 200
        assert test.learn(now=10 * day + 10) == 0
        twin.partial_fit(X, make_log(sent.action, clicks, times=[10.0 * day] * 200))
    assert_allclose(test.bandit.predict_rewards(X), twin.predict_rewards(X), atol=1e-6)
    found, log = test.log(now=40)
    pd.testing.assert_frame_equal(found[-200:].reset_index(drop=True), X)
    assert log[-200:][["action", "reward", "propensity"]].tolist() == [
        *zip(sent.action, clicks, sent.propensity, strict=True)
    ]
    assert log["time"][-1] == np.datetime64("1970-01-01T00:00:30")


def test_the_latest_reward_stands_and_distinct_events_add_up(url):
    test = started(url, default_reward=-1)
    a, b, c, d, e, f = test.decide(None, n_rounds=6, now=0).id
    test.reward([a, b, b], [5, 1, 1], now=3)
    test.reward(b, 2, now=3)
    test.reward(a, 4, now=2)  # it was sent earlier, and came later
    for _ in range(2):
        test.reward([c, c], [1, 10], event_ids=["order 1", 2], now=4)
    test.reward(str(c), 20, event_ids="2", now=5)
    test.reward([d, e], [7, 8], now=[10, 11])
    test.reward(a, 9, now=11)  # a correction, which may come after the window
    test.reward([], [])
    expected = [9, 2, 21, 7, -1, -1]
    assert test.log(now=10)[1]["reward"].tolist() == expected
    test.learn(now=10)
    test.reward(f, 3, now=1)  # in time by its own clock, though sent after `learn`
    assert test.log(now=10)[1]["reward"].tolist() == [*expected[:5], 3]


def test_early_clicks_and_missing_rewards_give_the_true_rate(url, rng):
    test, clicked = started(url, arms="a", window=20), []
    for hour in range(30):
        ids = test.decide(None, n_rounds=200, now=hour).id
        clicked.append(rng.random(200) < 0.1)
        test.reward(ids[clicked[-1]], 1, now=hour + 0.01)
        if test.learn(now=hour + 0.5):
            rate = test.bandit.predict_rewards(None).item()
            assert rate == pytest.approx(np.mean(clicked[: hour - 19]), abs=0.01)
    assert rate == pytest.approx(0.1, abs=0.02)


def test_the_holdout_goes_by_key_and_the_propensities_allow_for_it(url, rng):
    test, keys = started(url, control="a", holdout=0.2), np.arange(3000)
    first = test.decide(None, keys=keys, now=0)
    assert first.held_out.mean() == pytest.approx(0.2, abs=0.03)
    again = Experiment("test", url=url).decide(None, keys=keys[::-1].astype(str), now=0)
    assert_array_equal(again.action[::-1], first.action)
    test.reward(first.id[first.action == "b"], 1, now=1)
    test.learn(now=10)
    later = test.decide(None, keys=keys, now=10)
    assert_array_equal(later.held_out, first.held_out)
    assert set(later.action[later.held_out]) == {"a"}
    assert (later.action[~later.held_out] == "b").mean() > 0.9
    for sent in first, later, test.decide(None, n_rounds=3000, now=10):
        for arm in "ab":
            chosen = sent.action == arm
            assert_allclose(sent.propensity[chosen], chosen.mean(), atol=0.03)
    other = started(url, name="other", control="a", holdout=0.2)
    both = other.decide(None, keys=keys).held_out & first.held_out
    assert both.mean() == pytest.approx(0.04, abs=0.015)


def test_handles_with_one_seed_draw_independently(url):
    actions = [started(url).decide(None).action[0] for _ in range(20)]
    assert set(actions) == set("abc")


def test_a_server_picks_up_models_and_arms_and_otherwise_asks_for_none(url):
    learner, server = started(url), started(url)
    sent = server.decide(None, n_rounds=300, now=0)
    server.reward(sent.id[sent.action == "c"], 1, now=1)
    learner.learn(now=10)
    assert (server.decide(None, n_rounds=100, now=10).action == "c").mean() > 0.9
    learner.add_arm("d").remove_arm("c")
    sent = server.decide(None, available=["b", "d"], n_rounds=50, now=10)
    assert set(sent.action) <= {"b", "d"}
    assert started(url).bandit.arms_.tolist() == ["a", "b", "d"]
    assert learner.learn(now=20) == 150
    server.decide(None, now=20)
    sql(url, "DELETE FROM sknbandit_checkpoint")
    server.decide(None, now=20)
    masks = server.log(now=20)[1]["available"]
    assert masks[0] == {"a": True, "b": True, "c": True, "d": False}
    assert masks[-1] == {"a": False, "b": True, "c": False, "d": True}


def test_slates_have_an_id_for_each_slot(url, rng):
    test, X = started(url, arms="abcd"), rng.normal(size=(100, 2))
    mask = pd.DataFrame({"a": True, "b": True, "c": X[:, 0] > 0, "d": True})
    sent = test.decide(X, top_k=2, available=mask, keys=np.arange(100) % 7, now=0)
    assert sent.id.shape == sent.action.shape == sent.propensity.shape == (100, 2)
    test.reward(sent.id, sent.action == "d", now=1)
    assert test.learn(now=10) == 200
    found, log = test.log(now=10)
    assert_array_equal(found, X)
    assert_array_equal(log["action"], sent.action)
    assert_array_equal(log["reward"], sent.action == "d")
    assert log["key"].tolist() == [str(t % 7) for t in range(100)]
    assert [entry["c"] for entry in log["available"]] == mask["c"].tolist()
    assert set(test.bandit.predict(X)) == {"d"}
    with pytest.raises(ValueError, match="top_k=2"):
        test.decide(X)


@every_policy
def test_any_policy_serves(kind, rng):
    test, X = started(MEMORY, small(kind), arms="ab"), rng.normal(size=(30, 4))
    for day in range(2):
        sent = test.decide(X, now=10 * day)
        test.reward(sent.id, sent.action == "a", now=10 * day)
        assert test.learn(now=10 * day + 10) == 30
    assert test.bandit.predict_rewards(X).mean(axis=0).argmax() == 0


def test_a_sup_policys_rewards_reach_the_level_that_chose(rng):
    policy, X = SupNTKUCB(sigma=0.5, level_scale=8, beta=1), rng.normal(size=(200, 1))
    test, twin = started(MEMORY, policy, "ab"), ArmBandit(policy, arms=list("ab"))
    twin.set_params(random_state=0)
    for day in range(4):
        sent = test.decide(X + day / 9, keys=range(200), now=10 * day)
        actions = twin.select(X + day / 9, keys=[f"test {k}" for k in range(200)])
        assert_array_equal(sent.action, actions)
        test.reward(sent.id, actions == "a", now=10 * day)
        test.learn(now=10 * day + 10)
        twin.partial_fit(X + day / 9, make_log(actions, actions == "a"))
    assert test.bandit.information_gain_ == pytest.approx(twin.information_gain_)


@pytest.mark.slow
@pytest.mark.parametrize(
    "make", [make_pipeline, lambda *s: Pipeline([*zip("tb", s, strict=True)])]
)
def test_a_pipeline_needs_fitted_transformers_and_trusts_its_own(url, make, rng):
    X = pd.DataFrame({"when": pd.date_range("2030", periods=50), "c": ["u", "v"] * 25})
    bandit = ArmBandit(arms=["a", "b"])
    with pytest.raises(NotFittedError, match="fit_transformers"):
        Experiment("test", make(skrub.TableVectorizer(), bandit), url=url).decide(X)
    test = Experiment("test", make(skrub.TableVectorizer().fit(X), bandit), url=url)
    test.decide(X, now="2030-01-01")
    test.decide(X.iloc[0].to_dict(), now="2030-01-01")
    assert pickle.loads(pickle.dumps(test)).learn(now="2030-01-02") == 51
    with pytest.raises(TypeError, match="trusted"):
        Experiment("test", url=url)
    opened = Experiment("test", url=url, trusted=[skrub])
    assert opened.bandit[-1].predict_rewards(opened.bandit[0].transform(X)).shape == (
        50,
        2,
    )


def test_a_fitted_bandit_is_the_start_and_is_left_alone(url):
    old = ArmBandit(arms=["a", "b"]).fit(None, make_log(["a", "b"] * 50, [0, 1] * 50))
    before = old.predict_rewards(None)
    test = Experiment("test", old, url=url)
    again = Experiment("test", ArmBandit(arms=["a", "b"]), url=url)
    assert_allclose(again.bandit.predict_rewards(None), before)
    test.decide(None, n_rounds=100, now=0)
    test.learn(now=1e5)
    test.bandit.remove_arm("a")
    assert test.bandit.arms_.tolist() == ["a", "b"]
    assert_array_equal(old.predict_rewards(None), before)
    assert old.random_state is None


def test_its_log_serves_the_estimates_and_a_search(rng):
    test, X = started(MEMORY, control="a", holdout=0.3), rng.normal(size=(3000, 1))
    sent = test.decide(X, keys=range(3000), now=0)
    test.reward(sent.id, rng.normal(sent.action == "b"), now=0)
    data = test.log(now=10)
    low, high = off_policy_value(ArmBandit(arms=["b"]), *data, random_state=0).interval
    assert 0.8 < low < 1 < high < 1.2
    search = GridSearchCV(ArmBandit(LinUCB()), {"policy__beta": [0, 1e6]}, cv=2)
    assert search.fit(*data).best_score_ > 0.8


@pytest.mark.parametrize("learned", [False, True])
def test_forget_leaves_what_would_have_been_without_the_key(url, learned, rng):
    test, twin = started(url), ArmBandit(arms=list("abc"))
    for day in range(3):
        X = pd.DataFrame({"x": rng.normal(size=40), "town": "Bern"})
        X.loc[:1, ["x", "town"]] = 0.123456789, "Secretville"
        keys = ["Ms Secret"] * 2 + [*range(38)]
        sent = test.decide(X, keys=keys, now=10 * day)
        rewards = rng.normal(size=40)
        test.reward(
            sent.id, rewards, event_ids=[f"{k} buys" for k in keys], now=10 * day
        )
        if learned:
            test.learn(now=10 * day + 10)
            log = make_log(sent.action, rewards, times=[10.0 * day] * 40)
            twin.partial_fit(X[2:], log[2:])
    test.add_arm("d")
    server = started(url)

    def stored():
        tables = ["decision", "reward", "experiment", "checkpoint", "change"]
        rows = [row for t in tables for row in sql(url, f"SELECT * FROM sknbandit_{t}")]
        cells = (
            c if isinstance(c, bytes) else str(c).encode() for r in rows for c in r
        )
        files = [] if "sqlite" not in url else Path(url[10:]).parent.iterdir()
        return b"".join([*cells, *(file.read_bytes() for file in files)])

    traces = [b"Secret", b"0.123456789", *[np.float64(0.123456789).tobytes()] * learned]
    assert all(trace in stored() for trace in traces)
    assert test.forget("Ms Secret") == 6
    assert not any(trace in stored() for trace in traces)
    assert test.forget(["Ms Secret"]) == 0
    assert len(server.log(now=99)[1]) == 114
    assert server.learn(now=99) == (0 if learned else 114)
    if learned:
        expected = twin.add_arm("d").predict_rewards(X)
        assert_allclose(server.bandit.predict_rewards(X), expected, atol=1e-6)
    with pytest.raises(ValueError, match="forgotten"):
        test.reward(sent.id[0], 1)


def test_a_backlog_is_learned_in_batches(url, monkeypatch):
    first = make_column_transformer(("passthrough", [0])).fit(np.ones((2, 2500)))
    narrow = make_pipeline(first, LinUCB())
    test, sizes, partial_fit = started(url, narrow), [], ArmBandit.partial_fit
    for day in range(3):
        test.decide(np.ones((700, 2500), int), now=day)

    def counted(self, X, y):
        sizes.append(len(X))
        return partial_fit(self, X, y)

    monkeypatch.setattr(ArmBandit, "partial_fit", counted)
    assert test.learn(now=99) == sum(sizes) == 2100
    assert max(sizes) < 1000


@pytest.mark.parametrize(
    "change",
    [
        {"window": "11s"},
        {"default_reward": 1},
        {"control": "b"},
        {"holdout": 0},
        {"arms": "ab"},
        {"policy": NTKUCB()},
    ],
    ids=str,
)
def test_settings_that_contradict_the_record_are_refused(url, change):
    options = {"control": "a", "holdout": 0.1}
    started(url, **options)
    with pytest.raises(ValueError, match="was started with"):
        started(url, **options | change)
    Experiment("test", url=url, window=datetime.timedelta(seconds=10))
    with pytest.raises(ValueError, match="window='10 seconds', and not '2 days'"):
        Experiment("test", url=url, window="2D")


def test_bad_input_names_its_cause_and_stores_nothing(url):
    test = started(url, AutoPolicy(likelihood="bernoulli"), control="a", holdout=0.1)
    X = pd.DataFrame({"age": [20, 30], "note": None})
    foreign = started(url, name="other").decide(None).id[0]
    a, b = test.decide(X, now=0).id
    test.decide({"note": 1.5}, now=0)
    test.reward(b, 1, event_ids="first", now=0)
    cases = {
        "such as 999": lambda: test.reward([a, 999], 1),
        "not those of this experiment": lambda: test.reward(foreign, 1),
        "that decide returned; got 'x'": lambda: test.reward([a, "x"], 1),
        "rewards contains NaN": lambda: test.reward([a, b], [1, np.nan]),
        "must be 0 or 1; got 2.5": lambda: test.reward(a, 2.5),
        "must be 0 or 1; got 2": lambda: test.reward(b, 1, event_ids="next", now=0),
        "be 0 or 1; got 2": lambda: test.reward({b}, 1, now=["1970-01-01"]),
        "keys is empty": lambda: test.decide(X, keys=[]),
        "one for each id": lambda: test.reward([a, b], [1, 0, 1]),
        "another order": lambda: test.reward(
            pd.Series([a, b]), pd.Series([1, 0])[::-1]
        ),
        "NUL": lambda: test.decide(X, keys=["a\0", "b"]),
        "keys has 3 entries": lambda: test.decide(X, keys=[1, 2, 3]),
        "in place of 'age'": lambda: test.decide(X[["note", "age"]]),
        "has the field 'sex'": lambda: test.decide({"age": 3, "sex": "f"}),
        "has no context": lambda: test.decide(None),
        "unnamed rows": lambda: test.decide([[1, 2]]),
        "'age' of X held numbers": lambda: test.decide({"age": "old"}),
        "'note' of X held numbers": lambda: test.decide({"note": "hello"}),
        "control must be available": lambda: test.decide(X, available=["b"]),
        "must be on offer": lambda: test.remove_arm("a"),
        "seconds since 1970": lambda: test.decide(X, now=1.9e12),
        "log is empty": lambda: test.log(now=5),
        "no experiment 'tset'": lambda: Experiment("tset", url=url),
        "window must be": lambda: started(url, name="new", window="5m"),
        "Unknown arm 'z'": lambda: started(url, name="new", control="z"),
        "needs a control": lambda: started(url, name="new", holdout=0.1),
        "ArmBandit, or a pipeline": lambda: Experiment("new", NTKUCB(), url=url),
        "is a classifier": lambda: started(
            url, Policy(LogisticRegression()), name="new", default_reward=0.5
        ),
    }

    def stored():
        tables = "decision", "reward", "experiment"
        return [sql(url, f"SELECT * FROM sknbandit_{t} ORDER BY 1") for t in tables]

    before = stored()
    for message, call in cases.items():
        with pytest.raises((ValueError, TypeError), match=message):
            call()
    assert stored() == before
    assert test.learn(now=10) == 3


def test_a_gap_that_the_policy_cannot_learn_is_refused_at_once():
    test = started(MEMORY, NTKUCB())
    test.decide({"x": 1.0, "y": 2.0})
    with pytest.raises(ValueError, match="NaN"):
        test.decide({"x": 1.0})


def test_a_reward_that_only_the_estimator_refuses_is_named_and_can_be_corrected(rng):
    wrapped = TransformedTargetRegressor(PoissonRegressor())
    test = started(MEMORY, Policy(wrapped, epsilon=0.1))
    ids = test.decide(rng.normal(size=(60, 2)), now=0).id
    test.reward(ids, rng.poisson(3, 60), now=1)
    test.reward(ids[16], -2, now=2)
    with pytest.warns(BanditWarning, match=rf"set aside: the ids {ids[16]}\."):
        assert test.learn(now=20) == 59
    status = test.status(now=20)
    assert status.failed == [ids[16]]
    assert any(f"the ids {ids[16]}." in problem for problem in status.problems)
    assert len(test.log(now=20)[1]) == 60
    test.reward(ids[16], 2, now=30)
    test.learn(now=30)
    assert test.status(now=30).failed == []
    twin = ArmBandit(Policy(wrapped), arms=list("abc")).partial_fit(*test.log(now=30))
    X = rng.normal(size=(5, 2))
    assert_allclose(test.bandit.predict_rewards(X), twin.predict_rewards(X))


def test_users_text_stays_text(url):
    text = "Robert'); DROP TABLE sknbandit_decision; -- %s :id ? \\ é😀"
    test = started(url, arms=[text], name=text)
    sent = test.decide({text: text + "\0"}, keys=[text], now=0)
    test.reward(sent.id, 1, event_ids=text, now=0)
    test.learn(now=10)
    X, log = test.log(now=10)
    assert [{text: text + "\0"}] == X
    assert log[["action", "key", "reward"]].tolist() == [(text, text, 1)]
    assert test.forget(text) == 1
