"""An experiment's report: the lift, each arm's value, the winner and any problems.

`_report` assembles it from the numbers of `_estimates`, the conclusions of `_winner`
and the warnings of `_problems`. `_text` puts it in words, and `_html` on a page.
"""

import sys

from . import _text
from ._problems import describe_failures
from ._report import Report, build_report

__all__ = ["Report", "build_report", "describe_failures"]

# Reports that release 0.3 pickled look for `Story` and `History` under this name.
sys.modules["sknbandit.experiment._wording"] = _text
