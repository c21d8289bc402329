"""The code in the README and the manual. This needs only the standard library."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def blocks_of(page):
    """Return the language and the text of a page's blocks of code, in order."""
    text = page.read_text(encoding="utf-8")
    return re.findall(r"^```(python|sh)\n(.*?)^```", text, flags=re.M | re.S)


def code_of(page):
    """Return a page's `python` blocks as one program."""
    return "\n".join(text for language, text in blocks_of(page) if language == "python")


def commands_of(block):
    """Return the commands of a `sh` block, each on one line and without its comment."""
    lines = block.replace("\\\n", " ").splitlines()
    return [*filter(None, (re.sub(r"(^|\s)#.*", "", line).strip() for line in lines))]


def calls_sknbandit(block):
    """Tell whether a `sh` block uses the package's command line."""
    start = r"(^|&& |\| |; )(python -m )?sknbandit "
    return any(re.search(start, command) for command in commands_of(block))


def session_of(page):
    """Return `code_of(page)` with a call of `shell` for each block of our commands.

    The blocks keep their order, so each finds the files that the earlier ones left.
    """
    return "\n".join(
        text if language == "python" else f"shell({commands_of(text)!r})"
        for language, text in blocks_of(page)
        if language == "python" or calls_sknbandit(text)
    )
