"""From means and standard deviations to choices. Not public."""

from ._beta import Beta, check_beta, gp_beta, sup_beta
from ._elimination import Elimination
from ._selector import Rule, Selector
from ._thompson import thompson
from ._ucb import highest_bound

__all__ = [
    "Beta",
    "Elimination",
    "Rule",
    "Selector",
    "check_beta",
    "gp_beta",
    "highest_bound",
    "sup_beta",
    "thompson",
]
