"""An experiment among many processes, some killed, and on a database in trouble."""

import concurrent.futures
import contextlib
import multiprocessing
import os
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from pathlib import Path

import numpy as np
import pytest
import sqlalchemy as sa
from helpers import sql
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, RegressorMixin

from sknbandit import ArmBandit, Experiment, LinUCB, Policy

FORK = multiprocessing.get_context("fork")
pytestmark = pytest.mark.filterwarnings("ignore:This process.*fork")


def counting(url):
    """Return an experiment whose model shows any row that is learned twice, or not."""
    bandit = ArmBandit(LinUCB(sigma=1.0, epsilon=0.5), arms=["a", "b"], random_state=0)
    return Experiment("test", bandit, url=url, window=1)


def reward_of(ids):
    return 1.0 + ids % 7


def write(url, seed, folder):
    """Decide, and send each reward twice and out of order. Note what was confirmed."""
    test, rng = counting(url), np.random.default_rng(seed)
    with open(folder / f"{seed}.txt", "w", buffering=1) as notes:
        while True:
            sent = test.decide(rng.normal(size=(rng.integers(1, 20), 2)))
            pairs = zip(sent.id, sent.action, strict=True)
            notes.write("".join(f"{id_} {action} .\n" for id_, action in pairs))
            for ids in np.array_split(rng.permutation(sent.id.repeat(2)), 2):
                test.reward(ids, reward_of(ids))
                notes.write("".join(f"{id_} rewarded .\n" for id_ in ids))


def learn(url, seed, folder):
    test = counting(url)
    while True:
        test.learn(now=time.time() + 0.99)  # so it races with the rewards


@pytest.mark.slow
def test_killed_writers_and_learners_lose_nothing_and_repeat_nothing(
    url, tmp_path, rng
):
    def start(work, seed):
        (process := FORK.Process(target=work, args=(url, seed, tmp_path))).start()
        return process

    def n_batches():
        return sql(url, "SELECT count(DISTINCT learned) FROM sknbandit_decision")[0][0]

    test, works, seed = counting(url), [write, write, learn, learn], 4
    running = [start(work, k) for k, work in enumerate(works)]
    try:
        while seed < 24 or (n_batches() < 6 and seed < 300):
            time.sleep(rng.uniform(0, 0.4))
            running[k := seed % 4].kill()
            running[k].join()
            assert running[k].exitcode == -signal.SIGKILL
            running[k], seed = start(works[k], seed), seed + 1
    finally:
        for process in running:
            process.kill()
            process.join()
    assert n_batches() >= 6
    test.learn(now=time.time() + 9)

    notes = [
        line.split()
        for f in tmp_path.glob("*.txt")
        for line in f.read_text().splitlines()
    ]
    notes = [(int(note[0]), note[1]) for note in notes if len(note) == 3]
    arms = dict(sql(url, "SELECT id, arm FROM sknbandit_decision WHERE learned > 0"))
    assert all("ab"[arms[id_]] == what for id_, what in notes if what != "rewarded")
    delays = dict(
        sql(
            url,
            "SELECT id, first_time - d.time FROM sknbandit_reward "
            "JOIN sknbandit_decision AS d ON id = decision",
        )
    )
    assert {id_ for id_, what in notes if what == "rewarded"} <= delays.keys()
    for id_, reward in sql(url, "SELECT id, reward FROM sknbandit_decision"):
        assert reward == (reward_of(id_) if delays.get(id_, np.inf) <= 1e6 else None)
    X, log = test.log(now=time.time() + 9)
    assert len(log) == len(arms)
    once = ArmBandit(LinUCB(sigma=1.0), arms=["a", "b"]).fit(X, log)
    assert_allclose(test.bandit.coef_, once.coef_, atol=1e-9)
    assert test.bandit.information_gain_ == pytest.approx(once.information_gain_, 1e-9)


@pytest.mark.slow
def test_two_learners_at_once_give_what_one_gives(url, tmp_path):
    found = []
    for n_learners, where in (1, f"sqlite:///{tmp_path}/alone.db"), (2, url):
        test, rng = counting(where), np.random.default_rng(0)
        sent = test.decide(rng.normal(size=(21_000, 2)), now=0)
        test.reward(sent.id[:500], rng.normal(size=500), now=0)
        with concurrent.futures.ProcessPoolExecutor(n_learners, FORK) as pool:
            counts = [pool.submit(test.learn, now=1) for _ in range(n_learners)]
        assert sum(count.result() for count in counts) == 21_000
        found.append(test.bandit.coef_)
    assert_array_equal(*found)


@pytest.mark.parametrize("during", ["learn", "forget"])
@pytest.mark.parametrize("event", ["reward", "learn", "forget", "add_arm"])
def test_what_happens_while_a_model_learns_is_kept(
    url, during, event, monkeypatch, rng
):
    test, other, partial_fit = counting(url), counting(url), ArmBandit.partial_fit
    for second in range(3):
        sent = test.decide(rng.normal(size=(9, 2)), keys=[0, 1, 2] * 3, now=second)
        test.reward(sent.id[1:], rng.normal(size=8), now=second)
    test.learn(now=1)
    events = {
        "reward": lambda: other.reward(sent.id[0], 50, now=2),
        "learn": lambda: other.learn(now=2),
        "forget": lambda: other.forget([1]),
        "add_arm": lambda: other.add_arm("c"),
    }

    def interrupted(*arguments):
        monkeypatch.undo()
        events[event]()
        return partial_fit(*arguments)

    monkeypatch.setattr(ArmBandit, "partial_fit", interrupted)
    test.learn(now=3) if during == "learn" else test.forget([2])
    test.learn(now=3)
    X, log = test.log(now=3)
    assert len(log) == 27 - 9 * (during, event).count("forget")
    assert (50 in log["reward"]) == (event == "reward")
    once = ArmBandit(LinUCB(sigma=1.0), arms=test.bandit.arms_).fit(X, log)
    assert len(once.arms_) == 2 + (event == "add_arm")
    assert_allclose(test.bandit.coef_, once.coef_, atol=1e-9)


def first_id(url):
    return counting(url).decide(None).id[0]


def test_processes_start_it_together_and_threads_and_forks_share_it(url):
    with FORK.Pool(4) as pool:
        ids = pool.map(first_id, [url] * 8)
    test = counting(url)
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        ids += pool.map(lambda _: test.decide(None).id[0], range(40))
    (child := FORK.Process(target=test.decide, args=[None])).start()
    ids.append(test.decide(None).id[0])
    child.join()
    assert (child.exitcode, len(set(ids))) == (0, 49)
    assert sql(url, "SELECT count(*) FROM sknbandit_decision") == [(50,)]


def test_a_locked_database_is_named_and_nothing_is_stored(url):
    is_sqlite = url.startswith("sqlite")
    test = counting(
        url + ("?timeout=0.05" if is_sqlite else "&options=-clock_timeout%3D50")
    )
    ids = test.decide(None, now=0).id
    with sa.create_engine(url, poolclass=sa.NullPool).connect() as other:
        tables = "sknbandit_decision, sknbandit_reward"
        other.exec_driver_sql("BEGIN IMMEDIATE" if is_sqlite else f"LOCK {tables}")
        for call in lambda: test.decide(None), lambda: test.reward(ids, 1), test.learn:
            with pytest.raises(OSError, match=r"The database .* failed: .*lock"):
                call()
    assert test.learn() == 1
    assert test.log()[1]["reward"].tolist() == [0]


def test_a_full_disk_is_named_and_nothing_is_stored(tmp_path):
    test = counting(f"sqlite:///{tmp_path}/full.db")
    test.decide([[1.0]], now=0)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, limits[1]))
    try:
        with pytest.raises(OSError, match=r"failed: .*disk"):
            test.decide(np.ones((20_000, 1)), now=0)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert test.learn() == 1


def test_it_goes_on_after_the_server_drops_its_connections(url):
    test = counting(url)
    test.decide(None, now=0)
    if url.startswith("postgresql"):
        others = "datname = current_database() AND pid <> pg_backend_pid()"
        sql(
            url,
            f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {others}",
        )
    assert test.learn() == 1


@pytest.mark.parametrize(
    "address",
    [
        "postgresql://me:{secret}@/none?host={folder}",
        "postgres://me@/none?host={folder}&password={secret}",
        "postgresql://me:a@{secret}@/none?host={folder}",
        "postgresql:/me:{secret}@/none",
        "postgresql://me:{secret}/none",
        "oracle://me:{secret}@/none",
    ],
)
def test_no_error_shows_a_password(address, tmp_path):
    secret = "hunter" + "2"
    with pytest.raises(
        (OSError, ValueError), match=r"connection|url must be"
    ) as caught:
        counting(address.format(secret=secret, folder=tmp_path))
    assert secret not in "".join(traceback.format_exception(caught.value))


def test_the_repr_shows_no_password(url):
    if url.startswith("postgresql"):
        url = url.replace("postgres@", "postgres:hunter2@") + "&password=hunter2"
    assert repr(test := counting(url)).startswith("Experiment('test', url=")
    assert "hunter2" not in repr(test)


def test_a_newer_schema_is_refused(url):
    counting(url)
    sql(url, "UPDATE sknbandit_meta SET schema_version = 3")
    with pytest.raises(ValueError, match=r"version 3 of the schema.*Upgrade"):
        counting(url)


def test_a_missing_folder_or_another_file_is_named(tmp_path):
    (tmp_path / "notes.db").write_text("These are my notes. " * 100)
    for name, message in ("no/x.db", "unable to open"), ("notes.db", "not a database"):
        with pytest.raises(OSError, match=f"{name} failed: .*{message}"):
            counting(f"sqlite:///{tmp_path}/{name}")


def test_opening_creates_nothing(url, tmp_path):
    with pytest.raises(ValueError, match="There is no experiment 'test'"):
        Experiment("test", url=url)
    assert not list(tmp_path.iterdir())
    assert not sa.inspect(
        sa.create_engine(url, poolclass=sa.NullPool)
    ).get_table_names()


def test_a_backup_is_whole_while_a_writer_goes_on(tmp_path):
    test, done = counting(f"sqlite:///{tmp_path}/live.db"), threading.Event()
    test.decide(None, n_rounds=5000, now=0)

    def decide():
        while not done.is_set():
            test.decide(None, n_rounds=10, now=0)

    (writer := threading.Thread(target=decide)).start()
    try:
        for _ in range(2):
            test.backup(tmp_path / "copy.db")
    finally:
        done.set()
        writer.join()
    count = Experiment("test", url=f"sqlite:///{tmp_path}/copy.db").learn()
    assert count >= 5000
    assert count % 10 == 0
    with pytest.raises(ValueError, match="in use"):
        test.backup(tmp_path / "live.db")


def n_in_a_copy_of(path):
    shutil.copy(path, copy := path.with_name(f"{time.time_ns()}.db"))
    return sql(f"sqlite:///{copy}", "SELECT count(*) FROM sknbandit_decision")[0][0]


@pytest.mark.slow
def test_learn_and_a_clean_exit_leave_everything_in_the_file_itself(tmp_path):
    test = counting(url := f"sqlite:///{tmp_path}/live.db")
    test.decide(None, n_rounds=50, now=0)
    test.learn(now=0)
    assert n_in_a_copy_of(tmp_path / "live.db") == 50
    code = f"import sknbandit; test = sknbandit.Experiment('test', url={url!r});"
    subprocess.run([sys.executable, "-c", code + "test.decide(None)"], check=True)
    assert n_in_a_copy_of(tmp_path / "live.db") == 51


@pytest.fixture
def postgresql(url):
    if url.startswith("sqlite"):
        pytest.skip("This is about PostgreSQL.")
    return url


class Heavy(RegressorMixin, BaseEstimator):
    def __init__(self, size=0):
        self.size = size

    def fit(self, X, y):
        self.ballast_ = np.zeros(self.size, np.uint8)
        return self

    def predict(self, X):
        return np.full(len(X), len(self.ballast_))


@pytest.mark.slow
def test_a_model_of_540_megabytes_is_read_back(postgresql):
    bandit = ArmBandit(Policy(Heavy(540_000_000)), arms=["a"])
    test = Experiment("test", bandit, url=postgresql, window=1)
    test.reward(test.decide([[0], [1]], now=0).id, [0, 1], now=0)
    test.learn(now=1)
    opened = Experiment("test", url=postgresql, trusted=[Heavy])
    assert opened.bandit.predict_rewards([[0]]) == 540_000_000


@contextlib.contextmanager
def frozen(pids):
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        for pid in pids:
            os.kill(pid, signal.SIGCONT)


@pytest.mark.slow
def test_a_frozen_backend_is_given_up_on(postgresql):
    test = counting(postgresql + "&connect_timeout=2")
    test.decide(None)
    others = "datname = current_database() AND pid <> pg_backend_pid()"
    query = f"SELECT pid FROM pg_stat_activity WHERE {others}"
    with frozen([pid for (pid,) in sql(postgresql, query)]):
        test.decide(None)  # on a new connection, since the old one fails its ping

    with contextlib.ExitStack() as stack:

        def freeze(connection, cursor, statement, *_):
            if statement.startswith("INSERT"):
                stack.enter_context(frozen([cursor.connection.info.backend_pid]))

        sa.event.listen(sa.Engine, "before_cursor_execute", freeze)
        stack.callback(sa.event.remove, sa.Engine, "before_cursor_execute", freeze)
        with pytest.raises(OSError, match="no answer for 3 seconds"):
            test.decide(None)
    assert len(test.decide(None).id) == 1


@pytest.mark.slow
@pytest.mark.parametrize("table", ["sknbandit_meta", "sknbandit_experiment"])
def test_a_frozen_client_does_not_hold_up_the_others(postgresql, table):
    url = postgresql + "&connect_timeout=2"
    counting(url)

    def freeze_after_update():
        @sa.event.listens_for(sa.Engine, "after_cursor_execute")
        def freeze(connection, cursor, statement, *_):
            if statement.startswith(f"UPDATE {table}"):
                os.kill(os.getpid(), signal.SIGSTOP)

        counting(url).decide(None)

    (child := FORK.Process(target=freeze_after_update)).start()
    try:
        os.waitpid(child.pid, os.WUNTRACED)
        other = Experiment("other", ArmBandit(LinUCB(), arms=["a"]), url=url)
        assert len(other.decide(None).id) == 1
        assert len(counting(postgresql).decide(None).id) == 1
    finally:
        child.kill()
        child.join()


@pytest.mark.slow
def test_it_works_behind_pgbouncer(postgresql):
    server = sa.make_url(postgresql)
    if not (program := shutil.which("pgbouncer", path=f"{os.defpath}:/usr/sbin")):
        pytest.skip("PgBouncer is not installed.")
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        Path(folder, "pooler.ini").write_text(
            f"[databases]\n* = host={server.query['host']} user=postgres\n"
            f"[pgbouncer]\nunix_socket_dir = {folder}\nauth_type = any\n"
            "pool_mode = transaction\nserver_reset_query_always = 1\n"
        )
        as_user = ["-u", "nobody"] if os.getuid() == 0 else []
        pooler = subprocess.Popen([program, "-q", *as_user, f"{folder}/pooler.ini"])
        try:
            while not Path(folder, ".s.PGSQL.6432").exists():
                assert pooler.poll() is None
                time.sleep(0.05)
            test = counting(server.set(query={"host": folder, "port": "6432"}))
            for now in range(12):
                test.reward(test.decide(None, n_rounds=3, now=now).id, 1, now=now)
            assert test.learn(now=99) == 36
            assert test.log(now=99)[1]["reward"].all()
        finally:
            pooler.terminate()
            pooler.wait()
