"""Releases keep the public names for good, so each is deliberate and documented."""

import configparser
import inspect
import re

import pytest
from numpydoc.docscrape import NumpyDocString
from numpydoc.validate import validate
from pages import ROOT

import sknbandit

PUBLIC = {
    f"{module.__name__}.{name}": member
    for module in (sknbandit, sknbandit.environments, sknbandit.rules, sknbandit.theory)
    for name in module.__all__
    if callable(member := getattr(module, name))
}
# The methods and properties that are ours, not sklearn's.
MEMBERS = {
    f"{path}.{name}": member
    for path, kind in PUBLIC.items()
    if isinstance(kind, type)
    for name, member in inspect.getmembers(kind)
    if not name.startswith("_")
    and inspect.isroutine(function := getattr(member, "fget", member))
    and getattr(function, "__module__", None)
    and function.__module__.startswith("sknbandit.")
    and not name.endswith("_request")
}
# Users read these, and do not build them: they have attributes, not parameters.
RESULTS = (
    sknbandit.Report,
    sknbandit.Decisions,
    sknbandit.OffPolicyEstimate,
    sknbandit.ReplayResult,
    sknbandit.SimulationResult,
)


def described(path, member):
    if isinstance(member, property) or member is sknbandit.BanditWarning:
        return path
    signature = inspect.signature(member)
    bare = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    return f"{path}{inspect.Signature([p for p in bare if p.name != 'self'])}"


def test_the_signatures_are_those_that_were_promised():
    """Lines may be added, and a line may gain keyword arguments with defaults."""
    promised = (ROOT / "tests" / "public_api.txt").read_text().splitlines()
    assert [described(*item) for item in sorted((PUBLIC | MEMBERS).items())] == promised


@pytest.mark.parametrize("path", PUBLIC)
def test_the_source_can_be_read(path):
    member = PUBLIC[path]
    assert member.__name__ in inspect.getsource(member)
    if hasattr(member, "select") and member is not sknbandit.Pipeline:
        assert "def __init__" in inspect.getsource(member)


def test_the_api_page_lists_the_public_names():
    listed = re.findall(r"^   (\w+)$", (ROOT / "doc" / "api.rst").read_text(), re.M)
    assert sorted(listed) == sorted(path.rpartition(".")[2] for path in PUBLIC)


@pytest.mark.parametrize("path", PUBLIC)
def test_has_an_example_that_runs(path):
    example = "\n".join(NumpyDocString(inspect.getdoc(PUBLIC[path]))["Examples"])
    assert ">>>" in example
    assert "SKIP" not in example


@pytest.mark.parametrize("path", PUBLIC | MEMBERS)
def test_the_docstring_describes_the_signature(path):
    # A docstring, in known sections; each parameter with a type and a description.
    wanted = {"GL06", "GL07", "GL08", "PR02", "PR03", "PR04", "PR07"}
    member = (PUBLIC | MEMBERS)[path]
    if not (hasattr(member, "_fields") or member in RESULTS):
        wanted |= {"PR01", "RT01"}
    if isinstance(member, property):
        wanted = {"GL08"}
    assert [error for error in validate(path)["errors"] if error[0] in wanted] == []


def test_the_oldest_versions_that_are_tested_are_the_floors():
    config = configparser.ConfigParser()
    config.read(ROOT / "setup.cfg")
    floors = re.findall(r"([\w-]+)>=([\d.]+)", config["options"]["install_requires"])
    text = (ROOT / "constraints-oldest.txt").read_text()
    pins = dict(re.findall(r"([\w-]+)==([\d.]+)", text))
    others = {
        name for name, low in floors if not f"{pins[name]}.".startswith(f"{low}.")
    }
    assert others == {"torch"}
