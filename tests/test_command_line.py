"""The command sknbandit."""

import csv
import json
import subprocess
import sys

import pandas as pd
import pytest

from sknbandit import ArmBandit, Experiment, LinUCB
from sknbandit.__main__ import main

COMMANDS = (
    "list status daily learn reward report export exclude restore history forget backup"
)
FORMULAS = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1", 'say "a, b"\n', "plain é"]


@pytest.fixture
def test(url, monkeypatch):
    monkeypatch.setenv("SKNBANDIT_URL", url)
    bandit = ArmBandit(LinUCB(), arms=[1, 2], random_state=0)
    test = Experiment("offers", bandit, url=url, window="1h")
    for day in ("2020-03-01", "2020-03-02"):
        sent = test.decide(None, keys=range(100), now=day)
        test.reward(sent.id, sent.action == 2, now=day)
    return test


@pytest.fixture
def run(capsys):
    def run(line, *more, code=0):
        assert main([*line.split(), *map(str, more)]) == code
        return "".join(capsys.readouterr())

    return run


def test_status_learn_and_report(test, run, tmp_path):
    assert run("list") == "offers\n"
    assert "Problem: The bandit has stopped learning" in run("status offers", code=1)
    assert run("learn offers --now 2020-03-02") == "Learned 100 decisions.\n"
    assert run("learn offers") == "Learned 100 decisions.\n"
    assert run("status offers").endswith("No problems.\n")
    status = json.loads(run("status offers --json"))
    assert status["closed"] == 200
    assert status["last_decision"] == "2020-03-02T00:00:00+00:00"
    report = test.report(now="2020-03-04")
    assert run("report offers --now 2020-03-04") == f"{report}\n"
    run("report offers --now 2020-03-04 --html", page := tmp_path / "page.html")
    assert page.read_text(encoding="utf-8") == report.to_html()


def test_exclude_restore_and_forget(test, run):
    count = (test.export(end="2020-03-02")["action"] == 1).sum()
    assert run("exclude offers --end 2020-03-02 --arms 1 --reason x").startswith(
        f"Exclusion 1 leaves out {count} more decisions.\n"
    )
    assert set(test.log()[1]["action"][:20]) == {2}
    assert '"arms": [1], "reason": "x"' in run("history offers")
    run("restore offers 1")
    assert len(test.log()[1]) == 200
    assert run("forget offers --keys 0 1") == "Erased 4 decisions.\n"
    assert run("forget offers --before 2020-03-02") == "Erased 98 decisions.\n"
    assert "Say what to forget" in run("forget offers", code=2)
    assert "Unknown arm '3'" in run("exclude offers --arms 3", code=2)


def test_an_exclusion_says_what_it_matches(test, run):
    test.learn()
    assert "out 0 more decisions, and all later" in run("exclude offers --keys nobody")
    run("status offers")
    assert "out 100 more" in run("exclude offers --start 2020-03-02")
    assert "Exclusion 2 has no end" in run("status offers", code=1)
    run("restore offers 2")
    assert "has been restored" in run("restore offers 2", code=2)
    run("status offers")


def test_a_bad_day_is_found_and_corrected(test, run, tmp_path):
    right = test.export(start="2020-03-02")[["id", "reward"]]
    test.reward(right["id"], 2 * right["reward"], now="2020-03-02")
    test.learn()
    header, first, second = (line.split() for line in run("daily offers").splitlines())
    assert first[header.index("max_reward")] == "1"
    assert second[:2] == ["2020-03-02", "100"]
    assert second[header.index("max_reward")] == "2"
    right.to_csv(path := tmp_path / "right.csv", index=False)
    n_clicks = int(right["reward"].sum())
    assert run("reward offers", path).startswith(f"Changed {n_clicks} of 100 decisions")
    assert run("learn offers") == "Repaired the model.\nLearned 0 decisions.\n"
    assert test.bandit.predict_rewards(None)[0] == pytest.approx([0, 1], abs=0.02)


def test_rewards_in_a_file_keep_their_events_and_times(test, run, tmp_path):
    (path := tmp_path / "orders.csv").write_text(
        "id,reward,event_id,now\n"
        f"{(id_ := test.export()['id'][0])},5,007,2020-03-01 00:10\n"
        f"{id_},3,NA,2020-03-01T00:20\n"
        f"{id_},9,late,2020-03-01 02:00\n"
    )
    run("reward offers --metric sales", path)
    test.reward(id_, 6, metric="sales", event_ids="007")
    assert test.export()["sales"].sum() == 9
    run("export offers", path)
    assert "must have the columns id and reward" in run("reward offers", path, code=2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,reward\n1,7\n2,\n", "Line 3 of"),
        ("id,reward\n6,1,200\n7,2,500\n", "Line 2 of"),
        ("id,reward,event_id\n1,7,\n", "a value for each"),
        ("id, reward, now\n1,7,3/1/2020\n", "has a bad now"),
        ("id,reward\n1,7\n2,seven\n", "has a bad reward"),
        ("id,reward,reward\n1,7,8\n", "must have the columns"),
        ("", "must have the columns"),
    ],
)
def test_a_bad_file_of_rewards_stores_none(text, message, test, run, tmp_path):
    (path := tmp_path / "rewards.csv").write_text(text)
    assert message in run("reward offers", path, code=2)
    assert test.export()["reward"].max() == 1


def test_rewards_that_change_nothing_are_counted(test, run, tmp_path):
    sent = test.decide(None, n_rounds=2, now="2020-03-03")
    assert test.reward(sent.id[0], 1, now="2020-03-03 00:30") == 1
    assert test.reward(sent.id[0], 2, now="2020-03-03 00:10") == 0
    (path := tmp_path / "late.csv").write_text(f"id,reward\n{sent.id[1]},1\n")
    assert run("reward offers", path).startswith("Changed 0 of 1 decision.\nThe others")


def test_backup(test, run, url, tmp_path):
    if not url.startswith("sqlite"):
        assert "pg_dump" in run("backup", tmp_path / "copy.db", code=2)
        return
    run("backup", tmp_path / "copy.db")
    assert run(f"--url sqlite:///{tmp_path}/copy.db learn offers").startswith(
        "Learned 200"
    )


def test_text_stays_text_in_an_export(run, tmp_path):
    url = f"sqlite:///{tmp_path}/db"
    test = Experiment("t", ArmBandit(arms=["=cmd|a"]), url=url)
    test.decide({"=note": FORMULAS, "n": [-1.5] * 8}, keys=FORMULAS)
    test.decide({"=note": 7}, keys=["k"])
    run(f"export t --url {url}", tmp_path / "out.csv")
    with open(tmp_path / "out.csv", newline="", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))[:8]
    expected = [f"'{text}" for text in FORMULAS[:6]] + FORMULAS[6:]
    assert [row["'=note"] for row in rows] == [row["key"] for row in rows] == expected
    assert (rows[0]["action"], rows[0]["n"]) == ("'=cmd|a", "-1.5")
    run(f"export t --url {url}", tmp_path / "out.parquet")
    assert pd.read_parquet(tmp_path / "out.parquet")["=note"].tolist() == [
        *FORMULAS,
        "7",
    ]
    assert "must end in .csv" in run(f"export t out.xlsx --url {url}", code=2)


@pytest.mark.parametrize(
    "line", ["list", "learn banners", "status x", "backup copy.db"]
)
def test_in_another_folder_it_fails_and_creates_nothing(
    line, run, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SKNBANDIT_URL", raising=False)
    message = run(line, code=2)
    assert message.startswith("sknbandit: error: There is no experiment")
    assert str(tmp_path) in message
    assert not list(tmp_path.iterdir())


def test_a_large_integer_beside_a_gap_is_exported_whole(run, tmp_path):
    test = Experiment(
        "t", ArmBandit(arms=["a"]), url=(url := f"sqlite:///{tmp_path}/db")
    )
    test.decide({"account": [2**60 + 1, None]})
    run(f"export t --url {url}", tmp_path / "out.csv")
    assert str(2**60 + 1) in (tmp_path / "out.csv").read_text(encoding="utf-8")


@pytest.mark.parametrize("command", COMMANDS.split())
def test_each_command_has_help(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    assert f"usage: sknbandit {command}" in capsys.readouterr().out


def test_progress_is_shown_on_a_terminal(test, run, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True, raising=False)
    assert "Learning: 200 decisions" in run("learn offers")
    assert "Repairing: 100%" in run("forget offers --keys 0")


@pytest.mark.slow
def test_it_runs_as_a_module(test):
    command = [sys.executable, "-m", "sknbandit", "status", "offers"]
    assert subprocess.run(command, capture_output=True, check=False).returncode == 1
