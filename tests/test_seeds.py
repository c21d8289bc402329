"""A served model chooses at the rates that it reports."""

import copy
import multiprocessing
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import StandardScaler

from sknbandit import (
    NNUCB,
    ArmBandit,
    BanditClassifier,
    LinUCB,
    Policy,
    load,
    make_log,
    make_pipeline,
    save,
    simulate,
)
from sknbandit.environments import FunctionEnv

X = np.linspace(-1, 1, 30)[:, None]
LOG = make_log([0, 1, 2] * 10, [1, 0, 0] * 10)


def served(random_state=None):
    bandit = ArmBandit(LinUCB(epsilon=0.3), random_state=random_state).fit(X, LOG)
    bandit.select(X[:1])
    return bandit


def forked(bandit):
    if not (child := os.fork()):
        try:
            os._exit(int(bandit.select(X[:1])[0]))
        finally:
            os._exit(99)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize(
    ("way", "n_requests"),
    [("pickle", 2000), ("copy", 300), ("load", 150), ("fork", 150)],
)
def test_an_unseeded_model_draws_afresh_for_each_request(way, n_requests, tmp_path):
    if way == "fork" and not hasattr(os, "fork"):
        pytest.skip("needs fork")
    save(bandit := served(), tmp_path / "model")
    stored = pickle.dumps(bandit)
    request = {
        "pickle": lambda: pickle.loads(stored).select(X[:1])[0],
        "copy": lambda: copy.deepcopy(bandit).select(X[:1])[0],
        "load": lambda: load(tmp_path / "model").select(X[:1])[0],
        "fork": lambda: forked(bandit),
    }[way]
    share = np.mean([request() == 0 for _ in range(n_requests)])
    assert bandit.select_proba(X[:1])[0, 0] == pytest.approx(0.8)
    # Entropy cannot be seeded. Six standard errors fail once in 10^8 runs.
    assert abs(share - 0.8) < 6 * 0.4 / np.sqrt(n_requests)


@pytest.mark.parametrize("seed", [lambda: 0, lambda: np.random.RandomState(0)])
def test_a_seeded_pickle_resumes_until_it_is_reseeded(seed, tmp_path):
    save(bandit := served(seed()), tmp_path / "model")
    many, twin = np.zeros((200, 1)), pickle.loads(pickle.dumps(bandit))
    expected = bandit.select(many)
    assert_array_equal(twin.select(many), expected)
    assert_array_equal(load(tmp_path / "model", resume=True).select(many), expected)
    fresh = load(tmp_path / "model").reseed()
    assert (fresh.select(many) != expected).any()
    assert_array_equal(fresh.predict_rewards(X), bandit.predict_rewards(X))
    assert_array_equal(fresh.reseed(5).select(many), twin.reseed(5).select(many))


def test_a_pipeline_reseeds_its_last_step():
    pipe = make_pipeline(StandardScaler(), served(0)).fit(X, LOG)
    first, again, other = (
        pipe.reseed(seed).select(X.repeat(9, 0)) for seed in (1, 1, 2)
    )
    assert_array_equal(first, again)
    assert (first != other).any()


def test_a_new_random_state_of_any_kind_is_used():
    many = np.zeros((200, 1))
    bandits = [served(np.random.default_rng(0)) for _ in range(4)]
    states = [np.random.default_rng(1), np.random.default_rng(1), None]
    for bandit, state in zip(bandits, states, strict=False):
        bandit.set_params(random_state=state)
    new, same, unseeded, old = (bandit.select(many) for bandit in bandits)
    assert_array_equal(new, same)
    assert (new != old).any()
    assert (unseeded != old).any()


def choices_under_the_global_seed(seed):
    if seed is not None:
        np.random.seed(seed)  # noqa: NPY002
    return served().select(np.zeros((200, 1))).tolist()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_workers_choose_alike_only_if_they_set_the_global_seed():
    with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
        runs = pool.map(choices_under_the_global_seed, [0, 0, None, None], chunksize=1)
    assert runs[0] == runs[1]
    assert runs[2] != runs[3]


MANY = np.zeros((200, 1))
needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


def in_child(function):
    """Return what `function` gives in a forked process."""
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    child = context.Process(target=lambda: theirs.send(function()))
    child.start()
    theirs.close()
    result = ours.recv()
    child.join()
    return result


def seeded(**options):
    return ArmBandit(LinUCB(epsilon=0.9), arms=[0, 1, 2], random_state=0, **options)


def choices(model):
    if isinstance(model, BanditClassifier):
        return model.partial_fit(MANY, np.arange(200) % 2).regret_.tolist()
    model = getattr(model, "best_estimator_", model)
    rounds = np.zeros((200, 3, 1)) if isinstance(model, Policy) else MANY
    return model.select(rounds).tolist()


SEEDED = {
    "unfitted": seeded,
    "before its first draw": lambda: seeded().fit(X, LOG),
    "after it": lambda: served(0),
    "generator": lambda: served(np.random.default_rng(0)),
    "reseeded": lambda: served().reseed(3),
    "new seed": lambda: served(0).set_params(random_state=4),
    "inner seed": lambda: ArmBandit(LinUCB(epsilon=0.9, random_state=0)).fit(X, LOG),
    "nested": lambda: Policy(LinUCB(epsilon=0.9, random_state=0)).fit(X, X[:, 0]),
    "pipeline": lambda: make_pipeline(StandardScaler(), seeded()).fit(X, LOG),
    "search": lambda: GridSearchCV(
        seeded(), {"policy__beta": [1]}, scoring=lambda *_: 0, cv=2
    ).fit(X, LOG),
    "classifier": lambda: BanditClassifier(LinUCB(epsilon=0.9), random_state=0).fit(
        X, np.arange(30) % 2
    ),
}


@pytest.mark.parametrize("name", SEEDED)
def test_load_starts_a_new_stream_unless_it_resumes(name, tmp_path):
    model, path = SEEDED[name](), tmp_path / "model"
    if name == "search":
        model.scoring = model.scorer_ = None  # a lambda cannot be stored
    save(model, path)
    twins = copy.deepcopy(model), pickle.loads(pickle.dumps(model))
    expected = choices(model)
    for twin in (*twins, load(path, resume=True)):
        assert choices(twin) == expected
    assert expected != choices(load(path)) != choices(load(path))


@pytest.mark.slow
@needs_fork
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("name", SEEDED)
def test_a_fork_starts_a_new_stream(name):
    model = SEEDED[name]()
    runs = [in_child(lambda: choices(model)) for _ in range(2)]
    runs += [in_child(lambda: choices(copy.deepcopy(model))) for _ in range(2)]
    expected = choices(model)
    assert len({tuple(run) for run in [*runs, expected]}) == 5
    assert in_child(lambda: choices(SEEDED[name]())) == expected


@needs_fork
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_that_unpickles_fits_or_seeds_is_exact():
    model = seeded().fit(X, LOG)
    stored, other = pickle.dumps(model), seeded().set_params(random_state=1)
    expected = choices(model)
    assert in_child(lambda: choices(pickle.loads(stored))) == expected
    assert in_child(lambda: choices(model.fit(X, LOG))) == expected
    found = in_child(lambda: choices(model.set_params(random_state=1)))
    assert found == choices(other.fit(X, LOG))


def test_a_seeded_model_loaded_for_each_request_keeps_to_its_propensities(tmp_path):
    save(served(0), tmp_path / "model")
    loaded = load(tmp_path / "model")
    for model in (lambda: load(tmp_path / "model"), lambda: copy.copy(loaded)):
        share = np.mean([model().select(X[:1])[0] == 0 for _ in range(200)])
        assert abs(share - 0.8) < 6 * 0.4 / np.sqrt(200)


def test_an_unseeded_stream_can_be_resumed_too(tmp_path):
    save(served(), tmp_path / "first")
    save(model := load(tmp_path / "first"), tmp_path / "second")
    assert choices(load(tmp_path / "second", resume=True)) == choices(model)


def test_the_seed_still_sets_keys_studies_and_fit_after_load(tmp_path):
    save(model := seeded().fit(X, LOG), tmp_path / "model")
    twin, keys = load(tmp_path / "model"), np.arange(200)
    assert_array_equal(twin.select(MANY, keys=keys), model.select(MANY, keys=keys))
    env = FunctionEnv(lambda X: X.repeat(3, axis=1), n_features=1, arms=[0, 1, 2])
    runs = (simulate(m, env, 50, random_state=0).actions for m in (twin, model))
    assert_array_equal(*runs)
    assert choices(twin.fit(X, LOG)) == choices(model)


@pytest.mark.parametrize("seed", [lambda: 0, lambda: np.random.default_rng(0)])
def test_the_seed_still_sets_a_networks_weights_after_load(seed, tmp_path):
    save(model := NNUCB(width=8, max_iter=0, random_state=seed()), tmp_path / "model")
    twins = load(tmp_path / "model"), load(tmp_path / "model").reseed()
    expected = model.partial_fit(X[:5], X[:5, 0]).predict(X, True)
    for twin in twins:
        assert_array_equal(twin.partial_fit(X[:5], X[:5, 0]).predict(X, True), expected)


FORK_DURING_A_DRAW = """
import os, signal, threading
import numpy as np
from sknbandit import ArmBandit, LinUCB

def draw():  # as a long draw does
    with np.random.get_bit_generator().lock:
        started.set()
        done.wait()

started, done = threading.Event(), threading.Event()
threading.Thread(target=draw, daemon=True).start()
started.wait()
for _ in range(2):
    if not (child := os.fork()):
        bandit = ArmBandit(LinUCB(), arms=[0, 1])
        print(*bandit.select(np.zeros((200, 1))), sep="", flush=True)
        os._exit(0)
    watchdog = threading.Timer(20, os.kill, (child, signal.SIGKILL))
    watchdog.start()
    os.waitpid(child, 0)
    watchdog.cancel()
"""


@pytest.mark.slow
@needs_fork
def test_a_fork_runs_while_another_thread_draws_from_numpy():
    command = [sys.executable, "-W", "ignore", "-c", FORK_DURING_A_DRAW]
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    assert len(set(output.split())) == 2
