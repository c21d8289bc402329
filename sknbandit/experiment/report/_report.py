"""The answers to an owner's questions, as numbers and as text."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..._utils.typing import Array
from ...evaluation import OffPolicyEstimate
from ._html import fragment, page
from ._text import Story, as_text


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Report:
    """What `Experiment.report` returns. Print it, or show it in a notebook.

    Its intervals hold at all times at once, so it may be read as often as one likes,
    and acted on at any moment.

    Attributes
    ----------
    lift : OffPolicyEstimate
        How much more a round of the bandit has earned than one of the control or, if
        there is none, of a uniform choice.
    arms : structured ndarray
        For each `arm`: its `rounds` and their `share`; the mean `reward` that it would
        have earned in all rounds in which it was available, between `low` and `high`;
        and its chance of being the `best` single arm. ``pandas.DataFrame`` takes it.
    winner : label or None
        The arm that is shown to beat every other on offer, if all got the same.
    advice : str
        What to do about the winner, or what would bring one sooner.
    problems : list of str
        What may be wrong with the data.

    Examples
    --------
    >>> from sknbandit import ArmBandit, Experiment
    >>> bandit = ArmBandit(arms=["old", "new"], random_state=0)
    >>> pages = Experiment("pages", bandit, url="sqlite://", control="old")
    >>> shown = pages.decide(None, n_rounds=1000, now="2030-01-01")
    >>> pages.reward(shown.id[shown.action == "new"][::4], 1, now="2030-01-01")
    >>> report = pages.report(now="2030-01-02")
    >>> report.winner, report.lift.interval[0] > 0, report.problems
    ('new', True, [])
    """

    lift: OffPolicyEstimate
    arms: Array
    winner: Any
    advice: str
    problems: list[str]
    _story: Story

    def __repr__(self) -> str:
        return as_text(self._story)

    def _repr_html_(self) -> str:
        return fragment(self._story)

    def to_html(self, path: str | os.PathLike[str] | None = None) -> str:
        """Return a page that needs no other file, and no knowledge of statistics.

        Parameters
        ----------
        path : str or path-like, default=None
            A file to write it to as well.

        Returns
        -------
        html : str
            The page.
        """
        html = page(self._story)
        if path is not None:
            Path(path).write_text(html, encoding="utf-8")
        return html
