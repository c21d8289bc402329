"""The quantities of Kassraie and Krause (2022), as functions."""

from ._bounds import (
    PowerLaw,
    fit_power_law,
    gp_beta,
    information_gain_rate,
    regret_bound,
    regret_rate,
    sup_beta,
)
from ._gain import GreedyGain, information_gain, max_information_gain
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
