"""A made-up plant whose curvature is known: a pump's cube law, a reactor's S-shaped conversion, and a plain cooler.

The cooler's duty is flow times temperature, which the linear start holds exactly, so its LSTM has nothing to learn.
"""

from types import SimpleNamespace

import numpy as np
import pandas as pd
from scipy.signal import lfilter

HOURS = 2000
FLOWSHEET = """
production = "product"

[blocks]
pump.duties = [{ tag = "pump_duty", unit = "kW", utility = "none" }]
reactor.duties = [{ tag = "reactor_duty", unit = "GJ/h", utility = "none" }]
cooler.duties = [{ tag = "cooler_duty", unit = "GJ/h", utility = "none" }]

[streams.feed]
to = "pump"
flow = { tag = "flow", unit = "t/h" }

[streams.cold]
from = "pump"
to = "reactor"
flow = { tag = "flow", unit = "t/h" }
temperature = { tag = "feed_temp", unit = "degC" }

[streams.hot]
from = "reactor"
to = "cooler"
flow = { tag = "flow", unit = "t/h" }
temperature = { tag = "reactor_temp", unit = "degC" }

[streams.product]
from = "cooler"
flow = { tag = "flow", unit = "t/h" }
temperature = { tag = "product_temp", unit = "degC" }
"""
HEAT_CAPACITY, REACTION_HEAT = 2e-3, 0.7  # GJ/(t K) and GJ/t


def simulate_curved(seed: int, spread: float = 1.0) -> SimpleNamespace:
    """Hourly readings, moved every 8 to 40 hours. At a spread of 2 the flow runs from 40 to 160% of its design."""
    random, hours = np.random.default_rng(seed), np.arange(HOURS)

    def moved(usual: float, size: float) -> np.ndarray:
        levels = random.uniform(-1, 1, HOURS)[np.searchsorted(random.uniform(8, 40, HOURS).cumsum(), hours)]
        return usual + spread * size * lfilter([0.6], [1, -0.4], levels)

    flow, cold, hot, cooled = moved(50, 15), moved(60, 10), moved(450, 35), moved(80, 15)
    rate = np.exp(-15_000 * (1 / (hot + 273.15) - 1 / 723.15))  # Arrhenius
    conversion = 1 - np.exp(-0.7 * rate * 50 / flow)
    fouling = 1 + 0.01 * np.tanh(hours / HOURS)  # which no tag shows
    columns = {"flow": flow, "feed_temp": cold, "reactor_temp": hot, "product_temp": cooled}
    columns["pump_duty"] = fouling * (40 + 100 * (flow / 50) ** 3)
    columns["reactor_duty"] = fouling * flow * (HEAT_CAPACITY * (hot - cold) + REACTION_HEAT * conversion)
    columns["cooler_duty"] = fouling * flow * HEAT_CAPACITY * (hot - cooled)
    truth = pd.DataFrame(columns, pd.date_range("2026-01-01", periods=HOURS, freq="h"))
    noise = np.where(truth.columns.str.endswith("temp"), 0.2, 0.003 * truth)
    return SimpleNamespace(flowsheet=FLOWSHEET, process=truth + noise * random.normal(size=truth.shape), truth=truth)
