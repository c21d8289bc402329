"""Which columns decide a policy's choices."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import Bunch

from .._utils.parameters import check_integer
from .._utils.pipelines import has_arms
from .._utils.random import as_seed, substream
from .._utils.typing import Array, Data, Seed
from ..data import as_dense, permute_column, split_pipeline, table_shape, transform


def choice_importance(
    policy: Any, X: Data, *, n_repeats: int = 5, random_state: Seed = None
) -> Bunch:
    """Tell how much predicted reward the choices lose when a column is shuffled.

    The policy takes its best action for the shuffled rows, and that action is judged
    by its prediction for the true ones. So a column that moves all arms alike gets 0,
    however well it predicts the reward. This shows what the policy believes; it needs
    no log, and does not show that the policy is right. Of two columns that say the
    same, each may look small.

    Parameters
    ----------
    policy : estimator
        A fitted `ArmBandit` or policy, or a pipeline that ends in one.
    X : array-like of shape (n_rounds, n_features) or \
            (n_rounds, n_arms, n_features)
        Typical contexts for an `ArmBandit`, or candidates for a policy. For a pipeline,
        the raw columns.
    n_repeats : int, default=5
        How often each column is shuffled.
    random_state : int, RandomState instance or None, default=None
        Seeds the shuffles.

    Returns
    -------
    result : sklearn.utils.Bunch
        As that of :func:`sklearn.inspection.permutation_importance`: ``importances``
        of shape (n_features, n_repeats), in reward a round, and its
        ``importances_mean`` and ``importances_std``.

    Examples
    --------
    >>> import numpy as np
    >>> from sknbandit import ArmBandit, LinUCB, choice_importance, make_log
    >>> X, arms = np.random.default_rng(0).standard_normal((400, 2)), [0, 1] * 200
    >>> rewards = 2 * X[:, 0] + X[:, 1] * arms  # the first column moves both arms alike
    >>> bandit = ArmBandit(LinUCB()).fit(X, make_log(arms, rewards))
    >>> choice_importance(bandit, X, random_state=0).importances_mean.round(1)
    array([0. , 0.4])
    """
    steps, last, X = split_pipeline(policy, as_dense(X))
    if is_classifier(last):
        raise TypeError("policy must be a policy or an ArmBandit, not a classifier.")
    n_repeats = check_integer(n_repeats, "n_repeats")
    shape = table_shape(X)
    if len(shape) != (2 if has_arms(last) else 3) or shape[0] < 2:
        raise ValueError(
            "X must have several rounds: a context for each, for an ArmBandit, or else "
            f"the shape (n_rounds, n_arms, n_features); got {shape}."
        )
    n_rounds, rng = X.shape[0], substream(as_seed(random_state), "shuffles")
    table = X if has_arms(last) else X.reshape(-1, X.shape[2])
    method = last.predict_rewards if has_arms(last) else last.predict

    def predict(table: Data) -> Array:
        return method(transform(steps, table)).reshape(n_rounds, -1)

    expected = predict(table)

    def loss(j: int, rows: Array) -> float:
        chosen = predict(permute_column(table, j, rows)).argmax(axis=1)
        return float(np.mean(expected.max(axis=1) - expected[range(n_rounds), chosen]))

    # Rounds are shuffled whole, so that what their candidates share stays shared.
    index = np.arange(table.shape[0]).reshape(n_rounds, -1)
    shuffles = [rng.permuted(rng.permutation(index), axis=1) for _ in range(n_repeats)]
    losses = np.array(
        [[loss(j, rows.ravel()) for rows in shuffles] for j in range(shape[-1])]
    )
    return Bunch(
        importances_mean=losses.mean(axis=1),
        importances_std=losses.std(axis=1),
        importances=losses,
    )
