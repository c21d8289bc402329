"""What an estimator stores: plain, versioned data that outlives any refactoring.

Pickle, joblib and `save` all get the same state. In it, each internal object is a dict
with a tag, and `_CLASSES` says where that class is today. To change what is stored,
raise `FORMAT`, and add a function to `MIGRATIONS`.
"""

from __future__ import annotations

import contextvars
import dataclasses
import enum
import importlib
import inspect
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

FORMAT = 1
#: For each older format, what turns an estimator's state into that of the next.
MIGRATIONS: dict[int, Callable[[type, dict[str, Any]], dict[str, Any]]] = {}

_TAG = "__sknbandit__"
_CLASSES = {
    "stream": "_random.Stream",
    "pooling": "_shifts.Pooling",
    "roster": "arms._roster.Roster",
    "decisions": "policies._decisions.Decisions",
    "rows": "kernels._geometry.Rows",
    "opaque geometry": "kernels._geometry.OpaqueGeometry",
    "dense geometry": "kernels._ntk.DenseGeometry",
    "pooled geometry": "kernels._pooled.PooledGeometry",
    "factored geometry": "kernels._factored.FactoredGeometry",
    "gradient geometry": "kernels._factored.GradientGeometry",
    "jax geometry": "kernels._neural_tangents.JaxGeometry",
    "linear geometry": "posteriors._linear.LinearGeometry",
    "linear block": "posteriors._linear.LinearBlock",
    "kernel block": "posteriors._kernel.KernelBlock",
    "evidence": "posteriors._evidence.Evidence",
    "scale": "posteriors._scale.RewardScale",
    "decay": "posteriors._decay.Decay",
    "noise": "posteriors._noise.NoiseEstimator",
    "blocks": "posteriors._blocks.BlockPosterior",
    "clones": "posteriors._clones.ClonesPosterior",
    "levels": "posteriors._levels.LevelsPosterior",
    "neural": "posteriors._neural.NeuralPosterior",
    "exact covariance": "posteriors._covariance.ExactCovariance",
    "diagonal covariance": "posteriors._covariance.DiagonalCovariance",
    "replay": "posteriors._replay.ReplayMemory",
    "training": "networks._interface.Training",
    "paper network": "networks._paper.PaperNetwork",
    "module network": "networks._module.ModuleNetwork",
}
_TAGS = {f"sknbandit.{path}": tag for tag, path in _CLASSES.items()}

#: Set while `save` runs. Pickle can store torch modules and enums, but skops cannot.
for_skops = contextvars.ContextVar("for_skops", default=False)


def encode(value: Any, seen: dict[int, Any]) -> Any:
    """Return plain data, in which what was shared is still shared."""
    kind = type(value)
    if kind in (list, tuple):
        return kind(encode(item, seen) for item in value)
    if kind is dict:
        return {key: encode(item, seen) for key, item in list(value.items())}
    if id(value) in seen:
        return seen[id(value)]
    if tag := _TAGS.get(f"{kind.__module__}.{kind.__name__}"):
        fields = {f.name: getattr(value, f.name) for f in dataclasses.fields(value)}
        fields |= getattr(value, "_stored", dict)()
    elif not for_skops.get():
        return value
    elif isinstance(value, enum.Enum):
        tag, fields = "enum", {"kind": kind, "name": value.name}
    elif "torch" in sys.modules and (parts := _torch().take_apart(value)):
        tag, fields = "torch", parts
    else:
        return value
    seen[id(value)] = {_TAG: tag, **encode(fields, seen)}
    return seen[id(value)]


def decode(value: Any, seen: dict[int, Any]) -> Any:
    """Undo `encode`."""
    kind = type(value)
    if kind in (list, tuple):
        return kind(decode(item, seen) for item in value)
    if kind is not dict:
        return value
    if id(value) not in seen:
        fields = {key: decode(item, seen) for key, item in value.items()}
        if _TAG not in fields:
            return fields
        if (tag := fields.pop(_TAG)) == "torch":
            seen[id(value)] = _torch().put_together(**fields)
        elif tag == "enum":
            seen[id(value)] = fields["kind"][fields["name"]]
        else:
            module, _, name = f"sknbandit.{_CLASSES[tag]}".rpartition(".")
            fields = {key: _contiguous(item) for key, item in fields.items()}
            seen[id(value)] = getattr(importlib.import_module(module), name)(**fields)
    return seen[id(value)]


def _contiguous(value: Any) -> Any:
    return np.asarray(value, order="C") if isinstance(value, np.ndarray) else value


def _torch() -> Any:
    return importlib.import_module("sknbandit.networks._storage")


def check_format(number: int) -> None:
    """Raise for state from the future."""
    if number > FORMAT:
        raise ValueError(
            f"This was stored in format {number} by a newer sknbandit; this one reads "
            f"formats up to {FORMAT}. Upgrade sknbandit."
        )


def give_public_names(*modules: str) -> None:
    """Make the classes and functions that these modules export belong to them.

    Stored files name both by their module, and only a public one is there for good.
    """
    for module in modules:
        for name in sys.modules[module].__all__:
            if callable(member := getattr(sys.modules[module], name)):
                member.__module__ = module


class Stored:
    """Mixin for the public classes that hold state."""

    def __getstate__(self) -> dict[str, Any]:
        return {"_format": FORMAT, **encode(vars(self), {})}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        check_format(number := state.pop("_format"))
        for older in range(number, FORMAT):
            state = MIGRATIONS[older](type(self), state)
        self.__dict__.update(decode(state, {}))
        for name, parameter in inspect.signature(type(self)).parameters.items():
            if parameter.default is not parameter.empty and not hasattr(self, name):
                setattr(self, name, parameter.default)  # it was added since
