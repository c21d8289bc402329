"""An experiment's report: the lift, each arm's value, the winner and any problems.

`_report` assembles it from the numbers of `_estimates`, the conclusions of `_winner`
and the warnings of `_problems`, with `_metrics`, `_segments` and `_activity`. `_action`
decides what to do now. `_text` puts it in words, and `_html` fills `report.html`.
"""

import sys

from . import _text
from ._activity import Activity
from ._problems import describe_failures
from ._report import Report, build_report
from ._segments import Segmentation, find_segments

__all__ = [
    "Activity",
    "Report",
    "Segmentation",
    "build_report",
    "describe_failures",
    "find_segments",
]

# Reports that release 0.3 pickled look for `Story` and `History` under this name.
sys.modules["sknbandit.experiment._wording"] = _text
