"""What AutoPolicy learns from text, times and ids."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sknbandit import ArmBandit, AutoPolicy, load, make_log, save

START = pd.Timestamp("2030-01-07")  # a Monday


def sentences(rng, topics, vocabulary="w{}".format, space=" "):
    """Return texts of three words from their topic's 20, and seven from 300 others."""
    words = [
        [*(20 * topic + rng.integers(20, size=3)), *rng.integers(100, 400, size=7)]
        for topic in topics
    ]
    return [space.join(map(vocabulary, rng.permutation(row))) for row in words]


def fitted(X, best, policy=None, amounts=1.0):
    """Fit to a log of two arms in turn, of which the `best` pays."""
    arms = np.arange(len(best)) % 2
    return ArmBandit(policy).fit(X, make_log(arms, amounts * (arms == best)))


def played(bandit, rows, best, batch=1):
    """Play dicts from a cold start, and tell which choices were right."""
    right = []
    for start in range(0, len(rows), batch):
        i = slice(start, start + batch)
        arms = bandit.select(rows[i])
        bandit.partial_fit(rows[i], make_log(arms, 1.0 * (arms == best[i])))
        right.extend(arms == best[i])
    return np.array(right)


def test_text_is_learned_from_a_cold_start_one_row_at_a_time():
    rng = np.random.default_rng(0)
    best = rng.integers(2, size=300)
    rows = [{"prompt": text, "x": rng.normal()} for text in sentences(rng, best)]
    for row in rows[:3] + rows[50:200:10]:
        row["prompt"] = None
    bandit = ArmBandit(arms=[0, 1], random_state=0)
    assert played(bandit, rows, best)[200:].mean() > 0.85
    assert bandit.column_types_["prompt"] == "text"
    assert bandit.length_scale_.shape == (2,)
    assert bandit.length_scale_[0] < bandit.length_scale_[1] < np.inf


@pytest.mark.parametrize(
    "language",
    [{}, {"vocabulary": lambda k: chr(0x4E00 + k), "space": ""}],
    ids=["spaced", "chinese"],
)
def test_new_texts_are_judged_by_their_words(language):
    rng = np.random.default_rng(0)
    best = rng.integers(2, size=500)
    X = pd.DataFrame({"prompt": sentences(rng, best, **language)})
    bandit = fitted(X[:400], best[:400], AutoPolicy(column_types={"prompt": "text"}))
    assert np.mean(bandit.predict(X[400:]) == best[400:]) > 0.9
    shouted = X[400:].assign(prompt=X.prompt[400:].str.upper() + "!")
    assert_array_equal(bandit.predict_rewards(shouted), bandit.predict_rewards(X[400:]))
    odd = [{"prompt": text} for text in (None, "", "?", "unheard of", "w1 " * 10**5)]
    assert np.isfinite(bandit.predict_rewards(odd, return_std=True)).all()


@pytest.mark.parametrize(
    "texts",
    [["the same words"] * 40, [f"a{k} b{k}" for k in range(40)], [None] * 40],
    ids=["constant", "no word recurs", "missing"],
)
def test_text_with_nothing_to_learn_does_no_harm(texts):
    x = np.random.default_rng(0).normal(size=40)
    policy = AutoPolicy(column_types={"note": "text"})
    bandit = fitted(pd.DataFrame({"x": x, "note": texts}), x > 0, policy)
    new = [{"x": x, "note": "other words"} for x in (-1.5, 1.5)]
    assert bandit.predict(new).tolist() == [0, 1]


@pytest.mark.parametrize("amounts", [1.0, "sales"])
def test_text_may_begin_after_rows_have_gone_to_the_coreset(amounts):
    rng = np.random.default_rng(0)
    best = rng.integers(2, size=900)
    X = pd.DataFrame({"x": rng.normal(size=900), "prompt": sentences(rng, best)})
    X.loc[:399, "prompt"] = None
    arms = np.arange(900) % 2
    y = 1.0 * (arms == best)
    if amounts == "sales":
        y *= rng.uniform(5, 10, 900) * (rng.random(900) < 0.8)
    bandit, log = ArmBandit(AutoPolicy(budget=25)), make_log(arms, y)
    bandit.fit(X[:400], log[:400])
    assert np.isfinite(bandit.predict_rewards(X[800:])).all()
    bandit.partial_fit(X[400:800], log[400:800])
    assert np.mean(bandit.predict(X[800:]) == best[800:]) > 0.8


@pytest.mark.parametrize(
    ("days", "rule"),
    [
        (30, lambda sent: sent.hour >= 17),
        (70, lambda sent: sent.day_of_week == 2),
        (1100, lambda sent: sent.month.isin([6, 7, 8, 9])),
    ],
    ids=["hour", "weekday", "season"],
)
def test_a_cycle_carries_on_into_the_future(days, rule):
    rng = np.random.default_rng(0)
    past, future = (
        START + pd.to_timedelta(first + days * rng.random(500), "D")
        for first in (0, 3650)
    )
    bandit = fitted(pd.DataFrame({"sent": past}), rule(past))
    assert np.mean(bandit.predict(pd.DataFrame({"sent": future})) == rule(future)) > 0.9


def test_a_trend_is_learned_and_not_extrapolated():
    days = np.arange(200)
    X, arms = pd.DataFrame({"day": START + pd.to_timedelta(days, "D")}), days % 2
    bandit = ArmBandit().fit(X, make_log(arms, np.where(arms, days / 200, 0.5)))
    weeks = pd.DataFrame({"day": START + pd.to_timedelta([0, 196, 700, 70_000], "D")})
    expected = bandit.predict_rewards(weeks)
    assert_allclose(expected, [[0.5, 0], [0.5, 1], [0.5, 1], [0.5, 1]], atol=0.06)


def with_ids(n, discrete=False):
    rng = np.random.default_rng(0)
    x = rng.integers(2, size=n) - 0.5 if discrete else rng.normal(size=n)
    X = pd.DataFrame({"x": x, "user": [f"u{k}" for k in range(n)]})
    return X, x + 0.3 * rng.normal(size=n) > 0


@pytest.mark.parametrize("discrete", [False, True])
def test_ids_change_no_prediction_and_take_little_room(discrete):
    X, best = with_ids(1000, discrete)
    bandit, without = fitted(X, best), fitted(X[["x"]], best)
    found = bandit.predict_rewards(X[:50], return_std=True)
    expected = without.predict_rewards(X[["x"]][:50], return_std=True)
    assert_allclose(found, expected, atol=0.02)
    assert bandit.length_scale_[1] == np.inf
    sizes = [len(pickle.dumps(b.__getstate__()["_model"])) for b in (bandit, without)]
    assert sizes[0] < 1.3 * sizes[1]


def test_a_frequent_value_among_ids_is_learned():
    X, best = with_ids(600)
    is_guest = np.arange(600) % 5 == 0
    X.loc[is_guest, "user"] = "guest"
    bandit = fitted(X, best & ~is_guest)
    new = [{"x": 1.0, "user": user} for user in ("guest", "someone")]
    assert bandit.predict(new).tolist() == [0, 1]


def test_ids_that_begin_to_recur_are_learned():
    users = pd.DataFrame({"user": [f"u{k}" for k in range(201)]})
    best, arms = np.random.default_rng(0).integers(2, size=201), np.arange(201) % 2
    bandit = fitted(users, best)
    assert bandit.length_scale_[0] == np.inf
    for _ in range(5):
        arms = 1 - arms
        bandit.partial_fit(users, make_log(arms, 1.0 * (arms == best)))
    assert np.mean(bandit.predict(users) == best) > 0.95


def test_a_stored_model_goes_on_as_the_original(tmp_path):
    rng = np.random.default_rng(0)
    X, best = with_ids(300)
    X.loc[::40, "user"] = None
    X["prompt"] = sentences(rng, best)
    X["sent"] = START + pd.to_timedelta(20 * rng.random(300), "D")
    bandit = fitted(X[:200], best[:200])
    save(bandit, tmp_path / "bandit")
    copies = bandit, load(tmp_path / "bandit"), pickle.loads(pickle.dumps(bandit))
    for i in (slice(200, 202), slice(202, 300)):  # an update, and then a refit
        for copy in copies:
            copy.partial_fit(X[i], make_log(1 * best[i], np.ones(len(best[i]))))
            assert_allclose(copy.predict_rewards(X), bandit.predict_rewards(X))


@pytest.mark.parametrize(("small", "large"), [(1e-315, 1.0), (1e-20, 1e295)])
def test_quantiles_that_are_all_but_equal_are_learned_from(small, large, rng):
    """Likelihoods that underflow make such a column."""
    X = rng.choice([0.0, small, large], size=(150, 1))
    y = (X[:, 0] == large) + 0.1 * rng.normal(size=150)
    bandit = ArmBandit().fit(X, make_log([0, 1] * 75, y))
    found = bandit.predict_rewards([[0.0], [small], [large]])[:, 0]
    assert_allclose(found, [0, 0, 1], atol=0.1)
