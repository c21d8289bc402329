"""Storing an estimator, if it could be loaded again."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from ._archive import with_header, write
from ._copy import storable_copy
from ._load import opened, types_in
from ._names import with_public_names
from ._parts import parts_of
from ._state import for_skops
from ._trees import are_sound
from ._trust import find, is_known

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
