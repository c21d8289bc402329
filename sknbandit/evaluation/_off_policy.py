"""Off-policy evaluation: the value of a fixed policy, from another policy's log."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.utils.metadata_routing import MetadataRequest

from .._utils.parameters import check_flag, check_number, check_option
from .._utils.random import as_seed
from .._utils.typing import Data, Seed
from .._utils.warnings import warn
from ..data import check_aligned, check_weights, split_pipeline, transform
from ._diagnostics import check_sample_ratio, poor_overlap
from ._estimates import OffPolicyEstimate, Terms, WeightedLog, snips_score


class WeightedScorer:
    """A scorer that is given `sample_weight`, with metadata routing or without."""

    _weight_request: bool | str | None = True

    def set_score_request(self, *, sample_weight: bool | str | None) -> Self:
        """Say, as for sklearn's scorers, which routed weights to take."""
        vars(self)["_weight_request"] = sample_weight
        return self

    def get_metadata_routing(self) -> MetadataRequest:
        request = MetadataRequest(owner=type(self).__name__)
        request.score.add_request(param="sample_weight", alias=self._weight_request)
        return request

    def _accept_sample_weight(self) -> bool:
        """Tell sklearn's multi-metric scoring that this takes `sample_weight`."""
        return True


@dataclass(frozen=True)
class OffPolicyScorer(WeightedScorer):
    """An sklearn scorer that gives an off-policy value; see `off_policy_scorer`."""

    method: str
    reward_model: Any = None
    clip: float | None = None
    random_state: int = 0
    #: Whether to refuse the policy's training data. An estimator's `score` takes them.
    fresh: bool = False

    def __post_init__(self) -> None:
        check_option(self.method, "method", ["ips", "snips", "dm", "dr"])
        if self.clip is not None:
            check_number(self.clip, "clip", exclusive=True)

    def __call__(
        self, estimator: Any, X: Data, y: Data, sample_weight: Data = None
    ) -> float:
        check_aligned(X=X, y=y, sample_weight=sample_weight)
        steps, last, X = split_pipeline(estimator, X)
        if hasattr(last, "_labelled_episode"):
            bandit, episode = last._labelled_episode(transform(steps, X), y)
            terms = (bandit.select_proba(episode.table) * episode.rewards).sum(axis=1)
        else:
            log = WeightedLog(estimator, X, y, fresh=self.fresh)
            if self.method == "snips":
                counts = check_weights(sample_weight, len(log.weights))
                slots = zip(log.clipped(self.clip).T, log.rewards.T, strict=True)
                return sum(snips_score(counts * w, rewards) for w, rewards in slots)
            modelling = self.method, self.reward_model, self.random_state, log.table
            predicted = log.predicted(*modelling)
            terms = log.terms(self.method, self.clip, predicted).at(log.rewards)
        weights = check_weights(sample_weight, len(terms))
        return float(np.average(terms, weights=weights))


def _estimate(
    scorer: OffPolicyScorer,
    policies: list[Any],
    data: tuple[Data, Data, Data],
    confidence: float,
    *,
    is_lift: bool,
    anytime: bool,
) -> OffPolicyEstimate:
    """Estimate the first policy's value, or its lift over the second or the log's."""
    confidence = check_number(confidence, "confidence", high=1.0, exclusive=True)
    check_aligned(X=data[0], log=data[1])
    logs = [WeightedLog(policy, *data, fresh=True) for policy in policies]
    method, first = scorer.method, logs[0]
    rewards, clusters = first.rewards, first.clusters
    anytime = check_flag(anytime, "anytime")
    check_sample_ratio(first.slots[0])
    reasons = [poor_overlap(each.weights, rewards, clusters) for each in logs]
    if reason := next(filter(None, reasons), None):
        warn(
            f"The log cannot support a sharp estimate, so go by the interval: {reason}."
            " Use a longer log, or one with more exploration (epsilon)."
        )
    modelling = method, scorer.reward_model, scorer.random_state, first.table, anytime
    predicted = [first.predicted(*modelling)]
    for each in logs[1:]:  # with the same reward model, its errors cancel
        is_alike = each.arms == first.arms
        predicted.append(predicted[0] if is_alike else each.predicted(*modelling))

    def terms(method: str, clip: float | None) -> Terms:
        pairs = zip(logs, predicted, strict=True)
        parts = [each.terms(method, clip, model) for each, model in pairs]
        parts.append(Terms(0 * rewards, np.ones_like(rewards), rewards))  # as logged
        return parts[0] - parts[1] if is_lift else parts[0]

    unbiased = terms("dr" if method == "dm" else method, None)
    is_biased = method == "dm" or scorer.clip is not None
    found = (terms(method, scorer.clip) if is_biased else unbiased).at(rewards)
    unsupported = sum(each.unsupported_share(confidence) for each in logs)
    sizes = [clusters.effective_size(each.weights[:, -1]) for each in logs]
    return OffPolicyEstimate(
        value=float(found.mean()),
        interval=unbiased.interval(
            clusters, unsupported, confidence, is_lift=is_lift, anytime=anytime
        ),
        standard_error=clusters.standard_error(found),
        effective_sample_size=min(sizes),
        method=method,
    )


def off_policy_value(
    policy: Any,
    X: Data,
    log: Data,
    *,
    method: str = "dr",
    reward_model: Any = None,
    clip: float | None = None,
    confidence: float = 0.95,
    rounds: Data = None,
    random_state: Seed = None,
    anytime: bool = False,
) -> OffPolicyEstimate:
    """Estimate the mean reward of a policy as it is, from another policy's log.

    It is an error if the policy is found to have learned from this log, or if rounds of
    an arm are found to be missing from it. If the log has keys, each key's rounds count
    as one cluster. Where the log says little, the interval is wide, and a warning says
    why.

    Parameters
    ----------
    policy : estimator
        An `ArmBandit`, a policy, or a pipeline; or an object of your own with
        `select_proba`, and with `arms` if it takes one context a round.
    X : array-like of shape (n_rounds, n_features) or \
            (n_rounds, n_arms, n_features)
        The context of each round for an `ArmBandit`; its candidates for a policy.
    log : log of shape (n_rounds,)
        Actions, rewards and propensities, from `make_log` or in a data frame. The
        policy is held to the log's `available`. With slates, a round's reward is the
        sum of its slots', and one that was not seen earns 0.
    method : {"dr", "ips", "snips", "dm"}, default="dr"
        "ips" weights the rewards by importance, and "snips" divides by the mean
        weight. "dm" trusts a model of the rewards; its interval is that of "dr",
        which corrects the model by weighted residuals.
    reward_model : regressor, default=None
        For "dm" and "dr"; by default logistic regression for clicks, and else ridge
        regression, on any table: frequent categories get indicators. It is
        cross-fitted in five folds, which keep a key's rounds together; one that you
        give, once for each arm.
        A pipeline gets `X` as it is given, and any other regressor what the
        policy's transformers make of it. For clicks, it may be a classifier with
        `predict_proba`.
    clip : float, default=None
        The largest importance weight. It trades variance for bias. The interval is that
        of the whole weights, so that it still holds.
    confidence : float, default=0.95
        The level of the interval.
    rounds : array-like of shape (n_rows,), default=None
        An id for each row, if `X` is a long table of candidates. The log then has the
        rounds in order of first appearance. Its actions are positions in `X`, as
        `select` gives them, or else all are positions within their rounds.
    random_state : int, RandomState instance or None, default=None
        Seeds the folds and the reward model.
    anytime : bool, default=False
        Whether the interval is to hold however often it is looked at, as the log grows.
        It is then about 1.6 times as wide. Each round's reward is predicted from
        earlier rounds alone: by the log's `times`, or else by its order.

    Returns
    -------
    estimate : OffPolicyEstimate
        The value, its interval and the effective sample size.

    Examples
    --------
    >>> import numpy as np
    >>> from sknbandit import ArmBandit, make_log, off_policy_value
    >>> rng = np.random.default_rng(0)
    >>> X, actions = rng.standard_normal((1000, 1)), rng.integers(2, size=1000)
    >>> clicks = rng.random(1000) < np.where(actions == (X[:, 0] > 0), 0.8, 0.2)
    >>> log = make_log(actions, clicks, np.full(1000, 0.5))
    >>> bandit = ArmBandit().fit(X[:500], log[:500])
    >>> round(off_policy_value(bandit, X[500:], log[500:], random_state=0).value, 1)
    0.8
    """
    scorer = OffPolicyScorer(method, reward_model, clip, as_seed(random_state))
    return _estimate(
        scorer, [policy], (X, log, rounds), confidence, is_lift=False, anytime=anytime
    )


def off_policy_lift(
    policy: Any,
    X: Data,
    log: Data,
    *,
    baseline: Any = None,
    method: str = "dr",
    reward_model: Any = None,
    clip: float | None = None,
    confidence: float = 0.95,
    rounds: Data = None,
    random_state: Seed = None,
    anytime: bool = False,
) -> OffPolicyEstimate:
    """Estimate how much more a policy earns a round than a baseline, from a log.

    Both are judged on the same rounds, and the luck of those on which they agree
    cancels. So the interval can be far narrower than those of their values. If it lies
    above 0, the policy is the better one.

    Parameters
    ----------
    policy : estimator
        As in `off_policy_value`. It must not have been trained on this log.
    X : array-like
        As in `off_policy_value`.
    log : log of shape (n_rounds,)
        As in `off_policy_value`.
    baseline : estimator, default=None
        Another such policy; by default, the one that made the log. The reward model
        gets the features of `policy`, for both.
    method, reward_model, clip, confidence, rounds, random_state, anytime : any
        See `off_policy_value`.

    Returns
    -------
    estimate : OffPolicyEstimate
        The difference and its interval. The effective sample size is the lesser one.

    Examples
    --------
    >>> import numpy as np
    >>> from sknbandit import ArmBandit, make_log, off_policy_lift
    >>> rng = np.random.default_rng(0)
    >>> X, actions = rng.standard_normal((1000, 1)), rng.integers(2, size=1000)
    >>> clicks = rng.random(1000) < np.where(actions == (X[:, 0] > 0), 0.8, 0.2)
    >>> log = make_log(actions, clicks, np.full(1000, 0.5))
    >>> bandit = ArmBandit().fit(X[:500], log[:500])
    >>> low, high = off_policy_lift(bandit, X[500:], log[500:], random_state=0).interval
    >>> 0.2 < low < high < 0.4
    True
    """
    scorer = OffPolicyScorer(method, reward_model, clip, as_seed(random_state))
    policies = [policy] if baseline is None else [policy, baseline]
    return _estimate(
        scorer, policies, (X, log, rounds), confidence, is_lift=True, anytime=anytime
    )


def off_policy_scorer(
    method: str = "dr",
    *,
    reward_model: Any = None,
    clip: float | None = None,
    random_state: Seed = 0,
) -> OffPolicyScorer:
    """Make a scorer that gives the `off_policy_value` of a fitted estimator.

    `y` is the log. For a `BanditClassifier` it is the labels, which tell the value
    exactly. A frozen policy gains nothing from exploring, so tune `beta` with
    `online_scorer`. A log that the estimator has learned from is an error, so ask a
    search for no training scores.

    Parameters
    ----------
    method : {"dr", "ips", "snips", "dm"}, default="dr"
        As in `off_policy_value`.
    reward_model : regressor, default=None
        As in `off_policy_value`.
    clip : float, default=None
        As in `off_policy_value`.
    random_state : int, RandomState instance or None, default=0
        Seeds the folds, which are the same for every model that is scored.

    Returns
    -------
    scorer : callable
        For the `scoring` of sklearn's searches and cross-validation.

    Examples
    --------
    >>> from sknbandit import ArmBandit, make_log, off_policy_scorer
    >>> X, log = [[0.0], [0.0]], make_log(["a", "b"], [1.0, 0.0], [0.5, 0.5])
    >>> off_policy_scorer("ips")(ArmBandit(arms=["a"]), X, log)
    1.0
    """
    return OffPolicyScorer(method, reward_model, clip, as_seed(random_state), True)
