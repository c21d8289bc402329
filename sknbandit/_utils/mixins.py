"""Mixins of the public classes: for storing, searching and subclassing them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar, Self

from sklearn.base import BaseEstimator

State = dict[str, Any]
_PARTS = "policy", "kernel", "estimator", "rule"


class Stored:
    """Gives pickle, joblib and `save` the same plain, versioned data."""

    # `persistence` sets these. It lies above all that it stores, so cannot be imported.
    _write: ClassVar[Callable[[State], State]]
    _read: ClassVar[Callable[[State, type], State]]

    def __getstate__(self) -> State:
        return Stored._write(vars(self))

    def __setstate__(self, state: State) -> None:
        vars(self).update(Stored._read(state, type(self)))


class DefaultPart(BaseEstimator):
    """An estimator with a parameter whose None stands for another object.

    The parameters of that default part can be searched like those of a given one.
    """

    def _default_part(self, name: str) -> Any:
        """Return the object that None stands for."""
        raise NotImplementedError

    def set_params(self, **params: Any) -> Self:
        """Set parameters, those of the default policy, kernel or rule included.

        Parameters
        ----------
        **params : dict
            New values, by name.

        Returns
        -------
        self : object
            The estimator.
        """
        direct = {name: value for name, value in params.items() if "__" not in name}
        super().set_params(**direct)
        for part in self.get_params(deep=False):
            is_nested = any(name.startswith(f"{part}__") for name in params)
            if is_nested and getattr(self, part) is None and part in _PARTS:
                setattr(self, part, self._default_part(part))
        return super().set_params(**{k: params[k] for k in params if k not in direct})


class CheckedSubclasses:
    """Refuses a user's subclass that overrides how actions are chosen.

    Wrappers and estimates work with the model and the rule, and would bypass such a
    method.
    """

    #: False for a user's subclass that overrides `partial_fit` or `predict`. Callers
    #: must then go through those methods.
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
