"""What the policies for practical use add to the paper's."""

from __future__ import annotations

from dataclasses import KW_ONLY, replace
from typing import Any

from .._validation import check_flag, check_number
from ..kernels._geometry import Geometry
from ..posteriors import (
    FIRST_SIGMA,
    Block,
    BlockPosterior,
    Decay,
    NoiseEstimator,
    RewardScale,
)
from ._base import BasePolicy
from ._docs import parameters


@parameters
class Adaptive(BasePolicy):
    """Adapts the model to the rewards so far, which would tie Sup levels together."""

    _: KW_ONLY
    sigma: Any = "auto"
    normalize_y: bool = True

    def _sigma(self) -> float:
        if not isinstance(self.sigma, str):
            return super()._sigma()
        if self.sigma != "auto":
            raise ValueError(
                f"sigma must be 'auto' or a number > 0; got {self.sigma!r}."
            )
        return FIRST_SIGMA

    def _process(self, geometry: Geometry, prior: Block) -> BlockPosterior:
        scale = RewardScale(check_flag(self.normalize_y, "normalize_y"))
        estimator = NoiseEstimator(geometry) if isinstance(self.sigma, str) else None
        return replace(
            super()._process(geometry, prior), scale=scale, estimator=estimator
        )


@parameters
class Forgetting(Adaptive):
    """Can also follow a world that changes."""

    _: KW_ONLY
    decay: float = 1.0

    def _process(self, geometry: Geometry, prior: Block) -> BlockPosterior:
        rate = check_number(self.decay, "decay", low=0.5, high=1.0)
        process = super()._process(geometry, prior)
        if rate == 1:
            return process
        memory = max(64, round(2 / (1 - rate)))
        estimator = process.estimator and NoiseEstimator(geometry, memory)
        return replace(process, decay=Decay(rate), estimator=estimator)
