"""A user's own torch module, adapted to the `Network` interface."""

from __future__ import annotations

import copy
import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.func import functional_call
from torch.nn.parameter import is_lazy

from .._utils.typing import Array
from ._torch import Factors, Network, Runs, Tensors, derivatives, mode


def _tensors(module: Any) -> list[Tensor]:
    """Return a module's parameters and buffers; raise if any is uninitialised."""
    tensors = [*module.parameters(), *module.buffers()]
    if any(map(is_lazy, tensors)):
        raise ValueError(
            "network has a lazy layer without weights. Call it once on a batch of "
            "rows, so that it makes them."
        )
    return tensors


def checksum(module: Any) -> int:
    """Return a CRC of a module's tensors that ignores their device and precision."""
    total = 0
    with mode("cpu"):
        for tensor in _tensors(module):
            values = tensor.float() if tensor.is_floating_point() else tensor
            array = values.to_dense().numpy(force=True)
            total = zlib.crc32(array.ravel().data, total)
    return total


def _copy(module: Any) -> Any:
    _tensors(module)
    try:
        return copy.deepcopy(module)
    except RuntimeError as error:
        raise ValueError(
            "network cannot be copied. Detach any tensor that it keeps from a forward "
            "pass, and take weight_norm from torch.nn.utils.parametrizations."
        ) from error


@dataclass
class ModuleNetwork(Network):
    """A network whose output is a module's, less that at its initial weights.

    Each arm trains its own copy of the weights.
    """

    module: Any
    shape: tuple[int, ...]  # of a row: flat, or height, width and channels
    takes_doubles: bool = True

    def __post_init__(self) -> None:
        self.layout = ((sum(weight.size for weight in self.initial.values()), 1, True),)
        self.m = self.n_layers = 1
        self.adam_rate, self.adam_epsilon = 3e-3, 1e-6
        self.row_size = 16 * int(np.prod(self.shape))
        self.precise = torch.float64 if self.takes_doubles else torch.float32
        self._idle: list[Any] = []  # copies of the module that no thread is running

    @classmethod
    def of(
        cls, module: Any, shape: tuple[int, ...], seed: int, device: str
    ) -> ModuleNetwork:
        """Copy a module, and check that it gives one output for each row."""
        if not isinstance(module, torch.nn.Module):
            raise TypeError(f"network must be a torch.nn.Module; got {module!r}.")
        with mode("cpu"):
            module = _copy(module).cpu().eval()
            initial = {
                name: weight.detach().float().numpy().copy()
                for name, weight in module.named_parameters()
                if weight.requires_grad
            }
        if not initial:
            raise ValueError("network has no parameters that require a gradient.")
        probe = np.zeros((2, np.prod(shape))), np.zeros(2, dtype=np.intp)
        for takes_doubles in (True, False):  # it may cast its input to float32
            network = cls(seed, device, initial, module, shape, takes_doubles)
            try:
                network.predict({"": np.zeros(0)}, *probe)
                return network
            except RuntimeError as error:
                cause = error
        raise ValueError(
            f"network cannot take rows of {np.prod(shape)} features: {cause}"
        ) from cause

    def prepare(self, X: Array) -> tuple[Array, Array]:
        return X, np.ones(len(X))

    def names(self, runs: Runs) -> list[str]:
        return [f"{name}@{arm}" for arm, _ in runs for name in self.initial]

    def start(self, name: str) -> Array:
        return self.initial[name.rpartition("@")[0]]

    def _borrow(self) -> Any:
        """Return a copy of the module, on the same tensors, that no other thread runs.

        `functional_call` swaps the weights of the one that it runs. No other thread,
        forked process or `save` may see that.
        """
        try:
            return self._idle.pop()
        except IndexError:
            return copy.deepcopy(self.module, {id(t): t for t in _tensors(self.module)})

    def _call(self, weights: Tensors, inputs: Tensor) -> Tensor:
        """Run the module with these weights, and return one output for each row."""
        if len(self.shape) == 3:
            inputs = inputs.reshape(-1, *self.shape).permute(0, 3, 1, 2).contiguous()
        module = self._borrow()
        fixed = {
            name: value.to(
                inputs if value.is_floating_point() else inputs.device,
                copy=value.is_inference(),  # loaded under inference_mode
            )
            for name, value in (*module.named_parameters(), *module.named_buffers())
            if name not in weights
        }
        outputs = functional_call(module, fixed | weights, (inputs.clone(),))
        self._idle.append(module)
        if not isinstance(outputs, Tensor) or outputs.numel() != len(inputs):
            found = getattr(outputs, "shape", type(outputs).__name__)
            raise ValueError(
                f"network must return one number for each row; for {len(inputs)} rows "
                f"it returned {found}. Under ArmBandit, each arm gets a copy of it."
            )
        return outputs.reshape(-1)

    def _by_arm(
        self, weights: Tensors, inputs: Tensor, runs: Runs
    ) -> list[tuple[Tensors, Tensor]]:
        """Return the weights and the inputs of each arm."""
        own = [{n: weights[f"{n}@{arm}"] for n in self.initial} for arm, _ in runs]
        return list(zip(own, inputs.split([count for _, count in runs]), strict=True))

    def forward(self, weights: Tensors, inputs: Tensor, runs: Runs) -> Tensor:
        start = {n: self.tensor(w, inputs.dtype) for n, w in self.initial.items()}
        outputs = [self._call(*part) for part in self._by_arm(weights, inputs, runs)]
        return torch.cat(outputs) - self._call(start, inputs)

    def factors(self, weights: Tensors, inputs: Tensor, runs: Runs) -> Factors:
        # A pass for each row works with every module, which torch.vmap does not.
        rows = []
        for own, part in self._by_arm(weights, inputs, runs):
            for weight in own.values():
                weight.requires_grad_()
            for row in part.split(1):
                parts = derivatives(self._call(own, row), own)
                rows.append(torch.cat([part.ravel() for part in parts]))
        return [(torch.stack(rows), torch.ones_like(inputs[:, :1]))]
