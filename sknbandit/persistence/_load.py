"""Opening a stored estimator, if it is sound and trusted."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from .._utils.parameters import check_flag
from ..estimators._seeded import Seeded
from ._archive import damaged, format_of
from ._pandas import restore_dtypes
from ._parts import parts_of
from ._state import check_format
from ._trees import are_sound
from ._trust import untrusted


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
