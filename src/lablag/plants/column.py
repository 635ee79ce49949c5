"""A debutanizer: butane (C4) left in the bottoms, with dead time, nonlinearity, drift, faults and a late lab."""

import numpy as np
import pandas as pd

from lablag.plants.simulation import SignalGenerator, Simulation

PERIOD_MINUTES = 5
LAB_EVERY_STEPS = 48
LAB_NOISE = 0.025  # relative


def simulate_column(days: float = 60, seed: int = 0, *, faults: bool = True, drift: float = 1.0) -> Simulation:
    """Simulate a debutanizer column, whose target is the butane (C4) left in its bottoms.

    There are readings of 13 tags every five minutes, and a sample every four hours that is reported two hours later.

    Parameters
    ----------
    days : float, default 60
        The length of the record in days, from 1 to 3,650.
    seed : int, default 0
        The seed of the random numbers. The same seed gives the same record.
    faults : bool, default True
        Whether a temperature freezes, a flow meter dies for a while, a pressure spikes, the unit shuts down once and
        one result is mistyped.
    drift : float, default 1.0
        A factor on the rate at which the reboiler fouls and a thermocouple ages. At 0, nothing drifts.

    Returns
    -------
    Simulation
        The readings, the lab's results and the true C4.

    Examples
    --------
    >>> from lablag.plants import simulate_column
    >>> plant = simulate_column(days=10, faults=False)
    >>> plant.process.shape, plant.lab.shape
    ((2880, 13), (60, 1))
    """
    signals = SignalGenerator.lasting(days, PERIOD_MINUTES, seed)
    times = signals.times
    respond, wander, noise = signals.respond, signals.wander, signals.noise
    age = drift * np.arange(len(times)) * PERIOD_MINUTES / (60 * 1440)  # 1 after 60 days

    # Causes, as fractions of their design values.
    from_tank_b = signals.moves(1, 4000) > 0.3
    feed = respond(signals.moves(0.05, 900), 0, 20) + wander(0.015, 120)
    richness = 0.07 * from_tank_b + wander(0.035, 1500)  # the feed's butane, which no instrument measures
    steam = 0.6 * respond(feed, 10, 30) + respond(signals.moves(0.035, 400), 0, 10) + wander(0.012, 60)
    reflux_target = np.round(42 * (1 + signals.moves(0.05, 1200)), 1)
    reflux = respond(reflux_target / 42 - 1, 0, 8) + wander(0.006, 30)
    ambient = 12 + 6 * np.sin(2 * np.pi * (np.arange(len(times)) * PERIOD_MINUTES / 1440 - 0.35)) + wander(3, 3000)
    pressure = 0.002 * respond(ambient - 12, 0, 45) + wander(0.012, 200)
    preheat = wander(2.5, 400)

    # Stripping removes butane exponentially, and less well as the trays near flooding.
    heat = steam * (1 - 0.15 * np.tanh(age)) - 0.035 * np.tanh(age)
    stripping = respond(heat, 30, 35) - respond(feed, 45, 40) + 0.004 * respond(preheat, 45, 40)
    slip = 1.6 * respond(reflux, 60, 50) + 2.5 * respond(pressure, 15, 25) + 1.5 * respond(richness, 45, 60)
    log_butane = -4.5 * stripping + 12 * np.maximum(stripping, 0) ** 2 + slip
    butane = 1.2 * np.exp(log_butane)
    on_tray = 1.2 * np.exp(
        -4.5 * respond(heat - feed, 5, 20) + 1.6 * respond(reflux, 15, 25) + 0.8 * respond(richness, 10, 30)
    )

    process = pd.DataFrame(
        {
            "feed_flow": 120 * (1 + feed) + noise(0.7),
            "feed_temp": 96 + preheat + noise(0.15),
            "feed_tank": np.where(from_tank_b, "B", "A"),
            "steam_flow": 9.5 * (1 + steam) + noise(0.05),
            "reflux_flow": 42 * (1 + reflux) + noise(0.25),
            "reflux_setpoint": reflux_target,
            "top_pressure": 9.8 * (1 + pressure) + noise(0.015),
            "top_temp": 64 + 38 * pressure - 14 * respond(reflux, 5, 15) + 6 * respond(steam, 10, 20) + noise(0.12),
            "tray_temp": 128 + 55 * pressure - 5 * on_tray + 1.2 * age + wander(0.7, 900) + noise(0.15),
            "bottom_temp": 171 + 70 * pressure - 1.5 * butane + wander(0.8, 600) + noise(0.2),
            "drum_level": 50 + wander(4, 40) + noise(0.3),
            "vent_valve": np.maximum(900 * (pressure - 0.025), 0),
            "ambient_temp": ambient + noise(0.1),
        },
        times,
    ).round(3)
    truth = pd.DataFrame({"C4": butane}, times)
    lab = (truth * np.exp(noise(LAB_NOISE))[:, None]).iloc[LAB_EVERY_STEPS // 2 :: LAB_EVERY_STEPS].round(3)
    if faults:
        process, lab = _with_faults(process, lab, signals)
    return Simulation(process, lab, truth.loc[process.index].round(5), "C4", "2h")


def _with_faults(
    process: pd.DataFrame, lab: pd.DataFrame, signals: SignalGenerator
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Add a frozen tag, a dead meter, spikes, a shutdown and a mistyped result to the tables."""
    during, random = signals.during, signals.random
    frozen, dead, shutdown = during(0.55, 0.012), during(0.72, 0.016), during(0.33, 0.025)
    process.loc[frozen, "tray_temp"] = process.loc[frozen[0], "tray_temp"]
    process.loc[dead, "steam_flow"] = np.nan
    process.loc[process.index[random.choice(len(process), 6, replace=False)], "top_pressure"] += 2.5
    lab.loc[lab.index[len(lab) * 3 // 10], "C4"] *= 10
    return process.drop(shutdown), lab.drop(shutdown, errors="ignore").round(3)
