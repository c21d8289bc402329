"""The code in the README and the manual. This needs only the standard library."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def code_of(page):
    """Return a page's `python` blocks as one program."""
    text = page.read_text(encoding="utf-8")
    return "\n".join(re.findall(r"^```python\n(.*?)^```", text, flags=re.M | re.S))
