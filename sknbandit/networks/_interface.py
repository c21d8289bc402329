"""The data, options and state of a network's training, as numpy without torch."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from typing import Any, TypeAlias

from .._utils.typing import Array

#: The trained weights by name. A weight that is missing has its initial value.
NamedWeights: TypeAlias = dict[str, Array]


@dataclass(slots=True)
class Examples:
    """Weighted training rows: ``scale * output(input, arm)`` is fitted to `target`."""

    inputs: Array
    arms: Array
    scales: Array
    targets: Array
    weights: Array

    def __len__(self) -> int:
        return len(self.inputs)

    def __getitem__(self, i: Any) -> Examples:
        return Examples(*(getattr(self, column.name)[i] for column in fields(self)))


@dataclass(slots=True)
class Solver:
    """A policy's checked training options. None stands for the solver's default."""

    name: str
    learning_rate: float | None
    max_iter: int | None
    batch_size: int | None
    tol: float


@dataclass(slots=True)
class Training:
    """The state of training: the weights, and Adam's moments and step count of each."""

    weights: NamedWeights = field(default_factory=dict)
    moments: dict[str, tuple[Array, Array, Array]] = field(default_factory=dict)
    n_steps: int = 0  # since the initial weights
