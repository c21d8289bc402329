"""Finding the public estimators, and plain references to test them against."""

import itertools
import multiprocessing
import os
import pickle

import numpy as np
import pytest
import sqlalchemy as sa
from sklearn.base import BaseEstimator, RegressorMixin, clone, is_classifier
from sklearn.ensemble import ExtraTreesRegressor, HistGradientBoostingRegressor
from sklearn.linear_model import BayesianRidge, LogisticRegression, SGDRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler

import sknbandit

# Parameters that make an estimator quick, for those that have them.
SMALL = {"random_state": 0, "width": 16, "tol": 1.0, "max_iter": 2}


def name_of(policy, name):
    """Return the name under which a policy has a parameter of its model or rule."""
    if not isinstance(policy, sknbandit.Policy) or name not in ("beta", "sigma"):
        return name
    return {"beta": "rule__beta", "sigma": "estimator__sigma"}[name]


def small(kind, **params):
    if kind is sknbandit.Pipeline:
        return sknbandit.make_pipeline(Normalizer(), small(sknbandit.NTKUCB))
    estimator = kind()
    known = estimator.get_params(deep=False)
    params = {name_of(estimator, name): value for name, value in params.items()}
    return estimator.set_params(
        **{k: v for k, v in SMALL.items() if k in known} | params
    )


PUBLIC = [getattr(sknbandit, name) for name in sknbandit.__all__]
ESTIMATORS = [k for k in PUBLIC if isinstance(k, type) and issubclass(k, BaseEstimator)]
POLICIES = [k for k in ESTIMATORS if issubclass(k, RegressorMixin)]
POLICIES.remove(sknbandit.NTKRegressor)


def around(estimator, *, has_std):
    """Return what makes a `Policy` of a model from sklearn."""

    def kind():
        return sknbandit.Policy(clone(estimator))

    kind.__name__ = f"Policy-{type(estimator).__name__}"
    kind.has_std, kind.classifies = has_std, is_classifier(estimator)
    return kind


WRAPPERS = [
    around(ExtraTreesRegressor(3), has_std=True),
    around(
        HistGradientBoostingRegressor(max_iter=3, min_samples_leaf=3), has_std=False
    ),
    around(SGDRegressor(tol=None, max_iter=50), has_std=False),
    around(BayesianRidge(), has_std=True),
    around(LogisticRegression(), has_std=False),
    around(make_pipeline(StandardScaler(), BayesianRidge()), has_std=True),
]

# One policy of each model family. `make test` runs the tests that all policies share on
# these; on the other policies, those tests are marked slow.
REPRESENTATIVES = {
    "AutoPolicy",
    "LinUCB",
    "NNUCB",
    "NTKUCB",
    "SupNTKUCB",
    "Policy-BayesianRidge",
}
SLOW_POLICIES = {kind.__name__ for kind in POLICIES + WRAPPERS} - REPRESENTATIVES


def slow(*values, **options):
    """Return a case for `parametrize` that `make test` leaves out."""
    return pytest.param(*values, marks=pytest.mark.slow, **options)


def policy_cases(kinds):
    """Return cases for `parametrize`, all slow but the representatives."""
    return [slow(k) if k.__name__ in SLOW_POLICIES else k for k in kinds]


every_policy = pytest.mark.parametrize("kind", policy_cases(POLICIES))


def sql(url, statement):
    """Run a statement behind an experiment's back, and return its rows."""
    with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
        result = connection.exec_driver_sql(statement)
        return [tuple(row) for row in result] if result.returns_rows else None


def kill_at_each_statement(url, work, check, progress):
    """Run `work` in a child that dies before its first statement, its second, etc.

    `check` runs after each death. Once `progress` gives another value, something has
    been committed and the rest of the work is different, so the count starts again.
    Returns the number of deaths before the work was done.
    """

    def child(n_allowed):
        left = itertools.count(n_allowed, -1)
        for event in ("before_cursor_execute", "commit"):
            sa.event.listen(sa.Engine, event, lambda *_: next(left) or os._exit(9))
        work(url)

    n_allowed, before = 0, progress()
    for n_deaths in itertools.count():
        process = multiprocessing.get_context("fork").Process(
            target=child, args=[n_allowed]
        )
        process.start()
        process.join()
        if process.exitcode != 9:
            assert process.exitcode == 0
            return n_deaths
        check()
        n_allowed, before = (n_allowed + 1) * (progress() == before), progress()


def state_of(estimator):
    """Everything that an estimator holds, in a form that can be compared."""
    return pickle.dumps(estimator)


def reference_ntk(X, Y, depth, bias):
    """The unnormalised NTK, by the recursion in its docstring."""
    X, Y = (np.column_stack([A, np.full(len(A), bias)]) for A in (X, Y))
    norms = np.outer(np.linalg.norm(X, axis=1), np.linalg.norm(Y, axis=1))
    s = t = np.clip(X @ Y.T / norms, -1, 1)
    for _ in range(depth):
        a = np.pi - np.arccos(s)
        s = np.minimum((s * a + np.sqrt(1 - s * s)) / np.pi, 1)
        t = s + t * a / np.pi
    return norms * t


def block_vectors(X, arms, n_arms):
    """The encoding of the paper's Appendix A.1."""
    Z = np.zeros((len(X), n_arms, X.shape[1]))
    Z[np.arange(len(X)), arms] = X
    return Z.reshape(len(X), -1)


def plain_loop(player, rounds, batch_size=1, delay=0):
    """Play an environment's rounds through the public methods."""
    n, n_paid, actions = len(rounds.rewards), 0, []
    for start in range(0, n, batch_size):
        stop = min(n, start + batch_size)
        actions += player.select(rounds.contexts[start:stop]).tolist()
        due = np.arange(n_paid, n if stop == n else stop - delay)
        if not len(due):
            continue
        n_paid, chosen = due[-1] + 1, [actions[t] for t in due]
        if rounds.arms is None:
            X, y = rounds.contexts[due, chosen], rounds.rewards[due, chosen]
        else:
            columns = [list(rounds.arms).index(arm) for arm in chosen]
            X = rounds.contexts[due]
            y = sknbandit.make_log(chosen, rounds.rewards[due, columns])
        player.partial_fit(X, y)
    return actions
