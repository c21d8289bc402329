"""The names under which our classes are stored, and found again after a move.

Pickle and skops store a class as the path of the module that defines it. We store the
public path instead (``sknbandit.NTK``), so that private modules are free to move. The
private paths that a release did write stay importable through `_RELEASED_MODULES`.
"""

from __future__ import annotations

import copyreg
import pkgutil
import sys
from types import ModuleType
from typing import Any

from ..evaluation import OffPolicyScorer, OnlineScorer

# Modules of release 0.3 that a pickle may name: those of a report's contents and of a
# labelled log, and those of the public functions and classes, which pickle stores by
# their definition's path if it is given the function or class itself. Those that
# `import sknbandit` has not loaded count as gone.
_RELEASED_MODULES = {
    "arms": "_bandit _classifier",
    "environments": "_classification _function _kernel",
    "evaluation": "_estimates _importance _labelled_log _log _off_policy _online",
    "experiment": "_choices _experiment _report _wording",
    "persistence": "_load _save",
    "pipeline": "_pipeline",
    "plotting": "_candidates _curves _effects _off_policy",
    "policies": "_auto _kernel _linear _neural _policy _sup",
    "regression": "_classifier _regressor",
    "rules": "_batch _soft",
    "simulation": "_compare _replay _simulate",
    "theory": "_rates",
}
# Where each name in those modules is now. `register` adds the public ones.
_CURRENT_PATHS = {
    "History": "sknbandit.experiment.report._text:History",
    "Story": "sknbandit.experiment.report._text:Story",
    "labelled": "sknbandit.data._log:labelled",
}

#: Maps the defining module and the name of a class to the module that exports it.
PUBLIC_MODULES: dict[tuple[str, str], str] = {}


class _MovedModule(ModuleType):
    """Stands in ``sys.modules`` for a module that is gone, so that pickle finds it."""

    def __getattr__(self, name: str) -> Any:
        if name not in _CURRENT_PATHS:
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        return pkgutil.resolve_name(_CURRENT_PATHS[name])


def new_instance(path: str, *args: Any) -> Any:
    """Return an empty instance of the class at a public path. Pickles call this."""
    kind = pkgutil.resolve_name(path)
    return kind.__new__(kind, *args)


new_instance.__module__ = __package__


def _reduce(value: Any) -> Any:
    """Pickle an instance as usual, but name its class by its public path."""
    kind = type(value)
    _, (_, *args), *rest = value.__reduce_ex__(2)
    path = f"{PUBLIC_MODULES[kind.__module__, kind.__name__]}:{kind.__name__}"
    return new_instance, (path, *args), *rest


def register(*modules: str) -> None:
    """Store what these modules export by its public path, and keep old paths alive."""
    # A fitted search holds its scorer, so those need a lasting name too.
    members = [
        ("sknbandit.evaluation", kind) for kind in (OnlineScorer, OffPolicyScorer)
    ]
    for module in map(sys.modules.__getitem__, modules):
        members += [(module.__name__, getattr(module, name)) for name in module.__all__]
    for path, member in members:
        _CURRENT_PATHS[member.__name__] = f"{path}:{member.__name__}"
        if isinstance(member, type) and not issubclass(member, Warning):
            PUBLIC_MODULES[member.__module__, member.__name__] = path
            copyreg.pickle(member, _reduce)
    for package, names in _RELEASED_MODULES.items():
        for name in package, *(f"{package}.{name}" for name in names.split()):
            path = f"sknbandit.{name}"
            sys.modules.setdefault(path, _MovedModule(path))
