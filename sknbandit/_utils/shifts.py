"""The cyclic shifts that convolutional kernels and networks average over."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from .parameters import check_integer
from .typing import Array


@dataclass(frozen=True)
class Pooling:
    """The shape of an image, and how many shifts are taken along its two axes."""

    shape: tuple[int, int, int]  # height, width, channels; a signal is one line
    window: tuple[int, int]

    @classmethod
    def of(cls, image_shape: Any, pool_size: int | None, n_features: int) -> Pooling:
        """Check an estimator's parameters."""
        sizes = (n_features,) if image_shape is None else image_shape
        if np.ndim(sizes) != 1 or len(sizes) not in (1, 2, 3):
            raise ValueError(
                "image_shape must be (length,), (height, width) or (height, width, "
                f"channels); got {image_shape!r}."
            )
        sizes = [check_integer(size, "Each size in image_shape") for size in sizes]
        if math.prod(sizes) != n_features:
            raise ValueError(
                f"image_shape={image_shape} has {math.prod(sizes)} values, but the "
                f"rows have {n_features} features. Give each image as one flat row."
            )
        height, width, channels = {1: [1, *sizes, 1], 2: [*sizes, 1]}.get(
            len(sizes), sizes
        )
        most = (
            n_features if pool_size is None else check_integer(pool_size, "pool_size")
        )
        return cls((height, width, channels), (min(most, height), min(most, width)))

    def shifts(self) -> Array:
        """Return the shifts in the window, of shape (n_shifts, 2)."""
        return np.indices(self.window).reshape(2, -1).T

    def differences(self) -> tuple[Array, Array]:
        """Return the differences between two shifts, and how often each occurs."""
        shares = []
        for size, window in zip(self.shape[:2], self.window, strict=True):
            steps = np.arange(1 - window, window)
            shares.append(np.bincount(steps % size, window - abs(steps), size))
        weights = np.outer(*shares) / math.prod(self.window) ** 2
        return np.argwhere(weights).astype(np.int64, order="C"), weights[weights > 0]

    def index(self, shifts: Array) -> Array:
        """Return, for each shift, the columns that apply it to ``[image, bias]``."""
        pixels = np.arange(math.prod(self.shape)).reshape(self.shape)
        moved = [np.roll(pixels, -shift, axis=(0, 1)).ravel() for shift in shifts]
        return np.column_stack([moved, np.full(len(shifts), pixels.size)])
