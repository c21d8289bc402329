"""The model of `AutoPolicy`: Gaussian processes whose priors are fitted to the rewards.

doc/mathematics.md states it, and lists its constants.
"""

from ._families import check_admitted
from ._model import LearnedModel
from ._schedule import Settings

__all__ = ["LearnedModel", "Settings", "check_admitted"]
