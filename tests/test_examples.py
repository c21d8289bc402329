"""The examples that the gallery does not run."""

import os
import runpy
import sys
import time

import numpy as np
import pandas as pd
import pytest
import sqlalchemy as sa
from pages import ROOT

from sknbandit import Experiment
from sknbandit.__main__ import main

pytestmark = pytest.mark.slow


@pytest.fixture
def create_app(url, monkeypatch):
    quick = "?timeout=0.2" if url.startswith("sqlite") else "&connect_timeout=2"
    monkeypatch.setenv("SKNBANDIT_URL", url + quick)
    monkeypatch.setenv("SECRET_KEY", "a secret for the tests")
    monkeypatch.setenv("REWARD_WINDOW", "3s")
    np.random.seed(0)  # noqa: NPY002, from which a model with no seed takes its own
    return runpy.run_path(ROOT / "examples" / "serve.py")["create_app"]


def test_the_web_server_decides_hears_learns_and_reports(create_app, capsys):
    first, second = create_app().test_client(), create_app().test_client()
    for user in range(60):
        request = {"user": user, "age": 20 + user} | ({"country": "CH"} if user else {})
        shown = first.post("/decide", json=request).json
        again = second.post("/decide", json=request).json
        assert again["banner"] == shown["banner"]
        if shown["banner"] == "discount":
            assert second.post(f"/click/{shown['id']}").status_code == 204
    assert Experiment("banners", url=os.environ["SKNBANDIT_URL"]).status().open > 0

    time.sleep(3)
    assert main(["learn", "banners"]) == 0
    assert capsys.readouterr().out == "Learned 120 decisions.\n"
    assert "120 rounds" in first.get("/report").text
    requests = [{"user": user, "age": 30, "country": "CH"} for user in range(100, 140)]
    banners = [first.post("/decide", json=r).json["banner"] for r in requests]
    assert banners.count("discount") > 24


def test_the_web_server_answers_bad_requests_in_json(create_app, url):
    client = create_app().test_client()
    token = client.post("/decide", json={"user": 1, "age": 30}).json["id"]
    bodies = {
        '{"age": 3}': "field 'user'",
        "[]": "JSON object",
        "null": "JSON object",
        '{"user": ': "JSON object",
        '{"user": null}': "missing value",
        '{"user": [1]}': "one label",
        '{"user": 1, "age": "old"}': "held numbers",
        '{"user": 1, "age": [1, 2]}': "holds a list",
        '{"user": 1, "age": 1e308}': "too large",
    }
    for body, reason in bodies.items():
        answer = client.post("/decide", data=body, content_type="application/json")
        assert (answer.status_code, reason in answer.json["error"]) == (400, True), body
    for guess in ("1", "2", f"Mg.{token.partition('.')[2]}"):
        answer = client.post(f"/click/{guess}")
        assert (answer.status_code, "not one" in answer.json["error"]) == (400, True)
    with sa.create_engine(url, poolclass=sa.NullPool).connect() as other:
        is_sqlite = url.startswith("sqlite")
        other.exec_driver_sql(
            "BEGIN IMMEDIATE" if is_sqlite else "LOCK sknbandit_decision"
        )
        answer = client.post("/decide", json={"user": 1})
    assert (answer.status_code, "Try again" in answer.json["error"]) == (503, True)


def test_the_email_example_writes_to_those_who_respond(tmp_path, monkeypatch, rng):
    n, arms = 6000, ["Mens E-Mail", "Womens E-Mail", "No E-Mail"]
    table = pd.DataFrame(
        rng.random((n, 5)) < 0.25,
        columns=["recency", "history", "mens", "womens", "newbie"],
    ).assign(zip_code="Urban", channel="Web", segment=rng.choice(arms, n))
    responds = table["mens"] & (table["segment"] == arms[0])
    table["visit"] = rng.random(n) < np.where(responds, 0.7, 0.1)
    table.to_csv(tmp_path / "emails.csv")
    monkeypatch.setattr(sys, "argv", ["hillstrom.py", str(tmp_path / "emails.csv")])
    names = runpy.run_path(ROOT / "examples" / "hillstrom.py")
    assert np.mean(names["plan"].actions != "No E-Mail") <= 0.3
    assert names["lift"].interval[0] > 0
