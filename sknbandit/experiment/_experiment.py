"""`Experiment`: the loop of deciding, rewarding and learning, kept in a database."""

from __future__ import annotations

import copy
import importlib
import math
import os
from collections.abc import Iterable, Mapping
from types import ModuleType
from typing import Any, Self

import numpy as np
from sklearn.utils import Bunch

from .._utils.parameters import check_integer, check_n_rounds, check_number
from .._utils.typing import Array, Data
from ..data import (
    RequestFormat,
    check_aligned,
    check_column_types,
    check_labels,
    schema_of,
    split_pipeline,
    transform,
)
from ..data._masks import read_available
from ..data._rounds import check_choice
from ..estimators._arm_bandit import arms_of, reward_check
from ..limits import Limits, check_cost_rows
from ..models import check_rewards
from . import _changes, _status
from ._arguments import (
    read_exclusion,
    read_guardrails,
    read_metric,
    read_rewards,
    read_span,
    read_texts,
)
from ._bandits import accepts_of, last_step, unfitted_best
from ._choices import Decisions, Request, decide
from ._daily import daily
from ._learning import learn
from ._logs import as_frame, as_log
from ._opening import open_experiment
from ._times import in_words, read_timestamp, read_window
from .report import Report
from .store import Conflict, retry_on_conflict


class Experiment:
    """A bandit with a record of its decisions and their rewards, in a database.

    Any number of threads, processes and machines may use one experiment at once. A
    call that fails, or is killed, loses nothing. Opening a name that exists continues
    it, so the same line can run in every process.

    The model and the report are functions of the record. If a past fact changes, by a
    correction, `exclude`, `update` or `forget`, they follow.

    Parameters
    ----------
    name : str
        Tells it from the other experiments in the database.
    bandit : ArmBandit or pipeline, default=None
        What a new experiment starts from, with its arms and fitted transformers. It may
        have learned from an old log. It is copied, and never changed. For an experiment
        that exists, it and the settings below must be ones that it has had; it then
        runs with its current ones. Without a bandit, nothing is ever created.
    url : str or sqlalchemy.URL, default="sqlite:///experiments.db"
        A SQLite file for one machine, or ``postgresql://user:password@host/database``
        for several. ``"sqlite://"`` keeps it in the memory of one thread.
    window : str, timedelta or float, default="1D"
        How long a decision waits for its reward: ``"2D"``, ``"6h"``, ``"30min"``,
        ``"10s"``, or a number of seconds.
    default_reward : float, default=0.0
        The reward of a decision that got none in that time.
    control : label or list of labels, default=None
        The arm that the bandit is compared with or, with `top_k`, the slate.
    holdout : float, default=0.0
        The share of the keys, or else of the rounds, that always get `control`.
    column_types : dict, default=None
        Sets that parameter of the bandit's `AutoPolicy`, in the experiment's copy.
    guardrails : dict, default=None
        For a metric, the least and the most for its mean over the rounds; either may be
        None. The bandit learns whom each arm harms, and keeps these bounds.
    trusted : list, default=()
        As in `load`. What `bandit` is made of is trusted without it.

    Examples
    --------
    >>> from sknbandit import ArmBandit, Experiment
    >>> bandit = ArmBandit(arms=["old", "new"])
    >>> pages = Experiment("pages", bandit, url="sqlite://", window="1h")
    >>> shown = pages.decide(None, n_rounds=200, now="2030-01-01 09:00")
    >>> _ = pages.reward(shown.id[shown.action == "new"], 1, now="2030-01-01 09:05")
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
        guardrails: Mapping[str, Any] | None = None,
        trusted: Iterable[Any] = (),
    ) -> None:
        if not isinstance(name, str):
            raise TypeError("Experiment takes its name first, and then the bandit.")
        self.name = read_texts(name, "name")[0]
        options = window, default_reward, control, holdout
        bounds = None if guardrails is None else read_guardrails(guardrails)
        self._models = open_experiment(
            name, bandit, url, options, column_types, bounds, trusted
        )
        self._record = self._models.record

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
    def all_arms_(self) -> list[Any]:
        """Every arm that the experiment has had, the removed ones included."""
        return list(self._models.newest().arms.labels)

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
            What these rounds may use together, or with `per` all rounds of a period,
            the hold-out included. With `per`, a key keeps its arm while the prices
            stand; without it, only its place in or out of the hold-out.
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
        if limits is not None:
            check_cost_rows(limits, X)
        if keys is not None:
            check_aligned(X=X, keys=keys)
            if not (keys := read_texts(keys, "keys")):
                raise ValueError("keys is empty: give at least one round.")
            n_rounds = len(keys) if n_rounds == 1 else n_rounds

        def attempt() -> Decisions:
            version, _, settings, old, _, bandit, guardrails = self._models.newest()
            form = old or RequestFormat.of(
                X, schema_of(bandit), accepts_of(bandit), settings.types, top_k
            )
            if top_k != form.top_k:
                raise ValueError(
                    f"This experiment's decisions have top_k={form.top_k}."
                )
            settings.check_guardable(bandit, form)
            settings.check_slots(top_k)
            form, table, contexts = form.read(X, n_rounds)
            steps, last, table = split_pipeline(bandit, table)
            arms, n, k = arms_of(last, need_offer=True), len(contexts), top_k or 1
            mask = read_available(arms, available, n, X)
            check_choice(len(arms.offered), top_k)
            ids = self._record.decisions.new_ids(n * k).reshape(n, k)
            table = transform(steps, table)
            request = Request(table, mask, keys, top_k, limits, ids, time)
            text = None if form is old else form.dumps()
            with self._record.adding_decisions(version, text) as writer:
                decisions, columns = decide(
                    self.name, last, guardrails, settings, request, writer
                )
                columns |= {"time": [time] * (n * k), "context": [None] * (n * k)}
                columns["context"][::k] = contexts  # in the first slot of each round
                writer.insert(columns)
            return decisions

        return retry_on_conflict(attempt)

    def reward(
        self,
        ids: Data,
        rewards: Data,
        *,
        metric: str | None = None,
        event_ids: Data = None,
        now: Any = None,
    ) -> int:
        """Store what some decisions earned: all of them, or else none.

        A reward counts if its time is inside the decision's window, whenever it is
        sent. A value with the same or a later `now` replaces it, even after the window:
        that is a correction. A value with an earlier `now` is outdated, and changes
        nothing. So it does no harm to send rewards again, or out of order. A first
        reward after the window is stored as late, and not used.

        Parameters
        ----------
        ids : int or array-like
            From `decide`.
        rewards : float or array-like
            One for each id, or one for all. In a slate, NaN says that the slot was not
            seen, so that nothing is learned from it.
        metric : str, default=None
            The name of another outcome than the reward, such as ``"unsubscribe"``. It
            follows the same rules, and a decision with no event has 0.
        event_ids : int, str or array-like, default=None
            Names the events, such as orders. A decision's distinct events add up, and
            a reward without a name is one more.
        now : datetime, str, float or array-like, default=None
            As in `decide`; or for each reward, when it happened.

        Returns
        -------
        count : int
            The number of decisions whose total this has changed. A repeated, late or
            outdated value changes none.
        """
        columns, record = read_rewards(ids, rewards, event_ids, now), self._record
        metric = read_metric(metric)
        state = self._models.cached()  # a newer model is needed only after `update`
        while columns:
            state = state if state.request_format else self._models.newest()
            has_slots = bool(state.request_format and state.request_format.top_k)
            values = [value for value in columns["value"] if value is not None]
            if len(values) < len(columns["value"]) and (metric or not has_slots):
                raise ValueError(
                    "rewards contains NaN. That marks a slot that was not seen, and so "
                    "is only for the rewards of slates. Drop or fill such entries."
                )
            check = check_rewards if metric else reward_check(last_step(state.bandit))
            try:
                with record.adding_rewards(state.revision) as connection:
                    if values:
                        check(np.array(values))
                    window = state.settings.window
                    totals, changed = record.rewards.add(
                        connection, columns, metric, window, has_slots=has_slots
                    )
                    if totals:
                        check(np.array(totals, dtype=float))
                    if not metric or metric in state.settings.bounds:
                        batch = min(filter(None, changed), default=None)
                        record.checkpoints.mark_stale(connection, batch)
                return len(changed)
            except Conflict:
                state = self._models.newest()
        return 0

    def learn(self, *, now: Any = None, progress: bool = False) -> int:
        """Learn each decision whose window has closed, exactly once.

        If a fact that the model had learned has changed, it first repairs the model. A
        decision that the bandit refuses is set aside, with a warning. It is safe to
        repeat, to kill, and to run in several processes.

        Parameters
        ----------
        now : datetime, str or float, default=None
            As in `decide`.
        progress : bool, default=False
            Whether to show progress bars.

        Returns
        -------
        count : int
            The number of decisions that this call learned for the first time.
        """
        return learn(self._models, read_timestamp(now), progress)

    def log(self, *, metric: str | None = None, now: Any = None) -> tuple[Data, Array]:
        """Return the closed decisions that are not excluded, in order of time.

        Parameters
        ----------
        metric : str, default=None
            Put this metric in the place of the reward.
        now : datetime, str or float, default=None
            As in `decide`.

        Returns
        -------
        X : data frame, array, list of dicts or None
            The contexts, in the form of the first call to `decide`.
        log : structured ndarray of shape (n_rounds,)
            As from `make_log`, for `fit`, the estimates and sklearn's searches. After
            ``exclude(arms=...)``, a column ``had_excluded_arm`` marks the rounds that
            could have chosen those arms, which the estimates refuse.
        """
        time = read_timestamp(now)
        state, closed, rows = _status.closed_decisions(
            self._models, time, contexts=True
        )
        if (form := state.request_format) is None or not len(rows["id"]):
            cause = "all closed decisions are excluded"
            if not len(closed["id"]):
                age = in_words(state.settings.window)
                cause = f"no decision is {age} old, so all still wait for their rewards"
            raise ValueError(f"The log is empty: {cause}.")
        if metric := read_metric(metric):
            if f"metric:{metric}" not in rows:
                known = [
                    name.removeprefix("metric:")
                    for name in rows
                    if name.startswith("metric:")
                ]
                raise ValueError(
                    f"No closed decision has the metric {metric!r}; there are {known}."
                )
            rows["reward"] = rows[f"metric:{metric}"]
        X = form.table(rows["context"][:: form.top_k or 1])
        return X, as_log(rows, state.arms, form, state.settings)

    def report(
        self, *, by: Any = None, confidence: float = 0.95, now: Any = None
    ) -> Report:
        """Tell what to do now, whether the bandit works, and which arm is best.

        It covers the decisions whose window has closed, and is safe to read every day.

        Parameters
        ----------
        by : str or int, default=None
            A column of the context, for `Report.segments`. Over 12 different numbers or
            times are cut into five ranges. Beyond 20 categories, rare ones are pooled.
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
        return _status.report(
            self._models, self.name, confidence, read_timestamp(now), by
        )

    def status(self, *, now: Any = None) -> Bunch:
        """Tell what is waiting, when something last happened, and what is amiss.

        Parameters
        ----------
        now : datetime, str or float, default=None
            As in `decide`.

        Returns
        -------
        status : sklearn.utils.Bunch
            The numbers of decisions that are ``open`` and ``closed``, and of the closed
            ones that are ``unlearned`` and ``excluded``; the ids of those that
            ``failed`` to be learned; whether the model ``needs_repair`` by `learn`; the
            times ``last_decision``, ``last_reward`` and ``last_learn``, in UTC or None;
            and the report's ``problems``.
        """
        return _status.status(self._models, read_timestamp(now))

    def daily(self, *, timezone: Any = "UTC", now: Any = None) -> Array:
        """Sum up each day's decisions, to find a bad day or to check a daily budget.

        Parameters
        ----------
        timezone : str or zoneinfo.ZoneInfo, default="UTC"
            The zone whose calendar days are meant.
        now : datetime, str or float, default=None
            As in `decide`.

        Returns
        -------
        days : structured ndarray
            For each ``day`` with decisions: the number of ``decisions``, and of those
            that are ``open`` and ``excluded``; the ``mean_reward`` and ``max_reward``
            of the closed ones, excluded or not; and the total ``cost``. Each slot of a
            slate counts as a decision. ``pandas.DataFrame`` takes it.
        """
        return daily(self._models, timezone, read_timestamp(now))

    def history(self) -> list[Bunch]:
        """Return the changes that have been made, the oldest first.

        Returns
        -------
        changes : list of sklearn.utils.Bunch
            Each has a ``number``, a ``time``, a ``kind`` that names the method which
            made it, and a dict of ``details``.
        """
        return _status.history(self._models)

    def export(self, *, start: Any = None, end: Any = None, now: Any = None) -> Any:
        """Return the decisions as a pandas data frame, open and excluded ones too.

        Parameters
        ----------
        start, end : datetime, str or float, default=None
            The decisions from `start` and before `end`; by default all.
        now : datetime, str or float, default=None
            As in `decide`.

        Returns
        -------
        decisions : pandas.DataFrame
            With the columns ``id``, ``time``, ``key``, ``action``, ``propensity``,
            ``held_out``, ``reward``, ``cost``, ``open``, ``excluded``, the metrics and
            the context. A slate has a row for each ``slot``. A name that is taken gets
            the prefix ``metric_`` or ``context_``.
        """
        state, rows = _status.decisions_between(self._models, *read_span(start, end))
        form, time = state.request_format, read_timestamp(now)
        return as_frame(rows, state.arms, form, state.settings, time)

    def backup(self, path: str | os.PathLike[str]) -> None:
        """Copy a SQLite database, with all its experiments, while it is in use.

        Parameters
        ----------
        path : str or path-like
            The copy. An earlier copy there is replaced once the new one is whole.
        """
        self._record.database.backup(path)

    def exclude(
        self,
        *,
        start: Any = None,
        end: Any = None,
        arms: Data = None,
        keys: Data = None,
        ids: Data = None,
        reason: str = "",
    ) -> int:
        """Leave out the decisions that meet all of the given conditions.

        They leave the log and the report at once, and the model at the next `learn`.
        Later decisions that match are left out too. Nothing is erased.

        Parameters
        ----------
        start, end : datetime, str or float, default=None
            The decisions from `start` and before `end`, as times are given to `decide`.
        arms : label or list of labels, default=None
            Those that chose these arms. In the other rounds that meet the conditions,
            the arms count as unavailable.
        keys : int, str or array-like, default=None
            Those of these keys.
        ids : int or array-like, default=None
            Those with these ids. A slate is left out whole if any of its slots matches.
        reason : str, default=""
            A note for `history`.

        Returns
        -------
        number : int
            What `restore` takes.
        """
        if not isinstance(reason, str):
            raise TypeError(f"reason must be a string; got {reason!r}.")
        rule = read_exclusion(start, end, arms, keys, ids, self._models.newest().arms)
        return _changes.exclude(self._models, rule, reason)

    def restore(self, number: int) -> None:
        """Undo an `exclude`. The model follows at the next `learn`.

        Parameters
        ----------
        number : int
            What `exclude` returned; `history` has it too.
        """
        _changes.restore(self._models, check_integer(number, "number"))

    def update(
        self,
        *,
        bandit: Any = None,
        window: Any = None,
        column_types: Mapping[Any, str] | None = None,
        guardrails: Mapping[str, Any] | None = None,
        progress: bool = False,
    ) -> Self:
        """Change the running experiment, in every process.

        The hold-out and the report continue. The model is retrained as far as the
        change requires, and the old one goes on deciding meanwhile.

        Parameters
        ----------
        bandit : ArmBandit or pipeline, default=None
            A new bandit, which learns the whole record. It gets the experiment's arms.
            It may have learned from an old log, but not from this record. Of a search,
            only the best parameters and the fitted transformers are taken.
        window : str, timedelta or float, default=None
            A new window, by which the stored rewards are attributed anew.
        column_types : dict, default=None
            New types for some columns. A name that is not yet a column adds one. That
            is a gap in the earlier rows, and in requests that lack it.
        guardrails : dict, default=None
            The guardrails from now on, in place of all earlier ones; ``{}`` for none.
        progress : bool, default=False
            Whether to show a progress bar.

        Returns
        -------
        self : object
            The experiment.
        """
        bandit = unfitted_best(bandit)
        window = None if window is None else read_window(window)
        types = check_column_types(column_types)
        bounds = None if guardrails is None else read_guardrails(guardrails)
        _changes.update(self._models, bandit, window, types, bounds, progress)
        return self

    def set_arms(self, arms: Data) -> Self:
        """Offer just these arms in every process; see `ArmBandit.set_arms`.

        Other processes see all of the change or none of it. Each decision is learned
        with the features that its arm had when it was made.

        Parameters
        ----------
        arms : array-like of labels, data frame or dict
            The labels, or a table of features that is indexed by them.

        Returns
        -------
        self : object
            The experiment.
        """
        _changes.change_arms(
            self._models, "set_arms", lambda bandit: bandit.set_arms(arms)
        )
        return self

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
        arm = check_labels([arm], "arm")[0]
        _changes.change_arms(
            self._models, "add_arm", lambda bandit: bandit.add_arm(arm, features)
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
        arm = check_labels([arm], "arm")[0]
        _changes.change_arms(
            self._models, "remove_arm", lambda bandit: bandit.remove_arm(arm)
        )
        return self

    def forget(
        self, keys: Data = None, *, before: Any = None, progress: bool = False
    ) -> int:
        """Erase decisions and their rewards for good, from the record and the models.

        The model learns anew all that came after the first of them, which takes as long
        as it did the first time. So give many keys at once. Other calls go on
        meanwhile. If it is interrupted, call it again.

        Parameters
        ----------
        keys : int, str or array-like, default=None
            The decisions of these keys, as they were given to `decide`.
        before : datetime, str or float, default=None
            The decisions before this time. With `keys`, only theirs.
        progress : bool, default=False
            Whether to show a progress bar.

        Returns
        -------
        count : int
            The number of decisions that were erased.
        """
        if keys is None and before is None:
            raise ValueError("Say what to forget: give keys, or a time as before.")
        keys = None if keys is None else read_texts(keys, "keys", longest=math.inf)
        time = None if before is None else read_timestamp(before)
        return _changes.forget(self._models, keys, time, progress)
