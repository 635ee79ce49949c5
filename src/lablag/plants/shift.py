"""An ammonia plant's high and low temperature shift converters, whose tags drive each other along a known graph."""

from collections.abc import Callable
from dataclasses import dataclass
from inspect import signature

import numpy as np
import pandas as pd

from lablag._utils.arrays import Floats
from lablag.plants.simulation import SignalGenerator, Simulation

PERIOD_MINUTES = 5
LAB_EVERY_STEPS = 24
LAB_NOISE = 0.005  # relative
_FLOW, _STEAM, _CO2, _H2 = 150.0, 55.0, 8.0, 56.0  # design: dry gas in kNm3/h, and moles for 100 of dry gas
_RISE = 6.9  # K for each mole of CO that is shifted in 100 of dry gas


@dataclass(frozen=True)
class _TagEquation:
    """How one tag follows its causes, which are the tags that the arguments of `steady` name."""

    steady: Callable[..., Floats | float]
    disturbance: float  # the standard deviation of what else moves it, in its own unit
    meter_noise: float
    dead_time: float = 5  # minutes
    lag: float = 10
    moves: float = 0  # the size of an operator's steps

    @property
    def causes(self) -> list[str]:
        """The names of the tags that it follows."""
        return list(signature(self.steady).parameters)


def _equilibrium_co(feed_co: Floats, temperature: Floats) -> Floats:
    """Give the CO that is left at equilibrium, in moles for 100 of dry feed, with Moe's equilibrium constant."""
    constant = np.exp(4577.8 / (temperature + 273.15) - 4.33)
    # The extent x solves (CO2 + x)(H2 + x) = K (CO - x)(H2O - x).
    square, linear = constant - 1, constant * (feed_co + _STEAM) + _CO2 + _H2
    fixed = constant * feed_co * _STEAM - _CO2 * _H2
    return feed_co - (linear - np.sqrt(linear**2 - 4 * square * fixed)) / (2 * square)


def _approach(temperature: Floats, design: float, flow: Floats, transfer_units: float) -> Floats:
    """Give the share of the way to equilibrium that a layer of catalyst takes the gas, by first-order kinetics."""
    return 1 - np.exp(-transfer_units * np.exp((temperature - design) / 45) * _FLOW / flow)


def _shifted(feed_co: Floats, hts_bottom_temp: Floats) -> Floats:
    """Give the CO that the first converter shifts, whose gas leaves within 15 K of equilibrium."""
    return feed_co - _equilibrium_co(feed_co, hts_bottom_temp + 15)


def _slip(lts_inlet_co2: Floats) -> Floats:
    """Give the CO that reaches the second converter, in mol%. A richer gas holds more of both oxides."""
    return 3.2 + 0.45 * (lts_inlet_co2 - 16)


# Causes stand above their effects. Compositions are in mol% of dry gas, temperatures in degC and pressures in bar.
_EQUATIONS = {
    "feed_flow": _TagEquation(lambda: _FLOW, 2.5, 0.25, moves=4),
    "feed_ar": _TagEquation(lambda: 0.28, 0.008, 0.001),
    "feed_ch4": _TagEquation(lambda feed_flow: 0.32 * (feed_flow / _FLOW) ** 2.5, 0.015, 0.002, 15, 20),
    "feed_co": _TagEquation(lambda feed_ch4: 13 - 6 * (feed_ch4 - 0.32), 0.25, 0.02),
    "feed_h2": _TagEquation(lambda feed_ar, feed_co: _H2 - 45 * (feed_ar - 0.28) - (feed_co - 13), 0.1, 0.03),
    "hts_top_temp": _TagEquation(lambda feed_flow: 368 - 0.3 * (feed_flow - _FLOW), 1.5, 0.1, moves=2),
    "hts_middle_temp": _TagEquation(
        lambda hts_top_temp, feed_co, feed_flow: (
            hts_top_temp + _RISE * 0.72 * feed_co * _approach(hts_top_temp, 368, feed_flow, 1.3)
        ),
        0.5,
        0.1,
        10,
        15,
    ),
    "hts_bottom_temp": _TagEquation(
        lambda hts_middle_temp, feed_co: 0.6 * hts_middle_temp + 181 + 0.45 * _RISE * (feed_co - 13), 0.4, 0.1, 10, 15
    ),
    "hts_exit_temp": _TagEquation(lambda hts_bottom_temp: hts_bottom_temp - 2, 0.3, 0.1),
    "lts_flow": _TagEquation(lambda feed_flow: 1.095 * feed_flow, 0.6, 0.3, lag=5),
    "lts_inlet_ar": _TagEquation(lambda feed_ar: feed_ar / 1.095, 0.001, 0.001, 15),
    "lts_inlet_ch4": _TagEquation(lambda feed_ch4: feed_ch4 / 1.095, 0.003, 0.002, 15),
    "lts_inlet_n2": _TagEquation(lambda feed_ar: 73 * feed_ar, 0.12, 0.04, 15),
    "lts_inlet_co2": _TagEquation(
        lambda feed_co, hts_bottom_temp: (_CO2 + _shifted(feed_co, hts_bottom_temp)) / 1.095, 0.04, 0.015, 15
    ),
    "lts_inlet_h2": _TagEquation(lambda feed_h2, feed_co: (feed_h2 + 0.73 * feed_co) / 1.095, 0.06, 0.03, 15),
    "boiler_water_temp": _TagEquation(lambda: 128, 2.5, 0.1, moves=2),
    "cooler_exit_temp": _TagEquation(
        lambda hts_exit_temp, boiler_water_temp, lts_flow: (
            boiler_water_temp + (hts_exit_temp - boiler_water_temp) * np.exp(-1.1 * (1.095 * _FLOW / lts_flow) ** 0.3)
        ),
        0.5,
        0.1,
    ),
    "nitrogen_temp": _TagEquation(lambda: 38, 2, 0.1),
    "lts_inlet_temp": _TagEquation(lambda cooler_exit_temp: 203 + 0.8 * (cooler_exit_temp - 228), 0.8, 0.1, moves=1.5),
    "lts_top_temp": _TagEquation(lambda lts_inlet_temp: 208 + 1.1 * (lts_inlet_temp - 203), 0.4, 0.1, 10, 15),
    "lts_middle_temp": _TagEquation(
        lambda lts_top_temp, lts_inlet_co2: lts_top_temp + 0.6 * _RISE * _slip(lts_inlet_co2), 0.3, 0.1, 10, 15
    ),
    "lts_bottom_temp": _TagEquation(lambda lts_middle_temp: lts_middle_temp + 3.5, 0.3, 0.1, 10, 15),
    "lts_exit_temp": _TagEquation(lambda lts_bottom_temp: lts_bottom_temp - 1, 0.25, 0.1),
    "lts_exit_pressure": _TagEquation(lambda lts_flow: 31.5 - 1.4 * (lts_flow / 164) ** 2, 0.08, 0.008, lag=5),
    "separator_level": _TagEquation(lambda lts_flow: 50 + 0.5 * (lts_flow - 164), 2, 0.3, 10, 20),
    "exit_pressure": _TagEquation(lambda lts_exit_pressure: lts_exit_pressure - 0.6, 0.02, 0.008, lag=5),
}


def simulate_shift(days: float = 60, seed: int = 0, *, faults: bool = True) -> Simulation:
    """Simulate a pair of shift converters, whose target is the carbon monoxide (CO) left in the gas.

    There are readings of 26 tags every five minutes, and a sample every two hours that is reported an hour later. Each
    tag follows its causes through a dead time and a lag, and has a disturbance and meter noise of its own.

    Parameters
    ----------
    days : float, default 60
        The length of the record in days, from 1 to 3,650.
    seed : int, default 0
        The seed of the random numbers. The same seed gives the same record.
    faults : bool, default True
        Whether an analyzer freezes, a thermocouple dies for a while, a pressure spikes and one result is mistyped.

    Returns
    -------
    Simulation
        The readings, the lab's results, the true CO, and the `links` between tags.

    Examples
    --------
    >>> from lablag.plants import simulate_shift
    >>> plant = simulate_shift(days=10)
    >>> plant.process.shape, plant.lab.shape
    ((2880, 26), (120, 1))
    >>> plant.links[0]
    ('feed_flow', 'feed_ch4')
    """
    signals = SignalGenerator.lasting(days, PERIOD_MINUTES, seed)
    true: dict[str, Floats] = {}
    for tag, equation in _EQUATIONS.items():
        steady = equation.steady(*(true[cause] for cause in equation.causes)) + signals.moves(equation.moves, 900)
        true[tag] = signals.respond(steady, equation.dead_time, equation.lag) + signals.wander(
            equation.disturbance, 180
        )
    readings = {tag: true[tag] + signals.noise(equation.meter_noise) for tag, equation in _EQUATIONS.items()}
    process = pd.DataFrame(readings, signals.times).round(4)

    # A hotter bed is faster and has a worse equilibrium, so the CO is least in between. No tag shows the steam ratio.
    floor = _equilibrium_co(true["feed_co"], true["lts_bottom_temp"]) * np.exp(signals.wander(0.015, 600))
    unshifted = 1 - _approach(true["lts_top_temp"], 208, true["lts_flow"] / 1.095, 3.6)
    co = signals.respond(floor + (_slip(true["lts_inlet_co2"]) - floor) * unshifted, 15, 15) / 1.13
    truth = pd.DataFrame({"CO": co}, signals.times).round(5)
    sampled = truth * np.exp(signals.noise(LAB_NOISE))[:, None]
    lab = sampled.iloc[LAB_EVERY_STEPS // 2 :: LAB_EVERY_STEPS].round(4)
    if faults:
        frozen, dead = signals.during(0.55, 0.012), signals.during(0.72, 0.016)
        process.loc[frozen, "feed_co"] = process.loc[frozen[0], "feed_co"]
        process.loc[dead, "lts_middle_temp"] = np.nan
        process.loc[signals.times[signals.random.choice(signals.count, 6, replace=False)], "exit_pressure"] += 3
        lab.loc[lab.index[len(lab) * 3 // 10], "CO"] *= 10
    links = tuple((cause, tag) for tag, equation in _EQUATIONS.items() for cause in equation.causes)
    return Simulation(process, lab.round(4), truth, "CO", "1h", links=links)
