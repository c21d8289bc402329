"""A bandit with its record: the loop of deciding, rewarding and learning."""

from ._choices import Decisions
from ._experiment import Experiment

__all__ = ["Decisions", "Experiment"]
