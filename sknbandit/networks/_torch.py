"""The base class of the networks, and the settings under which torch runs.

A `Network` takes and returns numpy arrays, and moves them to torch a chunk at a time.
"""

from __future__ import annotations

import contextlib
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeAlias

import numpy as np
import torch
from torch import Tensor

from .._utils.forks import after_fork, no_fork
from .._utils.linalg import batches
from .._utils.typing import Array
from ._gradients import Gradients, Layer, Layout, n_factors
from ._interface import NamedWeights

Tensors: TypeAlias = dict[str, Tensor]
#: The run-length encoding of a chunk that is sorted by arm: (arm, number of rows).
Runs: TypeAlias = list[tuple[int, int]]
#: The left and right factor of each `Layer`.
Factors: TypeAlias = list[tuple[Tensor, Tensor]]

# The numbers that the largest tensor of a chunk may hold.
_CHUNK = 2**22


def check_device(device: Any) -> str:
    """Return the name of a device that works."""
    try:
        torch.empty(1, dtype=torch.float64, device=device)
        return str(torch.device(device))
    except (RuntimeError, TypeError, AssertionError, ImportError) as error:
        raise ValueError(
            f"device={device!r} cannot be used: {str(error).splitlines()[0]}. "
            "Give 'cpu', or a GPU with float64 that this build of torch supports. "
            "A fitted model moves with set_params(device='cpu'); in a bandit, that "
            "is policy__device."
        ) from None


class _OneThread:
    """Holds torch to one thread in the calling thread.

    With more, sums are rounded differently, and training amplifies this until results
    depend on `n_jobs`. A round is too small to gain from threads anyway, and torch's
    would spin against those of BLAS.

    Each thread has its own limit, but starts with the last that any thread set. So
    a thread that finds a limit of 1 while others hold it restores the one they found.
    """

    def __init__(self) -> None:
        self.holders: list[int] = []
        self.found = 1
        after_fork(self._release_others)

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        with no_fork:
            n_threads = torch.get_num_threads()
            if n_threads == 1 and self.holders:
                n_threads = self.found
            self.found = n_threads
            self.holders.append(threading.get_ident())
        try:
            torch.set_num_threads(1)
            yield
        finally:
            with no_fork:
                torch.set_num_threads(n_threads)
                self.holders.remove(threading.get_ident())

    def _release_others(self) -> None:
        """In a forked process, restore the limit for the threads that are gone."""
        own = [holder for holder in self.holders if holder == threading.get_ident()]
        if self.holders and not own:
            n_threads = torch.get_num_threads()
            torch.set_num_threads(self.found if n_threads == 1 else n_threads)
        self.holders = own


_one_thread = _OneThread().held


@contextlib.contextmanager
def mode(device: str, *, gradients: bool = False) -> Iterator[None]:
    """Run torch on one thread, without the caller's autocast or inference mode."""
    with (
        _one_thread(),
        torch.inference_mode(False),
        torch.set_grad_enabled(gradients),
        torch.autocast(torch.device(device).type, enabled=False),
    ):
        yield


def derivatives(output: Tensor, weights: Tensors) -> list[Tensor]:
    """Return the dense gradient for each weight; zeros for one that is unused."""
    parts = torch.autograd.grad(output, list(weights.values()), materialize_grads=True)
    return [part.to_dense() for part in parts]


@dataclass
class Network(ABC):
    """An architecture with its initial weights, at which its output is 0.

    It takes and gives numpy arrays, trains in float32, and predicts in float64.
    A weight that belongs to one arm is named ``name@arm``.
    """

    seed: int
    device: str
    initial: NamedWeights
    #: The shape of the gradients.
    layout: Layout = field(init=False)
    #: The width, as it appears in the loss and the kernel.
    m: int = field(init=False)
    #: `L`, as it appears in the theorem's step size.
    n_layers: int = field(init=False)
    #: The default learning rate of Adam.
    adam_rate: float = field(init=False)
    #: The gradient below which Adam takes smaller steps than its rate.
    adam_epsilon: float = field(init=False)
    #: Roughly how many numbers it takes to process a row.
    row_size: int = field(init=False)
    #: The type in which it predicts.
    precise: torch.dtype = field(init=False, default=torch.float64)

    @abstractmethod
    def prepare(self, X: Array) -> tuple[Array, Array]:
        """Return the network's inputs, and the scale of each one's output."""

    @abstractmethod
    def names(self, runs: Runs) -> list[str]:
        """Return the names of the weights that these arms use."""

    @abstractmethod
    def start(self, name: str) -> Array:
        """Return the initial value of a weight."""

    @abstractmethod
    def forward(self, weights: Tensors, inputs: Tensor, runs: Runs) -> Tensor:
        """Return the outputs."""

    @abstractmethod
    def factors(self, weights: Tensors, inputs: Tensor, runs: Runs) -> Factors:
        """Return the factors of each `Layer` of ``g / sqrt(m)``."""

    def on(self, device: Any) -> Self:
        """Return the network on another device. Its weights stay numpy arrays."""
        device = check_device(device)  # it may have been stored on another machine
        return self if device == self.device else replace(self, device=device)

    def tensor(self, values: Array, dtype: torch.dtype) -> Tensor:
        """Return a tensor that may share the array's memory."""
        values = values if values.flags.writeable else values.copy()
        return torch.from_numpy(values).to(self.device, dtype)

    def chunks(self, arms: Array, row_size: int) -> Iterator[tuple[Array, Runs]]:
        """Yield the positions of some rows, sorted by arm, and their runs."""
        order = np.argsort(arms, kind="stable")
        for i in batches(len(order), max(1, _CHUNK // row_size)):
            rows = order[i]
            distinct, counts = np.unique(arms[rows], return_counts=True)
            yield rows, list(zip(distinct.tolist(), counts.tolist(), strict=True))

    def _arguments(
        self, weights: NamedWeights, inputs: Array, runs: Runs
    ) -> tuple[Tensors, Tensor, Runs]:
        tensors = {
            name: self.tensor(
                weights[name] if name in weights else self.start(name), self.precise
            )
            for name in self.names(runs)
        }
        return tensors, self.tensor(inputs, self.precise), runs

    def predict(self, weights: NamedWeights, inputs: Array, arms: Array) -> Array:
        """Return the output for each input, at its arm."""
        outputs = np.zeros(len(inputs))
        if weights:  # at the initial weights, anything else would be rounding error
            with mode(self.device):
                for rows, runs in self.chunks(arms, self.row_size):
                    arguments = self._arguments(weights, inputs[rows], runs)
                    outputs[rows] = self.forward(*arguments).cpu().numpy()
        return outputs

    def gradients(self, weights: NamedWeights, inputs: Array, arms: Array) -> Gradients:
        """Return ``g / sqrt(m)`` for each input, at its arm."""
        layers = [
            Layer(np.empty((len(arms), p)), np.empty((len(arms), q)), per_arm)
            for p, q, per_arm in self.layout
        ]
        size = self.row_size + n_factors(self.layout)
        for rows, runs in self.chunks(arms, size):
            with mode(self.device, gradients=True):
                factors = self.factors(*self._arguments(weights, inputs[rows], runs))
            for layer, (left, right) in zip(layers, factors, strict=True):
                layer.left[rows] = left.detach().cpu().numpy()
                layer.right[rows] = right.detach().cpu().numpy()
        return Gradients(arms, layers)
