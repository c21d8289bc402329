"""`save` and `load`: an estimator as a file that runs no code when it is opened.

The file is a skops archive with one more member, which holds the format's number.
`save` opens what it has written before it replaces the old file, and `load` builds
only trusted classes.
"""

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

import numpy as np

from .._utils.parameters import check_flag
from ..estimators._base import BaseBandit
from ._copy import storable_copy
from ._names import PUBLIC_MODULES
from ._pandas import restore_dtypes
from ._state import FORMAT, check_format, for_skops
from ._trees import are_sound
from ._trust import find, is_known, parts_of, untrusted

_HEADER, _SCHEMA = "sknbandit.json", "schema.json"
_BOOLEANS = "bool", "bool_"  # the second is numpy 1's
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
    _write(dumps(estimator), path)


def dumps(estimator: Any) -> bytes:
    """Return the bytes of `save`'s file; raise if they would not load as they are."""
    import skops.io

    token = for_skops.set(True)
    try:
        estimator = storable_copy(estimator)
        data = _with_corrected_schema(skops.io.dumps(estimator))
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
    parts = list(parts_of(estimator))
    for part in parts:
        if isinstance(part, dict):
            _check_keys(part)
    if not are_sound(parts):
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
        _build(data, used, "The new file")
    except MemoryError:
        raise
    except Exception as error:
        what = f"One of {foreign}" if foreign else "The estimator"
        raise TypeError(
            f"{what} cannot be stored, since loading it fails: {error}. Use plain "
            "values in its place, or pickle."
        ) from error
    with zipfile.ZipFile(buffer := io.BytesIO(data), "a") as archive:
        archive.writestr(_HEADER, json.dumps({"format": FORMAT}))
    return buffer.getvalue()


def _check_keys(mapping: dict[Any, Any]) -> None:
    """Raise if skops would load a dict with other keys than it has.

    It writes each key as JSON text, and reads it back as ``type(key)(text)``.
    """
    seen: dict[str, Any] = {}
    for key in mapping:
        plain = key.item() if isinstance(key, np.generic) else key
        try:
            text = plain if isinstance(plain, str) else json.dumps(plain)
            texts = [text, ""] if plain is False else [text]  # see `_correct`
            survives = repr(type(key)(texts[-1])) == repr(key)
        except (TypeError, ValueError):
            survives = False
        if not survives:
            raise TypeError(
                f"The estimator cannot be stored: a dict in it has the key {key!r}. "
                "Use strings, numbers or booleans as keys, or use pickle."
            )
        for text in texts:
            if seen.setdefault(text, key) is not key:
                raise TypeError(
                    f"The estimator cannot be stored: a dict in it has the keys "
                    f"{seen[text]!r} and {key!r}, which the file would confuse. Use "
                    "keys of one type, or use pickle."
                )


def _correct(node: dict[str, Any]) -> dict[str, Any]:
    """Give a node of a skops schema its class's public path, and keep False false."""
    if isinstance(module := node.get("__module__"), str):
        node["__module__"] = PUBLIC_MODULES.get((module, node["__class__"]), module)
    if node.get("__loader__") == "DictNode" and "false" in node["content"]:
        # skops would read the key as bool("false"), which is True; bool("") is False.
        items = zip(node["content"].items(), node["key_types"]["content"], strict=False)
        node["content"] = {
            "" if text == "false" and kind["__class__"] in _BOOLEANS else text: value
            for (text, value), kind in items
        }
    return node


def _with_corrected_schema(data: bytes) -> bytes:
    """Return a skops archive with `_correct` applied to each node of its schema."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(buffer, "w") as new:
        for name in old.namelist():
            content = old.read(name)
            if name == _SCHEMA:
                content = json.dumps(json.loads(content, object_hook=_correct)).encode()
            new.writestr(name, content)
    return buffer.getvalue()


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
    """Do `load` on the bytes of a file. `path` names that file in error messages."""
    check_format(_format_of(data, path))
    used = types_in(data)
    if unknown := untrusted(used, trusted):
        raise TypeError(
            f"{path} uses types that are not trusted by default. If you trust them, "
            f"pass trusted={unknown}."
        )
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if b'"false":' in archive.read(_SCHEMA):  # as release 0.3 left the key False
            data = _with_corrected_schema(data)
    return _build(data, used, path, resume=resume)


def _build(data: bytes, trusted: list[str], path: Any, *, resume: bool = False) -> Any:
    """Build the estimator in a skops archive, check its trees and set its streams."""
    import skops.io

    estimator = skops.io.loads(data, trusted=trusted)
    parts = list(parts_of(estimator))
    if not are_sound(parts):
        raise _damaged(path)
    restore_dtypes(parts)
    for part in parts:
        if isinstance(part, BaseBandit):
            part._keep_stream(resume)
    return estimator


def _write(data: bytes, path: Path) -> None:
    """Write a file atomically: to a temporary file, which is then renamed."""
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
    """Flush a folder to disk, so that a rename in it survives a loss of power."""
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


def _format_of(data: bytes, path: Any) -> int:
    """Return a file's format number; raise if it is damaged or not from `save`."""
    foreign = bool(data) and not data.startswith(b"PK")
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            # We write no comments. One appears if a damaged length field makes the
            # later entries of the zip directory read as a comment.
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
    raise _damaged(path)


def _damaged(path: Any) -> ValueError:
    """Return the error for a file that is no longer as it was written."""
    return ValueError(f"{path} is truncated or damaged. Restore it from a copy.")
