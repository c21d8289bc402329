"""From means and standard deviations to choices. Not public."""

from ._beta import Beta, check_beta, gp_beta
from ._selector import Selector
from ._thompson import thompson
from ._ucb import highest_bound

__all__ = ["Beta", "Selector", "check_beta", "gp_beta", "highest_bound", "thompson"]
