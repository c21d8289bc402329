"""Storing an estimator, if it could be loaded again."""

from __future__ import annotations

import contextlib
import errno
import io
import json
import os
import shutil
import uuid
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from .._utils.parameters import check_flag
from ..estimators._seeded import Seeded
from ._copy import storable_copy
from ._names import with_public_names
from ._pandas import restore_dtypes
from ._state import FORMAT, check_format, for_skops
from ._trees import are_sound
from ._trust import find, is_known, parts_of, untrusted

_USE_LISTS = "Give parameters, such as arms and columns, as lists or numpy arrays."


def save(estimator: Any, path: str | os.PathLike[str]) -> None:
    """Store an estimator with all that it has learned, and its random stream.

    The file is written beside `path` and then renamed, so `path` always holds the old
    model or the new one. It is opened once before that, so a file that loads is never
    replaced by one that does not. Every later release can load it. The old file's
    permissions are kept, and its owner and group where the system allows.

    Parameters
    ----------
    estimator : estimator
        A policy, a bandit, a pipeline, or anything else that skops can store.
    path : str or path-like
        The file.

    Examples
    --------
    >>> import tempfile
    >>> from sknbandit import NTKUCB, load, save
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(NTKUCB().fit([[0.0], [1.0]], [0.0, 1.0]), f"{folder}/policy.skops")
    ...     load(f"{folder}/policy.skops").select([[0.0], [1.0]])
    1
    """
    if isinstance(estimator, str | os.PathLike):
        raise TypeError("save takes the estimator first, and then the path.")
    path = Path(path).resolve()
    if not path.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {path.parent} to save in.")
    write(dumps(estimator), path)


def dumps(estimator: Any) -> bytes:
    """Return the file's bytes, if they can be loaded."""
    import skops.io

    token = for_skops.set(True)
    try:
        estimator = storable_copy(estimator)
        data = with_public_names(skops.io.dumps(estimator))
    except RecursionError:
        raise TypeError(
            "The estimator cannot be stored, because a part of it refers back to "
            "itself. Remove that reference, or use pickle."
        ) from None
    except TypeError as error:
        raise TypeError(
            f"The estimator cannot be stored: {error}. {_USE_LISTS}"
        ) from error
    finally:
        for_skops.reset(token)
    if not are_sound(parts_of(estimator)):
        raise ValueError("The estimator cannot be stored: a tree in it is damaged.")
    used = types_in(data)
    foreign = [name for name in used if not is_known(name)]
    for name in foreign:
        if name.partition(".")[0] in ("pandas", "polars", "pyarrow"):
            raise TypeError(f"{name} cannot be stored. {_USE_LISTS}")
        if find(name) is None:
            raise TypeError(
                f"{name} cannot be stored, because it could not be found again by "
                "its name. Define it at the top level of a module, with def or class."
            )
    try:  # skops writes some things that it cannot build again
        opened(data, used, "The new file")
    except MemoryError:
        raise
    except Exception as error:
        what = f"One of {foreign}" if foreign else "The estimator"
        raise TypeError(
            f"{what} cannot be stored, since loading it fails: {error}. Use plain "
            "values in its place, or pickle."
        ) from error
    return with_header(data)


def load(
    path: str | os.PathLike[str], *, trusted: Iterable[Any] = (), resume: bool = False
) -> Any:
    """Open a file that `save` wrote, and start a new stream of choices.

    So servers that load one file draw independently, even if the model has a seed.
    That seed still sets the draws for `keys` and a network's weights, and `fit`
    returns to it.

    Parameters
    ----------
    path : str or path-like
        The file.
    trusted : list of str, classes, functions or modules, default=()
        What the file may use besides the classes of sknbandit and sklearn, and
        numpy's data: your own transformer, `beta` function or torch module, say. A
        module, such as ``skrub``, stands for all that it and its submodules define.
    resume : bool, default=False
        Whether to go on with the stream that was saved, and so make the choices that
        the saved model would have made. This is for a study that was interrupted.

    Returns
    -------
    estimator : estimator
        As it was saved.

    Examples
    --------
    >>> import tempfile
    >>> from sknbandit import NTKUCB, load, save, theory
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(NTKUCB(beta=theory.gp_beta), f"{folder}/policy.skops")
    ...     load(f"{folder}/policy.skops", trusted=[theory.gp_beta])
    NTKUCB(beta=<function gp_beta at ...>)
    """
    resume = check_flag(resume, "resume")
    return loads(Path(path).read_bytes(), trusted, path, resume=resume)


def types_in(data: bytes) -> list[str]:
    """Return the names in an archive that skops does not trust by itself."""
    import skops.io

    return skops.io.get_untrusted_types(data=data)


def loads(
    data: bytes, trusted: Iterable[Any], path: Any, *, resume: bool = False
) -> Any:
    """Do `load` on a file's bytes. Errors call it `path`."""
    check_format(format_of(data, path))
    used = types_in(data)
    if unknown := untrusted(used, trusted):
        raise TypeError(
            f"{path} uses types that are not trusted by default. If you trust them, "
            f"pass trusted={unknown}."
        )
    return opened(data, used, path, resume=resume)


def opened(data: bytes, trusted: list[str], path: Any, *, resume: bool = False) -> Any:
    """Return the estimator in a skops archive, ready for use."""
    import skops.io

    estimator = skops.io.loads(data, trusted=trusted)
    parts = list(parts_of(estimator))
    if not are_sound(parts):
        raise damaged(path)
    restore_dtypes(parts)
    for part in parts:
        if isinstance(part, Seeded):
            part._keep_stream(resume)
    return estimator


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
