"""Any architecture of the neural-tangents library as an sklearn kernel."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._utils.linalg import batches
from .._utils.optional import require
from .._utils.parameters import check_integer, check_option
from .._utils.typing import Array
from ._base import BaseKernel
from ._prepared import PreparedKernel, Rows


class NeuralTangentsKernel(BaseKernel):
    """The infinite-width kernel of a neural-tangents architecture, in float64.

    It needs the extra ``neural-tangents``, on Python 3.11 to 3.13. It has no
    hyperparameters, and is not normalised: multiply it by a `ConstantKernel` to tune
    its size.

    Parameters
    ----------
    kernel_fn : callable
        The last of the three functions that ``neural_tangents.stax.serial`` returns.
    input_shape : tuple of int, default=None
        What each flat row is reshaped to, such as ``(height, width, channels)``.
    get : {"ntk", "nngp"}, default="ntk"
        The tangent kernel, or the covariance of the output at initialisation.

    Examples
    --------
    >>> from neural_tangents import stax
    >>> from sknbandit import KernelUCB, NeuralTangentsKernel
    >>> layers = stax.Dense(1), stax.Erf(), stax.Dense(1)
    >>> kernel = NeuralTangentsKernel(stax.serial(*layers)[2])
    >>> KernelUCB(kernel).fit([[-1.0], [1.0]], [0.0, 1.0]).select([[-1.0], [1.0]])
    1
    """

    def __init__(
        self,
        kernel_fn: Callable[..., Any],
        *,
        input_shape: tuple[int, ...] | None = None,
        get: str = "ntk",
    ) -> None:
        self.kernel_fn = kernel_fn
        self.input_shape = input_shape
        self.get = get

    def _prepare(self, n_features: int, *, arms: bool = False) -> PreparedJaxKernel:
        require(
            "neural_tangents",
            "NeuralTangentsKernel",
            extra="neural-tangents",
            note="That takes Python 3.11 to 3.13: its jax has no build for later ones.",
        )
        if not callable(self.kernel_fn):
            raise TypeError(
                "kernel_fn must be a function, the last of the three that stax.serial "
                f"returns; got a {type(self.kernel_fn).__name__}."
            )
        sizes = (n_features,) if self.input_shape is None else self.input_shape
        shape = [check_integer(n, "Each size in input_shape") for n in np.ravel(sizes)]
        if math.prod(shape) != n_features:
            raise ValueError(
                f"input_shape={self.input_shape} has {math.prod(shape)} values, but "
                f"the rows have {n_features} features."
            )
        get = check_option(self.get, "get", ["ntk", "nngp"])
        return PreparedJaxKernel(self.kernel_fn, tuple(shape), get)


@functools.lru_cache(maxsize=16)
def _compiled(kernel_fn: Callable[..., Any], get: str, diagonal: bool) -> Any:
    """Return `kernel_fn` jitted, for a matrix or for its diagonal alone."""
    import jax

    if diagonal:
        return jax.jit(jax.vmap(lambda x: kernel_fn(x[None], None, get)[0, 0]))
    return jax.jit(lambda x, y: kernel_fn(x, y, get))


@dataclass
class PreparedJaxKernel(PreparedKernel):
    """Calls `kernel_fn` on tiles padded to powers of 2: jax compiles each size anew."""

    kernel_fn: Callable[..., Any]
    shape: tuple[int, ...]
    get: str

    def gram(self, a: Rows, b: Rows | None = None) -> Array:
        other = a if b is None else b
        K = np.empty((len(a), len(other)))
        for i in self._tiles(a):
            for j in self._tiles(other):
                if b is None and j.start < i.start:
                    K[i, j] = K[j, i].T
                else:
                    K[i, j] = self._evaluate(a.vectors[i], other.vectors[j])
        if b is None:
            K.flat[:: len(K) + 1] = self.diag(a)
        return K

    def diag(self, a: Rows) -> Array:
        return np.concatenate([self._evaluate(a.vectors[i]) for i in self._tiles(a)])

    def _tiles(self, rows: Rows) -> list[slice]:
        # Pooling needs the covariance of every two pixels of every two rows.
        n_pixels = math.prod(self.shape[:-1])
        return batches(len(rows), 2 ** int(np.clip(11 - math.log2(n_pixels), 0, 9)))

    def _evaluate(self, *tiles: Array) -> Array:
        from jax.experimental import enable_x64

        padded = [
            np.resize(X, (1 << (len(X) - 1).bit_length(), *self.shape)) for X in tiles
        ]
        with enable_x64():
            values = np.array(
                _compiled(self.kernel_fn, self.get, len(tiles) == 1)(*padded)
            )
        if values.ndim != len(tiles):
            raise ValueError(
                "kernel_fn must give one number for two rows. End the architecture "
                "with Flatten or GlobalAvgPool, and Dense."
            )
        values = values[tuple(slice(len(X)) for X in tiles)]
        if not np.isfinite(values).all():
            raise ValueError("kernel_fn gave NaN or infinity. Scale the features.")
        return values
