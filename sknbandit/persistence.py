"""Files that are written whole or not at all, and run no code when opened."""

from __future__ import annotations

import contextlib
import importlib
import inspect
import io
import json
import os
import pickle
import shutil
import sys
import uuid
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import sklearn

from ._state import FORMAT, check_format, for_skops

__all__ = ["load", "save"]

# A file is a skops archive, with this member added.
_HEADER = "sknbandit.json"
_PLAIN_TYPES = {
    "builtins.range",
    "builtins.frozenset",
    "datetime.date",
    "datetime.datetime",
    "datetime.timedelta",
}
_USE_LISTS = "Give parameters, such as arms and columns, as lists or numpy arrays."


def save(estimator: Any, path: str | os.PathLike[str]) -> None:
    """Store an estimator with all that it has learned, its random stream included.

    The file is written beside `path` and then renamed, so `path` always holds the old
    model or the new one. Every later release can load it.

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
    data = _dumps(estimator)
    temporary = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        with open(temporary, "x+b") as file:
            if path.exists():
                shutil.copymode(path, temporary)
            file.write(data)
            with zipfile.ZipFile(file, "a") as archive:
                archive.writestr(_HEADER, json.dumps({"format": FORMAT}))
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)


def _dumps(estimator: Any) -> bytes:
    """Return a skops archive, if it is one that can be loaded."""
    import skops.io

    if "pandas" in sys.modules:
        estimator = _without_pandas(estimator)
    token = for_skops.set(True)
    try:
        data = skops.io.dumps(estimator)
    except TypeError as error:
        raise TypeError(
            f"The estimator cannot be stored: {error}. {_USE_LISTS}"
        ) from error
    finally:
        for_skops.reset(token)
    used = skops.io.get_untrusted_types(data=data)
    foreign = [name for name in used if not _is_known(name)]
    for name in foreign:
        if name.partition(".")[0] in ("pandas", "polars", "pyarrow"):
            raise TypeError(f"{name} cannot be stored. {_USE_LISTS}")
        if not _can_be_found(name):
            raise TypeError(
                f"{name} cannot be stored, because it could not be found again by "
                "its name. Define it at the top level of a module, with def or class."
            )
    if foreign:  # skops writes some classes that it cannot build again
        try:
            skops.io.loads(data, trusted=used)
        except Exception as error:
            raise TypeError(
                f"One of {foreign} cannot be stored, since loading it fails: {error}. "
                "Use plain values in its place, or pickle."
            ) from error
    return data


def _without_pandas(estimator: Any) -> Any:
    """Return a copy with lists for pandas's labels, such as columns or arms."""
    pandas, buffer = sys.modules["pandas"], io.BytesIO()
    kept: list[Any] = []

    class Flattener(pickle.Pickler):
        def persistent_id(self, value: Any) -> int | None:
            if isinstance(value, pandas.Series | pandas.DataFrame):
                raise TypeError(
                    f"A pandas {type(value).__name__} cannot be stored. {_USE_LISTS}"
                )
            if isinstance(value, pandas.Index | pandas.api.extensions.ExtensionArray):
                kept.append(list(value))
            elif inspect.isfunction(value) or inspect.isclass(value):
                kept.append(value)  # whether or not pickle could find it again
            else:
                return None
            return len(kept) - 1

    class Restorer(pickle.Unpickler):
        def persistent_load(self, number: int) -> Any:
            return kept[number]

    Flattener(buffer).dump(estimator)
    return Restorer(io.BytesIO(buffer.getvalue())).load()


def _can_be_found(name: str) -> bool:
    module, _, attribute = name.rpartition(".")
    return hasattr(sys.modules.get(module), attribute)


def load(path: str | os.PathLike[str], *, trusted: Iterable[Any] = ()) -> Any:
    """Open a file that `save` wrote. The estimator goes on with the same choices.

    Parameters
    ----------
    path : str or path-like
        The file.
    trusted : list of str, classes or functions, default=()
        What the file may use besides the classes of sknbandit and sklearn, and
        numpy's data: your own transformer, `beta` function or torch module, say.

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
    import skops.io

    data = Path(path).read_bytes()
    check_format(_format_of(data, path))
    names = {
        item if isinstance(item, str) else f"{item.__module__}.{item.__name__}"
        for item in ([trusted] if isinstance(trusted, str) else trusted)
    }
    used = skops.io.get_untrusted_types(data=data)
    if unknown := [name for name in used if name not in names and not _is_known(name)]:
        raise TypeError(
            f"{path} uses types that are not trusted by default. If you trust them, "
            f"pass trusted={unknown}."
        )
    return skops.io.loads(data, trusted=used)


def _format_of(data: bytes, path: Any) -> int:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if archive.testzip() is None:
                return int(json.loads(archive.read(_HEADER))["format"])
    except KeyError:
        raise ValueError(f"{path} was not written by sknbandit.save.") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError):
        pass
    if data and not data.startswith(b"PK"):
        raise ValueError(f"{path} was not written by sknbandit.save.")
    raise ValueError(f"{path} is truncated or damaged. Restore it from a copy.")


def _is_known(name: str) -> bool:
    """Tell the classes that hold only data. No function is among them."""
    module, _, attribute = name.rpartition(".")
    top, *rest = module.split(".")
    if top == "sklearn" and rest and rest[0] in sklearn.__all__:
        with contextlib.suppress(ImportError):
            importlib.import_module(f"sklearn.{rest[0]}")
    kind = getattr(sys.modules.get(module), attribute, None)
    if not isinstance(kind, type) or kind.__module__.split(".")[0] != top:
        return False
    if top == "numpy":
        generators = np.random.BitGenerator, np.random.SeedSequence
        return issubclass(kind, (np.dtype, np.generic, *generators))
    return top in ("sknbandit", "sklearn") or name in _PLAIN_TYPES
