"""A process that is forked while another thread is inside the package."""

import os
import subprocess
import sys

import pytest

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork"),
]

PRELUDE = """
import faulthandler, os, sys, threading, time
from concurrent.futures import ThreadPoolExecutor
import numpy as np
from numpy.testing import assert_allclose
from sknbandit import *

X = np.random.default_rng(0).normal(size=(40, 4))
y = X[:, 0]
inside, done = threading.Event(), threading.Event()

def pause():
    if threading.current_thread().name == "paused" and not done.is_set():
        inside.set()
        done.wait()

def fork(check):
    if not (child := os.fork()):
        faulthandler.dump_traceback_later(60, exit=True)
        try:
            check()
        except BaseException:
            sys.excepthook(*sys.exc_info())
            os._exit(1)
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0

def fork_while_paused(work, check):
    thread = threading.Thread(target=work, name="paused", daemon=True)
    thread.start()
    assert inside.wait(60)
    fork(check)
    done.set()
    thread.join()

def fork_while_busy(work, check, n_forks):
    def repeat():
        while not done.is_set():
            work()
    with ThreadPoolExecutor(1) as pool:
        busy = pool.submit(repeat)
        try:
            for _ in range(n_forks):
                time.sleep(0.02)
                fork(check)
        finally:
            done.set()
        busy.result()
"""

IN_A_USERS_MODULE = """
import torch

class Pausing(torch.nn.Linear):
    def forward(self, rows):
        pause()
        return super().forward(rows)

def limit_of_a_new_thread():
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(torch.get_num_threads).result()

def check():
    assert limit_of_a_new_thread() == torch.get_num_threads() == 2
    assert_allclose(policy.predict(X, True), before)
    assert_allclose(policy.partial_fit(X[:1], y[:1]).predict(X, True), after)
    assert limit_of_a_new_thread() == torch.get_num_threads() == 2

torch.set_num_threads(2)
torch.manual_seed(0)
module = Pausing(4, 1)
policy, twin = (
    NNUCB(network=module, sigma=0.5, random_state=0).partial_fit(X[:5], y[:5])
    for _ in range(2)
)
before, after = twin.predict(X, True), twin.partial_fit(X[:1], y[:1]).predict(X, True)
fork_while_paused(lambda: policy.predict(X), check)
"""

IN_A_FIT = """
from sklearn.gaussian_process.kernels import RBF

class Pausing(RBF):
    def __call__(self, X, Y=None, eval_gradient=False):
        pause()
        return super().__call__(X, Y)

def check():
    assert_allclose(policy.predict(X), before)
    assert_allclose(policy.partial_fit(X[20:], y[20:]).predict(X), after)

policy = KernelUCB(Pausing(), sigma=0.5).fit(X[:20], y[:20])
before, after = policy.predict(X), KernelUCB(RBF(), sigma=0.5).fit(X, y).predict(X)
fork_while_paused(lambda: policy.fit(X, -y), check)
assert_allclose(policy.predict(X), -after)
"""

UNDER_THE_LIMIT_OF_BLAS = """
from threadpoolctl import threadpool_info, threadpool_limits

def limits():
    return {i["num_threads"] for i in threadpool_info() if i["user_api"] == "blas"}

def check():
    assert limits() == before
    assert_allclose(CNTK()(X), expected)
    assert limits() == before
    with threadpool_limits(1, "blas"):
        assert limits() == {1}

expected, before = CNTK()(X), limits()
many = np.tile(X, (10, 1))
fork_while_busy(lambda: CNTK()(many), check, 10)
"""

IN_A_SUP_POLICY = """
def check():
    chosen = policy.select(X)
    assert policy.partial_fit(X[[chosen]], y[[chosen]]).information_gain_ > 0

policy, rounds = SupNTKUCB(horizon=4), np.tile(X[:2], (3000, 1, 1))
check()
fork_while_busy(lambda: policy.select(rounds), check, 10)
"""

IN_THE_FIRST_USE = """
def check():
    assert_allclose(NTK()(X, 1 * X).diagonal(), 1)

fork_while_busy(check, check, 2)
"""

CASES = {
    "module": IN_A_USERS_MODULE,
    "fit": IN_A_FIT,
    "blas": UNDER_THE_LIMIT_OF_BLAS,
    "sup": IN_A_SUP_POLICY,
    "first use": IN_THE_FIRST_USE,
}


@pytest.mark.parametrize("case", CASES)
def test_the_child_runs_as_if_the_other_thread_had_not_begun(case):
    env = os.environ | {"OMP_NUM_THREADS": "2" if case in ("module", "blas") else "1"}
    command = [sys.executable, "-c", PRELUDE + CASES[case]]
    result = subprocess.run(command, env=env, capture_output=True, timeout=300)
    assert result.returncode == 0, result.stderr.decode()
    assert b"Exception ignored" not in result.stderr
