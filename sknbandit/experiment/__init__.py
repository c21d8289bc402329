"""A bandit with its record: the loop of deciding, rewarding and learning."""

from ._choices import Decisions
from ._experiment import Experiment
from .report import Report

__all__ = ["Decisions", "Experiment", "Report"]
