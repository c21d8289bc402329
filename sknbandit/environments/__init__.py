"""Sources of rounds for `simulate` and `compare`."""

from ._base import ClassificationEnv, Rounds
from ._synthetic import FunctionEnv, GPEnv, RKHSEnv

__all__ = ["ClassificationEnv", "FunctionEnv", "GPEnv", "RKHSEnv", "Rounds"]
