import os
import re
import runpy
import shlex
import subprocess
import sys

import numpy as np
import pytest
from pages import ROOT, blocks_of, calls_sknbandit, code_of, commands_of, session_of

README, PAGES = ROOT / "README.md", sorted(ROOT.glob("doc/*.md"))
# The README's Python has a test of its own, so it is here only for shell commands.
RUNNABLE = [*filter(session_of, PAGES)]
RUNNABLE += [README] * (session_of(README) != code_of(README))

# The command may not be on the PATH, and `python` there may be another one.
FUNCTIONS = f"""
python() {{ {shlex.quote(sys.executable)} "$@"; }}
sknbandit() {{ python -m sknbandit "$@"; }}
"""


def shell(commands):
    """Run commands in one shell. Each must succeed, and print no warning."""
    # `set -e` would overlook a failure on the left of `&&`.
    script = FUNCTIONS + "".join(f"{{ {line}\n}} || exit\n" for line in commands)
    env = {k: v for k, v in os.environ.items() if k != "SKNBANDIT_URL"}
    done = subprocess.run(["sh", "-c", script], env=env, capture_output=True, text=True)
    print(done.stdout)
    assert (done.returncode, done.stderr) == (0, ""), commands


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a page's code as a user's script, and return its names."""
    monkeypatch.chdir(tmp_path)
    np.random.seed(0)  # noqa: NPY002, from which models with no seed take theirs

    def run(page, program_of=code_of):
        (script := tmp_path / "page.py").write_text(program_of(page), encoding="utf-8")
        return runpy.run_path(str(script), {"shell": shell}, run_name="__main__")

    return run


@pytest.mark.slow
@pytest.mark.parametrize("page", RUNNABLE, ids=lambda p: p.name)
def test_the_manuals_code_runs(page, run):
    run(page, session_of)


@pytest.mark.parametrize("command", ["false", "false && true", "echo warning >&2"])
def test_a_shell_command_that_fails_is_noticed(command):
    with pytest.raises(AssertionError):
        shell([command, "true"])


@pytest.mark.parametrize("page", [README, *PAGES], ids=lambda p: p.name)
def test_no_code_is_in_a_block_that_is_not_run(page):
    fences = re.findall(r"^ *```(.*)", page.read_text(encoding="utf-8"), flags=re.M)
    # An indented block is not among these.
    languages = [language for language, _ in blocks_of(page)]
    assert [fence for fence in fences[::2] if fence != "{toctree}"] == languages


def is_for_installing(command):
    """Tell whether `.ci/run` has this command, or it is one of pip's installs.

    `check_install.py` stands in for those, with its own sources and package index.
    """
    ci = (ROOT / ".ci/run").read_text(encoding="utf-8")
    targets = re.findall(r"\bmake [\w-]+$", ci, flags=re.M)
    return command in targets or bool(re.fullmatch(r"pip install [^;&|]+", command))


@pytest.mark.parametrize("page", [README, *PAGES], ids=lambda p: p.name)
def test_no_shell_command_is_left_out(page):
    left = [
        command
        for language, text in blocks_of(page)
        if language == "sh" and not calls_sknbandit(text)
        for command in commands_of(text)
    ]
    if page.name in ("README.md", "getting_started.md"):
        left = [command for command in left if not is_for_installing(command)]
    assert not left


def test_the_readmes_uses_work(run):
    names = run(README)
    flats, rent, customers = names["flats"], names["rent"], names["customers"]
    best = names["spring"].bandit.predict(customers)
    assert (best == names["favourite"]).mean() > 0.85
    assert names["report"].lift.interval[0] > 0
    assert names["policy"].score(flats, rent) > 0.8
    assert names["search"].best_score_ > 0.8
    assert names["model"].score(flats[400:], rent[400:]) > 0.9


def test_the_readme_links_to_every_page_and_to_nothing_missing():
    text = README.read_text(encoding="utf-8")
    targets = {ROOT / link for link in re.findall(r"\]\((?!http)([^)#]+)", text)}
    assert all(target.exists() for target in targets)
    contents = {"index.md"}
    assert {page.name for page in set(PAGES) - targets} == contents
