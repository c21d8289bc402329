"""Displays, in the style of sklearn's. They need the extra ``plot``."""

from ._curves import RegretDisplay

__all__ = ["RegretDisplay"]
