"""An embedding layer for the NTK, fitted by stochastic marginal likelihood.

The layer scales each function of a `TableBasis`, and appends a few linear combinations
of the smooth ones, with which the kernel can follow directions across columns. All is
fitted by Adam, on the marginal likelihood of minibatches (Chen et al. 2020).

A table may have more scales than rows, and their most likely values would overfit it.
So the log scales get a Gaussian posterior, by variational inference with one draw for
each step (Titsias and Lázaro-Gredilla 2014).
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.special import expit

from .._utils.linalg import cholesky, inner, product, squared_norms
from .._utils.typing import Array
from ..data._basis import KINDS, SCORE, STEP, TableBasis
from ..data._encoding import Encoding
from ..kernels._ntk import fused
from ..kernels._table import DEPTH, PreparedTableKernel, TableKernel
from ._evidence import negative_evidence
from ._training_set import TrainingSet, as_floats

#: The most rows that the embedding is fitted to, and the rows of a minibatch.
N_ROWS, BATCH_SIZE = 10_000, 256
# The fewest and the most steps. Between those, they make so many passes over the rows.
_STEPS, _N_EPOCHS = (160, 400), 16
# The most linear combinations, and the rows that each of their weights needs.
_RANK, _ROWS_PER_WEIGHT = 8, 10
# Adam's learning rates: of the combinations' weights, and of all logarithms.
_MIXING_RATE, _RATE = 0.02, 0.15
# The hyperprior: the weights' precision, and the slope of a log scale's penalty.
_MIXING_PRECISION, _SCALE_PENALTY = 5.0, 4.0
# The start of the log amplitude, of the log variance of the linear part, of the logit
# of the smoothing, and of the log length of a typical row; and their prior stds.
_KERNEL_START, _KERNEL_STDS = np.array([0.0, -1.5, -3.0, 0.0]), np.array([9, 9, 3, 2])
# The neighbourhoods of so many minibatches are found together.
_REFRESH = 10
# The shares of the fitted log scales that are tried, and the rows that judge them.
_SHARES, _N_CHECKS = (1.0, 0.5, 0.25, 0.0), 2000
# The parameters that get a variational posterior, and its first and greatest log std.
_UNCERTAIN, _FIRST_LOG_STD, _MAX_LOG_STD = ("columns", "groups"), -1.0, -0.7

Parameters = dict[str, Array]


@dataclass(slots=True)
class Embedding:
    """A fitted map from an encoded matrix to the input of a kernel."""

    basis: TableBasis
    scales: Array  # of each basis function
    mixed: Array  # the functions that enter the linear combinations
    mixing: Array  # their weights, with a column for each combination

    @property
    def width(self) -> int:
        return max(len(self.scales) + self.mixing.shape[1], 1)

    def __call__(self, X: Array) -> Array:
        return self.of_inputs(self.basis.inputs(as_floats(X)))

    def of_inputs(self, inputs: Array) -> Array:
        Z = inputs * self.scales
        if not Z.shape[1]:  # no column varies, but a kernel needs one
            return np.zeros((len(Z), 1))
        if not self.mixing.size:
            return Z
        return np.hstack([Z, product(Z[:, self.mixed], self.mixing)])


class EmbeddingFit(NamedTuple):
    """An embedding, the covariance ``amplitude * kernel`` on it, and the noises."""

    embedding: Embedding
    kernel: TableKernel
    amplitude: float
    noises: Array


class EmbeddingObjective:
    """The penalised negative log marginal likelihood of minibatches of a sample.

    A basis function's log scale is the sum of three parameters: that of its column, of
    its kind and of its group. So the evidence can drop a column, prefer smooth or
    stepped readings throughout, and make exceptions. The scales are then normalised to
    give rows a fitted typical length.

    `noises` are the noise variances if they are known, and otherwise their number.
    """

    def __init__(self, sample: TrainingSet, encoding: Encoding, noises: Array | int):
        X = sample.rows()
        self.basis = TableBasis.of(X, encoding)
        self.inputs = self.basis.inputs(X)
        self.variances = squared_norms(self.inputs.T) / len(X)
        positions, kinds, groups = self.basis.layout()
        columns = np.array(encoding.sources)[positions]
        self.levels = {"columns": columns, "kinds": kinds, "groups": groups}
        self.offsets = -0.5 * np.isin(kinds, [SCORE, STEP])
        self.mixed = np.flatnonzero(kinds <= SCORE)
        self.weights, self.noises = sample.weights, noises
        self.unit = float(np.mean(sample.Y**2)) if sample.Y.any() else 1.0
        self.Y = sample.Y / self.unit**0.5
        self.n_steps = int(np.clip(_N_EPOCHS * len(X) // BATCH_SIZE, *_STEPS))

    def start(self) -> Parameters:
        n_mixed = len(self.mixed)
        rank = len(self.Y) // (_ROWS_PER_WEIGHT * max(n_mixed, 1)) if self.Y.size else 0
        shape = n_mixed, min(rank, _RANK, n_mixed)
        parameters = {
            name: np.zeros(index.max(initial=len(KINDS)) + 1)
            for name, index in self.levels.items()
        }
        parameters["kernel"] = _KERNEL_START.copy()
        parameters["mixing"] = np.random.default_rng(0).normal(0, 0.05, shape)
        if isinstance(self.noises, int):
            parameters["noises"] = np.full(self.noises, -2.0)
        return parameters

    def model(self, parameters: Parameters) -> EmbeddingFit:
        """Return the model that the parameters describe, in the targets' own unit."""
        amplitude, linear, _, length = np.exp(parameters["kernel"]).tolist()
        logs = sum(parameters[name][index] for name, index in self.levels.items())
        scales = np.exp(self.offsets + logs)
        scales *= length / np.sqrt(self.variances @ scales**2 or 1.0)
        smoothing = float(expit(parameters["kernel"][2]))
        kernel = TableKernel(smoothing, linear / (amplitude * length**2))
        noises = self.noises
        if isinstance(noises, int):
            noises = self.unit * (np.exp(parameters["noises"]) + 1e-7)
        embedding = Embedding(self.basis, scales, self.mixed, parameters["mixing"])
        return EmbeddingFit(embedding, kernel, self.unit * amplitude, noises)

    def gradient(self, parameters: Parameters, i: Array) -> Parameters:
        """Return the gradient for the rows `i`, with their share of the hyperprior."""
        embedding, table_kernel, amplitude, noises = self.model(parameters)
        amplitude, share = amplitude / self.unit, len(i) / len(self.Y)
        kernel: PreparedTableKernel = table_kernel._prepare(0)
        rows = kernel.embed(embedding.of_inputs(self.inputs[i]))
        V, lengths = rows.vectors, rows.amplitudes
        cosines = inner(V, V)
        K = kernel.of_cosines(cosines.copy(), lengths, lengths)
        K *= amplitude
        _, by_K, by_noises = negative_evidence(
            K, self.Y[i], noises / self.unit, self.weights[i]
        )

        # Backpropagate to the cosines, and on to each embedded row times its length.
        by_cosines = by_K * np.outer(amplitude * kernel.linear * lengths, lengths)
        by_linear = np.einsum("ij,ij", by_cosines, cosines)
        by_amplitude = np.einsum("ij,ij", by_K, K) - by_linear
        by_K *= amplitude * kernel.blur / (DEPTH + 1)
        fused().times_slope(by_K, kernel.blur * cosines, DEPTH)
        radial = np.einsum("ij,ij->i", by_K, cosines)
        by_cosines += by_K
        by_rows = 2 * (product(by_cosines, V) - radial[:, None] * V)

        # Go on to the linear combinations and the log scales.
        width, mixing = len(self.variances), embedding.mixing
        by_combinations = by_rows[:, width : width + mixing.shape[1]]
        by_rows[:, self.mixed] += inner(by_combinations, mixing)
        by_scales = np.einsum("ij,ij->j", by_rows[:, :width], V[:, :width])
        by_length = by_scales.sum()
        shares = self.variances * embedding.scales**2
        by_scales -= by_length * shares / (shares.sum() or 1.0)

        by_smoothing = -radial.sum() * table_kernel.smoothing
        by_kernel = [by_amplitude, by_linear, by_smoothing, by_length - 2 * by_linear]
        penalty = (parameters["kernel"] - _KERNEL_START) / _KERNEL_STDS**2
        gradient = {"kernel": by_kernel + share * penalty, "noises": by_noises}
        gradient["mixing"] = product(V[:, self.mixed].T, by_combinations)
        gradient["mixing"] += share * _MIXING_PRECISION * mixing
        for name, index in self.levels.items():
            spread = 3.0 if name == "kinds" else 1.0
            z = parameters[name] / spread
            penalty = _SCALE_PENALTY * z / (spread * np.hypot(1.0, z))  # heavy-tailed
            gradient[name] = np.bincount(index, by_scales, len(z)) + share * penalty
        return gradient

    def left_out_error(self, fit: EmbeddingFit) -> float:
        """Return a model's squared leave-one-out error on the first rows."""
        i = slice(_N_CHECKS)
        kernel = fit.kernel._prepare(0)
        K = kernel.gram(kernel.embed(fit.embedding.of_inputs(self.inputs[i])))
        noises = fit.noises.mean() / (fit.amplitude * self.weights[i])
        factor = cholesky(K, noises + 1e-12 * K.diagonal())
        root = lapack.dtrtri(factor.T, overwrite_c=1)[0]  # of the inverse
        duals = product(root, product(root.T, self.Y[i]))
        return float(
            self.weights[i] @ (squared_norms(duals) / squared_norms(root) ** 2)
        )

    def minibatches(self, parameters: Parameters) -> Iterator[Array]:
        """Yield the rows of each step. `parameters` may change meanwhile.

        Half of a minibatch is random, and shows the broad trends. The other half is a
        neighbourhood, and shows the detail that the whole table will resolve.
        """
        n, rng = len(self.Y), np.random.default_rng(0)
        while n <= BATCH_SIZE:
            yield np.arange(n)
        for _ in range(self.n_steps // 3):  # until the distances mean something
            yield rng.choice(n, BATCH_SIZE, replace=False)
        while True:
            metric = self.model(parameters).embedding.scales ** 2
            centres = self.inputs[rng.choice(n, _REFRESH)] * metric
            squares = np.einsum("ij,ij,j->i", self.inputs, self.inputs, metric)
            for distances in squares - 2 * inner(centres, self.inputs):
                order = np.argsort(distances.astype(np.float32), kind="stable")
                near, far = np.split(order, [BATCH_SIZE // 2])
                yield np.r_[near, rng.choice(far, len(near), replace=False)]


class Adam:
    """Minimises by Adam (Kingma and Ba 2015), changing the parameters in place."""

    def __init__(self, parameters: Parameters, n_planned: int) -> None:
        self.parameters, self.n_planned, self.n_steps = parameters, n_planned, 0
        self.means = {name: np.zeros_like(v) for name, v in parameters.items()}
        self.squares = {name: np.zeros_like(v) for name, v in parameters.items()}

    def step(self, gradient: Parameters) -> None:
        self.n_steps += 1
        decay = min(1.0, 2 * (1 - self.n_steps / (self.n_planned + 1)))
        for name, value in self.parameters.items():
            mean, square = self.means[name], self.squares[name]
            mean += (gradient[name] - mean) / min(self.n_steps, 5)
            square += (gradient[name] ** 2 - square) / min(self.n_steps, 50)
            if value.size and name in (*_UNCERTAIN, "kinds", "mixing"):
                square = square + square.mean()  # weak gradients are mostly noise
            rate = _MIXING_RATE if name == "mixing" else _RATE
            value -= decay * rate * mean / (np.sqrt(square) + 1e-5)


def fit_embedding(
    table: TrainingSet, encoding: Encoding, noises: Array | int
) -> EmbeddingFit:
    """Fit an embedding and its kernel to the first rows of a shuffled table.

    If there are no outputs, the columns get equal scales.
    """
    sample = table.take(slice(N_ROWS))
    objective = EmbeddingObjective(sample, encoding, noises)
    parameters, rng = objective.start(), np.random.default_rng(1)
    if not sample.Y.size:
        return objective.model(parameters)
    log_stds = {
        name: np.full_like(parameters[name], _FIRST_LOG_STD) for name in _UNCERTAIN
    }
    fitted = parameters | {f"{name} std": v for name, v in log_stds.items()}
    adam = Adam(fitted, objective.n_steps)
    for i in islice(objective.minibatches(parameters), objective.n_steps):
        errors = {name: rng.normal(0, np.exp(v)) for name, v in log_stds.items()}
        drawn = {name: parameters[name] + error for name, error in errors.items()}
        gradient = objective.gradient(parameters | drawn, i)
        for name, error in errors.items():  # the last term is the entropy's
            gradient[f"{name} std"] = gradient[name] * error - len(i) / len(sample)
        adam.step(gradient)
        for v in log_stds.values():
            np.minimum(v, _MAX_LOG_STD, out=v)
    for name, log_std in log_stds.items():  # the kernel goes by the mean squared scale
        parameters[name] += np.exp(2 * log_std)
    return _shrunk(objective, parameters)


def _shrunk(objective: EmbeddingObjective, parameters: Parameters) -> EmbeddingFit:
    """Shrink the scales towards equal ones, while that predicts a larger sample better.

    A minibatch can resolve only a few directions, so it may drop columns that a whole
    table can use, such as the pixels of an image.
    """
    best, least = objective.model(parameters), None
    for share in _SHARES if len(objective.Y) > 2 * BATCH_SIZE else ():
        shrunk = {name: share * parameters[name] for name in _UNCERTAIN}
        shrunk["mixing"] = share**2 * parameters["mixing"]
        fit = objective.model(parameters | shrunk)
        error = objective.left_out_error(fit)
        if least is not None and error >= least:
            break
        best, least = fit, error
    return best
