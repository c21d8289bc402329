"""Which arms a bandit offers, and how they come and go."""

from __future__ import annotations

from typing import Any, Self

from .._utils.atomic import atomic
from .._utils.typing import Array, Data
from ..data import check_labels, row_labels
from ..data._arm_features import read_features
from ..data._arms import Arms
from ..data._available import read_past
from ._base import BaseBandit


class Roster(BaseBandit):
    """The arms are those of the parameters, or of the first log, and changes to them.

    A change is no part of what was learned: a withdrawn offer must not come back.
    """

    arms: Data
    arm_features: Data
    _arms: Arms
    _added: list[Any]  # the labels that `add_arm` brought; absent before any change

    def __sklearn_clone__(self) -> Self:
        twin = super().__sklearn_clone__()
        twin.__dict__.update(self._changes())
        return twin

    def _forget(self) -> None:
        super()._forget()
        changes = self._changes()
        for name in ("_arms", "_added"):
            self.__dict__.pop(name, None)
        self.__dict__.update(changes)

    def _changes(self) -> dict[str, Any]:
        """Return the attributes with which a new start keeps the changes, if any."""
        if (old := vars(self).get("_arms")) is None:
            return {}
        first, added = Arms.of(self.arms, self.arm_features), vars(self).get("_added")
        is_tended = added is not None and old.features is None and not first.labels
        kept = old.labels if is_tended else added or []  # those of a log stay too
        arms = first.changed_as(old, kept) if first.given == old.given else first
        return {} if arms is first else {"_arms": arms, "_added": added or []}

    def _arms_for(self, actions: list[Any], *, complete: bool) -> Arms:
        """Return the arms; a first log names them, if the parameters do not."""
        arms = self._all_arms()
        is_named = arms.given is not None or arms.features is not None
        is_open = not is_named and (complete or not arms.offered)
        is_first = is_open and not self.__sklearn_is_fitted__()
        return arms.with_found(actions) if is_first else arms

    def _all_arms(self) -> Arms:
        """Return those of the parameters, with all changes since."""
        arms, given = vars(self).get("_arms"), self.arms
        if isinstance(given, list | tuple | range):  # this runs in every round
            given = list(given)
        elif given is not None:
            given = check_labels(given, "arms")
        is_same = arms is not None and arms.given == given
        if arms is not None and is_same and arms.has_features(self.arm_features):
            return arms
        if self.__sklearn_is_fitted__():
            raise ValueError(
                f"{'arm_features' if is_same else 'arms'} changed since the bandit was "
                "fitted. Set it back and use add_arm and remove_arm, or call fit to "
                "start again."
            )
        return self._changes().get("_arms") or Arms.of(self.arms, self.arm_features)

    def _on_offer(self) -> Arms:
        arms = self._all_arms()
        if not arms.offered:
            self._policy()  # raises if the arms were given in place of the policy
            raise ValueError(
                "There is no available arm. Give `arms`, or call add_arm or fit."
            )
        return arms

    @property
    def arms_(self) -> Array:
        """The arms on offer."""
        arms = self._arms if self.__sklearn_is_fitted__() else self._all_arms()
        if not arms.labels:
            raise AttributeError("There are no arms yet: give `arms`, or call fit.")
        return arms.columns.copy()

    @atomic
    def add_arm(self, arm: Any, features: Data = None) -> Self:
        """Offer a new arm, or one that was removed.

        A new one starts from what arms like it have taught, or else from the prior.

        Parameters
        ----------
        arm : hashable
            Its label.
        features : array-like or dict of shape (n_arm_features,), default=None
            Its row of `arm_features`, if the bandit has them and they lack it.

        Returns
        -------
        self : object
            The bandit. The change outlasts `fit` and `clone`.
        """
        arm, table = check_labels([arm], "arm")[0], self.arm_features
        index, arms = row_labels(table), self._all_arms()
        needed = arm, *(arms.given or [])
        is_indexed = index is not None and all(a in index for a in needed)
        if features is None and is_indexed:
            features = read_features(table, [arm])
        self._arms = arms.adding(arm, features)
        self._added = [*vars(self).get("_added", []), arm]
        return self

    @atomic
    def remove_arm(self, arm: Any) -> Self:
        """Stop offering an arm. Its late rewards are still accepted.

        Parameters
        ----------
        arm : hashable
            Its label.

        Returns
        -------
        self : object
            The bandit. The change outlasts `fit` and `clone`.
        """
        self._arms = self._all_arms().removing(check_labels([arm], "arm")[0])
        self._added = vars(self).get("_added", [])
        return self

    def _check_logged(self, actions: list[Any]) -> None:
        self._on_offer().check_logged(actions)

    def _logged_mask(self, entries: list[Any]) -> Array:
        return read_past(self._on_offer(), entries)
