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
    >>> from sknbandit import ArmBandit, AutoPolicy, BanditWarning, make_log
    >>> log = make_log(["sms", "email"] * 20, sorted([0, 1] * 20))
    >>> with warnings.catch_warnings(action="error", category=BanditWarning):
    ...     ArmBandit(AutoPolicy()).fit([[t % 7] for t in range(40)], log)
    Traceback (most recent call last):
    sknbandit._utils.warnings.BanditWarning: The rewards are sorted...
    """


def warn(message: str) -> None:
    """Warn at the line that called into the package."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("sknbandit."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, BanditWarning, stacklevel=level)
