"""The quantities of Kassraie and Krause (2022), as functions."""

from ._bounds import gp_beta, regret_bound, sup_beta
from ._gain import GreedyGain, information_gain, max_information_gain
from ._rates import PowerLaw, fit_power_law, information_gain_rate, regret_rate
from ._spectrum import Spectrum, spectrum

__all__ = [
    "GreedyGain",
    "PowerLaw",
    "Spectrum",
    "fit_power_law",
    "gp_beta",
    "information_gain",
    "information_gain_rate",
    "max_information_gain",
    "regret_bound",
    "regret_rate",
    "spectrum",
    "sup_beta",
]
