"""Estimators that turn a policy into a choice among named arms."""

from ._bandit import ArmBandit
from ._classifier import BanditClassifier

__all__ = ["ArmBandit", "BanditClassifier"]
