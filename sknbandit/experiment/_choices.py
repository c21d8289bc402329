"""The choices for one request, with the hold-out, as rows of the record."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._utils.typing import Array, Data
from ..data import take_rows
from ..data._keys import Keys
from ..estimators import ArmBandit
from ..limits import Bounds, Limits
from ._settings import Settings


@dataclass(frozen=True, eq=False)
class Decisions:
    """What `Experiment.decide` returns: an entry for each round.

    With `top_k`, the first three have a last axis for the slots.

    Attributes
    ----------
    id : ndarray of int
        What `Experiment.reward` takes. No two in one database are the same.
    action : ndarray
        The label of the chosen arm.
    propensity : ndarray
        The probability of that choice, before it was known who is held out.
    held_out : ndarray of bool
        Whether the round is in the hold-out.

    Examples
    --------
    >>> from sknbandit import ArmBandit, Experiment
    >>> test = Experiment("test", ArmBandit(arms=["a", "b"]), url="sqlite://")
    >>> sent = test.decide(None, n_rounds=2)
    >>> sent.id, sent.propensity
    (array([1, 2]), array([0.5, 0.5]))
    """

    id: Array
    action: Array
    propensity: Array
    held_out: Array


class Chosen(NamedTuple):
    """The first three have the shape (n_rounds, n_slots)."""

    arms: Array  # by number
    propensities: Array
    levels: Array | None  # that chose, in a Sup policy
    held_out: Array
    available: list[bytes]  # a bit for each arm that there has been

    def columns(
        self, ids: Array, keys: list[str] | None, contexts: list[Any], time: int
    ) -> dict[str, list[Any]]:
        """Return those of the record, which has a row for each slot."""
        n, k = ids.shape
        by_slot = {"id": ids, "arm": self.arms, "propensity": self.propensities}
        by_slot |= {} if self.levels is None else {"level": self.levels}
        columns = {name: values.ravel().tolist() for name, values in by_slot.items()}
        columns |= {"slot": [*range(k)] * n, "time": [time] * (n * k)}
        by_round: dict[str, list[Any]] = {"key": keys or [None] * n}
        by_round |= {"available": self.available, "held_out": self.held_out.tolist()}
        for name, values in by_round.items():
            columns[name] = [value for value in values for _ in range(k)]
        columns["context"] = [None] * (n * k)
        columns["context"][::k] = contexts
        return columns


class Request(NamedTuple):
    table: Data  # after the transformers
    units: list[str]  # a name for each round, on which its draws depend
    mask: Array | None
    top_k: int | None
    limits: Limits | None
    first_id: int


def choose(bandit: ArmBandit, settings: Settings, request: Request) -> Chosen:
    arms, mask, share = bandit._on_offer(), request.mask, settings.holdout
    n, levels = len(request.units), None
    fixed = np.full(n, -1)  # the control's column, in the hold-out
    if share:
        control = arms.offered.index(settings.control)  # type: ignore[arg-type]
        _check_holdout(mask, control, request.top_k)
        race = Keys.of(request.units, n, {-1: None, -2: None}, settings.seed)
        fixed[race.pick(np.array([[1 - share, share]]), slice(None), 0) == 1] = control
    if request.limits is None:
        numbers, chances, levels = _one_by_one(bandit, request, fixed)
    elif request.top_k is not None:
        raise ValueError("With limits, there can be no top_k.")
    else:
        _, learner, actions = bandit._offer(request.table, mask, 1)
        bounds, seed = (
            Bounds.of(request.limits, arms.on_offer, arms.number, n),
            [settings.seed, request.first_id],
        )
        columns, proba = learner.allocate(actions, bounds, fixed, seed)
        numbers = np.take(arms.offered, columns[:, None])
        chances = np.take_along_axis(proba, columns[:, None], 1)
    offer = np.zeros((1 if mask is None else n, len(arms.labels)), dtype=bool)
    offer[:, arms.offered] = True if mask is None else mask
    offers = [row.tobytes() for row in np.packbits(offer, axis=1)]
    chances = (1 - share) * chances + share * (numbers == settings.control)
    return Chosen(numbers, chances, levels, fixed >= 0, offers * (n // len(offers)))


def _one_by_one(
    bandit: ArmBandit, request: Request, fixed: Array
) -> tuple[Array, Array, Array | None]:
    """Return the arms, the bandit's chances of them, and a Sup policy's levels."""
    (table, units, mask, top_k, *_), arms = request, bandit._on_offer()
    labels, chances = bandit.select(
        table, available=mask, top_k=top_k, keys=units, return_proba=True
    )
    numbers = arms.number(list(labels.ravel())).reshape(len(units), -1)
    chances, levels = chances.reshape(numbers.shape), None
    if (waiting := vars(bandit).get("_decisions")) is not None:
        rows = bandit._rows(table).repeat(top_k or 1, axis=0)
        with waiting.claim(rows, numbers.ravel()) as levels:
            levels[fixed.repeat(top_k or 1) >= 0] = 1
    if len(i := np.flatnonzero(fixed >= 0)):
        some = None if mask is None else mask[i]
        proba = bandit.select_proba(take_rows(table, i), available=some)
        numbers[i], chances[i, 0] = arms.offered[fixed[i[0]]], proba[:, fixed[i[0]]]
    return numbers, chances, levels


def _check_holdout(mask: Array | None, control: int, top_k: int | None) -> None:
    if top_k not in (None, 1):
        raise ValueError("A holdout gets the control alone, so there can be no top_k.")
    if mask is not None and not mask[:, control].all():
        raise ValueError(
            "With a holdout, the control must be available in every round; it is not "
            f"in round {mask[:, control].argmin()}."
        )
