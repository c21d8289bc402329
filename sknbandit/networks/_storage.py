"""A user's torch module as plain data, for files that run no code."""

from __future__ import annotations

from collections import OrderedDict
from typing import Any

import torch
from torch.nn.utils.parametrize import is_parametrized


def take_apart(value: Any) -> dict[str, Any] | None:
    """Return a torch object as arguments of `put_together`; None for anything else."""
    if isinstance(value, torch.nn.Module):
        if is_parametrized(value):
            raise ValueError(
                f"{type(value).__name__} cannot be stored: torch stores no layer with "
                "a parametrization, such as weight_norm. Take it off before fitting, "
                "with torch.nn.utils.parametrize.remove_parametrizations."
            )
        # weight_norm leaves a local function there, which no forward pass needs.
        content = value.__getstate__() | {"_load_state_dict_pre_hooks": OrderedDict()}
        # Its class is stored by name, so that `load` asks whether to trust it.
        return {"kind": type(value), "content": content}
    if isinstance(value, torch.Tensor):
        trainable = (
            value.requires_grad if isinstance(value, torch.nn.Parameter) else None
        )
        tensor = value.detach().cpu()
        if tensor.is_floating_point() and tensor.itemsize < 4:  # numpy lacks bfloat16
            tensor = tensor.float()
        parts = {"content": tensor.numpy(), "dtype": value.dtype}
        return {"kind": "tensor", "trainable": trainable, **parts}
    if isinstance(value, torch.device):
        return {"kind": "device", "content": str(value)}
    if isinstance(value, torch.dtype):
        return {"kind": "dtype", "content": str(value)}
    if type(value) is OrderedDict:
        return {"kind": "ordered", "content": dict(value)}
    return None


@torch.inference_mode(False)
def put_together(
    kind: Any, content: Any, trainable: bool | None = None, dtype: Any = None
) -> Any:
    """Undo `take_apart`."""
    if kind == "ordered":
        return OrderedDict(content)
    if kind == "device":
        return torch.device(content)
    if kind == "dtype":
        kinds = (k for k in vars(torch).values() if isinstance(k, torch.dtype))
        return {str(k): k for k in kinds}[content]
    if kind == "tensor":
        tensor = torch.tensor(content, dtype=dtype, device="cpu")
        return tensor if trainable is None else torch.nn.Parameter(tensor, trainable)
    if not issubclass(kind, torch.nn.Module):
        raise TypeError(f"{kind!r} is not a torch module.")
    module = kind.__new__(kind)
    module.__setstate__(content)
    return module
