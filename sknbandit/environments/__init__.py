"""Sources of rounds for `simulate` and `compare`."""

from ._base import Rounds
from ._classification import ClassificationEnv
from ._function import FunctionEnv

__all__ = ["ClassificationEnv", "FunctionEnv", "Rounds"]
