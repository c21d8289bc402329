"""Names appear in the pictures as they were typed."""

import io
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest

from sknbandit import (
    ArmBandit,
    ArmEffectsDisplay,
    CandidatesDisplay,
    InformationGainDisplay,
    LinUCB,
    OffPolicyDisplay,
    RegretDisplay,
    make_log,
)

NAMES = ["Save $5 (10%) on $50", "$5 off $50", "_control", r"a\$b^2", "$1"]
RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(400, 5)), columns=NAMES)
LOG = make_log(RNG.choice(NAMES, 400), RNG.random(400), np.full(400, 0.2))


def drawn(display):
    """The plain texts of the picture; mathematics would come letter by letter."""
    picture = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        display.figure_.savefig(picture, format="svg")
    texts = ElementTree.fromstring(picture.getvalue()).findall(".//{*}text")
    return [text.text for text in texts]


def effects(feature=0):
    return ArmEffectsDisplay.from_estimator(ArmBandit(LinUCB()).fit(X, LOG), X, feature)


DISPLAYS = {
    "arms": effects,
    "categories": lambda: ArmEffectsDisplay(NAMES, np.eye(5, 1), None, arms=[0]).plot(),
    "candidates": lambda: CandidatesDisplay.from_estimator(
        ArmBandit(LinUCB()).fit(X, LOG), X[:1]
    ),
    "regret": lambda: RegretDisplay({name: [0, 1] for name in NAMES}).plot(),
    "gain": lambda: InformationGainDisplay({name: [0, 1] for name in NAMES}).plot(),
    "estimates": lambda: OffPolicyDisplay.from_estimators(
        {name: ArmBandit(LinUCB(), arms=NAMES) for name in NAMES}, X, LOG
    ),
}


@pytest.mark.parametrize("parse_math", [True, False])
@pytest.mark.parametrize("kind", DISPLAYS)
def test_every_name_is_drawn_as_typed(kind, parse_math):
    with matplotlib.rc_context({"text.parse_math": parse_math}):
        assert set(NAMES) <= set(drawn(DISPLAYS[kind]()))


@pytest.mark.parametrize("column", NAMES)
def test_a_column_labels_its_axis_as_typed(column):
    assert drawn(effects(column)).count(column) == 2  # it is an arm too


def test_names_outlast_another_display_and_the_users_own_legend():
    display = RegretDisplay({name: [0, 1] for name in NAMES}).plot()
    RegretDisplay({"other": [0, 2]}).plot(display.ax_)
    assert {*NAMES, "other"} <= set(drawn(display))
    display.ax_.legend(loc="lower right")
    assert {*NAMES, "other"} <= {text.lstrip("\u200b") for text in drawn(display)}


@pytest.mark.parametrize("values", [list("ab"), list(range(6))])
def test_thirty_arms_look_different_unless_a_style_is_given(values):
    display = ArmEffectsDisplay(values, np.eye(len(values), 30), None, arms=range(30))
    lines = display.plot().lines_
    assert len({(k.get_color(), k.get_ls(), k.get_marker()) for k in lines}) == 30
    assert {line.get_ls() for line in display.plot(ls=":").lines_} == {":"}
