"""An experiment's report: the lift, each arm's value, the winner and any problems."""

from ._report import Report
from ._reporting import build_report

__all__ = ["Report", "build_report"]
