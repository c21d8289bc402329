"""Sources of rounds for `simulate` and `compare`."""

from ._base import Rounds
from ._classification import ClassificationEnv
from ._function import FunctionEnv
from ._kernel import GPEnv, RKHSEnv

__all__ = ["ClassificationEnv", "FunctionEnv", "GPEnv", "RKHSEnv", "Rounds"]
