"""An experiment's report: what to do now, and the evidence for it.

`_findings` gathers the numbers of `_estimates` and `_metrics`, the conclusions of
`_winner` and the warnings of `_problems`. `_segments` repeats that for parts of the
rounds, and `_activity` has what is waiting and what was spent. From these `_action`
decides what to do. `_report` assembles it all, `_text` and `_formats` put it in words,
and `_html` fills the template `report.html`.
"""

import sys

from . import _text
from ._activity import Activity
from ._findings import Findings
from ._formats import as_typed
from ._problems import describe_failures
from ._report import Report, build_report
from ._segments import find_segments
from ._slates import SlateFindings

__all__ = [
    "Activity",
    "Findings",
    "Report",
    "SlateFindings",
    "as_typed",
    "build_report",
    "describe_failures",
    "find_segments",
]

# Reports that release 0.3 pickled look for `Story` and `History` under this name.
sys.modules["sknbandit.experiment._wording"] = _text
