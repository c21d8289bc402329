"""The empirical NTK: the inner product of a finite network's gradients.

`EmpiricalNTK` is the sklearn kernel, and `GradientFeatures` the transformer that
returns the gradients themselves. `g` is the gradient, and `m` the network's width.
"""

from __future__ import annotations

import copy
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.utils.validation import check_is_fitted

from .._utils.atomic import atomic
from .._utils.mixins import Stored
from .._utils.parameters import check_flag
from .._utils.random import as_seed, integer_or_none
from .._utils.typing import Array, Data, Seed
from ..data import read_numbers
from ..networks import Gradients, Layout, build_network, n_factors
from ._base import BaseKernel
from ._prepared import PreparedKernel, Rows, check_magnitude

if TYPE_CHECKING:
    from ..networks._torch import Network


@dataclass
class GradientProduct(PreparedKernel):
    """The inner product of gradients, on rows that `Gradients.pack` has made."""

    layout: Layout

    def gram(self, a: Rows, b: Rows | None = None) -> Array:
        first = Gradients.unpack(a.vectors, self.layout)
        return first.gram(
            first if b is None else Gradients.unpack(b.vectors, self.layout)
        )

    def diag(self, a: Rows) -> Array:
        return Gradients.unpack(a.vectors, self.layout).squared_norms()


@dataclass
class PreparedEmpiricalNTK(GradientProduct):
    """Embeds each row as the gradient of a network at its initial weights."""

    network: Network
    normalize: bool

    def gradients(self, X: Array) -> Gradients:
        """Return ``g(x) / sqrt(m)``, of unit length if that is asked for."""
        inputs, lengths = self.network.prepare(X)
        gradients = self.network.gradients({}, inputs, np.zeros(len(X), dtype=np.intp))
        if self.normalize:
            return gradients.scaled(gradients.inverse_lengths())
        return gradients.scaled(check_magnitude(lengths))

    def embed(self, X: Array) -> Rows:
        return super().embed(self.gradients(X).pack())


class NetworkParameters:
    """The parameters that the kernel and the transformer share."""

    def __init__(
        self,
        network: Any = None,
        *,
        depth: int = 2,
        width: int = 128,
        bias: float = 1.0,
        image_shape: tuple[int, ...] | None = None,
        pool_size: int | None = None,
        normalize: bool = True,
        random_state: Seed = None,
    ) -> None:
        self.network = network
        self.depth = depth
        self.width = width
        self.bias = bias
        self.image_shape = image_shape
        self.pool_size = pool_size
        self.normalize = normalize
        self.random_state = random_state

    def _build(self, n_features: int, seed: int) -> PreparedEmpiricalNTK:
        convolves = self.image_shape is not None or self.pool_size is not None
        network = build_network(self, n_features, seed, convolves=convolves)
        normalize = check_flag(self.normalize, "normalize")
        return PreparedEmpiricalNTK(network.layout, network, normalize)


_PARAMETERS = """network : torch.nn.Module, default=None
        Your own network from a batch of rows to one output each, at the weights that
        it has. `m` is then 1. By default the paper's network is used.
    depth : int, default=2
        Number of hidden layers of the paper's network.
    width : int, default=128
        `m`, the units in each: an even number, for two mirrored halves.
    bias : float, default=1.0
        A constant feature that is appended to its input.
    image_shape : tuple of int, default=None
        As in `CNTK`; ``(n_features,)`` for a signal. With this or `pool_size` the
        paper's network is convolutional. Your own gets (n, channels, height, width).
    pool_size : int, default=None
        As in `CNTK`.
    normalize : bool, default=True
        Whether to scale each row's gradient to unit length.
    random_state : int, RandomState instance or None, default=None
        Seeds the weights of the paper's network."""


class EmpiricalNTK(NetworkParameters, BaseKernel):
    """The tangent kernel of a finite network at its initial weights.

    It is ``g(x) . g(x') / m``, where `g` is the network's gradient by its weights. As
    the width `m` grows, it tends to `NTK` or `CNTK`. Without an integer seed, the
    weights are drawn once, and are those of every clone of this kernel.

    Parameters
    ----------
    {parameters}

    Examples
    --------
    >>> from sknbandit import NTK, EmpiricalNTK
    >>> X = [[1.0, 0.0], [0.0, 1.0]]
    >>> wide = EmpiricalNTK(width=2048, random_state=0)
    >>> print(abs(wide(X) - NTK()(X)).max() < 0.05)
    True
    """

    def set_params(self, **params: Any) -> Self:
        """Set parameters; a new `random_state` draws new weights.

        Parameters
        ----------
        **params : dict
            New values, by name.

        Returns
        -------
        self : object
            The kernel.
        """
        if "random_state" in params:
            self.__dict__.pop("_drawn", None)
        return super().set_params(**params)

    def _seed(self) -> int:
        """Return the weights' seed. One that had to be drawn is kept for clones."""
        if integer_or_none(self.random_state) is not None:
            return as_seed(self.random_state)
        if "_drawn" not in vars(self):
            self.__dict__.setdefault("_drawn", as_seed(self.random_state))
        return vars(self)["_drawn"]

    def __sklearn_clone__(self) -> Self:
        self._seed()
        return copy.deepcopy(self)

    def _prepare(self, n_features: int, *, arms: bool = False) -> PreparedEmpiricalNTK:
        return self._build(n_features, self._seed())

    def _block_rows(self, prepared: PreparedEmpiricalNTK) -> int:
        return max(16, 2**24 // n_factors(prepared.layout))


class GradientFeatures(
    NetworkParameters,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
    Stored,
    BaseEstimator,
):
    """Map each row to ``g(x) / sqrt(m)``, whose inner products are `EmpiricalNTK`.

    There is a column for each weight of the network.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    n_features_in_ : int
        Number of features seen during `fit`.
    feature_names_in_ : ndarray of shape (`n_features_in_`,)
        Their names, if `X` had names that are all strings.

    Examples
    --------
    >>> from sknbandit import GradientFeatures
    >>> GradientFeatures(depth=1, width=8).fit_transform([[1.0, 2.0]]).shape
    (1, 32)
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @atomic
    def fit(self, X: Data, y: Data = None) -> Self:
        """Draw the network's weights.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Only its width is used.
        y : None
            Ignored.

        Returns
        -------
        self : object
            The fitted transformer.
        """
        n_features = read_numbers(self, X, reset=True).shape[1]
        self._kernel = self._build(n_features, as_seed(self.random_state))
        self._n_features_out = sum(p * q for p, q, _ in self._kernel.layout)
        return self

    def transform(self, X: Data) -> Array:
        """Return the gradients.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Inputs of the network.

        Returns
        -------
        G : ndarray of shape (n_samples, n_weights)
            The scaled gradient at each.
        """
        check_is_fitted(self)
        gradients = self._kernel.gradients(read_numbers(self, X))
        return np.hstack([layer.explicit() for layer in gradients.layers])


for _class in (EmpiricalNTK, GradientFeatures):
    _class.__doc__ = (_class.__doc__ or "").replace("{parameters}", _PARAMETERS)
