"""Entry points for building and training a network, which import torch on demand."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .._utils.forks import no_fork
from .._utils.parameters import check_integer, check_number
from .._utils.shifts import Pooling
from ._interface import Examples, Solver, Training

if TYPE_CHECKING:
    from ._torch import Network


def checksum_of(module: Any) -> int:
    """Return a checksum of a torch module's weights, to notice if they change."""
    with no_fork:
        from ._module import checksum

    return checksum(module)


def build_network(
    owner: Any, n_features: int, seed: int, *, convolves: bool
) -> Network:
    """Check the parameters of `owner` that describe a network, and build it."""
    with no_fork:
        from ._module import ModuleNetwork
        from ._paper import PaperNetwork
        from ._torch import check_device

    device = check_device(getattr(owner, "device", "cpu"))
    pooling = None
    if convolves:
        pooling = Pooling.of(owner.image_shape, owner.pool_size, n_features)
    if owner.network is not None:
        shape: tuple[int, ...] = (n_features,)
        if pooling is not None and len(owner.image_shape or ()) > 1:
            shape = pooling.shape
        return ModuleNetwork.of(owner.network, shape, seed, device)
    width = check_integer(owner.width, "width", low=2)
    if width % 2:
        raise ValueError(f"width must be even, for two mirrored halves; got {width}.")
    return PaperNetwork(
        seed=seed,
        device=device,
        initial={},
        n_features=n_features,
        depth=check_integer(owner.depth, "depth"),
        width=width,
        bias=check_number(owner.bias, "bias"),
        pooling=pooling,
    )


def train(
    network: Any, training: Training, examples: Examples, solver: Solver, **task: Any
) -> Training:
    """Return the state after training; `task` has the keywords of `_training.solve`."""
    with no_fork:
        from ._torch import mode
        from ._training import solve

    with mode(network.device, gradients=True):
        return solve(network, training, examples, solver, **task)
