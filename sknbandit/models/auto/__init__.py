"""The model of `AutoPolicy`: Gaussian processes whose priors are fitted to the rewards.

doc/mathematics.md states it, and lists its constants.
"""

from ._families import check_admitted
from ._model import AutoModel
from ._schedule import AutoSettings

__all__ = ["AutoModel", "AutoSettings", "check_admitted"]
