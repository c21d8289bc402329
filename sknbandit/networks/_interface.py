"""What a network is trained on, how, and what comes of it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, TypeAlias

from .._utils.typing import Array

#: Those that have been trained, by name. The rest are at their initial values.
Weights: TypeAlias = dict[str, Array]


@dataclass(slots=True)
class Examples:
    """Training data: ``scale * output(input, arm)`` is to be `target`."""

    inputs: Array
    arms: Array
    scales: Array
    targets: Array
    weights: Array

    def __len__(self) -> int:
        return len(self.inputs)

    def __getitem__(self, i: Any) -> Examples:
        return Examples(
            self.inputs[i],
            self.arms[i],
            self.scales[i],
            self.targets[i],
            self.weights[i],
        )


@dataclass(slots=True)
class Solver:
    """A policy's parameters of training, checked. None is the solver's default."""

    name: str
    learning_rate: float | None
    max_iter: int | None
    batch_size: int | None
    tol: float


@dataclass(slots=True)
class Training:
    """The weights, and Adam's two moments and count of steps for each."""

    weights: Weights = field(default_factory=dict)
    moments: dict[str, tuple[Array, Array, Array]] = field(default_factory=dict)
    n_steps: int = 0  # since the initial weights
