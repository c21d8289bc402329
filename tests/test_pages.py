import re

import pytest
from pages import ROOT, code_of

README, PAGES = ROOT / "README.md", sorted(ROOT.glob("doc/*.md"))


@pytest.mark.parametrize("page", list(filter(code_of, PAGES)), ids=lambda p: p.name)
def test_the_manuals_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(compile(code_of(page), page.name, "exec"), {"__name__": "__main__"})


def test_the_readmes_three_uses_work():
    names = {}
    exec(code_of(README), names)
    X, y = names["X"], names["y"]
    assert names["policy"].score(X, names["rewards"]) > 0.8
    assert names["search"].best_score_ > 0.8
    assert names["model"].score(X[400:], y[400:]) > 0.7


def test_the_readme_links_to_every_page_and_to_nothing_missing():
    text = README.read_text(encoding="utf-8")
    targets = {ROOT / link for link in re.findall(r"\]\((?!http)([^)#]+)", text)}
    assert all(target.exists() for target in targets)
    assert {page.name for page in set(PAGES) - targets} == {"index.md", "guide.md"}
