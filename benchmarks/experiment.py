"""What an experiment's record costs, beside a bare select and a bare insert.

It uses SQLite, or the server of tests/with_postgresql.sh. Set OMP_NUM_THREADS=1.
"""

import contextlib
import copy
import os
import tempfile
import time
import tracemalloc
import uuid

import numpy as np
import pandas as pd
import sqlalchemy as sa
from common import best_times, main, report
from workloads import random_log

from sknbandit import ArmBandit, Experiment, LinUCB


@contextlib.contextmanager
def database():
    """Give the URL of an empty one."""
    if "POSTGRESQL_URL" not in os.environ:
        with tempfile.TemporaryDirectory() as folder:
            yield f"sqlite:///{folder}/experiments.db"
        return
    server, name = sa.make_url(os.environ["POSTGRESQL_URL"]), f"b{uuid.uuid4().hex}"
    with sa.create_engine(server, isolation_level="AUTOCOMMIT").connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
        yield server.set(database=name)
        connection.exec_driver_sql(f"DROP DATABASE {name} WITH (FORCE)")


def bare(engine, bandit, names):
    """Return what selects, and commits a row with a column for each value."""
    table = sa.Table(
        "bare",
        sa.MetaData(),
        sa.Column("id", sa.Integer, primary_key=True),
        *(sa.Column(name, sa.Double) for name in ["time", "p", *names]),
        sa.Column("action", sa.Integer),
        sa.Column("key", sa.Text),
    )
    table.create(engine)
    insert, names = table.insert(), [*names, "key", "action", "p", "time"]

    def decide(X, keys):
        actions, p = bandit.select(X, keys=keys, return_proba=True)
        rows = zip(
            np.asarray(X).tolist(), keys, actions.tolist(), p.tolist(), strict=True
        )
        rows = [
            dict(zip(names, [*x, *more, time.time()], strict=True)) for x, *more in rows
        ]
        with engine.begin() as connection:
            connection.execute(insert, rows)

    return decide


def overhead(folder):
    """The default policy, with five arms and 16 columns, after 2,000 rounds."""
    (X, log), names = random_log(10_000, 5), list("abcdefghijklmnoq")
    keys = [f"user {k}" for k in range(len(X))]
    for form, table in {"array": X, "frame": pd.DataFrame(X, columns=names)}.items():
        bandit = ArmBandit(arms=range(5), random_state=0).fit(table[:2000], log[:2000])
        with database() as url:
            ways = {"ours": Experiment("test", bandit, url=url).decide}
            ways["bare"] = bare(engine := sa.create_engine(url), bandit, names)
            ones = [(table[t : t + 1], keys[t : t + 1]) for t in range(300)]
            for what, calls in {"10,000": [(table, keys)], "one": ones}.items():
                times = best_times(
                    {
                        name: lambda f=f, calls=calls: [f(x, keys=k) for x, k in calls]
                        for name, f in ways.items()
                    }
                )
                ms = 1e3 * times["ours"] / len(calls)
                ratio = times["ours"] / times["bare"]
                report(
                    f"decide {what}, {form}: {ms:.3g} ms; over bare", ratio, at_most=1.5
                )
            engine.dispose()


def filled(url, bandit, n_rows):
    """Return an experiment of 1,000 rounds, repeated as earlier ones of other keys."""
    test = Experiment("test", copy.deepcopy(bandit), url=url, window=1)
    sent = test.decide(random_log(1000, 5)[0].round(2), keys=range(1000), now=0)
    test.reward(sent.id[::10], 1, now=0)
    test.learn(now=1)
    copies = (
        "WITH RECURSIVE copies(k) AS (SELECT 1 UNION ALL SELECT k + 1 FROM copies "
        f"WHERE k < {n_rows // 1000 - 1})"
    )
    same = "experiment, slot, held_out, arm, propensity, available, learned, reward"
    same += ", context"
    statements = [
        f"INSERT INTO sknbandit_decision (id, time, key, {same}) {copies} "
        f"SELECT id + 1000 * k, time + k, key || '-' || k, {same} "
        "FROM copies CROSS JOIN sknbandit_decision WHERE id <= 1000",
        f"INSERT INTO sknbandit_reward {copies} "
        "SELECT decision + 1000 * k, metric, event, value, first_time, time "
        "FROM copies CROSS JOIN sknbandit_reward WHERE decision <= 1000",
        f"UPDATE sknbandit_meta SET next_id = {n_rows + 1}",
    ]
    with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
        for statement in statements:
            connection.exec_driver_sql(statement)
        if connection.dialect.name == "postgresql":  # as its autovacuum would
            connection.exec_driver_sql("ANALYZE; CHECKPOINT")
    return test


def growth(folder):
    """A quick model, so that it hides nothing of the record's cost."""
    bandit, X = ArmBandit(LinUCB(), arms=range(5)), random_log(1000, 5)[0]
    with database() as small, database() as large:
        tests = filled(small, bandit, 50_000), filled(large, bandit, 5_000_000)
        seconds = np.zeros((9, 2, 3))
        for (turn, k), _ in np.ndenumerate(seconds[..., 0]):
            test, now = tests[k], 10 * turn + 10
            test.decide(X[:1], now=now)  # which opens the newest model
            marks = [time.perf_counter()]
            ids = [test.decide(x, now=now).id for x in np.split(X, 100)]
            marks.append(time.perf_counter())
            for some in ids:
                test.reward(some[:3], 1, now=now)
            marks.append(time.perf_counter())
            assert test.learn(now=now + 1) == 1001
            seconds[turn, k] = np.diff([*marks, time.perf_counter()])
    calls = {"decide 10": 100, "reward 3": 100, "learn 1,000": 1}
    for (what, n), (few, many) in zip(
        calls.items(), np.median(seconds, 0).T, strict=True
    ):
        what = f"{what} with 5,000,000 stored: {1e3 * many / n:.3g} ms; over 50,000"
        report(what, many / few, at_most=1.5)


def backlog(folder):
    peaks, X = [], random_log(20_000, 5)[0][:, :4]
    for n_calls in (2, 10):
        with database() as url:
            test = Experiment("test", ArmBandit(LinUCB(), arms=range(5)), url=url)
            for _ in range(n_calls):
                test.decide(X, now=0)
            tracemalloc.start()
            test.learn()
            peaks.append(tracemalloc.get_traced_memory()[1] / 1e6)
            tracemalloc.stop()
    what = f"learn a backlog of 200,000: {peaks[1]:.0f} MB at the peak; over 40,000"
    report(what, peaks[1] / peaks[0], at_most=1.2)


def repair(folder):
    """The default policy, with five arms and 16 columns, on 10,000 decisions a day.

    Two experiments get the same rounds for 30 days. In one of them, 100 of yesterday's
    rewards are corrected on each day before `learn` runs.
    """
    X, day, rng = random_log(10_000, 5)[0], 86_400, np.random.default_rng(0)
    with database() as clean_url, database() as url:
        bandit = ArmBandit(arms=range(5), random_state=0)
        tests = [Experiment("test", bandit, url=u) for u in (clean_url, url)]
        seconds, learned = np.zeros((30, 2)), np.zeros(0, int)
        for today in range(30):
            X, luck = rng.permuted(X, axis=0), rng.random(len(X))
            for k, test in enumerate(tests):
                sent = test.decide(X, now=today * day)
                clicked = luck < 0.05 + 0.05 * (X[:, 0] * (sent.action - 2) > 0)
                test.reward(sent.id[clicked], 1, now=today * day)
                start = time.perf_counter()
                if k:
                    test.reward(learned[:100], 0, now=today * day)
                    learned = sent.id[clicked]
                assert test.learn(now=(today + 1) * day) == len(X)
                seconds[today, k] = time.perf_counter() - start
        sizes = "SELECT sum(length(archive)) FROM sknbandit_checkpoint GROUP BY batch"
        with sa.create_engine(url, poolclass=sa.NullPool).connect() as connection:
            sizes = (
                connection.exec_driver_sql(f"{sizes} ORDER BY batch").scalars().all()
            )
    clean, corrected = seconds[-10:].mean(axis=0)
    what = f"correct yesterday and learn today: {corrected:.3g} s; over learning today"
    report(what, corrected / clean, at_most=4)
    what = f"checkpoints: {sum(sizes) / 1e6:.0f} MB; over the last model"
    report(what, sum(sizes) / sizes[-1], at_most=10)


if __name__ == "__main__":
    main(__doc__, overhead, growth, backlog, repair)
