"""`compare`: repeated simulations of several policies, all on the same rounds."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

import numpy as np
from sklearn.utils.parallel import Parallel, delayed
from tqdm.auto import tqdm

from .._utils.optional import require
from .._utils.parameters import check_integer
from .._utils.random import as_seed
from .._utils.samples import standard_error
from .._utils.typing import Array, Seed
from ..environments._base import Environment
from ._simulate import SimulationResult, simulate


class Comparison(Mapping[str, list[SimulationResult]]):
    """What `compare` returns: for each name, a `SimulationResult` for each repeat.

    It prints as a table of the final regret.

    Parameters
    ----------
    results : dict
        The results by name.

    Examples
    --------
    >>> from sknbandit import NTKUCB, compare
    >>> from sknbandit.environments import FunctionEnv
    >>> env = FunctionEnv(lambda X: X[:, 0], n_features=3)
    >>> comparison = compare({"NTK": NTKUCB()}, env, 50, n_repeats=2)
    >>> len(comparison["NTK"]), comparison.regret["NTK"].shape
    (2, (2, 50))
    """

    def __init__(self, results: dict[str, list[SimulationResult]]) -> None:
        self._results = results

    def __getitem__(self, name: str) -> list[SimulationResult]:
        return self._results[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._results)

    def __len__(self) -> int:
        return len(self._results)

    @property
    def regret(self) -> dict[str, Array]:
        """For each name, the cumulative regret, of shape (n_repeats, n_rounds)."""
        return {name: np.array([r.regret for r in runs]) for name, runs in self.items()}

    def _summary(self) -> dict[str, tuple[float, float, float]]:
        return {
            name: (
                float(regret[:, -1].mean()),
                float(standard_error(regret[:, -1])),
                float(np.mean([run.rewards for run in self[name]])),
            )
            for name, regret in self.regret.items()
        }

    def to_frame(self) -> Any:
        """Return the table of the final regret.

        Returns
        -------
        frame : pandas.DataFrame of shape (n_policies, 3)
            With the columns ``regret``, ``standard_error`` and ``mean_reward``.
        """
        columns = ["regret", "standard_error", "mean_reward"]
        frame = require("pandas", "to_frame").DataFrame
        return frame.from_dict(self._summary(), "index", columns=columns)

    def __repr__(self) -> str:
        width = max(len(str(name)) for name in ["policy", *self])
        lines = [f"{'policy':<{width}}      regret  std. error  mean reward"]
        for name, (regret, error, reward) in self._summary().items():
            lines += [f"{name!s:<{width}}{regret:12.5g}{error:12.2g}{reward:13.4g}"]
        return "\n".join(lines)


class _ParallelWithProgress(Parallel):
    """A `Parallel` that advances a progress bar, since not all backends can stream."""

    def __init__(self, bar: Any, n_jobs: int | None) -> None:
        super().__init__(n_jobs)
        self.bar = bar

    def print_progress(self) -> None:
        super().print_progress()
        self.bar.update(self.n_completed_tasks - self.bar.n)


def compare(
    policies: Mapping[str, Any] | Iterable[Any],
    env: Environment,
    n_rounds: int,
    *,
    n_repeats: int = 5,
    batch_size: int = 1,
    delay: int = 0,
    n_jobs: int | None = None,
    progress: bool = False,
    random_state: Seed = None,
    top_k: int | None = None,
) -> Comparison:
    """Simulate several policies, all on the same rounds and the same noise.

    Parameters
    ----------
    policies : dict or list of estimators
        The policies by name. Those in a list are named by their `repr`.
    env : environment
        See :mod:`sknbandit.environments`.
    n_rounds : int
        The number of rounds in each run.
    n_repeats : int, default=5
        The number of runs of each policy. Run ``i`` is that of `simulate` with
        ``random_state + i``.
    batch_size : int, default=1
        As in `simulate`.
    delay : int, default=0
        As in `simulate`.
    n_jobs : int, default=None
        The number of runs that joblib does at a time; the results are the same.
    progress : bool, default=False
        Whether to show a progress bar over the runs.
    random_state : int, RandomState instance or None, default=None
        Seeds the environment, and each policy that has no seed of its own.
    top_k : int, default=None
        As in `simulate`. The mean reward is then that of a slot.

    Returns
    -------
    comparison : Comparison
        The results by name.

    Examples
    --------
    >>> from sknbandit import NTKUCB, LinUCB, compare
    >>> from sknbandit.environments import FunctionEnv
    >>> env = FunctionEnv(lambda X: X[:, 0] * X[:, 1], n_features=4)
    >>> policies = {"NTK": NTKUCB(), "linear": LinUCB()}
    >>> regret = compare(policies, env, 200, random_state=0).regret
    >>> print(regret["NTK"][:, -1].mean() < regret["linear"][:, -1].mean())
    True
    """
    named = by_name(policies)
    n_repeats, seed = check_integer(n_repeats, "n_repeats"), as_seed(random_state)
    options = {"batch_size": batch_size, "delay": delay, "top_k": top_k}
    jobs = [
        delayed(simulate)(policy, env, n_rounds, random_state=seed + i, **options)
        for policy in named.values()
        for i in range(n_repeats)
    ]
    with tqdm(total=len(jobs), unit="run", disable=not progress) as bar:
        runs = iter(_ParallelWithProgress(bar, n_jobs)(jobs))
    return Comparison({name: list(islice(runs, n_repeats)) for name in named})


def by_name(policies: Any) -> dict[str, Any]:
    """Return policies as a dict. Those in a list are named by their `repr`."""
    if hasattr(policies, "partial_fit") or not isinstance(policies, Iterable):
        raise TypeError("policies must be a dict or a list, even for one.")
    if isinstance(policies, Mapping):
        named = dict(policies)
    else:
        named, counts = {}, Counter[str]()
        for policy in policies:
            name = " ".join(repr(policy).split())
            counts[name] += 1
            named[f"{name} ({counts[name]})" if counts[name] > 1 else name] = policy
    if not named:
        raise ValueError("policies is empty: give at least one.")
    return named
