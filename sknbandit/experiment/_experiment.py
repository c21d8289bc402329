"""`Experiment`: the loop of deciding, rewarding and learning, kept in a database."""

from __future__ import annotations

import copy
import importlib
import math
from collections.abc import Iterable, Mapping
from types import ModuleType
from typing import Any, Self

import numpy as np

from .._utils.parameters import check_integer, check_n_rounds, check_number
from .._utils.typing import Array, Data
from ..data import (
    RequestFormat,
    check_aligned,
    schema_of,
    split_pipeline,
    transform,
)
from ..data._masks import read_available
from ..data._rounds import check_choice
from ..estimators._arm_bandit import arms_of, reward_check
from ..limits import Limits
from ._arguments import read_rewards, read_texts
from ._choices import Decisions, Request, decide
from ._learning import as_log, forget, learn
from ._model_store import ModelStore
from ._settings import Settings, accepts_of, last_step, with_column_types
from ._times import in_words, read_timestamp
from .report import Report, build_report
from .store import retry_on_conflict


class Experiment:
    """A bandit with a record of its decisions and their rewards, in a database.

    Any number of threads, processes and machines may use one experiment at once. A
    call that fails, or is killed, loses nothing. Opening a name that exists continues
    it, so the same line can run in every process.

    Parameters
    ----------
    name : str
        Tells it from the other experiments in the database.
    bandit : ArmBandit or pipeline, default=None
        What a new experiment starts from, with its arms and fitted transformers. It may
        have learned from an old log. It is copied, and never changed. For an experiment
        that exists, it and the settings below must be those that it was started with;
        or leave them all out.
    url : str or sqlalchemy.URL, default="sqlite:///experiments.db"
        A SQLite file for one machine, or ``postgresql://user:password@host/database``
        for several. ``"sqlite://"`` keeps it in the memory of one thread.
    window : str, timedelta or float, default="1D"
        How long a decision waits for its reward: ``"2D"``, ``"6h"``, ``"30min"``,
        ``"10s"``, or a number of seconds.
    default_reward : float, default=0.0
        The reward of a decision that got none in that time.
    control : label, default=None
        The arm that the bandit is compared with.
    holdout : float, default=0.0
        The share of the keys, or else of the rounds, that always get `control`.
    column_types : dict, default=None
        Sets that parameter of the bandit's `AutoPolicy`, in the experiment's copy.
    trusted : list, default=()
        As in `load`. What `bandit` is made of is trusted without it.

    Examples
    --------
    >>> from sknbandit import ArmBandit, Experiment
    >>> bandit = ArmBandit(arms=["old", "new"])
    >>> pages = Experiment("pages", bandit, url="sqlite://", window="1h")
    >>> shown = pages.decide(None, n_rounds=200, now="2030-01-01 09:00")
    >>> pages.reward(shown.id[shown.action == "new"], 1, now="2030-01-01 09:05")
    >>> pages.learn(now="2030-01-01 10:00")
    200
    >>> pages.bandit.predict(None).tolist()
    ['new']
    """

    def __init__(
        self,
        name: str,
        bandit: Any = None,
        *,
        url: Any = "sqlite:///experiments.db",
        window: Any = "1D",
        default_reward: float = 0.0,
        control: Any = None,
        holdout: float = 0.0,
        column_types: Mapping[Any, str] | None = None,
        trusted: Iterable[Any] = (),
    ) -> None:
        from .store._record import Record  # SQLAlchemy is slow to import

        if not isinstance(name, str):
            raise TypeError("Experiment takes its name first, and then the bandit.")
        self.name = read_texts(name, "name")[0]
        options = window, default_reward, control, holdout
        bandit = getattr(bandit, "best_estimator_", bandit)
        if bandit is not None and column_types is not None:
            bandit = with_column_types(bandit, column_types)
        given = None if bandit is None else Settings.of(bandit, *options)
        self._record = record = Record(url)
        self._models = models = ModelStore(record, trusted)
        if given is not None and record.open(name) is None:
            given.check_offer(bandit)
            record.create(name, given.dumps(), models.archive(bandit, given))
        if (stored := record.open(name)) is None:
            raise ValueError(
                f"There is no experiment {name!r} in {record.database.name}. To start "
                "one, give a bandit."
            )
        self._settings = Settings.loads(stored)
        if given is not None:
            models.check_agrees(bandit, self._settings)
        current = models.newest().bandit
        old = accepts_of(current).column_types
        if column_types is not None and column_types != old:
            raise ValueError(
                f"This experiment was started with column_types={old!r}, and not "
                f"{column_types!r}. Give that, or start one with another name."
            )
        labels, strict = arms_of(last_step(current)).labels, given is not None
        self._settings.check_agrees(
            Settings.of(current, *options), labels, strict=strict
        )
        self._check_rewards = reward_check(last_step(current))

    def __repr__(self) -> str:
        return f"Experiment({self.name!r}, url={self._record.database.name!r})"

    def __getstate__(self) -> dict[str, Any]:
        url = self._record.database.url.render_as_string(hide_password=False)
        modules = [t for t in self._models.trusted if isinstance(t, ModuleType)]
        others = [t for t in self._models.trusted if t not in modules]
        names = [module.__name__ for module in modules]
        return {"name": self.name, "url": url, "trusted": others, "modules": names}

    def __setstate__(self, state: dict[str, Any]) -> None:
        trusted = [*state["trusted"], *map(importlib.import_module, state["modules"])]
        Experiment.__init__(self, state["name"], url=state["url"], trusted=trusted)

    @property
    def bandit(self) -> Any:
        """A copy of the newest model."""
        return copy.deepcopy(self._models.newest().bandit)

    @property
    def column_types_(self) -> dict[Any, str | None]:
        """How the newest model reads each column, once it has learned."""
        return last_step(self._models.newest().bandit).column_types_

    def decide(
        self,
        X: Data,
        *,
        keys: Data = None,
        available: Data = None,
        n_rounds: int = 1,
        top_k: int | None = None,
        limits: Limits | None = None,
        now: Any = None,
    ) -> Decisions:
        """Choose an arm for each context by the newest model, and store the choices.

        Parameters
        ----------
        X : data frame, array, dict, list of dicts or None
            The context of each round. The first call fixes the columns.
        keys : array-like of shape (n_rounds,), default=None
            Whose round each is: an integer or a string. A key keeps its arm while the
            probabilities stand, and its place in or out of the hold-out for good.
        available : array-like, default=None
            The arms that may be chosen, as in `ArmBandit.select`.
        n_rounds : int, default=1
            With no context and no `keys`, the number of rounds.
        top_k : int, default=None
            Choose so many different arms in each round, each with an id of its own. It
            must be the same in every call.
        limits : Limits, default=None
            What these rounds may use together, the hold-out included. A key then keeps
            its place in or out of the hold-out, but not its arm.
        now : datetime, str or float, default=None
            The time, if it is not the clock's. A datetime without a zone is in UTC,
            text is in ISO 8601, and a number counts the seconds since 1970.

        Returns
        -------
        decisions : Decisions
            Their `id`, `action` and `propensity`. They have been stored.
        """
        time, n_rounds = read_timestamp(now), check_n_rounds(n_rounds)
        top_k = None if top_k is None else check_integer(top_k, "top_k")
        if X is not None and n_rounds != 1:
            raise ValueError("n_rounds is for X=None; each row of X is a round.")
        if keys is not None:
            check_aligned(X=X, keys=keys)
            if not (keys := read_texts(keys, "keys")):
                raise ValueError("keys is empty: give at least one round.")
            n_rounds = len(keys) if n_rounds == 1 else n_rounds

        def attempt() -> Decisions:
            version, _, old, bandit = self._models.newest()
            form = old or RequestFormat.of(
                X, schema_of(bandit), accepts_of(bandit), top_k
            )
            if top_k != form.top_k:
                raise ValueError(
                    f"This experiment's decisions have top_k={form.top_k}."
                )
            form, table, contexts = form.read(X, n_rounds)
            steps, last, table = split_pipeline(bandit, table)
            arms, n, k = arms_of(last, need_offer=True), len(contexts), top_k or 1
            mask = read_available(arms, available, n, X)
            check_choice(len(arms.offered), top_k)
            ids = self._record.new_ids(n * k).reshape(n, k)
            request = Request(transform(steps, table), mask, keys, top_k, limits, ids)
            decisions, columns = decide(self.name, last, self._settings, request)
            columns |= {"time": [time] * (n * k), "context": [None] * (n * k)}
            columns["context"][::k] = contexts  # in the first slot of each round
            text = None if form is old else form.dumps()
            self._record.add_decisions(columns, version, text)
            return decisions

        return retry_on_conflict(attempt)

    def reward(
        self, ids: Data, rewards: Data, *, event_ids: Data = None, now: Any = None
    ) -> None:
        """Store what some decisions earned: all of them, or else none.

        Rewards may come in any order. The latest value for a decision stands, so it
        does no harm to send one again. One that comes after the window is counted as
        late, and not used.

        Parameters
        ----------
        ids : int or array-like
            From `decide`.
        rewards : float or array-like
            One for each id, or one for all.
        event_ids : int, str or array-like, default=None
            Names the events, such as orders. A decision's distinct events add up, and
            a reward without a name is one more.
        now : datetime, str, float or array-like, default=None
            As in `decide`; or for each reward, when it happened.
        """
        if columns := read_rewards(ids, rewards, event_ids, now):
            check = self._check_rewards
            check(np.array(columns["value"]))
            self._record.add_rewards(columns, self._settings.window, check)

    def learn(self, *, now: Any = None) -> int:
        """Learn each decision whose window has closed, exactly once.

        It is safe to repeat, to kill, and to run in several processes.

        Parameters
        ----------
        now : datetime, str or float, default=None
            As in `decide`.

        Returns
        -------
        count : int
            The number of decisions that this call learned.
        """
        return learn(self._models, self._settings, read_timestamp(now))

    def log(self, *, now: Any = None) -> tuple[Data, Array]:
        """Return the decisions whose window has closed, in order of time.

        Parameters
        ----------
        now : datetime, str or float, default=None
            As in `decide`.

        Returns
        -------
        X : data frame, array, list of dicts or None
            The contexts, in the form of the first call to `decide`.
        log : structured ndarray of shape (n_rounds,)
            As from `make_log`, for `fit`, the estimates and sklearn's searches.
        """
        window, default = self._settings.window, self._settings.default_reward
        rows = self._record.decisions_until(
            read_timestamp(now) - window, default, contexts=True
        )
        _, _, form, bandit = self._models.newest()
        if form is None or not len(rows["id"]):
            raise ValueError(
                f"The log is empty: no decision is {in_words(window)} old, so all are "
                "still waiting for their rewards."
            )
        return as_log(bandit, form, rows)

    def report(self, *, confidence: float = 0.95, now: Any = None) -> Report:
        """Tell whether the bandit works, which arm is best, and what is amiss.

        It covers the decisions whose window has closed, and is safe to read every day.

        Parameters
        ----------
        confidence : float, default=0.95
            The chance that an interval holds the truth at all times.
        now : datetime, str or float, default=None
            As in `decide`.

        Returns
        -------
        report : Report
            Print it, or call its `to_html`.
        """
        confidence = check_number(confidence, "confidence", high=1.0, exclusive=True)
        time, record, settings = read_timestamp(now), self._record, self._settings
        end, default = time - settings.window, settings.default_reward
        rows = record.decisions_until(end, default, contexts=False)
        arms = arms_of(last_step(self._models.newest().bandit))
        counts = record.count_rewards(time)
        return build_report(self.name, rows, counts, arms, settings, confidence, time)

    def add_arm(self, arm: Any, features: Data = None) -> Self:
        """Offer a new arm in every process; see `ArmBandit.add_arm`.

        Parameters
        ----------
        arm : hashable
            Its label.
        features : array-like or dict of shape (n_arm_features,), default=None
            Its features, if the arms have any.

        Returns
        -------
        self : object
            The experiment.
        """
        self._models.change_both(
            lambda bandit: last_step(bandit).add_arm(arm, features)
        )
        return self

    def remove_arm(self, arm: Any) -> Self:
        """Stop offering an arm in every process. Its decisions are still learned.

        Parameters
        ----------
        arm : hashable
            Its label.

        Returns
        -------
        self : object
            The experiment.
        """
        check = self._settings.check_offer
        self._models.change_both(
            lambda bandit: check(last_step(bandit).remove_arm(arm))
        )
        return self

    def forget(self, keys: Data) -> int:
        """Erase all decisions and rewards of some keys, from the record and the model.

        The model learns the rest of the record anew, which takes as long as it did the
        first time. So give many keys at once. Other calls go on meanwhile.

        Parameters
        ----------
        keys : int, str or array-like
            As they were given to `decide`.

        Returns
        -------
        count : int
            The number of decisions that were erased.
        """
        return forget(self._models, read_texts(keys, "keys", longest=math.inf))
