"""Playing rounds, scoring policies, and reading logs."""

from ._estimates import OffPolicyEstimate
from ._log import make_log
from ._off_policy import OffPolicyScorer, off_policy_scorer, off_policy_value
from ._online import OnlineScorer, online_scorer

__all__ = [
    "OffPolicyEstimate",
    "make_log",
    "off_policy_scorer",
    "off_policy_value",
    "online_scorer",
]

# A fitted search holds its scorer, so pickles need a lasting name for these too.
# They are not public.
OnlineScorer.__module__ = OffPolicyScorer.__module__ = __name__
