"""Playing rounds, scoring policies, and reading logs."""

from ._log import make_log

__all__ = ["make_log"]
