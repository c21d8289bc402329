"""The ReLU network of Kassraie and Krause (2022), plain or averaged over shifts.

See their Sections 2.2 and 5. The network is two mirrored halves with opposite output
weights, so it starts at 0 (Appendix B.2). In the paper, each arm's context fills its
own block of a longer input. So each arm uses only its own rows of the first layer's
matrix, which are stored separately here, and shifts act inside an arm's block.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from .._utils.linalg import directions
from .._utils.random import substream
from .._utils.shifts import Pooling
from .._utils.typing import Array
from ._torch import Factors, Network, Runs, Tensors


@dataclass
class PaperNetwork(Network):
    """The paper's network; with `pooling`, its convolutional form.

    Its output is proportional to the length of its input, so it runs on unit vectors.
    """

    n_features: int
    depth: int
    width: int
    bias: float
    pooling: Pooling | None

    def __post_init__(self) -> None:
        self.index = None
        if self.pooling is not None:
            self.index = self.pooling.index(self.pooling.shifts())
        self.n_shifts = 1 if self.index is None else len(self.index)
        self.m, self.n_layers = self.width, self.depth
        self.row_size = self.n_shifts * max(self.n_features + 1, self.width)
        self.adam_rate = (1.5 if self.n_shifts == 1 else 0.5) / self.width
        # Large, or weights that few rows reach would move as fast as the rest, and
        # their noise would cost a quarter more mistakes on images. But pooling
        # leaves the detail in small gradients, which then need their full steps.
        self.adam_epsilon = 1e-2 if self.n_shifts == 1 else 1e-8

        half = self.width // 2
        layers = [(self.n_features + 1, self.width, True)]
        layers += [(half, half, False)] * 2 * (self.depth - 1)
        layers += [(self.width, 1, False)]
        if self.n_shifts > 1:
            layers = [(p * q, 1, per_arm) for p, q, per_arm in layers]
        self.layout = tuple(layers)

    def prepare(self, X: Array) -> tuple[Array, Array]:
        return directions(X, self.bias)

    def names(self, runs: Runs) -> list[str]:
        hidden = [f"hidden{layer}" for layer in range(1, self.depth)]
        return [*(f"input@{arm}" for arm, _ in runs), *hidden, "output"]

    def start(self, name: str) -> Array:
        if name not in self.initial:
            draw, half = substream(self.seed, name).standard_normal, self.width // 2
            if name == "output":
                values = np.outer([1, -1], draw(half)).ravel()
            elif name.startswith("hidden"):
                values = np.tile(draw((half, half)), (2, 1, 1))
            else:
                values = np.tile(draw((self.n_features + 1, half)), 2)
            self.initial[name] = values.astype(np.float32)
        return self.initial[name]

    def _layers(
        self, weights: Tensors, inputs: Tensor, runs: Runs
    ) -> list[tuple[Tensor, Tensor]]:
        """Return the input and output of each layer, for each row at each shift."""
        if self.index is not None:
            index = torch.from_numpy(self.index).to(inputs.device)
            inputs = inputs.index_select(1, index.ravel()).view(-1, inputs.shape[1])
        parts = inputs.split([count * self.n_shifts for _, count in runs])
        first = [weights[f"input@{arm}"] for arm, _ in runs]
        output = torch.cat([z @ W for z, W in zip(parts, first, strict=True)])
        layers = [(inputs, output)]
        half = self.width // 2
        for layer in range(1, self.depth):
            a = (output.relu() * math.sqrt(2 / half)).reshape(-1, 2, half)
            output = (a.transpose(0, 1) @ weights[f"hidden{layer}"]).transpose(0, 1)
            layers.append((a, output))
        a = output.relu().reshape(-1, self.width)
        return [*layers, (a, a @ (math.sqrt(2) * weights["output"]))]

    def forward(self, weights: Tensors, inputs: Tensor, runs: Runs) -> Tensor:
        outputs = self._layers(weights, inputs, runs)[-1][1]
        return outputs.view(-1, self.n_shifts).mean(dim=1)

    def factors(self, weights: Tensors, inputs: Tensor, runs: Runs) -> Factors:
        *layers, (last, outputs) = self._layers(weights, inputs.requires_grad_(), runs)
        unit = 1.0 / (self.n_shifts * math.sqrt(self.width))
        deltas = torch.autograd.grad(unit * outputs.sum(), [out for _, out in layers])
        factors = [(layers[0][0], deltas[0])]
        for (a, _), delta in zip(layers[1:], deltas[1:], strict=True):
            factors += [(a[:, 0], delta[:, 0]), (a[:, 1], delta[:, 1])]
        factors += [(last, torch.full_like(last[:, :1], math.sqrt(2) * unit))]
        if self.n_shifts == 1:
            return factors
        shape, ones = (len(inputs), self.n_shifts, -1), torch.ones_like(inputs[:, :1])
        return [
            ((a.detach().reshape(shape).mT @ delta.reshape(shape)).flatten(1), ones)
            for a, delta in factors
        ]
