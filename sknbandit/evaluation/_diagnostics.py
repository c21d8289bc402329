"""Checks that a log can support an estimate: for missing rounds, and for overlap."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._utils.typing import Array
from .._utils.warnings import warn
from ..data import number_labels
from ._intervals import Clusters, upper_bound
from ._logged import LoggedRounds


def sample_ratio_mismatch(
    arms: Array,
    propensities: Array,
    available: Array,
    clusters: Clusters,
    labels: list[Any],
    risk: float = 0.006,
    which: Array | None = None,
) -> str | None:
    """Return a sentence that names an arm whose rounds are missing, if there is one.

    Each arm's rounds, weighted by one over their propensities, should add up to the
    rounds in which it was available. Less than that proves nothing, since the arm may
    at times have had no chance. But lost rounds leave too large a share to the *other*
    arms, and that is tested. A complete log is flagged with the chance `risk` at most.

    `available` has a mask for each round, or else the row `which` of it is the round's.
    """
    which = np.arange(len(arms)) if which is None else which
    weights, n_arms = 1 / propensities, len(labels)
    expected = np.einsum("m,mk", np.bincount(which, None, len(available)), available)
    found, squares = (np.bincount(arms, w, n_arms) for w in (weights, weights**2))
    deviates = (found - expected) / np.sqrt(np.maximum(squares - found, 0) + 1)
    # An arm counts by its typical propensity, since its weights tell that much.
    typical = found / np.maximum(squares, 1)
    for k in np.argsort(np.where(found > 0, deviates, 0))[:3]:
        others = typical * (np.arange(n_arms) != k)
        due, offered = (available @ others)[which], available[which, k]
        if deviates[k] > -2 or not due.any():
            continue
        terms = others[arms] * weights - due
        excess, own = terms.sum() / due.sum(), found[k] / expected[k]
        contrast = terms / due.mean()
        contrast -= (weights * (arms == k) - offered) / offered.mean()
        if (
            contrast.mean() > 2.5 * clusters.standard_error(contrast)
            and upper_bound(-terms, clusters, due.max(), risk / n_arms) < 0
        ):
            return (
                f"Rounds of the arm {labels[k]!r} are missing: it has "
                f"{1 - own / (1 + excess):.0%} fewer than its propensities call for, "
                "beside the other arms (a sample-ratio mismatch). If those were its "
                "rounds without a reward, the arm looks better than it is."
            )
    return None


def check_sample_ratio(slot: LoggedRounds) -> None:
    """Raise if a log lacks rounds of an arm, or warn if that may be chance."""
    log, episode = slot.log, slot.episode
    if episode.arms is None:
        return
    labels = list(dict.fromkeys(log.actions))
    numbers, places = number_labels(labels), number_labels(episode.arms.tolist())
    arms = np.array([numbers[action] for action in log.actions])
    available = np.ones((len(arms), len(labels)), dtype=bool)
    for k, label in enumerate(labels):
        # The policy has read no mask for the arms that it lacks.
        if episode.available is not None and label in places:
            available[:, k] = episode.available[:, places[label]]
    logged = arms, log.required_propensities(), available, slot.clusters, labels
    if message := sample_ratio_mismatch(*logged):
        message += (
            " Restore them, or correct the propensities. If users keep their arm, "
            "give make_log their `keys`."
        )
        if sample_ratio_mismatch(*logged, risk=1e-6):
            raise ValueError(message)
        warn(f"{message} Chance alone does this to about one log in 300.")


def poor_overlap(weights: Array, rewards: Array, clusters: Clusters) -> str | None:
    """Return why importance weights give only a vague estimate, if they do.

    They should average 1. Raise if they are too large for the propensities to be true.
    """
    last = weights[:, -1]
    size, mean = clusters.effective_size(last), last.mean()
    if size < 30:
        return f"its effective sample size is only {size:.3g}"
    if abs(mean - 1) > max(0.1, 4 * clusters.standard_error(last)):
        found = f"the importance weights average {mean:.3g}, not 1"
        if mean > 1:
            raise ValueError(
                f"The log's propensities are too low for its actions: {found}. Give "
                "those that select returned, and keep the rounds of every action. If "
                "users keep their arm, give make_log their `keys`."
            )
        return (
            f"{found}, so the policy takes actions that the log never tried (leave out "
            "the rounds before an arm was added), or the propensities are too high"
        )
    gaps = weights * np.abs(rewards - np.median(rewards))
    if (unusual := clusters.effective_size(gaps.sum(axis=1))) < 5:
        return f"it rests on about {unusual:.0f} rewards that differ from the rest"
    return None
