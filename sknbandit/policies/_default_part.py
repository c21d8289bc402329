"""Searching the parameters of a part that was left at its default."""

from __future__ import annotations

from typing import Any, ClassVar, Self

from sklearn.base import BaseEstimator


class DefaultPart(BaseEstimator):
    """An estimator with a parameter whose None stands for another object."""

    #: The parameter's name, and the class of that object.
    _default_part: ClassVar[tuple[str, type]]

    def set_params(self, **params: Any) -> Self:
        """Set parameters, those of the default policy or kernel included.

        Parameters
        ----------
        **params : dict
            New values, by name.

        Returns
        -------
        self : object
            The estimator.
        """
        part, default = self._default_part
        nested = any(name.startswith(f"{part}__") for name in params)
        if nested and params.get(part, getattr(self, part)) is None:
            params[part] = default()
        return super().set_params(**params)
