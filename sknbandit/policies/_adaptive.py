"""What the policies for practical use add to the paper's."""

from __future__ import annotations

from dataclasses import KW_ONLY, replace

from .._validation import check_flag
from ..kernels._geometry import Geometry
from ..posteriors import Block, BlockPosterior, RewardScale
from ._base import BasePolicy
from ._docs import parameters


@parameters
class Adaptive(BasePolicy):
    """Adapts the model to the rewards so far, which would tie Sup levels together."""

    _: KW_ONLY
    normalize_y: bool = True

    def _process(self, geometry: Geometry, prior: Block) -> BlockPosterior:
        scale = RewardScale(check_flag(self.normalize_y, "normalize_y"))
        return replace(super()._process(geometry, prior), scale=scale)
