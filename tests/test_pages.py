import re
import runpy

import numpy as np
import pytest
from pages import ROOT, code_of

README, PAGES = ROOT / "README.md", sorted(ROOT.glob("doc/*.md"))


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a page's code as a user's script, and return its names."""
    monkeypatch.chdir(tmp_path)
    np.random.seed(0)  # noqa: NPY002, from which models with no seed take theirs

    def run(page):
        (script := tmp_path / "page.py").write_text(code_of(page), encoding="utf-8")
        return runpy.run_path(str(script), run_name="__main__")

    return run


@pytest.mark.slow
@pytest.mark.parametrize("page", list(filter(code_of, PAGES)), ids=lambda p: p.name)
def test_the_manuals_code_runs(page, run):
    run(page)


@pytest.mark.parametrize("page", [README, *PAGES], ids=lambda p: p.name)
def test_no_code_is_in_a_block_that_is_not_run(page):
    fences = re.findall(r"^ *```(.*)", page.read_text(encoding="utf-8"), flags=re.M)
    assert set(fences[::2]) <= {"python", "sh", "{toctree}"}


def test_the_readmes_uses_work(run):
    names = run(README)
    X, spend, customers = names["X"], names["spend"], names["customers"]
    best = names["spring"].bandit.predict(customers)
    assert (best == names["favourite"]).mean() > 0.85
    assert names["report"].lift.interval[0] > 0
    assert names["policy"].score(X, names["rewards"]) > 0.8
    assert names["search"].best_score_ > 0.8
    assert names["model"].score(customers[400:], spend[400:]) > 0.9


def test_the_readme_links_to_every_page_and_to_nothing_missing():
    text = README.read_text(encoding="utf-8")
    targets = {ROOT / link for link in re.findall(r"\]\((?!http)([^)#]+)", text)}
    assert all(target.exists() for target in targets)
    contents = {"index.md"}
    assert {page.name for page in set(PAGES) - targets} == contents
