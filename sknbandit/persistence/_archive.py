"""The file on disk: a skops archive, with a member that gives its format."""

from __future__ import annotations

import contextlib
import errno
import io
import json
import os
import shutil
import uuid
import zipfile
from pathlib import Path
from typing import Any

from ._state import FORMAT

_HEADER = "sknbandit.json"


def with_header(data: bytes) -> bytes:
    """Return a skops archive with the member that gives its format."""
    with zipfile.ZipFile(buffer := io.BytesIO(data), "a") as archive:
        archive.writestr(_HEADER, json.dumps({"format": FORMAT}))
    return buffer.getvalue()


def write(data: bytes, path: Path) -> None:
    """Put an archive at `path`, whole or not at all."""
    temporary = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        with open(temporary, "xb") as file:
            if path.exists():
                _copy_access(path, temporary)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)
    _sync_folder(path.parent)


def _copy_access(old: Path, new: Path) -> None:
    """Give a file another's permissions, group and owner, as far as this user may."""
    shutil.copymode(old, new)
    status = old.stat()
    if hasattr(os, "chown"):
        for owner, group in (-1, status.st_gid), (status.st_uid, -1):
            with contextlib.suppress(OSError):
                os.chown(new, owner, group)


def _sync_folder(folder: Path) -> None:
    """Make a rename outlast a loss of power."""
    try:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        # Windows cannot open a folder, and some network file systems cannot sync one.
        if error.errno not in (errno.EACCES, errno.EINVAL):
            raise


def format_of(data: bytes, path: Any) -> int:
    """Return the format of a file that `write` made and that is still intact."""
    foreign = bool(data) and not data.startswith(b"PK")
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            # A comment is the entries that a wrong length has swallowed.
            commented = any(member.comment for member in archive.infolist())
            if archive.testzip() is None and not commented:
                foreign = True
                return int(json.loads(archive.read(_HEADER))["format"])
    except MemoryError:
        raise
    except Exception:  # each field of a header, and each codec, has its own error
        pass
    if foreign and _HEADER.encode() not in data:
        raise ValueError(f"{path} was not written by sknbandit.save.")
    raise damaged(path)


def damaged(path: Any) -> ValueError:
    """Return the error for a file that is no longer as it was written."""
    return ValueError(f"{path} is truncated or damaged. Restore it from a copy.")
