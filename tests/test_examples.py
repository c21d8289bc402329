"""The examples that the gallery does not run."""

import runpy
import sys
import time

import numpy as np
import pandas as pd
import pytest
from pages import ROOT

pytestmark = pytest.mark.slow


def test_the_web_server_decides_hears_learns_and_reports(url, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", url)
    np.random.seed(0)  # noqa: NPY002, from which a model with no seed takes its own
    create_app = runpy.run_path(ROOT / "examples" / "serve.py")["create_app"]
    first, second = create_app().test_client(), create_app().test_client()
    for user in range(60):
        request = {"user": user, "age": 20 + user} | ({"country": "CH"} if user else {})
        shown = first.post("/decide", json=request).json
        assert second.post("/decide", json=request).json["banner"] == shown["banner"]
        if shown["banner"] == "discount":
            assert second.post(f"/click/{shown['id']}").status_code == 204
    assert "are not those of" in first.post("/click/99999").json["error"]
    assert first.post("/decide", json={"user": 1, "age": "old"}).status_code == 400

    later = time.time_ns() + 3601 * 10**9
    monkeypatch.setattr(time, "time_ns", lambda: later)
    cron = create_app().test_cli_runner()
    assert cron.invoke(args=["learn"]).output == "Learned 120 decisions.\n"
    assert "120 rounds" in first.get("/report").text
    requests = [{"user": user, "age": 30, "country": "CH"} for user in range(100, 140)]
    banners = [first.post("/decide", json=r).json["banner"] for r in requests]
    assert banners.count("discount") > 24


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
