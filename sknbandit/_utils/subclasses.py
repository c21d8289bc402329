"""What a subclass from outside the package may override."""

from __future__ import annotations

from typing import Any


class Sealed:
    """Refuses a subclass that chooses in a way of its own.

    Wrappers and estimates work with the model and the rule, and would pass it by.
    """

    #: Whether it learns and predicts as we do. If not, its methods are called.
    _is_plain = True

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        own: set[str] = set()
        for kind in cls.__mro__:
            if kind.__module__.startswith("sknbandit."):
                break
            own |= vars(kind).keys()
        if names := sorted(own & {"select", "select_proba", "acquisition"}):
            raise TypeError(
                f"{cls.__name__} overrides {' and '.join(names)}, which wrappers and "
                "estimates would not call. Write the choice as a rule, and use "
                "Policy(estimator, rule=...)."
            )
        cls._is_plain = own.isdisjoint({"partial_fit", "predict"})
