"""The warning for input that may be a mistake."""

from __future__ import annotations

import inspect
import warnings


class BanditWarning(UserWarning):
    """Input that may be a mistake, or a result that the data cannot support.

    The call goes on. Filter this class to make such warnings errors, or to silence
    one that you have looked into.

    Examples
    --------
    >>> import warnings
    >>> from sknbandit import ArmBandit, BanditWarning, make_log, off_policy_value
    >>> log = make_log(["sms"] + ["email"] * 99, [1] + [0] * 99, [0.01] + [0.99] * 99)
    >>> with warnings.catch_warnings(action="error", category=BanditWarning):
    ...     off_policy_value(ArmBandit(arms=["sms"]), None, log)
    Traceback (most recent call last):
    sknbandit._utils.warnings.BanditWarning: The log cannot support a sharp estimate...
    """


def warn(message: str) -> None:
    """Issue a `BanditWarning` that points at the user's call into the package."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("sknbandit."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, BanditWarning, stacklevel=level)
