"""Training a network on the regularised squared loss.

`Objective` holds the loss and takes single steps. `solve` runs one of three solvers on
it: gradient descent, SGD or Adam. References are to Kassraie and Krause (2022).
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.optim.adam import adam

from .._utils.random import substream
from .._utils.typing import Array
from ._interface import Examples, Solver, Training
from ._torch import Network, Tensors, derivatives


class Objective:
    """The loss of Equation 7, divided by the total weight of the rows.

    That is the mean of ``(f(x) - y)²``, the misfit, plus the penalty
    ``ridge * |theta - theta_0|²``. Steps change working copies of the weights.
    """

    def __init__(
        self,
        network: Network,
        training: Training,
        examples: Examples,
        sigma: float,
        n_rows: int,
        dtype: torch.dtype,
    ) -> None:
        self.network, self.training, self.examples = network, training, examples
        self.dtype = dtype
        if np.abs(examples.targets).max() > 1e12:
            raise ValueError(
                "The rewards are too large for a network. Scale the rewards, or use "
                "normalize_y=True."
            )
        self.mean_weight = float(examples.weights.mean())
        self.total_weight = self.mean_weight * n_rows
        self.ridge = network.m * sigma**2 / self.total_weight
        self.arm_shares = np.bincount(examples.arms) / len(examples)
        self.initial_misfit = float(
            np.average(examples.targets**2, weights=examples.weights)
        )
        # Networks start at 0. If that fits, any gradient is rounding, which Adam
        # would magnify into steps.
        self.is_at_rest = not examples.targets.any() and all(
            np.array_equal(values, network.start(name))
            for name, values in training.weights.items()
        )
        self.n_steps = training.n_steps
        self.weights: Tensors = {}
        self.moments: dict[str, list[Tensor]] = {}

    def _start(self, name: str) -> Tensor:
        return self.network.tensor(self.network.start(name), self.dtype)

    def _weight(self, name: str) -> Tensor:
        if name not in self.weights:
            values = self.training.weights.get(name)
            values = self.network.start(name) if values is None else values
            self.weights[name] = self._copy(values).requires_grad_()
        return self.weights[name]

    def _copy(self, values: Array) -> Tensor:
        return self.network.tensor(values, self.dtype).clone()

    def misfit(self, batch: Examples, gradients: Tensors | None = None) -> float:
        """Return the mean squared error; add its gradient to `gradients`."""
        network, total = self.network, 0.0
        shares = batch.weights / (self.mean_weight * len(batch))
        columns = np.stack([batch.scales, batch.targets, shares])
        for rows, runs in network.chunks(batch.arms, network.row_size):
            weights = {name: self._weight(name) for name in network.names(runs)}
            inputs = network.tensor(batch.inputs[rows], self.dtype)
            scales, targets, share = network.tensor(columns[:, rows], self.dtype)
            with torch.set_grad_enabled(gradients is not None):
                errors = scales * network.forward(weights, inputs, runs) - targets
                loss = share @ errors.square()
            total += loss.item()
            if gradients is not None:
                parts = derivatives(loss, weights)
                for name, part in zip(weights, parts, strict=True):
                    gradients[name] = (
                        gradients[name] + part if name in gradients else part
                    )
        return total

    def penalty(self) -> float:
        """Return the ridge penalty on the distance from the initial weights."""
        names = self.weights.keys() | self.training.weights.keys()
        moved = (
            self._weight(name).detach() - self._start(name) for name in sorted(names)
        )
        return self.ridge * sum(change.square().sum().item() for change in moved)

    def gradient(self, batch: Examples) -> tuple[float, Tensors]:
        """Return the misfit, and an unbiased estimate of the loss's gradient.

        An arm's weights are penalised as often as it occurs, so those of the arms
        that a batch lacks are not touched.
        """
        self.n_steps += 1
        gradients: Tensors = {}
        misfit = self.misfit(batch, gradients)
        if self.is_at_rest:
            return misfit, {name: torch.zeros_like(g) for name, g in gradients.items()}
        counts = np.bincount(batch.arms) / len(batch)
        for name, gradient in gradients.items():
            _, is_own, arm = name.rpartition("@")
            often = counts[int(arm)] / self.arm_shares[int(arm)] if is_own else 1.0
            moved = self.weights[name].detach() - self._start(name)
            pull = 2 * self.ridge * often
            gradients[name] = torch.add(gradient, moved, alpha=pull, out=moved)
        return misfit, gradients

    def descend(self, batch: Examples, rate: float) -> float:
        """Take a step of gradient descent, and return the misfit before it."""
        misfit, gradients = self.gradient(batch)
        for name, gradient in gradients.items():
            self.weights[name].detach().sub_(gradient.mul_(rate))
        return misfit

    def adam(self, batch: Examples, rate: float) -> float:
        """Take a step of Adam, and return the misfit before it."""
        misfit, gradients = self.gradient(batch)
        for name in gradients.keys() - self.moments.keys():
            blank = np.zeros(self.weights[name].shape, dtype=np.float32)
            stored = self.training.moments.get(name, (blank, blank, np.zeros(())))
            self.moments[name] = [self._copy(values) for values in stored]
        first, second, steps = zip(*map(self.moments.get, gradients), strict=True)
        with torch.no_grad():
            adam(
                [self.weights[name] for name in gradients],
                list(gradients.values()),
                list(first),
                list(second),
                [],
                list(steps),
                fused=True,
                lr=rate,
                beta1=0.9,
                beta2=0.999,
                eps=self.network.adam_epsilon,
                weight_decay=0.0,
                amsgrad=False,
                maximize=False,
            )
        return misfit

    def check(self, misfit: float, rate: float) -> float:
        """Return `misfit`; raise if it is far worse than that of predicting 0."""
        if not math.isfinite(misfit) or misfit > 1e4 * max(1.0, self.initial_misfit):
            raise ValueError(
                f"Training diverged with learning_rate={rate:g}. The policy is as it "
                "was before this call: lower learning_rate, and repeat the call."
            )
        return misfit

    def result(self) -> Training:
        """Return the trained state. It shares memory, so take no more steps."""
        weights = {name: _array(weight) for name, weight in self.weights.items()}
        moments = {
            name: (_array(first), _array(second), _array(steps))
            for name, (first, second, steps) in self.moments.items()
        }
        return Training(
            self.training.weights | weights,
            self.training.moments | moments,
            self.n_steps,
        )


def _array(tensor: Tensor) -> Array:
    return tensor.detach().cpu().numpy()


def solve(
    network: Network,
    training: Training,
    examples: Examples,
    solver: Solver,
    *,
    sigma: float,
    n_rows: int,
    n_new: int,
    converge: bool,
) -> Training:
    """Train a network on `examples`, starting from `training`; return its new state.

    The examples stand for all `n_rows` rows learned so far, and the last `n_new` are
    new. `sigma` sets the penalty. With `converge`, as in `fit`, training runs until the
    loss stalls; otherwise it is an online update.
    """
    rng = substream(network.seed + n_rows, "batches")
    start, dtype = training, torch.float32
    if solver.name == "gd":  # from the initial weights, in steps too small for float32
        start, dtype = Training(), network.precise
    objective = Objective(network, start, examples, sigma, n_rows, dtype)
    if solver.name == "gd":
        rate = _gradient_descent(objective, solver, sigma)
    elif solver.name == "adam":
        rate = solver.learning_rate or network.adam_rate
        if converge:
            _adam_to_convergence(objective, solver, rate, rng)
        else:
            _adam_online(objective, solver, rate, rng, min(n_new, len(examples)))
    elif converge or n_rows - n_new < 1000 or n_rows // 100 > (n_rows - n_new) // 100:
        rate = _stochastic_descent(objective, solver, rng)
    else:  # after round 1000, Appendix A.1 trains in every hundredth
        return training
    objective.check(objective.misfit(examples[-64:]), rate)
    return objective.result()


def _batches(
    examples: Examples, size: int, rng: np.random.Generator
) -> Iterator[Examples]:
    """Yield the examples for ever, shuffled anew in each pass."""
    while True:
        order = rng.permutation(len(examples))
        for rows in np.array_split(order, -(-len(order) // size)):
            yield examples[rows]


def _gradient_descent(objective: Objective, solver: Solver, sigma: float) -> float:
    """Run full-batch gradient descent (Algorithm 4), and return the rate used.

    The default is Theorem 4.2's step with C = 1/2, which never overshoots.
    """
    network, total = objective.network, objective.total_weight
    theorem = 0.5 / (network.m * (network.n_layers * total + sigma**2))
    rate = solver.learning_rate or theorem
    for _ in range(solver.max_iter or 1000):
        objective.check(objective.descend(objective.examples, rate * total), rate)
    return rate


def _stochastic_descent(
    objective: Objective, solver: Solver, rng: np.random.Generator
) -> float:
    """Run the SGD of Appendix A.1, and return the rate used.

    The paper's rate of 0.01 would overshoot at widths above 50, so the default shrinks.
    """
    rate = solver.learning_rate or min(
        0.01, 0.25 / (objective.network.m + objective.ridge)
    )
    examples, total, n_seen = objective.examples, 0.0, 0
    batches = _batches(examples, solver.batch_size or 1, rng)
    for batch in itertools.islice(batches, solver.max_iter or 1000):
        total += len(batch) * objective.check(objective.descend(batch, rate), rate)
        n_seen += len(batch)
        if n_seen == len(examples):
            if total / n_seen + objective.penalty() <= solver.tol:
                break
            total, n_seen = 0.0, 0
    return rate


def _adam_online(
    objective: Objective,
    solver: Solver,
    rate: float,
    rng: np.random.Generator,
    n_new: int,
) -> None:
    """Take a few steps for each new row, each on that row and some replayed ones."""
    examples = objective.examples
    n, size = len(examples), solver.batch_size or 128
    slower = math.sqrt(1 + n / 300)  # each row changes the optimum less and less
    for row in np.tile(np.arange(n - n_new, n), solver.max_iter or 4):
        rows = rng.choice(n, min(n, size), replace=False)
        if size > 1 and row not in rows:
            rows[0] = row
        objective.check(objective.adam(examples[rows], rate / slower), rate)


def _adam_to_convergence(
    objective: Objective, solver: Solver, rate: float, rng: np.random.Generator
) -> None:
    """Train until the loss stalls, then again at two lower rates."""
    examples, size = objective.examples, solver.batch_size or 128
    batches, n_steps = _batches(examples, size, rng), max(50, len(examples) // size)
    best = objective.initial_misfit
    for slower in (1, 4, 16):
        while True:
            for batch in itertools.islice(batches, n_steps):
                objective.check(objective.adam(batch, rate / slower), rate)
            loss = objective.misfit(examples) + objective.penalty()
            gain, best = best - loss, min(best, loss)
            if not gain > solver.tol * objective.initial_misfit:
                break
