"""Evaluation of policies: off-policy from a log, or online by playing episodes."""

from ..data import make_log
from ._estimates import OffPolicyEstimate
from ._importance import choice_importance
from ._off_policy import (
    OffPolicyScorer,
    off_policy_lift,
    off_policy_scorer,
    off_policy_value,
)
from ._online import OnlineScorer, online_scorer

__all__ = [
    "OffPolicyEstimate",
    "OffPolicyScorer",
    "OnlineScorer",
    "choice_importance",
    "make_log",
    "off_policy_lift",
    "off_policy_scorer",
    "off_policy_value",
    "online_scorer",
]
