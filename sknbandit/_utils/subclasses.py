"""What a subclass from outside the package may override."""

from __future__ import annotations


def check_overrides(cls: type) -> bool:
    """Refuse a user's subclass that overrides how actions are chosen.

    Wrappers and estimates work with the model and the rule, and would bypass such a
    method. Returns False if it overrides `partial_fit` or `predict`: callers must then
    go through those methods.
    """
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
    return own.isdisjoint({"partial_fit", "predict"})
