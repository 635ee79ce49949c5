"""Simulated plants with known truth, each with one kind of information that an ordinary soft sensor cannot use."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from lablag import SoftSensor
from lablag.plants import simulate_column
from lablag.plants.simulation import SignalGenerator


@dataclass(frozen=True)
class Plant:
    process: pd.DataFrame
    lab: pd.DataFrame
    truth: pd.Series
    delay: str = "2h"
    share: float = 0.6  # of the record that a sensor is fitted on

    @property
    def cut(self) -> pd.Timestamp:
        return self.process.index[int(self.share * len(self.process))]

    def fit(self, **options) -> SoftSensor:
        options = {"target": self.truth.name, "lab_delay": self.delay} | options
        return SoftSensor(**options).fit(self.process[: self.cut], self.lab[: self.cut])

    def run(self, sensor: SoftSensor) -> pd.DataFrame:
        table = sensor.predict(self.process[self.cut :].iloc[1:], self.lab)
        return table[table["target"] == self.truth.name] if "target" in table else table

    def rmse(self, table: pd.DataFrame) -> float:
        return float(np.sqrt(((table["estimate"] - self.truth[table.index]) ** 2).mean()))

    def error(self, **options) -> float:
        return self.rmse(self.run(self.fit(**options)))


def column(seed: int, days: int = 60) -> Plant:
    run = simulate_column(days, seed, faults=False)
    return Plant(run.process, run.lab, run.truth["C4"])


def _sampled(signals: SignalGenerator, tags: dict, truth: np.ndarray, every: int, noise: np.ndarray) -> Plant:
    series = pd.Series(truth, signals.times, name="y")
    return Plant(pd.DataFrame(tags, signals.times), (series + noise).iloc[every // 2 :: every].to_frame(), series)


def with_analyzer(plant: Plant, seed: int, fault: str = "", cycle: int = 4, delay: int = 6, noise: float = 0.02):
    """Add a held reading every `cycle` steps, `delay` steps late, that reads 0.1 high. A fault begins in service."""
    count, start = len(plant.truth), plant.truth.index.get_loc(plant.cut) + 500
    reading = plant.truth.shift(delay) + 0.1 + np.random.default_rng(seed).normal(0, noise, count)
    since = (np.arange(count) - start).clip(0)
    faults = {"jump": 0.4 * (since > 0), "small jump": 0.12 * (since > 0), "drift": 0.4 * since / 2000}
    reading += (faults | {"fast drift": 0.4 * (since / 150).clip(max=1)}).get(fault, 0)
    if fault == "sticking":
        reading = reading.where(since == 0, reading.iloc[start] + np.random.default_rng(0).normal(0, noise, count))
    is_new = (np.arange(count) % cycle == 0) & ((since == 0) | (fault != "freeze"))
    return replace(plant, process=plant.process.assign(AI=reading.where(is_new).ffill().round(4)))


def pipeline(seed: int, dead_time: int = 310, lag: float = 5, spikes: bool = True) -> Plant:
    """One cause acts `dead_time` steps after it is read, and one at once. The truth has a deviation of 1."""
    signals = SignalGenerator.lasting(max(40, dead_time / 25), 5, seed)
    tags = {f"tag{place}": signals.wander(1, 150) for place in range(8)}
    truth = 0.9 * signals.respond(tags["tag0"], 5 * dead_time, lag) + 0.4 * signals.respond(tags["tag1"], 10, 10)
    for name in tags:
        tags[name] = tags[name] + signals.noise(0.02) + 30 * spikes * (signals.random.random(signals.count) < 1e-3)
    return _sampled(signals, tags, truth, 24, signals.noise(0.03))


def spectrometer(seed: int, drifts: bool = False, scatter: float = 0.0, wavelengths: int = 500) -> Plant:
    """Six overlapping absorbers under white noise. The first one's concentration is the target."""
    signals = SignalGenerator.lasting(100, 60, seed)
    axis, random = np.linspace(0, 1, wavelengths), signals.random
    peaks = [np.exp(-(((axis[:, None] - random.random(4)) / random.uniform(0.05, 0.2, 4)) ** 2)) for _ in range(7)]
    *shapes, ageing = (one @ random.random(4) for one in peaks)
    amounts = np.column_stack([5 + signals.wander(1, 300) for _ in shapes])
    spectra = amounts @ shapes * np.exp(signals.noise(scatter))[:, None] + 20 * signals.noise(scatter)[:, None]
    spectra += random.normal(0, 1, spectra.shape)
    spectra += drifts * (np.linspace(-3, 2, signals.count).clip(0))[:, None] * (ageing + 0.3 * shapes[0])
    tags = {f"nm{900 + 2 * place}": column for place, column in enumerate(spectra.T)}
    return _sampled(signals, tags, amounts[:, 0], 6, signals.noise(0.05))


def with_lab_noise(plant: Plant, seed: int, error: float) -> Plant:
    truth = plant.truth[plant.lab.index]
    return replace(plant, lab=(truth + np.random.default_rng(seed).normal(0, error, len(truth))).to_frame())


def with_early_samples(plant: Plant, seed: int, most: int = 18) -> Plant:
    """Draw each sample up to `most` steps before its stamp."""
    rows = plant.truth.index.get_indexer(plant.lab.index)
    drawn = plant.truth.to_numpy()[rows - np.random.default_rng(seed).integers(most + 1, size=len(rows))]
    return replace(plant, lab=plant.lab.mul(drawn / plant.truth.to_numpy()[rows], axis=0))


def crude_unit(seed: int, shared: float) -> Plant:
    """A daily end point, and a density every two hours. `shared` is the correlation of what no tag measures."""
    signals = SignalGenerator.lasting(150, 15, seed)
    tags = {f"tag{place}": signals.wander(1, 400) for place in range(6)}
    crude, other = signals.wander(0.6, 900), signals.wander(0.6, 900)
    end_point = signals.respond(tags["tag0"] - 0.5 * tags["tag1"], 30, 30) + crude
    density = (
        signals.respond(0.5 * tags["tag0"] + tags["tag2"], 15, 30) + shared * crude + (1 - shared**2) ** 0.5 * other
    )
    plant = _sampled(signals, tags, end_point, 96, signals.noise(0.1))
    frequent = _sampled(signals, tags, density, 8, signals.noise(0.1)).lab["y"].rename("density")
    return replace(plant, lab=plant.lab.join(frequent, how="outer"))


def polymer(seed: int, new_grade: bool = False) -> Plant:
    """A melt index from 0.3 to 30. Each catalyst has its own effect, and a new one may first be run in service."""
    signals = SignalGenerator.lasting(120, 15, seed)
    campaign = np.arange(signals.count) // 300
    recipe, catalyst = (signals.random.integers(count, size=campaign[-1] + 1)[campaign] for count in (5, 3))
    if new_grade:
        catalyst = np.where((campaign % 3 == 0) & (campaign > 0.62 * campaign[-1]), 3, catalyst)
    hydrogen = signals.respond(recipe - 2.0, 0, 60) + signals.wander(0.15, 300)
    tags = {"hydrogen": hydrogen, "temperature": signals.wander(1, 400), "feed": signals.wander(1, 600)}
    effects = hydrogen + 0.1 * tags["temperature"] + np.array([0, 0.3, -0.3, 0.8])[catalyst]
    index = 3 * np.exp(signals.respond(effects, 15, 60) + signals.wander(0.04, 3000))
    tags = {name: one + signals.noise(0.02) for name, one in tags.items()} | {"catalyst": np.array([*"ABCD"])[catalyst]}
    return _sampled(signals, tags, index, 16, index * signals.noise(0.03))
