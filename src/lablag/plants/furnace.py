"""An ethylene cracker's tube: it cokes, faster on heavy feed and at high severity, until it is decoked."""

import numpy as np
import pandas as pd

from lablag._utils.arrays import Floats
from lablag.plants.simulation import SignalGenerator, Simulation

PERIOD_MINUTES = 10
INSPECTED_EVERY_STEPS = 24
GRADES = ("normal", "mild", "moderate", "severe")
_GRADE_EDGES = (2.0, 4.0, 6.0)  # mm of coke
_INSPECTION_ERROR = 0.15  # mm
_DECOKE_STEPS = 72
_BORE = 60.0  # mm
# Naphtha, LPG and gas oil: how fast each cokes, its coil outlet and crossover temperatures, and its gas volume.
_FEEDS = np.array([[1.0, 840, 600, 1.0], [0.6, 856, 625, 1.22], [1.6, 812, 572, 0.84]])


def simulate_furnace(days: float = 60, seed: int = 0, *, faults: bool = True) -> Simulation:
    """Simulate a tube of an ethylene cracker, whose target is a grade of coking.

    There are readings of five tags every ten minutes, and an inspection every four hours that is reported 12 hours
    later. No tag names the feed, and nothing is recorded during a decoke. Runs last about ten days, far shorter than
    real ones, so that a short record holds several.

    Parameters
    ----------
    days : float, default 60
        The length of the record in days, from 1 to 3,650.
    seed : int, default 0
        The seed of the random numbers. The same seed gives the same record.
    faults : bool, default True
        Whether 1% of the rows hold an outlier, and 1% of the inspections a random grade.

    Returns
    -------
    Simulation
        The readings, the inspections, and the true grade and thickness of the coke.

    Examples
    --------
    >>> from lablag.plants import simulate_furnace
    >>> plant = simulate_furnace(days=20)
    >>> plant.target, plant.grades
    ('coking', ('normal', 'mild', 'moderate', 'severe'))
    >>> list(plant.truth)
    ['coking', 'coke_mm']
    """
    signals = SignalGenerator.lasting(days, PERIOD_MINUTES, seed)
    random, respond, wander, noise = signals.random, signals.respond, signals.wander, signals.noise
    campaign = (random.random(signals.count) < PERIOD_MINUTES / 3000).cumsum()
    feeds = _FEEDS[random.choice(3, campaign[-1] + 1, p=[0.5, 0.25, 0.25])[campaign]]
    coking, outlet, crossover, volume = (respond(column, 0, 15) for column in feeds.T)
    flow = 1 + respond(signals.moves(0.035, 900), 0, 20) + wander(0.01, 120)
    severity = respond(signals.moves(2.5, 1200), 0, 20) + wander(1.0, 90)
    coke, running = _coke_thickness(0.8 * coking * np.exp(severity / 25) * PERIOD_MINUTES / 1440, random)

    # Coke narrows the bore and insulates it: the pressure drop rises, and the wall runs hotter for the same cracking.
    drop = 0.55 * volume * flow**1.8 * (1 - 2 * coke / _BORE) ** -2.4
    venturi = 1.65 + wander(0.035, 600) + drop
    upstream = 0.4 + 3.3 * flow * np.sqrt(volume)
    process = pd.DataFrame(
        {
            "outlet_temp": outlet + severity + 105 * flow + 9 * coke + wander(5, 700) + noise(2.5),
            "inlet_temp": crossover - 60 * (flow - 1) + 1.2 * coke + wander(2.5, 400) + noise(1.0),
            "pressure_ratio": venturi / upstream + noise(0.004),
            "crossover_pressure": upstream + noise(0.02),
            "venturi_pressure": venturi + noise(0.015),
        },
        signals.times,
    )
    seen = np.digitize(coke + noise(_INSPECTION_ERROR), _GRADE_EDGES)
    if faults:
        outliers = np.eye(5)[random.integers(5, size=signals.count)] * (random.random((signals.count, 1)) < 0.01)
        signed = outliers * process.std().to_numpy() * random.choice([-1, 1], outliers.shape)
        process += signed * random.uniform(5, 15, outliers.shape)
        seen = np.where(random.random(signals.count) < 0.01, random.integers(len(GRADES), size=signals.count), seen)
    lab = pd.DataFrame({"coking": np.take(GRADES, seen)}, signals.times)[running].iloc[::INSPECTED_EVERY_STEPS]
    true_grades = np.take(GRADES, np.digitize(coke, _GRADE_EDGES))
    truth = pd.DataFrame({"coking": true_grades, "coke_mm": coke.round(4)}, signals.times)
    return Simulation(process[running].round(3), lab, truth[running], "coking", "12h", GRADES)


def _coke_thickness(growth: Floats, random: np.random.Generator) -> tuple[Floats, np.ndarray]:
    """Accumulate coke between decokes, and give its thickness in mm at each step and whether the tube is running."""
    coke, running, start = np.zeros(len(growth)), np.zeros(len(growth), bool), 0
    total = growth.cumsum()
    while start < len(growth):
        left = random.uniform(0, 0.4)
        stop = int(np.searchsorted(total, total[start] + random.uniform(7.2, 8.4) - left))
        coke[start:stop], running[start:stop] = left + total[start:stop] - total[start], True
        start = stop + _DECOKE_STEPS
    return coke, running
