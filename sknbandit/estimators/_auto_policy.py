"""The policy that needs no tuning."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._utils.parameters import check_integer, check_number, check_option
from .._utils.typing import Array, Seed
from ..data import Accepts
from ..data._encoding import Encoding
from ..models import AutoModel, AutoSettings, Model, check_admitted
from ..rules import BatchUCB
from ..rules._belief import Rule
from ..rules._ucb import check_beta
from ._base import Problem
from ._base_policy import BatchPolicy
from ._priors import exact_solver, sigma_or_none


class AutoPolicy(BatchPolicy):
    """A Gaussian process whose prior the rewards choose. It needs no tuning.

    The reward is a sum of parts: a constant, a linear trend and an `NTK` term in the
    context, each common to all arms, through the arms' features, or an arm's own. Each
    arm's level may drift. The variance of each part, the scale of each column and the
    noise of each arm are fitted as data come. So it plays as an A/B test where the
    context does not matter, and as a linear bandit or NTK-UCB where it does.

    It takes raw tables: numbers in any unit, gaps, categories, dates and free text.
    Drift follows the log's `times` or the order of the calls; the order of the rows in
    a call does not matter.

    It chooses by `rules.BatchUCB`, at random and with exact propensities.

    Parameters
    ----------
    depth : int, default=2
        Number of hidden layers of the NTK.
    beta : float, "theory" or callable, default=1.25
        The weight of exploration, as in `NTKUCB`. It may change between calls.
    sigma : float or "auto", default="auto"
        The standard deviation of the noise, relative to that of the rewards. "auto"
        estimates it for each arm.
    likelihood : {"auto", "gaussian", "bernoulli", "hurdle"}, default="auto"
        "bernoulli" is for clicks and their rates. "hurdle" is for amounts that are
        mostly 0: the chance of a sale, times its size. "auto" tells them, and any
        other rewards, by their values.
    budget : int or None, default=2000
        The NTK term is exact for so many rows of each arm; the others count through
        its leading eigenfunctions. Ten times as many rows are kept in all, and earlier
        ones as a coreset. None is no limit.
    decay : float, default=1.0
        Each row multiplies the weight of all earlier ones by this, from 0.5 to 1. A
        change in an arm's level needs no decay.
    epsilon : float, default=0.0
        The share of uniformly random choices, beyond the rule's own floor. Set it if
        the log is to judge policies that are unlike this one.
    column_types : dict, default=None
        Maps a column's name or position to "number", "category", "text", "time" or
        "ignore". The types of the other columns are inferred.
    random_state : int, RandomState instance or None, default=None
        Seeds the choices. What it learns from given rows is not random.

    Attributes
    ----------
    column_types_ : dict
        The type of each column, by name or else position; None while it has had only
        gaps. A column of strings counts as categories too, whatever is shown.
    variances_ : dict
        The fitted variance of each part, over that of the rewards. The keys are
        "common linear", "common ntk", "own constant", "own linear", "own ntk", "own
        drift", "drift" and, with arm features, "features constant", "features linear"
        and "features ntk". Outside an `ArmBandit` there is one arm, and so there are
        just "own linear", "own ntk" and "drift".
    length_scale_ : ndarray of shape (`n_features_in_`,)
        What the NTK divides each column by, in the column's unit: seconds for the trend
        of a time, and no unit for categories and text. It is infinite for a column that
        has not varied, is ignored, or holds ids.
    sigma_ : float
        The noise level in use.
    information_gain_ : float
        ``1/2 log det(I + K / sigma²)`` of the rows learned, under today's prior. It
        may leave out the latest few, since single rounds are learned in blocks.
    n_features_in_ : int
        Number of features seen during `fit`.
    feature_names_in_ : ndarray of shape (`n_features_in_`,)
        Their names, if `X` had names that are all strings.

    Examples
    --------
    >>> from sknbandit import ArmBandit, AutoPolicy, make_log
    >>> income = [[20_000], [90_000]] * 40
    >>> log = make_log(["cheap", "cheap", "fancy", "fancy"] * 20, [1, 0, 0, 1] * 20)
    >>> bandit = ArmBandit(AutoPolicy()).fit(income, log)
    >>> bandit.predict([[25_000], [80_000]]).tolist()
    ['cheap', 'fancy']
    """

    def __init__(
        self,
        depth: int = 2,
        *,
        beta: Any = 1.25,
        sigma: float | str = "auto",
        likelihood: str = "auto",
        budget: int | None = 2000,
        decay: float = 1.0,
        epsilon: float = 0.0,
        column_types: Mapping[Any, str] | None = None,
        random_state: Seed = None,
    ) -> None:
        self.depth = depth
        self.beta = beta
        self.sigma = sigma
        self.likelihood = likelihood
        self.budget = budget
        self.decay = decay
        self.epsilon = epsilon
        self.column_types = column_types
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _check_rewards(self, y: Array) -> None:
        check_admitted(self.likelihood, y, np.ones(len(y)))

    def _accepts(self) -> Accepts:
        return Accepts(True, True, raw=True, column_types=self.column_types)

    def _settings(self) -> dict[str, Any]:
        settings = super()._settings()
        if isinstance(self.column_types, dict):  # the order of its keys is no change
            settings["column_types"].sort(key=str)
        return settings

    def _needs_scaling(self) -> bool:
        return False

    def _prior(self, problem: Problem) -> Model:
        likelihoods = ["auto", "gaussian", "bernoulli", "hurdle"]
        settings = AutoSettings(
            problem.n_features,
            problem.has_arms,
            check_integer(self.depth, "depth"),
            sigma_or_none(self.sigma),
            check_option(self.likelihood, "likelihood", likelihoods),
            exact_solver(self.budget).budget,
            check_number(self.decay, "decay", low=0.5, high=1.0),
        )
        return AutoModel(settings, Encoding.of_numbers(problem.n_features))

    def _make_rule(self) -> Rule:
        return BatchUCB(check_beta(self.beta))

    @property
    def column_types_(self) -> dict[Any, str | None]:
        """The type of each column, as given or inferred."""
        return self._column_types()

    @property
    def variances_(self) -> dict[str, float]:
        """The fitted variance of each part, over that of the rewards."""
        return self._attribute("variances")

    @property
    def length_scale_(self) -> Array:
        """What the NTK divides each column by."""
        return self._attribute("length_scale")
