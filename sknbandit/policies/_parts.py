"""What the kernel, network and Sup policies make of their parameters."""

from __future__ import annotations

from typing import Any

from sklearn.gaussian_process.kernels import Kernel

from ..kernels import CNTK, NTK


def set_parameters(policy: Any, arguments: dict[str, Any]) -> None:
    """Keep each of a constructor's ``locals()`` unchanged, as sklearn asks."""
    for name, value in arguments.items():
        if name != "self":
            setattr(policy, name, value)


def tangent_kernel(policy: Any) -> Kernel:
    """Return the kernel that a policy's network tends to as it grows wide."""
    if hasattr(policy, "pool_size"):
        shape, size = policy.image_shape, policy.pool_size
        return CNTK(policy.depth, bias=policy.bias, image_shape=shape, pool_size=size)
    length_scale = getattr(policy, "length_scale", 1.0)
    return NTK(policy.depth, bias=policy.bias, length_scale=length_scale)
