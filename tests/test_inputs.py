"""Ordinary input gives the clean result, or a message that names the cause."""

import datetime
import subprocess
import sys
from collections import OrderedDict

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import SGDClassifier
from sklearn.model_selection import GridSearchCV, KFold, ShuffleSplit, cross_validate
from sklearn.preprocessing import StandardScaler, TargetEncoder

from sknbandit import (
    ArmBandit,
    BanditClassifier,
    LinUCB,
    make_log,
    make_pipeline,
    off_policy_scorer,
    off_policy_value,
    online_scorer,
    replay,
    simulate,
)
from sknbandit.environments import ClassificationEnv, FunctionEnv

N = 200
RNG = np.random.default_rng(0)
X = RNG.standard_normal((N, 3))
ACTIONS = RNG.choice(["mail", "sms"], N)
REWARDS = X[:, 0] * (ACTIONS == "sms") + RNG.standard_normal(N)
LOG = make_log(ACTIONS, REWARDS, [0.5] * N)
MASK = np.array([[1, 0, 1], [0, 1, 0], [1, 1, 0], [0, 0, 1]])


def bandit(arms=("mail", "sms"), **params):
    return ArmBandit(LinUCB(epsilon=0.5), arms=arms, random_state=0, **params)


def piped():
    return make_pipeline(StandardScaler(), bandit())


def mask_of(log):
    return pd.DataFrame({"mail": True, "sms": log.reward > 0})


def lists_of(log):
    return log.action.map(lambda action: [action])


def refused(match):
    return pytest.raises(ValueError, match=match)


def test_zeros_and_ones_for_the_arms_zero_and_one_name_both_readings():
    for available in (np.eye(2, dtype=int), [[1, 1], [0, 1]], [0, 1]):
        with refused("a mask or the labels"):
            bandit([0, 1]).select_proba(X[:2], available=available)
    for available in ([{0, 1}, {1}], [[True, True], [False, True]]):
        proba = bandit([0, 1]).select_proba(X[:2], available=available)
        assert_array_equal(proba > 0, [[1, 1], [0, 1]])


@pytest.mark.parametrize(
    "form",
    [
        lambda m: m,
        lambda m: m.astype(float),
        lambda m: m.tolist(),
        lambda m: pd.DataFrame(m, columns=list("abc"))[list("cab")],
        lambda m: pd.DataFrame(m, columns=list("abc"), dtype="Int64"),
        lambda m: pd.DataFrame(m > 0, columns=list("abc"), dtype="boolean"),
        lambda m: pd.DataFrame(m > 0, columns=list("abc"), dtype="bool[pyarrow]"),
        lambda m: pl.DataFrame(m, schema=list("abc"), orient="row"),
        lambda m: pa.table(dict(zip("abc", m.T > 0, strict=True))),
        lambda m: pa.array((m > 0).tolist()),
    ],
)
def test_a_mask_in_any_container(form):
    proba = bandit(list("abc")).select_proba(X[:4], available=form(MASK))
    assert_allclose(proba, MASK / MASK.sum(axis=1, keepdims=True))


def test_flags_are_read_in_one_way():
    flags = pd.Series([1, 1, 0])
    assert_allclose(
        bandit([2, 1, 0]).select_proba(X[:1], available=flags), [[0, 0.5, 0.5]]
    )
    with pytest.raises(ValueError, match="no entry for the arm 'a'"):
        bandit(list("abc")).select(X[:1], available=flags.set_axis(list("cbA")))
    with pytest.raises(TypeError, match="in one round, but not in all"):
        bandit([0, 1, 2]).select(X[:2], available=[[0, 1, 1], [2, 1, 1]])
    with pytest.raises(ValueError, match="missing"):
        bandit().select(X[:1], available=pd.Series([True, None], dtype="boolean"))


def test_an_arm_that_the_log_calls_otherwise():
    with refused(r"\['sms'\].*\['text'\]"):
        off_policy_scorer()(bandit(["mail", "text"]), X, LOG)


def test_flags_by_arm_are_not_rows_to_align():
    flags = pd.Series([True, False, True], index=[2, 0, 1])
    proba = bandit([0, 1, 2]).select_proba(pd.DataFrame(X[:3]), available=flags)
    assert_array_equal(proba[0] > 0, [False, True, True])


@pytest.mark.parametrize("twins", [["sms", "sms ", "SMS"], [1, "1"], [0.3, 0.1 + 0.2]])
def test_labels_that_look_alike(twins):
    log = make_log([twins[k % len(twins)] for k in range(N)], REWARDS, [0.5] * N)
    with refused("may be one arm.*or different arms") as caught:
        bandit(None).fit(X, log)
    assert all(repr(label) in str(caught.value) for label in twins)
    with refused("may be one arm.*or different arms"):
        off_policy_scorer()(bandit(twins[:1]), X, log)
    assert len(bandit(twins).fit(X, log).arms_) == len(twins)


def test_a_quantity_as_actions():
    with refused("bin them.*arm_features"):
        bandit(None).fit(X, make_log(RNG.uniform(5, 100, N), REWARDS))


def test_a_retired_arm_counts_with_probability_zero():
    log = make_log(["sms", "fax"] * (N // 2), REWARDS, [0.5] * N)
    estimate = off_policy_value(bandit(["sms"]), X, log, method="ips")
    assert estimate.value == pytest.approx(2 * REWARDS[::2].sum() / N)
    with pytest.raises(ValueError, match=r"'fax'.*`arms`.*remove_arm"):
        bandit(["sms"]).fit(X, log)


@pytest.mark.parametrize(
    "call",
    [
        lambda X, log: bandit().fit(X, log),
        lambda X, log: bandit().partial_fit(X, log),
        lambda X, log: bandit().partial_fit(X, dict(log)),
        lambda X, log: bandit().fit(X, LOG).score(X, log),
        lambda X, log: bandit().fit(X, LOG, sample_weight=log.propensity),
        lambda X, log: LinUCB().fit(X, log.reward),
        lambda X, log: LinUCB().fit(X, REWARDS).score(X, log.reward),
        lambda X, log: LinUCB().select(X, rounds=log.action),
        lambda X, log: make_pipeline(StandardScaler(), bandit()).fit(X, log),
        lambda X, log: make_pipeline(StandardScaler(), bandit()).partial_fit(X, log),
        lambda X, log: BanditClassifier(LinUCB()).fit(X, log.action),
        lambda X, log: ClassificationEnv(X, log.action),
        lambda X, log: off_policy_value(bandit(), X, log),
        lambda X, log: replay(bandit(), X, log, random_state=0),
        lambda X, log: make_log(log.action, X["a"]),
        lambda X, log: bandit().fit(X, make_log(log.action, log.reward)),
        lambda X, log: bandit().fit(X, make_log(ACTIONS, log.reward)),
        lambda X, log: piped().partial_fit(X, make_log(log.action, log.reward)),
        lambda X, log: piped().fit(X, make_log(log.action, log.reward)),
        lambda X, log: bandit().select(X, available=mask_of(log)),
        lambda X, log: bandit().fit(X, LOG).predict(X, available=mask_of(log)),
        lambda X, log: piped().fit(X, LOG).select(X, available=mask_of(log)),
        lambda X, log: piped().fit(X, LOG).predict(X, available=mask_of(log)),
        lambda X, log: piped().fit(X, LOG).select(X, available=lists_of(log)),
        lambda X, log: piped().fit(X, LOG).predict(X, available=lists_of(log)),
        lambda X, log: piped().fit(X, LOG).select(X, available=dict(mask_of(log))),
        lambda X, log: piped().fit(X, LOG).select(X, keys=log.action),
        lambda X, log: bandit().fit(X, make_log(ACTIONS, REWARDS, None, mask_of(log))),
        lambda X, log: bandit().fit(X, make_log(ACTIONS, REWARDS, None, lists_of(log))),
        lambda X, log: bandit().fit(
            X, make_log(ACTIONS, REWARDS, None, dict(mask_of(log)))
        ),
        lambda X, log: (
            piped().fit(X, LOG).select(X, available=OrderedDict(mask_of(log)))
        ),
        lambda X, log: bandit().fit(X, LOG).select(dict(X) | {"c": log.reward}),
    ],
)
def test_indexes_in_another_order(call):
    frame, log = pd.DataFrame(X, columns=list("abc")), pd.DataFrame(LOG)
    call(frame, log)
    call(frame.set_axis(range(N, 2 * N)), log)
    with refused("same labels in another order.*by position or by label"):
        call(frame, log.sort_values("reward"))


def test_rounds_and_flags_in_other_orders_beside_an_array():
    rounds, flags = pd.Series([0, 0, 1, 1]), pd.Series([True, False, False, True])
    assert LinUCB().select(X[:4], rounds=rounds, available=flags).tolist() == [0, 3]
    with refused("same labels in another order"):
        LinUCB().select(X[:4], rounds=rounds, available=flags[[1, 0, 3, 2]])


def test_flags_by_arm_pass_through_a_pipeline():
    frame, flags = pd.DataFrame(X[:2]), pd.Series([True, False], index=[1, 0])
    pipe = make_pipeline(StandardScaler(), bandit([0, 1]))
    pipe.fit(frame, make_log([0, 1], [1, 0]))
    assert pipe.predict(frame, available=flags).tolist() == [1, 1]
    assert pipe.select(frame, available=flags).tolist() == [1, 1]


@pytest.mark.parametrize(
    "index", [range(N), range(7000, 7000 + N), [f"u{k}" for k in range(N)]]
)
def test_a_shuffled_log_of_nearly_the_same_rows(index):
    frame, log = pd.DataFrame(X, index), pd.DataFrame(LOG, index)
    log = log.sample(frac=1, random_state=0)
    for dropped in (0, -1):
        with refused("same labels in another order"):
            bandit().fit(frame.drop(index[dropped]), log.drop(index[1]))
    log = make_log(log.action, log.reward, log.propensity)
    for train, test in KFold().split(X):
        with refused("same labels in another order"):
            cross_validate(
                bandit(), frame, log, cv=[(train, test)], error_score="raise"
            )


@pytest.mark.parametrize("index", [range(N), [f"u{k}" for k in range(N)]])
def test_other_rows_were_dropped_from_each(index):
    frame, log = pd.DataFrame(X, index), pd.DataFrame(LOG, index)
    with refused("same labels in another order"):
        bandit().fit(frame.drop(index[3]), log.drop(index[40]))
    frame, log = frame.drop([index[3], index[40]]), log.drop([index[3], index[40]])
    bandit().fit(frame, log.reset_index(drop=True))
    with refused("same labels in another order"):
        bandit().fit(frame[:-1], log[1:])
    bandit().fit(frame[:-1], log[1:].reset_index(drop=True))  # rewards a row later


@pytest.mark.parametrize(
    ("kept", "logged"),
    [
        (np.r_[1:N], np.r_[:40, 41:N]),
        (np.r_[: N - 1], np.r_[:3, 4:N]),
        (np.r_[1 : N - 1], np.r_[2:N]),
        (np.r_[0:N:2], np.r_[1:N:2]),
        (np.r_[N - 1 : 0 : -1], np.r_[1:N]),
    ],
)
def test_slices_of_one_frame_with_different_rows(kept, logged):
    frame, log = pd.DataFrame(X).iloc[kept], pd.DataFrame(LOG).iloc[logged]
    with refused("other labels"):
        bandit().fit(frame, log)


SHUFFLED = np.random.default_rng(1).permutation


@pytest.mark.parametrize(
    ("ids", "rounds"),
    [
        (np.arange(N) + 1, None),
        (SHUFFLED(N + 10)[:N], None),
        (SHUFFLED(10 * N)[:N], None),
        (np.sort(SHUFFLED(N + 10)[:N]), None),
        (np.arange(N) % 100, None),
        (None, SHUFFLED(N + 50)[:N]),
    ],
)
@pytest.mark.parametrize(
    "cv",
    [KFold(), KFold(shuffle=True, random_state=0), ShuffleSplit(3, random_state=0)],
)
def test_a_default_index_goes_by_position(ids, rounds, cv):
    frame, log = pd.DataFrame(X, ids), pd.DataFrame(LOG, rounds)
    bandit().fit(frame, log)
    with refused("reset_index"):  # a fold of a default index is not a default index
        cross_validate(bandit(), frame, log, cv=cv, error_score="raise")
    frame, log = frame.reset_index(drop=True), log.reset_index(drop=True)
    found, expected = (
        cross_validate(bandit(), *data, cv=cv, error_score="raise")["test_score"]
        for data in ((frame, log), (X, LOG))
    )
    assert_allclose(found, expected)


@pytest.mark.parametrize(
    "model",
    [
        bandit(),
        make_pipeline(StandardScaler(), bandit()),
        ArmBandit(make_pipeline(StandardScaler(), LinUCB())),
    ],
)
@pytest.mark.parametrize("method", ["select", "predict", "partial_fit", "score"])
@pytest.mark.parametrize(
    "frame",
    [pd.DataFrame(X), pd.DataFrame(X, columns=list("abc")), pl.DataFrame(X)],
    ids=["integers", "strings", "polars"],
)
def test_columns_in_another_order(model, method, frame):
    call = getattr(sklearn.clone(model).fit(frame, LOG), method)
    rest = [LOG] if method in ("partial_fit", "score") else []
    with pytest.raises(ValueError, match="same order"):
        call(frame[[frame.columns[j] for j in (2, 0, 1)]], *rest)


DAYS = [datetime.datetime(2026, 1, day) for day in (1, 2)]
SPANS = [datetime.timedelta(days=day) for day in (1, 2)]


@pytest.mark.parametrize("values", [DAYS, SPANS])
@pytest.mark.parametrize(
    "form",
    [
        lambda v: pa.table({"t": v}),
        lambda v: pa.table({"t": v}).to_pandas(types_mapper=pd.ArrowDtype),
        lambda v: pd.DataFrame({"t": v}).astype("category"),
        lambda v: pl.DataFrame({"t": v}),
        lambda v: [[value] for value in v],
        lambda v: [[value, 1.0] for value in pd.Series(v).to_numpy()],
    ],
)
def test_times_are_not_numbers(form, values):
    with pytest.raises(TypeError, match="dates or durations"):
        LinUCB().fit(form(values), [0, 1])


def test_times_as_arms_return_as_given():
    arms = np.array(DAYS, dtype="datetime64[ns]")
    model = bandit(arms)
    actions = model.select(X)
    assert actions.dtype == arms.dtype
    model.partial_fit(
        X, pd.DataFrame({"action": actions, "reward": actions == arms[1]})
    )
    assert_array_equal(model.predict(X[:1]), arms[1:])
    env = FunctionEnv(lambda X: X[:, :2], n_features=3, arms=arms)
    assert set(simulate(model, env, 20, random_state=0).actions) == set(arms)


class Fixed:
    def select(self, X):
        return ["sms"] * len(X)

    def partial_fit(self, X, y):
        return self


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: off_policy_value(
                bandit(),
                X,
                pd.DataFrame(LOG).rename(columns={"propensity": "Propensity"}),
            ),
            "'Propensity'.*rename it",
        ),
        (lambda: make_log(["a", "b"], ["True", "False"]), "rewards == 'True'"),
        (lambda: bandit().fit(X, LOG).select({"age": 1}), "dicts.*had no names"),
        (lambda: bandit().predict_rewards(X), "nothing has been learned"),
        (lambda: piped().fit_transformers(X).predict(X), "nothing has been learned"),
        (lambda: piped().fit_transformers(X).predict_rewards(X), "nothing has been l"),
        (lambda: ArmBandit(SGDClassifier()).fit(X, LOG), "is a classifier"),
        (lambda: ArmBandit(Fixed()).fit(X, LOG), "`arms` attribute"),
        (lambda: off_policy_value(Fixed(), X, LOG), "no select_proba"),
    ],
)
def test_the_error_names_the_cause(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_dicts_go_through_a_vectorizer():
    dicts = [dict(zip("abc", row, strict=True)) for row in X]
    pipe = make_pipeline(DictVectorizer(), bandit()).partial_fit(dicts, LOG)
    plain = bandit().fit(X, LOG)
    assert_allclose(pipe.select_proba(dicts), plain.select_proba(X))
    assert pipe.score(dicts, LOG) == pytest.approx(plain.score(X, LOG))


def test_a_propensity_a_rounding_above_one():
    above = np.nextafter(np.ones(2, np.float32), 2)
    assert_array_equal(make_log(["a", "b"], [0, 1], above)["propensity"], 1)
    with pytest.raises(ValueError, match=r"1\.0001"):
        make_log(["a"], [0], [1.0001])


def test_a_first_partial_fit_does_not_leak_the_target():
    ids = np.arange(N)[:, None] // 2
    models = [make_pipeline(TargetEncoder(), LinUCB()) for _ in range(2)]
    for model, method in zip(models, ["fit", "partial_fit"], strict=True):
        np.random.seed(0)  # noqa: NPY002, for the encoder's folds
        getattr(model, method)(ids, REWARDS)
    assert_allclose(models[0].predict(ids), models[1].predict(ids))


@pytest.mark.parametrize("scorer", [off_policy_scorer(), online_scorer(n_repeats=1)])
@pytest.mark.parametrize("as_dict", [False, True])
def test_scorers_get_routed_weights(scorer, as_dict):
    weights, train, test = np.exp(REWARDS), np.arange(100), np.arange(100, N)
    model = bandit().fit(X[train], LOG[train], weights[train])
    expected = scorer(model, X[test], LOG[test], weights[test])
    assert expected != pytest.approx(scorer(model, X[test], LOG[test]), abs=0.05)
    options = {
        "scoring": {"score": scorer} if as_dict else scorer,
        "cv": [(train, test)],
    }
    with sklearn.config_context(enable_metadata_routing=True):
        model = bandit().set_fit_request(sample_weight=True)
        scores = cross_validate(
            model, X, LOG, params={"sample_weight": weights}, **options
        )
    assert scores["test_score"] == pytest.approx([expected])
    if sklearn.__version__ >= "1.7":  # whose searches pass weights on without routing
        search = GridSearchCV(bandit(), {}, refit=False, **options)
        search.fit(X, LOG, sample_weight=weights)
        assert search.cv_results_["mean_test_score"] == pytest.approx([expected])


OVERSIZED = """
import resource, tracemalloc
import numpy as np, pytest
from scipy import sparse
from sknbandit import NTKUCB, ArmBandit, LinUCB, make_log

X = sparse.csr_matrix((np.ones(100), (range(100), range(100))), shape=(100, 10**6))
y, tall = np.arange(100.0), np.ones((20_000, 2))
NTKUCB().fit(tall[:2], y[:2])
resource.setrlimit(resource.RLIMIT_AS, (2 * 2**30, resource.RLIM_INFINITY))
tracemalloc.start()
for call, advice in [
    (lambda: NTKUCB().fit(X, y), "TruncatedSVD"),
    (lambda: NTKUCB().select(X), "TruncatedSVD"),
    (lambda: LinUCB().partial_fit(X[:2], y[:2]), "TruncatedSVD"),
    (lambda: ArmBandit().fit(X, make_log(y % 2, y)), "TruncatedSVD"),
    (lambda: NTKUCB(budget=None).fit(tall, tall[:, 0]), "budget"),
]:
    with pytest.raises(MemoryError, match=advice):
        call()
assert tracemalloc.get_traced_memory()[1] < 20e6
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS")
def test_oversized_input_is_refused_before_memory_is_taken():
    subprocess.run([sys.executable, "-c", OVERSIZED], check=True)
