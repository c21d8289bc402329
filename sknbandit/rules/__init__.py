"""Rules, which turn what a model believes into the probability of each action.

A rule is any object with ``probabilities(belief)``; see `Belief` and `Policy`.
"""

from ._belief import Belief
from ._gaps import InverseGap, Softmax
from ._thompson import Thompson
from ._ucb import UCB, BatchUCB, SoftUCB

__all__ = ["UCB", "BatchUCB", "Belief", "InverseGap", "SoftUCB", "Softmax", "Thompson"]
