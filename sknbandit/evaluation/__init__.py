"""Playing rounds, scoring policies, and reading logs."""

from ._estimates import OffPolicyEstimate
from ._log import make_log
from ._off_policy import off_policy_scorer, off_policy_value
from ._online import online_scorer

__all__ = [
    "OffPolicyEstimate",
    "make_log",
    "off_policy_scorer",
    "off_policy_value",
    "online_scorer",
]
