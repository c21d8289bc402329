"""A kernel's eigenvalues on the sphere (Kassraie and Krause 2022, Lemma 5.1)."""

from __future__ import annotations

import math
from collections import Counter
from typing import NamedTuple

import numpy as np
from scipy.special import roots_legendre
from sklearn.gaussian_process.kernels import Kernel

from .._utils.parameters import check_integer
from .._utils.shifts import Pooling
from .._utils.typing import Array
from ..environments._synthetic import on_sphere
from ..kernels import CNTK, NTK
from ..kernels._prepared import check_kernel


class Spectrum(NamedTuple):
    """A kernel's Mercer decomposition, by degree `k` of the spherical harmonics.

    Attributes
    ----------
    eigenvalues : ndarray of shape (n_degrees,)
        ``mu_k``, under the uniform probability measure on the sphere.
    multiplicities : ndarray of shape (n_degrees,)
        ``N(d, k)``, as floats.

    Examples
    --------
    The trace tends to the mean of ``k(x, x)``:

    >>> from sknbandit import NTK, theory
    >>> eigenvalues, multiplicities = theory.spectrum(NTK(), 3, n_degrees=200)
    >>> print((eigenvalues @ multiplicities).round(2))
    1.0
    """

    eigenvalues: Array
    multiplicities: Array


def spectrum(kernel: Kernel, n_features: int, *, n_degrees: int = 50) -> Spectrum:
    """Return a kernel's distinct eigenvalues on the unit sphere, and their counts.

    They are found by quadrature; those too small to be told from rounding are 0.

    Parameters
    ----------
    kernel : sklearn.gaussian_process.kernels.Kernel
        One that depends on the angle alone, such as `NTK`. Or a `CNTK` over all
        shifts, with ``normalize=False``: it has the NTK's eigenvalues, and only the
        eigenfunctions that no shift changes.
    n_features : int
        `d`, the dimension of the space that the sphere is in.
    n_degrees : int, default=50
        The number of degrees.

    Returns
    -------
    spectrum : Spectrum
        The eigenvalues and multiplicities.

    Examples
    --------
    >>> from sknbandit import NTK, theory
    >>> theory.spectrum(NTK(), 3, n_degrees=4).multiplicities
    array([1., 3., 5., 7.])
    """
    d = check_integer(n_features, "n_features", low=2)
    n_degrees = check_integer(n_degrees, "n_degrees")
    orders = Counter([1])
    if isinstance(check_kernel(kernel), CNTK):
        orders = _orders_of_shifts(kernel, d)
        kernel = NTK(kernel.depth, bias=kernel.bias, normalize=False)
    counts = [_n_harmonics(k, d, orders) for k in range(n_degrees)]
    if max(counts) > 1e300:
        raise ValueError("The multiplicities overflow. Lower n_degrees.")
    return Spectrum(_eigenvalues(kernel, d, n_degrees), np.array(counts, dtype=float))


def _eigenvalues(kernel: Kernel, d: int, n_degrees: int) -> Array:
    """Apply the Funk-Hecke formula, in the angle, in which the NTK is analytic."""
    nodes, weights = roots_legendre(2 * n_degrees + 8 * math.isqrt(d) + 100)
    angles = (nodes + 1) * np.pi / 2
    weights *= np.sin(angles) ** (d - 2)
    u = np.cos(angles)
    terms = _by_cosine(kernel, u, d) * weights / weights.sum()
    # Gegenbauer polynomials that are 1 at u = 1, by their recurrence.
    polynomials = [np.ones_like(u), u]
    for k in range(1, n_degrees - 1):
        step = (2 * k + d - 2) * u * polynomials[k] - k * polynomials[k - 1]
        polynomials.append(step / (k + d - 2))
    P = np.array(polynomials[:n_degrees])
    eigenvalues = P @ terms
    return np.where(eigenvalues > 1e-12 * (abs(P) @ abs(terms)), eigenvalues, 0.0)


def _by_cosine(kernel: Kernel, u: Array, d: int) -> Array:
    """Return the kernel at the cosines `u`; raise if two great circles disagree."""
    planes = [
        np.eye(d, 2),
        np.linalg.qr(on_sphere(2, d, np.random.default_rng(0)).T)[0],
    ]
    circle = np.column_stack([u, np.sqrt(1 - u**2)])
    first, second = (kernel(plane.T[:1], circle @ plane.T)[0] for plane in planes)
    if not np.allclose(first, second, rtol=1e-6, atol=1e-6 * abs(first).max()):
        raise ValueError(
            f"{kernel!r} does not depend on the angle alone, so its eigenfunctions "
            "are not the spherical harmonics. Give a CNTK by itself, without factors."
        )
    return first


def _orders_of_shifts(kernel: CNTK, d: int) -> Counter[int]:
    """Count the shifts by their order in the group of cyclic shifts."""
    pooling = Pooling.of(kernel.image_shape, kernel.pool_size, d)
    height, width = pooling.shape[:2]
    if kernel.normalize or pooling.window != (height, width):
        raise ValueError(
            "Lemma 5.1 is about the plain average over all shifts. Give "
            "CNTK(normalize=False), without pool_size."
        )
    return Counter(
        math.lcm(height // math.gcd(i, height), width // math.gcd(j, width))
        for i, j in pooling.shifts().tolist()
    )


def _n_harmonics(k: int, d: int, orders: Counter[int]) -> int:
    """Count the invariant harmonics of degree `k`."""

    def n_polynomials(degree: int) -> int:
        # Burnside's lemma. A shift of order n has d / n cycles, and fixes the
        # monomials whose exponent is constant on each.
        fixed = sum(
            count * math.comb(d // n + degree // n - 1, degree // n)
            for n, count in orders.items()
            if degree >= 0 and degree % n == 0
        )
        return fixed // orders.total()

    return n_polynomials(k) - n_polynomials(k - 2)
