"""What to do now: mend the data, wait, keep the bandit, or ship one arm.

The arm that earns the most may be one that cannot be given to everyone. So the findings
are weighed against the costs, the guardrails and the masks.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from .._times import DAY, in_words
from ._activity import Activity
from ._estimates import estimate_contrast, estimate_value
from ._findings import Findings
from ._formats import format_mean, format_number
from ._slates import SlateFindings


class Action(NamedTuple):
    """What a report leads with. Pickled reports hold it, so its fields must stay."""

    kind: str  # as `Report.action`
    title: str
    reason: str
    arm: int | None = None  # the one to ship


def choose_action(found: Findings, activity: Activity, has_context: bool) -> Action:
    action = _by_evidence(found, activity, has_context)
    if action.kind != "keep" or not activity.has_stopped:
        return action
    pause = in_words(activity.now - activity.times[-1])
    reason = f"It has made no decision for {pause}. {action.reason}"
    return Action("keep", "Keep the bandit, and resume its decisions.", reason)


def _by_evidence(found: Findings, activity: Activity, has_context: bool) -> Action:
    if found.is_biased:
        return Action(
            "mend",
            "Mend the data.",
            "A problem below may have decided the result. Deal with it before you act "
            "on any figure here.",
        )
    if not len(found.rounds):
        return _before_any_result(activity)
    (low, high), ranking, winner = found.lift.interval, found.ranking, found.winner
    obstacle = "" if ranking is None else _obstacle(found, activity, ranking.leader)
    if winner is not None and not obstacle:
        if has_context and (edge := _edge_over(found, winner)):
            return _keep(edge)
        if not (obstacle := _sign_of_a_cap(found, winner)):
            reason = (
                "It beats each of the other arms, and the bandit shows no sign of "
                "earning more than it would."
            )
            name = found.arms.labels[winner]
            return Action("ship", f"Ship {name!r} to everyone.", reason, winner)
    # A choice at random keeps no limits, so it may well earn more than the bandit can.
    if high < 0 and not (obstacle and found.settings.control is None):
        return _when_worse(found, activity)
    if low > 0:
        return _keep(f"It beats {found.baseline} by more than luck explains.", obstacle)
    return _keep(obstacle) if winner is not None or high < 0 else _wait(found, activity)


def _keep(*reasons: str) -> Action:
    return Action("keep", "Keep the bandit.", " ".join(reasons).strip())


def _before_any_result(activity: Activity) -> Action:
    if len(waiting := activity.open_times):
        wait = in_words(waiting[0] + activity.window - activity.now)
        reason = "That is when the first rounds stop waiting for their rewards."
        return Action("wait", f"Wait about {wait}.", reason)
    if activity.n_excluded:
        reason = "Every round is excluded, so there is nothing to judge."
        return Action("mend", "Restore some rounds, or make new decisions.", reason)
    return Action("wait", "Start making decisions.", "None has been made so far.")


def _wait(found: Findings, activity: Activity) -> Action:
    if len(found.arms.offered) < 2:
        return Action("wait", "Add an arm.", "The bandit has nothing to choose from.")
    unknown = f"It is not yet clear whether the bandit beats {found.baseline}"
    if activity.has_stopped:
        reason = f"{unknown}, and without new decisions it never will be."
        return Action("wait", "Resume the decisions, or end the experiment.", reason)
    reason = f"{unknown}, nor which arm is the best."
    if isinstance(found, SlateFindings):
        reason = f"{unknown}."
        if not found.settings.holdout and found.lift.effective_sample_size < 10:
            reason += (
                " Slates differ in too many ways to tell that from the bandit's own. "
                "Start an experiment with control=[...] and holdout=0.1."
            )
            return Action("mend", "Compare it with a hold-out.", reason)
    forecast = found.ranking and found.ranking.forecast
    if forecast and forecast.pace:
        return Action("wait", f"Wait {forecast.in_time()}.", reason)
    age = activity.now - found.rounds.time[0]
    wait = in_words(age if age < DAY else round(age / DAY) * DAY)
    reason += " By then the experiment will have run twice as long."
    return Action("wait", f"Wait, and look again in about {wait}.", reason)


def _when_worse(found: Findings, activity: Activity) -> Action:
    reason = f"The bandit earns less than {found.baseline}, by more than luck explains."
    if isinstance(found, SlateFindings) and found.can_go_back:
        return Action("ship", f"Go back to {found.baseline}.", reason)
    if (control := next(iter(found.settings.controls), -1)) not in found.arms.offered:
        reason += " Unless a limit causes that, check its rewards and its contexts."
        return Action("mend", "Check the bandit.", reason)
    if obstacle := _obstacle(found, activity, control):
        return _keep(reason, obstacle)
    return Action(
        "ship", f"Go back to {found.arms.labels[control]!r}.", reason, control
    )


def _edge_over(found: Findings, arm: int) -> str:
    """Tell if the bandit seems to earn more than an arm, by over a standard error."""
    rounds = found.rounds.offering(arm)
    weights = ~rounds.held_out / (1 - found.settings.holdout), rounds.weights(arm)
    edge = estimate_contrast(rounds, *weights, found.confidence).estimate
    if not edge.value > edge.standard_error:
        return ""
    earns = "earns" if edge.interval[0] > 0 else "so far seems to earn"
    return (
        f"By giving each person what suits them, it {earns} more than even "
        f"{found.arms.labels[arm]!r}, the best single arm."
    )


def _obstacle(found: Findings, activity: Activity, arm: int) -> str:
    """Tell why an arm cannot be given to everyone; "" if nothing is in the way."""
    rounds, everyone = found.rounds, f"Giving everyone {found.arms.labels[arm]!r}"
    costs = found.rows["cost"]
    if (is_costed := ~np.isnan(costs)).any():
        costs, weights = costs[is_costed], rounds.weights(arm)[is_costed]
        if not weights.any():
            return f"{everyone} may cost too much: it has not been used under a budget."
        needed, spent = np.average(costs, weights=weights), costs.mean()
        if needed > spent and not math.isclose(needed, spent):
            n, period = activity.typical_period()
            return (
                f"{everyone} would cost about {format_number(n * needed)} {period}, "
                f"and the spend is {format_number(n * spent)} {period}."
            )
    for name, metric in found.metrics.items():
        level = estimate_value(metric.rounds, arm, found.confidence).estimate.value
        if level < metric.least or level > metric.most:
            return (
                f"{everyone} would break the guardrail on {name!r}, with about "
                f"{format_mean(level, metric.is_rate)}."
            )
    is_available = rounds.masks[rounds.mask, arm]
    since = is_available.argmax()  # it may have been added later
    if not (latest := is_available[max(since, len(rounds) * 9 // 10) :]).all():
        return (
            f"{everyone} is not possible: it was available in only "
            f"{format_mean(latest.mean(), True)} of the latest rounds."
        )
    return ""


def _sign_of_a_cap(found: Findings, winner: int) -> str:
    """Tell if the bandit gives another arm clearly more rounds than the winner.

    Capacities and shares are not stored, but this is how one that binds would show.
    """
    rounds = found.rounds
    is_latest = rounds.time >= rounds.time[len(rounds) * 9 // 10]
    latest = rounds.arm[is_latest & ~rounds.held_out]
    counts = np.bincount(latest, minlength=rounds.n_arms)
    own, most = counts[winner], counts[found.arms.offered].max()
    if most - own <= 3 * math.sqrt(most + own):
        return ""
    name = found.arms.labels[winner]
    return (
        f"{name!r} got only {format_mean(own / len(latest), True)} of the latest "
        "rounds, so a capacity or a share seems to hold it back. If nothing does, or "
        f"that can be lifted, ship {name!r} to everyone."
    )
