"""Opening a stored estimator, if it is sound and trusted."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ._archive import damaged, format_of
from ._copy import restore_dtypes
from ._state import check_format
from ._trees import has_sound_trees
from ._trust import untrusted


def load(path: str | os.PathLike[str], *, trusted: Iterable[Any] = ()) -> Any:
    """Open a file that `save` wrote. With a seed, it goes on with the same choices.

    Parameters
    ----------
    path : str or path-like
        The file.
    trusted : list of str, classes, functions or modules, default=()
        What the file may use besides the classes of sknbandit and sklearn, and
        numpy's data: your own transformer, `beta` function or torch module, say. A
        module, such as ``skrub``, stands for all that it and its submodules define.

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
    check_format(format_of(data, path))
    used = skops.io.get_untrusted_types(data=data)
    if unknown := untrusted(used, trusted):
        raise TypeError(
            f"{path} uses types that are not trusted by default. If you trust them, "
            f"pass trusted={unknown}."
        )
    estimator = skops.io.loads(data, trusted=used)
    if not has_sound_trees(estimator):
        raise damaged(path)
    restore_dtypes(estimator)
    return estimator
