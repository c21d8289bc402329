"""The matrix operations of a batch fit, on any torch device."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import torch

from .._utils.linalg import batches
from .._utils.typing import Array
from ..kernels._cntk import PreparedCNTK
from ..kernels._ntk import PreparedNTK
from ..kernels._prepared import PreparedKernel, Rows
from ..kernels._table import DEPTH, PreparedTableKernel
from ..networks._torch import check_device
from ._backend import Backend

# A kernel matrix is filled in tiles of about this many cosines.
_TILE = 2**23


class TorchBackend(Backend):
    """Computes with torch. Kernels other than the NTKs are run by sklearn."""

    def __init__(self, device: Any) -> None:
        self.device = torch.device(check_device(device))

    def check_room(self, n_bytes: float) -> None:
        if self.device.type == "cuda":
            torch.cuda.empty_cache()  # or what an earlier fit freed would count as used
            free = torch.cuda.mem_get_info(self.device)[0]
            if n_bytes > free:
                raise MemoryError(
                    f"The fit would need about {n_bytes / 1e9:,.1f} GB, and "
                    f"{self.device} has {free / 1e9:,.1f} GB free. Lower `budget`."
                )

    def array(self, values: Array) -> torch.Tensor:
        return torch.tensor(np.ascontiguousarray(values), device=self.device)

    def numpy(self, values: torch.Tensor) -> Array:
        return np.ascontiguousarray(values.cpu().numpy())

    def gram(
        self, kernel: PreparedKernel, a: Rows, b: Rows | None = None
    ) -> torch.Tensor:
        other = a if b is None else b
        if not isinstance(kernel, PreparedNTK | PreparedCNTK | PreparedTableKernel):
            return self.array(kernel.gram(a, b))
        A, B = self.array(a.vectors), self.array(other.vectors)
        K = A.new_empty(len(A), len(B))
        if isinstance(kernel, PreparedTableKernel):
            first, second = self.array(a.amplitudes), self.array(other.amplitudes)
            for i in batches(len(A), 1 + _TILE // len(B)):
                cosines = A[i] @ B.T
                K[i] = _layers(kernel.blur * cosines, DEPTH) / (DEPTH + 1)
                K[i] += kernel.linear * cosines * torch.outer(first[i], second)
            return K
        if isinstance(kernel, PreparedNTK):
            for i in batches(len(A), 1 + _TILE // len(B)):
                K[i] = _layers(A[i] @ B.T, kernel.depth)
        else:
            self._pool(K, A, B, kernel)
        K *= self.array(a.amplitudes)[:, None]
        K *= self.array(other.amplitudes)
        if b is None:
            K.diagonal().copy_(self.array(kernel.diag(a)))
        return K

    def _pool(
        self, K: torch.Tensor, A: torch.Tensor, B: torch.Tensor, kernel: PreparedCNTK
    ) -> None:
        """Fill `K` with the mean over shifts, whose cosines are a cross-correlation."""
        height, width, _ = shape = kernel.pooling.shape
        first, second = (
            torch.fft.rfft2(Z[:, :-1].reshape(-1, *shape).movedim(-1, 1))
            for Z in (A, B)
        )
        places = self.array(kernel.shifts @ [width, 1])
        weights = self.array(kernel.weights)
        side = 1 + math.isqrt(_TILE // (height * width))
        for i in batches(len(A), side):
            for j in batches(len(B), side):
                spectra = torch.einsum("achw,bchw->abhw", first[i], second[j].conj())
                U = torch.fft.irfft2(spectra, (height, width)).flatten(2)[..., places]
                U += torch.outer(A[i, -1], B[j, -1])[..., None]
                K[i, j] = _layers(U, kernel.depth) @ weights

    def cholesky(self, A: torch.Tensor, diagonal: Array | float) -> torch.Tensor:
        A.diagonal().add_(self.array(np.asarray(diagonal)))
        factor, info = torch.linalg.cholesky_ex(A)
        if info:
            raise ValueError("The kernel matrix of the rows is not positive definite.")
        return factor

    def whiten(
        self, factor: torch.Tensor, B: torch.Tensor, *, transposed: bool = False
    ) -> torch.Tensor:
        A = factor if transposed else factor.T
        return torch.linalg.solve_triangular(A, B, upper=not transposed, left=False)

    def product(self, A: torch.Tensor, B: torch.Tensor) -> torch.Tensor:
        return A @ B

    def add_squares(self, G: torch.Tensor, B: torch.Tensor) -> None:
        G.addmm_(B.T, B)

    def symmetric(self, G: torch.Tensor) -> torch.Tensor:
        return G


def _layers(cosines: torch.Tensor, depth: int) -> torch.Tensor:
    """Return the NTK of unit vectors. A cosine within rounding of 1 counts as 1."""
    s = t = torch.where(cosines > 1 - 1e-14, 1.0, cosines.clamp_(min=-1.0))
    for _ in range(depth):
        active = 1 - torch.arccos(s) / math.pi
        s = (s * active + torch.sqrt((1 - s) * (1 + s)) / math.pi).clamp_(max=1.0)
        t = s + t * active
    return t
