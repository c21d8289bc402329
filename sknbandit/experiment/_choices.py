"""Making the decisions of one request, with the hold-out, as rows to be stored."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._utils.typing import Array, Data
from ..data import Keys, check_length
from ..data._keys import hash_actions
from ..estimators._arm_bandit import ArmBandit, check_rows, read_rounds
from ..limits import Bounds, Holdout, Limits, Period, pace
from ._arm_history import stored_masks
from ._guardrails import Guardrails
from ._settings import Settings

if TYPE_CHECKING:
    from .store._writer import DecisionWriter

# The bandit and the hold-out, as the two outcomes of a draw.
_GROUPS = hash_actions({-1: None, -2: None})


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
    is_free = limits is None and not guardrails.prices
    arms, learner, batch = read_rounds(bandit, table, mask, narrow=is_free)
    mask, offered = batch.groups[0].available, arms.offered_array[batch.columns]
    check_rows(bandit, batch.X)
    learner = guardrails.guarded(learner, bandit, table, mask)
    if keys is None:
        draw_keys = [f"{name}#{id_}" for id_ in ids[:, 0].tolist()]
    else:
        check_length(keys, "keys", n)
        draw_keys = [f"{name} {key}" for key in keys]

    fixed = np.full((n, n_slots), -1)  # the control's columns, in the held-out rounds
    is_held_out = np.zeros(n, dtype=bool)
    if share:
        control = _control_columns(settings.controls, offered, mask)
        groups = Keys.of(draw_keys, n, _GROUPS, settings.seed)
        is_held_out = groups.pick(np.array([[1 - share, share]]), slice(None), 0) == 1
        fixed[is_held_out] = control

    is_paced, levels = limits is not None and limits.per is not None, None
    if limits is None:
        batch.keys = Keys.of(draw_keys, n, arms.hashes[batch.columns], settings.seed)
        actions, proba, levels = learner.choose(batch, top_k, fixed=fixed)
    elif top_k is not None:
        raise ValueError("With limits, there can be no top_k.")
    else:
        bounds = Bounds.of(limits, arms.on_offer, arms.number, n)
        seed = [settings.seed, ids[0, 0]]
        if is_paced:
            belief = learner.belief_for_limits(batch)  # before the ledger is locked
            hashed = Keys.of(draw_keys, n, arms.hashes, settings.seed)
            order = (
                np.random.default_rng(seed).permutation(n) if n > 1 else np.arange(1)
            )
            holdout = Holdout(share, int(control[0]), is_held_out) if share else None
            period = Period.at(time, limits.per, limits.timezone)
            ledger, n_later = writer.ledger(period, time, n)
            rounds = arms.offered, hashed, order, n_later, holdout
            draws = pace(belief, learner.probabilities, bounds, ledger, *rounds)
        else:
            draws = learner.allocate(batch, bounds, seed, fixed[:, 0])
        (actions, proba), mask = draws.chosen(), draws.available
    chosen = actions % len(offered)
    numbers = offered[chosen]
    if share and not is_paced:  # pacing has allowed for the hold-out already
        proba = _with_holdout(proba, numbers == settings.controls, share)

    by_slot = {"id": ids, "arm": numbers, "propensity": proba}
    if limits is not None and limits.cost is not None:
        by_slot["cost"] = bounds.cost_of(chosen[:, 0])
    if levels is not None:  # a Sup policy learns the hold-out in its first level
        by_slot["level"] = np.where(fixed < 0, levels, 1)
    columns = {column: values.ravel().tolist() for column, values in by_slot.items()}
    columns["slot"] = [*range(n_slots)] * n
    masks = stored_masks(arms, batch.columns, mask)
    by_round: dict[str, list[Any]] = {
        "key": keys or [None] * n,
        "held_out": is_held_out.tolist(),
    }
    for column, values in by_round.items():
        columns[column] = [value for value in values for _ in range(n_slots)]
    # A slate's first slot has the mask.
    columns |= {"available": [b""] * ids.size, "shortlist": [None] * ids.size}
    available, shortlists = zip(*masks * (n // len(masks)), strict=True)
    columns["available"][::n_slots] = available
    columns["shortlist"][::n_slots] = shortlists

    i, labels = (slice(None), slice(None) if top_k else 0), arms.columns[batch.columns]
    return Decisions(ids[i], labels[chosen][i], proba[i], is_held_out), columns


def _control_columns(controls: list[int], offered: Array, mask: Array | None) -> Array:
    """Return the control's columns among the offered arms. Every round needs them."""
    columns = offered.searchsorted(controls).clip(0, len(offered) - 1)
    if mask is not None:
        has_all = (mask[:, columns] & (offered[columns] == controls)).all(axis=1)
        if not has_all.all():
            raise ValueError(
                "With a holdout, the control must be available in every round; it is "
                f"not in round {has_all.argmin()}."
            )
    return columns


def _with_holdout(proba: Array, is_control: Array, share: float) -> Array:
    """Return each slot's propensity, given the earlier slots but not the hold-out.

    While a slate agrees with the control, the round may be held out, and the chance of
    that rises with each slot.
    """
    proba, held = proba.copy(), np.full(len(proba), share)
    for slot, agrees in zip(proba.T, is_control.T, strict=True):
        slot[:] = (1 - held) * slot + held * agrees
        held = held * agrees / slot
    return proba
