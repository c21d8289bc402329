"""Making the decisions of one request, with the hold-out, as rows to be stored."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._utils.typing import Array, Data
from ..data import Keys, check_length
from ..estimators._arm_bandit import ArmBandit, check_rows, read_rounds
from ..limits import Bounds, Holdout, Limits, Period, pace
from ._guardrails import Guardrails
from ._settings import Settings

if TYPE_CHECKING:
    from .store._writer import DecisionWriter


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


class Request(NamedTuple):
    """The validated arguments of one call of `Experiment.decide`."""

    table: Data  # after the transformers
    mask: Array | None
    keys: list[str] | None
    top_k: int | None
    limits: Limits | None
    ids: Array  # (n_rounds, n_slots)
    time: int


def decide(
    name: str,
    bandit: ArmBandit,
    guardrails: Guardrails,
    settings: Settings,
    request: Request,
    writer: DecisionWriter,
) -> tuple[Decisions, dict[str, list[Any]]]:
    """Return the decisions, and columns of the decisions table with a row per slot.

    Limits with a period are entered in its ledger, which the `writer` locks.
    """
    table, mask, keys, top_k, limits, ids, time = request
    (n, n_slots), share = ids.shape, settings.holdout
    arms, learner, batch = read_rounds(bandit, table, mask)
    check_rows(bandit, batch.X)
    learner = guardrails.guarded(learner, bandit, table, mask)
    if keys is None:
        draw_keys = [f"{name}#{id_}" for id_ in ids[:, 0].tolist()]
    else:
        check_length(keys, "keys", n)
        draw_keys = [f"{name} {key}" for key in keys]

    fixed = np.full(n, -1)  # the control's column, for the rounds in the hold-out
    if share:
        control = arms.offered.index(settings.control)  # type: ignore[arg-type]
        _check_holdout(mask, control, top_k)
        groups = Keys.of(draw_keys, n, {-1: None, -2: None}, settings.seed)
        is_held_out = groups.pick(np.array([[1 - share, share]]), slice(None), 0) == 1
        fixed[is_held_out] = control

    is_paced, levels = limits is not None and limits.per is not None, None
    if limits is None:
        batch.keys = Keys.of(draw_keys, n, arms.by_number, settings.seed)
        actions, proba, levels = learner.choose(batch, top_k, fixed=fixed)
    elif top_k is not None:
        raise ValueError("With limits, there can be no top_k.")
    else:
        bounds = Bounds.of(limits, arms.on_offer, arms.number, n)
        seed = [settings.seed, ids[0, 0]]
        if is_paced:
            belief = learner.belief_for_limits(batch)  # before the ledger is locked
            hashed = Keys.of(draw_keys, n, arms.by_number, settings.seed)
            order = (
                np.random.default_rng(seed).permutation(n) if n > 1 else np.arange(1)
            )
            holdout = Holdout(share, control, fixed >= 0) if share else None
            period = Period.at(time, limits.per, limits.timezone)
            ledger, n_later = writer.ledger(period, time, n)
            rounds = arms.offered, hashed, order, n_later, holdout
            draws = pace(belief, learner.probabilities, bounds, ledger, *rounds)
        else:
            draws = learner.allocate(batch, bounds, seed, fixed)
        (actions, proba), mask = draws.chosen(), draws.available
    chosen = actions % len(arms.offered)
    numbers = np.take(arms.offered, chosen)
    if not is_paced:  # pacing has allowed for the hold-out already
        proba = (1 - share) * proba + share * (numbers == settings.control)

    by_slot = {"id": ids, "arm": numbers, "propensity": proba}
    if limits is not None and limits.cost is not None:
        by_slot["cost"] = bounds.cost_of(chosen[:, 0])
    if levels is not None:  # a Sup policy learns the hold-out in its first level
        by_slot["level"] = np.where(fixed[:, None] < 0, levels, 1)
    columns = {column: values.ravel().tolist() for column, values in by_slot.items()}
    columns["slot"] = [*range(n_slots)] * n
    offered = np.zeros((1 if mask is None else n, len(arms.labels)), dtype=bool)
    offered[:, arms.offered] = True if mask is None else mask
    bits = [row.tobytes() for row in np.packbits(offered, axis=1)]
    by_round: dict[str, list[Any]] = {
        "key": keys or [None] * n,
        "available": bits * (n // len(bits)),
        "held_out": (fixed >= 0).tolist(),
    }
    for column, values in by_round.items():
        columns[column] = [value for value in values for _ in range(n_slots)]

    i = slice(None), slice(None) if top_k else 0
    return Decisions(ids[i], arms.columns[chosen][i], proba[i], fixed >= 0), columns


def _check_holdout(mask: Array | None, control: int, top_k: int | None) -> None:
    if top_k not in (None, 1):
        raise ValueError("A holdout gets the control alone, so there can be no top_k.")
    if mask is not None and not mask[:, control].all():
        raise ValueError(
            "With a holdout, the control must be available in every round; it is not "
            f"in round {mask[:, control].argmin()}."
        )
