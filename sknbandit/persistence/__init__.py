"""Files that are written whole or not at all, and run no code when opened."""

from ._files import load, save
from ._names import new_instance

__all__ = ["load", "new_instance", "save"]
