"""Ideal mixtures of ethylene dichloride (EDC), vinyl chloride (VCM) and hydrogen chloride (HCl).

Temperatures are in °C. Amounts in kmol give masses in t and enthalpies in GJ, and flows likewise.
"""

from math import exp, sqrt

from lablag.plants.balances import ZERO_CELSIUS

type Mixture = tuple[float, float, float]
"""EDC, VCM and HCl. A plain tuple, since a simulation makes hundreds of thousands."""

EDC_MASS, VCM_MASS, HCL_MASS = 0.09896, 0.06250, 0.03646  # t/kmol
_REFERENCE = 25.0  # °C, at which the liquids have no enthalpy
_ATMOSPHERE = 1.013  # bar


def mass(mixture: Mixture) -> float:
    """Give a mixture's mass in t."""
    edc, vcm, hcl = mixture
    return EDC_MASS * edc + VCM_MASS * vcm + HCL_MASS * hcl


def plus(first: Mixture, second: Mixture) -> Mixture:
    """Add two mixtures."""
    return first[0] + second[0], first[1] + second[1], first[2] + second[2]


def minus(first: Mixture, second: Mixture) -> Mixture:
    """Subtract the second mixture from the first."""
    return first[0] - second[0], first[1] - second[1], first[2] - second[2]


def times(share: float, mixture: Mixture) -> Mixture:
    """Scale a mixture by `share`."""
    return share * mixture[0], share * mixture[1], share * mixture[2]


def liquid_heat(mixture: Mixture, temperature: float) -> float:
    """Give a mixture's enthalpy as a liquid."""
    edc, vcm, hcl = mixture
    return (135e-6 * edc + 90e-6 * vcm + 70e-6 * hcl) * (temperature - _REFERENCE)  # GJ/(kmol K)


def liquid_temperature(mixture: Mixture, heat: float) -> float:
    """Give the temperature at which a liquid mixture has the enthalpy `heat`."""
    return _REFERENCE + heat / liquid_heat(mixture, _REFERENCE + 1)


def vapour_heat(mixture: Mixture, temperature: float) -> float:
    """Give a mixture's enthalpy as a vapour."""
    edc, vcm, hcl = mixture
    latent = 35.2e-3 * edc + 19.5e-3 * vcm + 10.5e-3 * hcl  # GJ/kmol
    return latent + (100e-6 * edc + 68e-6 * vcm + 30e-6 * hcl) * (temperature - _REFERENCE)


def latent_heat(mixture: Mixture, temperature: float) -> float:
    """Give a mixture's heat of vaporisation."""
    return vapour_heat(mixture, temperature) - liquid_heat(mixture, temperature)


def flash(feed: Mixture, temperature: float, pressure: float) -> tuple[Mixture, Mixture]:
    """Split a feed into the vapour and the liquid in equilibrium at `pressure` bar, by Raoult's law."""
    edc, vcm, hcl = feed
    # Each K-value less one, by Clausius-Clapeyron from the normal boiling point. Both constants are in K.
    coldness, dilution = 1 / (temperature + ZERO_CELSIUS), _ATMOSPHERE / pressure
    a = dilution * exp(3900 * (1 / 356.6 - coldness)) - 1
    b = dilution * exp(2640 * (1 / 259.8 - coldness)) - 1
    c = dilution * exp(1950 * (1 / 188.1 - coldness)) - 1
    # For three components, the Rachford-Rice equation is a quadratic in the share that is vapour.
    square = a * b * c * (edc + vcm + hcl)
    linear = edc * a * (b + c) + vcm * b * (a + c) + hcl * c * (a + b)
    constant = edc * a + vcm * b + hcl * c
    share = min(max(2 * constant / (sqrt(linear**2 - 4 * square * constant) - linear), 0.0), 1.0)
    rest = 1 - share
    liquid = edc * rest / (1 + share * a), vcm * rest / (1 + share * b), hcl * rest / (1 + share * c)
    return minus(feed, liquid), liquid
