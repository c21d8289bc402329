import copy
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from helpers import every_policy, small
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.gaussian_process.kernels import RBF
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import Normalizer

from sknbandit import (
    NNUCB,
    NTKUCB,
    ArmBandit,
    KernelUCB,
    LinUCB,
    compare,
    make_log,
    make_pipeline,
)
from sknbandit.environments import FunctionEnv


@every_policy
def test_select_and_predict_from_many_threads(kind, data):
    X, y = data
    policy = small(kind, epsilon=0.5).partial_fit(X[:20], y[:20])
    twin, expected = copy.deepcopy(policy), policy.predict(X, return_std=True)
    with ThreadPoolExecutor(8) as pool:
        results = list(
            pool.map(lambda _: (policy.select(X), policy.predict(X, True)), range(40))
        )
    assert sorted(a for a, _ in results) == sorted(twin.select(X) for _ in range(40))
    for _, prediction in results:
        assert_array_equal(prediction, expected)


def test_readers_see_whole_models_while_one_thread_learns(data):
    X, y = data
    policy = NTKUCB(budget=16).fit(X[:1], y[:1])
    stages = [NTKUCB(budget=16).fit(X[:n], y[:n]).predict(X) for n in range(1, 61)]
    with ThreadPoolExecutor(1) as pool:
        learner = pool.submit(
            lambda: [policy.partial_fit(X[[t]], y[[t]]) for t in range(1, 60)]
        )
        while not learner.done():
            assert np.abs(stages - policy.predict(X)).max(axis=1).min() < 1e-7
    assert_allclose(policy.predict(X), stages[-1])


@pytest.mark.slow
@pytest.mark.parametrize("in_pipeline", [False, True])
def test_eight_writers_lose_no_row_and_no_arm(in_pipeline):
    def new():
        bandit = ArmBandit(LinUCB(sigma=1.0), arms=[-1], random_state=0)
        return make_pipeline(Normalizer(), bandit) if in_pipeline else bandit

    def work(bandit, k):
        bandit.add_arm(k)
        for x in X[k, :, None]:
            bandit.partial_fit(x, make_log([k], x[:, 0]))
            assert bandit.select(x)[0] in range(-1, 8)
            with pytest.raises(ValueError, match="Unknown arm"):
                bandit.partial_fit(x, make_log(["other"], [0]))

    X, shared, alone = np.random.default_rng(0).normal(size=(8, 50, 2)), new(), new()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(work, [shared] * 8, range(8)))
    finally:
        sys.setswitchinterval(interval)
    for k in range(8):
        work(alone, k)
    found = shared.predict_rewards(X[0], True)
    expected = alone.predict_rewards(X[0], True)
    assert_allclose(np.take(found, shared.arms_.argsort(), axis=2), expected, atol=1e-9)


def test_a_reader_is_served_while_a_first_table_is_being_read():
    bandit, log = ArmBandit(arms=["a", "b"]), make_log(["a"], [1])
    chosen = []

    class Slow(float):
        def __float__(self):
            with ThreadPoolExecutor(1) as pool:
                chosen.append(pool.submit(bandit.select, {"x": 1, "c": "u"}).result())
            return 1.0

    bandit.partial_fit({"x": Slow(), "c": "u"}, log)
    assert chosen


def test_readers_do_not_wait_for_a_writer(data):
    started, done = threading.Event(), threading.Event()

    class Slow(RBF):
        def __call__(self, X, Y=None, eval_gradient=False):
            if threading.current_thread() is not threading.main_thread():
                started.set()
                assert done.wait(30)
            return super().__call__(X, Y)

    X, y = data
    policy = KernelUCB(Slow(), sigma=0.5).fit(X[:9], y[:9])
    before = policy.predict(X)
    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(policy.partial_fit, X, y)
        assert started.wait(30)
        policy.select(X)
        assert_array_equal(policy.predict(X), before)
        done.set()
        assert (writer.result().predict(X) != before).any()


LIMITS = """
import threading
from concurrent.futures import ThreadPoolExecutor
import numpy as np, torch
from threadpoolctl import threadpool_info, threadpool_limits
from sknbandit import NNUCB

def limits(_=None):
    blas = {i["num_threads"] for i in threadpool_info() if i["user_api"] == "blas"}
    return blas, torch.get_num_threads()

def serve(_):
    for _ in range(10):
        policy.select(X)
    finished.wait(60)
    return limits()

torch.set_num_threads(2)
X = np.random.default_rng(0).random((200, 4))
with ThreadPoolExecutor(1) as pool:
    policy = pool.submit(NNUCB(max_iter=0, random_state=0).fit, X, X[:, 0]).result()
before, finished = limits(), threading.Barrier(8)
for _ in range(5):
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(serve, range(8))) == [before] * 8
        with threadpool_limits(1, "blas"):  # no idle thread has kept control of it
            assert limits()[0] == {1}
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(limits).result() == limits() == before
"""


@pytest.mark.slow
def test_threads_leave_the_limits_of_blas_and_torch_as_they_were():
    env = os.environ | {"OMP_NUM_THREADS": "2"}
    subprocess.run([sys.executable, "-c", LIMITS], env=env, check=True)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_a_dask_cluster_gives_the_serial_results(data):
    from distributed import Client, LocalCluster

    env = FunctionEnv(lambda X: X[:, 0] ** 2, n_features=3)
    policies = {"kernel": NTKUCB(), "linear": LinUCB(), "network": NNUCB(width=16)}

    def results(n_jobs):
        search = GridSearchCV(
            NTKUCB(random_state=0), {"beta": [0.1, 10]}, n_jobs=n_jobs
        )
        runs = compare(policies, env, 30, n_repeats=2, n_jobs=n_jobs, random_state=0)
        return search.fit(*data).cv_results_["mean_test_score"], list(
            runs.regret.values()
        )

    options = {
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        with joblib.parallel_config("dask"):
            distributed = results(-1)
        executed = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert len(executed) == 2
    assert min(executed.values()) > 0
    for ours, theirs in zip(results(1), distributed, strict=True):
        assert_array_equal(ours, theirs)
