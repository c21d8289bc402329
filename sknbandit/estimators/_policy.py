"""Any model with any rule."""

from __future__ import annotations

from typing import Any

from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.pipeline import Pipeline

from .._utils.mixins import DefaultPart
from .._utils.pipelines import allows_nan, unwrap
from .._utils.random import seeded_copy, wrapper_seed
from .._utils.typing import Array, Seed
from ..data import Accepts
from ..models import Model, SklearnModel, check_targets, has_std
from ..rules import UCB, InverseGap
from ..rules._belief import CheckedRule, Rule
from ._base import Problem
from ._base_policy import BasePolicy
from ._kernel_policies import NTKUCB
from ._snapshot import snapshot
from ._sup_policies import Sup


class Policy(BasePolicy, DefaultPart):
    """A model of the rewards, and a rule that chooses by it.

    Parameters
    ----------
    estimator : estimator, default=None
        One of our policies other than the Sup ones, of which the model is used;
        ``NTKUCB()`` by default. Or any sklearn regressor or, for rewards of 0 and 1,
        a classifier with `predict_proba`. A pipeline, or one without `partial_fit`,
        keeps its rows, and is fitted again whenever they have grown by a tenth, or
        their weight by a fifth. The std comes from ``predict(return_std=True)``, or
        from a forest's trees. Until the rewards vary, the choice is uniform.
    rule : object with probabilities(belief), default=None
        See :mod:`sknbandit.rules`. By default the rule of our policy; else `UCB` if
        there is a std; else `InverseGap`. It may change between calls.
    epsilon : float, default=0.0
        The share of uniformly random choices. With 0, that of our policy applies.
    random_state : int, RandomState instance or None, default=None
        Seeds the choices, and an estimator that has no seed of its own.

    Attributes
    ----------
    n_features_in_ : int
        Number of features seen during `fit`.
    feature_names_in_ : ndarray of shape (`n_features_in_`,)
        Their names, if `X` had names that are all strings.

    Examples
    --------
    >>> from sklearn.ensemble import ExtraTreesRegressor
    >>> from sknbandit import Policy
    >>> policy = Policy(ExtraTreesRegressor(20), random_state=0)
    >>> policy.fit([[0.0], [1.0], [2.0]], [0.0, 1.0, 0.0]).select([[0.0], [1.0]])
    1
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        rule: Any = None,
        epsilon: float = 0.0,
        random_state: Seed = None,
    ) -> None:
        self.estimator = estimator
        self.rule = rule
        self.epsilon = epsilon
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        steps, last = unwrap(self.estimator)
        tags.input_tags.allow_nan = all(map(allows_nan, [*dict(steps).values(), last]))
        tags.regressor_tags.poor_score = self.estimator is not None
        return tags

    def _default_part(self, name: str) -> Any:
        if name == "estimator":
            return NTKUCB()
        if (inner := self._inner()) is None:
            return UCB() if has_std(self.estimator) else InverseGap()
        if not has_std(inner):
            return InverseGap()
        rule = inner._make_rule()
        return getattr(rule, "rule", rule)

    @property
    def _crosses(self) -> bool:  # type: ignore[override]
        return getattr(self._inner(), "_crosses", False)

    def _inner(self) -> BasePolicy | None:
        """Check the estimator, and return the policy that it is or ends in, if any."""
        estimator = NTKUCB() if self.estimator is None else self.estimator
        last = unwrap(estimator)[1]
        if isinstance(last, Sup):
            raise TypeError(
                "The levels of a Sup policy work only with its own rule. Give NTKUCB "
                "or another policy as the estimator."
            )
        if isinstance(last, BasePolicy):
            return last
        is_estimator = isinstance(last, BaseEstimator) and not hasattr(last, "arms")
        # A meta-estimator may not show its methods until it is fitted.
        if not is_estimator or not (
            hasattr(last, "predict_proba") or hasattr(last, "final_estimator")
            if is_classifier(last)
            else hasattr(type(last), "predict")
        ):
            raise TypeError(
                "estimator must be a policy such as NTKUCB(), an sklearn regressor, or "
                f"a classifier with predict_proba; got {estimator!r}."
            )
        return None

    def _ours(self) -> BasePolicy | None:
        """Return the estimator, if its own model can be used."""
        inner = self._inner()
        is_plain = inner is not None and inner._is_plain
        return inner if is_plain and not isinstance(self.estimator, Pipeline) else None

    def _prior(self, problem: Problem) -> Model:
        ours = self._ours()
        return super()._prior(problem) if ours is None else ours._prior(problem)

    def _make_model(self, problem: Problem) -> Model:
        return SklearnModel(seeded_copy(clone(self.estimator), problem.seed()))

    def _make_rule(self) -> Rule:
        if self.rule is not None:
            return CheckedRule(self.rule)
        rule = self._default_part("rule")
        return CheckedRule(rule) if isinstance(self._inner(), Policy) else rule

    def _epsilon(self) -> float:
        inner = self._inner()
        return super()._epsilon() or (0.0 if inner is None else inner._epsilon())

    def _given_seed(self) -> Seed:
        is_policy = isinstance(unwrap(self.estimator)[1], BasePolicy)
        return wrapper_seed(self.random_state, self.estimator if is_policy else None)

    def _settings(self) -> dict[str, Any]:
        ours = self._ours()
        if ours is None:
            return {"policy": "Policy", "estimator": snapshot(self.estimator)}
        return ours._settings()

    def _adjustments(self) -> dict[str, Any]:
        ours = self._ours()
        return {} if ours is None else ours._adjustments()

    def _check_rewards(self, y: Array) -> None:
        if (inner := self._inner()) is not None:
            return inner._check_rewards(y)
        check_targets(self.estimator, y)
        return super()._check_rewards(y)

    def _accepts(self) -> Accepts:
        if (ours := self._ours()) is not None:
            return ours._accepts()
        return Accepts(missing=allows_nan(self.estimator), categories=True)

    def _needs_scaling(self) -> bool:
        ours = self._ours()
        return ours is not None and ours._needs_scaling()
