"""How the columns of a raw table are read, by a bandit and by an experiment alike."""

import datetime
import decimal
import enum
import pickle
import uuid
from zoneinfo import ZoneInfo

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.preprocessing import FunctionTransformer

from sknbandit import (
    ArmBandit,
    ArmEffectsDisplay,
    AutoPolicy,
    Experiment,
    LinUCB,
    Policy,
    choice_importance,
    load,
    make_log,
    make_pipeline,
    save,
    simulate,
)
from sknbandit.environments import ClassificationEnv

N = 120
RNG = np.random.default_rng(0)
WORDS = [f"word{k}" for k in range(30)]
TABLE = pd.DataFrame(
    {
        "age": np.where(RNG.random(N) < 0.2, np.nan, RNG.uniform(18, 80, N)),
        "member": RNG.random(N) < 0.5,
        "wait": pd.to_timedelta(RNG.integers(1000, size=N), "s"),
        "city": RNG.choice(["New York", "San Jose", "Las Vegas", None], N),
        "zip": RNG.choice(["8001", "3011", "1201"], N),
        "user": [f"u{k}x" for k in range(N)],
        "sent": pd.date_range("2030-03-01", periods=N, freq="7h", tz="Europe/Paris"),
        "born": [f"19{50 + k % 40}-01-{1 + k % 28:02}" for k in range(N)],
        "prompt": [" ".join(RNG.choice(WORDS, 5)) for _ in range(N)],
        "unused": None,
    }
)
TYPES = {
    "age": "number",
    "member": "number",
    "wait": "number",
    "city": "category",
    "zip": "number",
    "user": "category",
    "sent": "time",
    "born": "time",
    "prompt": "text",
    "unused": None,
}
ACTIONS = RNG.choice(["a", "b"], N)
LOG = make_log(ACTIONS, (ACTIONS == "b") * TABLE["member"] + RNG.random(N))
FORMS = {
    "polars": pl.from_pandas,
    "arrow": pa.table,
    "pandas on arrow": lambda table: pa.table(table).to_pandas(
        types_mapper=pd.ArrowDtype
    ),
    "rows": lambda table: table.to_dict("records"),
    "columns": lambda table: table.to_dict("list"),
}


def bandit(**column_types):
    policy = AutoPolicy(column_types=column_types or None)
    return ArmBandit(policy, arms=["a", "b"], random_state=0)


def experiment(model=None, **options):
    return Experiment("test", model or bandit(), url="sqlite://", window=1, **options)


@pytest.fixture(scope="module")
def fitted():
    return bandit().fit(TABLE, LOG)


def test_the_types_are_inferred(fitted):
    assert fitted.column_types_ == TYPES


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_a_table_means_the_same_in_every_container(fitted, form):
    other, expected = bandit().fit(form(TABLE), LOG), fitted.predict_rewards(TABLE)
    assert other.column_types_ == TYPES
    assert_allclose(other.predict_rewards(form(TABLE)), expected)
    assert_allclose(fitted.predict_rewards(form(TABLE)), expected)


def test_an_array_of_objects_is_a_raw_table_too(fitted):
    other = bandit().fit(TABLE.to_numpy(), LOG)
    assert other.column_types_ == dict(enumerate(TYPES.values()))
    assert_allclose(
        other.predict_rewards(TABLE.to_numpy().tolist()), fitted.predict_rewards(TABLE)
    )


def test_a_request_in_json_is_read_like_the_frame(fitted):
    row = TABLE.to_dict("records")[3]
    sent = row["sent"].tz_convert("UTC").isoformat()
    request = row | {"sent": sent, "wait": row["wait"].seconds, "zip": int(row["zip"])}
    request |= {"age": repr(row["age"]), "unused": ""}
    assert_allclose(fitted.predict_rewards(request), fitted.predict_rewards(TABLE[3:4]))


@pytest.mark.parametrize("form", [lambda table: table, FORMS["polars"], FORMS["rows"]])
def test_a_cold_start_with_one_row_at_a_time_finds_the_same_types(form):
    model = bandit()
    for t in range(25):
        model.select(form(TABLE[t : t + 1]))
        model.partial_fit(form(TABLE[t : t + 1]), np.asarray(LOG)[t : t + 1])
    assert model.column_types_ == TYPES


@pytest.mark.parametrize("form", [lambda table: table, *FORMS.values()])
def test_an_experiment_reads_a_table_as_its_bandit_does(form):
    test = experiment()
    sent = test.decide(form(TABLE), now=0)
    test.reward(sent.id, LOG["reward"], now=0)
    assert test.learn(now=2) == N
    assert test.column_types_ == TYPES
    direct = bandit().partial_fit(TABLE, test.log(now=2)[1])
    assert_allclose(
        test.bandit.predict_rewards(form(TABLE)), direct.predict_rewards(TABLE)
    )


def test_a_stored_model_reads_and_learns_on(fitted, tmp_path):
    save(fitted, tmp_path / "file")
    expected = clone(fitted).fit(TABLE, LOG).partial_fit(TABLE[:9], LOG[:9])
    for twin in (load(tmp_path / "file"), pickle.loads(pickle.dumps(fitted))):
        twin.partial_fit(TABLE[:9], LOG[:9])
        assert_allclose(twin.predict_rewards(TABLE), expected.predict_rewards(TABLE))


@pytest.mark.parametrize("first", ["31", "", "inf", " ", None])
@pytest.mark.parametrize("in_experiment", [False, True])
def test_a_first_request_does_not_turn_numbers_into_categories(first, in_experiment):
    rng = np.random.default_rng(1)
    incomes = rng.uniform(10, 90, 1000)
    requests = [[{"income": first}], *np.split(incomes, 10)]
    model = experiment() if in_experiment else bandit()
    for t, X in enumerate(requests):
        best = np.where(X > 50, "b", "a") if t else "a"
        X = {"income": X} if t else X
        if in_experiment:
            sent = model.decide(X, now=t * 10)
            model.reward(sent.id, sent.action == best, now=t * 10)
            model.learn(now=t * 10 + 5)
        else:
            actions = model.select(X)
            model.partial_fit(X, make_log(actions, actions == best))
    model, incomes = getattr(model, "bandit", model), rng.uniform(10, 90, 1000)
    assert model.column_types_ == {"income": "number"}
    is_right = model.predict({"income": incomes}) == np.where(incomes > 50, "b", "a")
    assert is_right.mean() > 0.97


def test_a_blank_string_is_a_gap_for_a_model_from_sklearn():
    policy = Policy(ExtraTreesRegressor(5), random_state=0)
    X = [{"income": ""}, *({"income": x} for x in range(20))]
    policy.fit(X, range(21))
    assert policy.predict({"income": 12.1}) == pytest.approx([13], abs=1)


def test_a_placeholder_does_not_hide_numbers_or_text():
    is_given = np.arange(3 * N) % 4 == 0
    texts = [" ".join(RNG.choice(WORDS, 4)) for _ in range(12 * N)]
    table = {
        "price": np.where(np.tile(is_given, 4), RNG.random(12 * N).astype(str), "n/a"),
        "review": np.where(np.tile(is_given, 4), texts, "no comment"),
    }
    types = AutoPolicy().fit(table, np.ones(12 * N)).column_types_
    assert types == {"price": "number", "review": "text"}


CATEGORIES = {
    "arrow dictionary": pd.Series(
        pa.array([30, 10, 20] * 20).dictionary_encode(),
        dtype=pd.ArrowDtype(pa.dictionary(pa.int32(), pa.int64())),
    ),
    "cut": pd.cut([3.0, 1, 2] * 20, 3),
    "cut of dates": pd.cut(pd.to_datetime(["2030", "2010", "2020"] * 20), 3),
    "uuid": [uuid.UUID(int=k) for k in [3, 1, 2] * 20],
}


@pytest.mark.parametrize("column", CATEGORIES.values(), ids=CATEGORIES)
def test_categories_everywhere(column):
    X, test = pd.DataFrame({"shop": column}), experiment()
    sent = test.decide(X, now=0)
    test.reward(sent.id, np.arange(60) % 3 == 2, now=0)
    test.learn(now=2)
    returned, log = test.log(now=2)
    direct = bandit().partial_fit(X, log)
    assert test.column_types_ == direct.column_types_ == {"shop": "category"}
    assert returned["shop"].tolist() == X["shop"].tolist()
    assert_allclose(test.bandit.predict_rewards(X), direct.predict_rewards(X))
    assert_allclose(direct.predict_rewards(X[:3]).mean(axis=1), [0, 0, 1], atol=0.2)


def test_times_are_read_on_the_clock_of_the_columns_zone():
    zone = ZoneInfo("Asia/Tokyo")
    naive = [datetime.datetime(2030, 1, 1 + k % 28, k % 24) for k in range(N)]
    zoned = [time.replace(tzinfo=zone) for time in naive]
    y = [time.hour < 12 for time in naive]
    expected = AutoPolicy().fit({"t": naive}, y).predict({"t": naive})
    policy = AutoPolicy().fit({"t": zoned}, y)
    in_utc = [time.astimezone(datetime.UTC) for time in zoned]
    for times in (zoned, in_utc, naive, np.array(naive, "M8[ns]")):
        assert_allclose(policy.predict({"t": times}), expected)
    array = np.array(naive, "M8[ns]")[:, None]
    assert_allclose(AutoPolicy().fit(array, y).predict(array), expected)


def test_column_types_override_the_inference():
    types = {"age": "ignore", "member": "category", "zip": "category", "city": "text"}
    model = bandit(**types).fit(TABLE, LOG)
    assert model.column_types_ == TYPES | types
    assert_allclose(
        model.predict_rewards(TABLE.assign(age="anything")),
        model.predict_rewards(TABLE),
    )
    by_position = AutoPolicy(column_types={0: "category", 1: "time"})
    by_position.fit([[41, 1.9e9], [44, 1.8e9]], [0, 1]).partial_fit([["CH", 2e9]], [1])
    assert by_position.column_types_ == {0: "category", 1: "time"}


def test_column_types_of_an_experiment(tmp_path):
    url, types = f"sqlite:///{tmp_path}/db", {"country": "category", "age": "number"}
    model = ArmBandit(arms=["a", "b"])
    test = Experiment("test", model, url=url, window=1, column_types=types)
    test.decide({"country": 41, "age": "31"}, now=0)
    Experiment("test", url=url).decide({"country": "CH", "age": 40}, now=0)
    with pytest.raises(ValueError, match=r"'age' of X held numbers.*'old'"):
        test.decide({"country": "CH", "age": "old"}, now=0)
    assert test.learn(now=2) == 2
    assert test.column_types_ == types
    assert model.policy is None
    Experiment("test", model, url=url, window=1, column_types=types)
    with pytest.raises(ValueError, match="was started with column_types"):
        Experiment("test", url=url, column_types={"country": "number"})


def test_an_experiment_refuses_a_time_that_it_could_not_learn():
    test = experiment()
    test.decide({"sent": datetime.date(2030, 1, 1)}, now=0)
    test.decide([{"sent": "2030-01-02T10:00"}, {"sent": ""}], now=0)
    with pytest.raises(ValueError, match=r"'sent' of X held times.*'soon'"):
        test.decide({"sent": "soon"}, now=0)
    assert test.learn(now=2) == 3
    assert test.column_types_ == {"sent": "time"}


WIDE = {f"feature_{k}": 1.0 for k in range(8)}
NINTH = pd.DataFrame([WIDE | {"ninth": 1.0}])
ONE = make_log(["a"], [1])


def after_eight(X):
    test = experiment()
    test.decide(pd.DataFrame([WIDE]))
    test.decide(X)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bandit(agee="number").fit(TABLE, LOG), "column_types has 'agee'"),
        (lambda: bandit(age="float").fit(TABLE, LOG), r"\['age'\] must be one of"),
        (lambda: bandit(city="number").fit(TABLE, LOG), "'city' of X held numbers"),
        (lambda: bandit(city="time").select(TABLE), "'city' of X held times"),
        (lambda: AutoPolicy(column_types=["age"]).select(TABLE), "must map columns"),
        (lambda: bandit().select({"x": [[1.0, 2.0]]}), "'x' of X holds a list"),
        (
            lambda: bandit().fit({"c": 41}, ONE).select({"c": "CH"}),
            "'c' of X held numbers.*'CH'.*column_types",
        ),
        (
            lambda: ArmBandit(
                make_pipeline(
                    FunctionTransformer(), AutoPolicy(column_types={0: "time"})
                )
            ).fit([[1.0]], ONE),
            "in front of it",
        ),
        (
            lambda: experiment(ArmBandit(LinUCB(), arms=["a"]), column_types={}),
            "with AutoPolicy",
        ),
        (
            lambda: experiment(bandit().fit(WIDE, ONE), column_types={0: "time"}),
            "has learned already",
        ),
        (lambda: bandit().fit({"x": None}, ONE).select({"x": np.inf}), "infinity"),
        (lambda: bandit().fit({"x": 1}, ONE).select({"x": "inf"}), "holds 'inf'"),
        (lambda: after_eight(NINTH), "new column 'ninth'"),
        (lambda: after_eight(NINTH.to_dict("records")), "field 'ninth'"),
        (lambda: after_eight(NINTH.iloc[:, :7]), "lacks the column 'feature_7'"),
        (lambda: after_eight(NINTH.iloc[:, [*range(6), 7, 6]]), "'feature_7' as col"),
        (lambda: bandit().fit(pd.DataFrame([WIDE]), ONE).select(NINTH), "ninth"),
        (
            lambda: (
                LinUCB()
                .fit(pd.DataFrame(np.ones((1, 8))), [1])
                .select(pd.DataFrame(np.ones((1, 9))))
            ),
            "new column 8",
        ),
    ],
)
def test_the_error_names_the_cause(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_the_advice_for_dates_in_a_numeric_policy_works():
    X = TABLE[["sent"]]
    with pytest.raises(TypeError, match=r"Subtract a fixed date.*timedelta\(days=1\)"):
        LinUCB().fit(X, LOG["reward"])
    days = (X - X["sent"][0]) / datetime.timedelta(days=1)
    assert LinUCB().fit(days, LOG["reward"]).n_features_in_ == 1


VALUES = (
    st.none()
    | st.booleans()
    | st.integers(-(10**6), 10**6)
    | st.floats(-1e6, 1e6)
    | st.text(max_size=8)
    | st.sampled_from(
        ["31", "", "inf", "2030-01-01", "two words", decimal.Decimal("0.5")]
    )
    | st.dates()
    | st.timedeltas(datetime.timedelta(0), datetime.timedelta(1))
)


@pytest.mark.slow
@settings(max_examples=25, deadline=None)
@given(st.lists(VALUES, min_size=1, max_size=4))
def test_an_experiment_can_learn_every_value_that_it_accepted(values):
    test, n_accepted, n_learned = experiment(), 0, 0
    for t, value in enumerate(values):
        try:
            test.decide({"x": value}, now=t)
            n_accepted += 1
        except ValueError as error:
            assert "so far" in str(error)  # noqa: PT017
        n_learned += test.learn(now=t + 0.5)
    assert n_learned + test.learn(now=100) == n_accepted


def test_a_declared_time_takes_the_zone_of_its_first_value():
    zone = ZoneInfo("Asia/Tokyo")
    times = [datetime.datetime(2030, 1, 9, k % 24, tzinfo=zone) for k in range(N)]
    y = [time.hour < 12 for time in times]
    policy = AutoPolicy(column_types={"t": "time"}).fit({"t": None}, [0])
    policy.partial_fit({"t": times}, y)
    in_utc = [time.astimezone(datetime.UTC) for time in times]
    assert_allclose(policy.predict({"t": in_utc}), policy.predict({"t": times}))


@pytest.mark.parametrize("form", [np.array, lambda X: [[x, 0.5] for (x,) in X]])
def test_large_integer_ids_stay_apart_in_arrays_and_lists(form):
    X, y = form([[2**60 + k % 2] for k in range(N)]), np.arange(N) % 2
    policy = AutoPolicy(column_types={0: "category"}).fit(X, y)
    assert_allclose(policy.predict(X), y, atol=0.1)


def test_an_ignored_column_of_an_array_may_hold_anything():
    X = np.array([[np.inf, 0], [1, 1]])
    policy = AutoPolicy(column_types={0: "ignore"}).fit(X, [0, 1])
    assert np.isfinite(policy.predict(X)).all()


class Plan(str, enum.Enum):  # noqa: UP042  # unlike a StrEnum, it prints its name
    PRO = "pro"


MONTHS = pd.period_range("2030-01", periods=2, freq="M")


@pytest.mark.parametrize(
    ("rare", "plain"),
    [
        ({"x": [Plan.PRO, "free"]}, {"x": ["pro", "free"]}),
        ({"x": [decimal.Decimal("7.0"), "free"]}, {"x": [7, "free"]}),
        (pd.DataFrame({"x": MONTHS}), pd.DataFrame({"x": MONTHS.to_timestamp()})),
        (pl.DataFrame({"x": [1, 2]}, {"x": pl.Int128}), pl.DataFrame({"x": [1, 2]})),
        ([[1, np.timedelta64(1, "h")], [2, np.timedelta64(0)]], [[1, 3600], [2, 0]]),
    ],
)
def test_rarer_types_mean_what_their_plain_forms_do(rare, plain):
    policy = AutoPolicy().fit(plain, [0, 1]).partial_fit(plain, [0, 1])
    assert_allclose(policy.predict(rare), policy.predict(plain))
    assert AutoPolicy().fit(rare, [0, 1]).column_types_ == policy.column_types_


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (["a prompt", "another one"], r"one row or one column.*\{'prompt'"),
        (TABLE["prompt"].to_numpy(), "one row or one column"),
        (TABLE["prompt"], "one row or one column"),
        ("a prompt", "must be a table; got a str"),
        (pl.LazyFrame({"x": [1]}), r"collect\(\)"),
        ([{"x": 1}, None], "Some rows of X are dicts"),
        ({"x": 1, "y": np.inf}, "'y' of X holds infinity"),
        ({"x": 10**400}, "'x' of X.*too large for a float"),
    ],
)
def test_what_is_no_table_gets_advice_that_applies(X, message):
    with pytest.raises((TypeError, ValueError), match=message):
        bandit().select(X)


def test_dicts_can_be_inspected_and_simulated(fitted):
    rows = TABLE.to_dict("records")
    assert_allclose(
        choice_importance(fitted, rows, n_repeats=1, random_state=0).importances,
        choice_importance(fitted, TABLE, n_repeats=1, random_state=0).importances,
    )
    sparse = [{k: v for k, v in row.items() if pd.notna(v)} for row in rows]
    means = [
        ArmEffectsDisplay.from_estimator(fitted, X, "age", random_state=0).mean
        for X in (sparse, TABLE)
    ]
    plt.close("all")
    assert_allclose(*means)
    envs = (ClassificationEnv(X, ACTIONS) for X in (rows, TABLE))
    played = [simulate(bandit(), env, 15, random_state=0).actions for env in envs]
    assert played[0].tolist() == played[1].tolist()


def test_the_order_of_column_types_does_not_matter():
    policy = AutoPolicy(column_types={0: "number", 1: "ignore"}).fit([[1, 2]], [0])
    policy.set_params(column_types={1: "ignore", 0: "number"})
    policy.partial_fit([[2, 2]], [1]).set_params(column_types={0: "ignore"})
    with pytest.raises(ValueError, match="column_types changed"):
        policy.partial_fit([[2, 2]], [1])


def test_only_strings_are_feature_names():
    policy = AutoPolicy().fit({"a": 1.0}, [0]).fit({0: 1.0}, [0])
    assert not hasattr(policy, "feature_names_in_")
    assert_allclose(policy.predict([[1.0]]), policy.predict({0: 1.0}))


def test_a_numeric_policy_names_the_column_of_dates():
    with pytest.raises(TypeError, match="The column 'sent' of X holds dates"):
        LinUCB().fit(TABLE[["member", "sent"]], LOG["reward"])


@pytest.mark.parametrize(
    "requests",
    [
        [{"a": datetime.datetime(2030, 7, 1, tzinfo=ZoneInfo("Asia/Tokyo"))}],
        [pd.DataFrame({"a": [""]}), {"a": 3.5}],
    ],
)
def test_an_experiment_returns_the_zone_and_the_type_of_a_value(requests):
    test = experiment()
    for X in requests:
        test.decide(X, now=0)
    found, given = pd.DataFrame(test.log(now=2)[0])["a"].iloc[-1], requests[-1]["a"]
    assert (found, getattr(found, "tzinfo", 0)) == (given, getattr(given, "tzinfo", 0))
