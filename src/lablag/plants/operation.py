"""Run a plant's balances as a plant is run: with operators, weather, fouling and imperfect instruments."""

import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from importlib.resources import files
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lablag._utils.arrays import Floats
from lablag._utils.errors import InputError, suggest
from lablag.plants.balances import STEPS_PER_HOUR, Balances
from lablag.plants.simulation import Signals

HOUR, DAY = 60, 1440  # minutes
TRIAL_HOURS = 48
_MOST_SPREAD = 2.0  # half a span beyond each limit
_MOST_MISMATCH = 0.3
_HOURS_BETWEEN_MOVES = (8, 40)
_CONTROL_LAG_MINUTES = 15
_FOULING_HOURS = 2000
_SPIKES, _DEAD_HOURS = 5, 9


class Meter(NamedTuple):
    """The standard deviation of its noise."""

    relative: float = 0.0
    absolute: float = 0.0


FLOW_METER, THERMOMETER, DUTY_METER = Meter(relative=0.003), Meter(absolute=0.2), Meter(relative=0.003)


class Habit(NamedTuple):
    """How operators set a handle, on a scale from -1 at its lower limit to 1 at its upper."""

    whim: float  # how far their own moves go
    usual: float = 0.0
    follows: Mapping[str, float] = {}  # the share of an earlier handle's moves that they copy an hour later


@dataclass(frozen=True)
class Plant:
    name: str  # of its flowsheet file
    balances: Callable[[Callable[[float], float]], Balances]  # takes what to do to each uncertain constant
    disturbances: Callable[[Signals], dict[str, Floats]]
    habits: Mapping[str, Habit]
    meters: Mapping[str, Meter]  # every column, in order
    unreliable_meter: str

    @cached_property
    def flowsheet(self) -> str:
        return files(__package__).joinpath(f"{self.name}.toml").read_text(encoding="utf-8")

    @cached_property
    def layout(self) -> dict[str, Any]:
        return tomllib.loads(self.flowsheet)

    @property
    def outcomes(self) -> list[str]:
        """The tags of the duties, the production and the constrained qualities."""
        duties = [duty["tag"] for block in self.layout["blocks"].values() for duty in block["duties"]]
        return [*duties, self.layout["streams"][self.layout["production"]]["flow"]["tag"], *self.layout["constraints"]]

    def value(self, handle: str, position: Any) -> Any:
        """From the scale of a `Habit` to the handle's own unit. Floats or arrays."""
        low, high = self.layout["handles"][handle]["limits"]
        return (low + high) / 2 + position * (high - low) / 2

    def checked(self, set_points: Mapping[str, float]) -> dict[str, float]:
        for handle, value in set_points.items():
            if handle not in self.habits:
                raise InputError(f"The {self.name} plant has no handle {handle!r}. {suggest(handle, self.habits)}")
            low, high = self.value(handle, -_MOST_SPREAD), self.value(handle, _MOST_SPREAD)
            if not low <= value <= high:
                raise InputError(f"{handle} can be simulated from {low:g} to {high:g}, not at {value:g}.")
        return {handle: float(value) for handle, value in set_points.items()}


@dataclass(frozen=True)
class EnergySimulation:
    """Each row is the mean of the hour that ends at its stamp."""

    process: pd.DataFrame  # as a historian would export it
    truth: pd.DataFrame  # the same without noise or faults
    given: pd.DataFrame  # set points, disturbances and fouling
    plant: Plant = field(repr=False)
    balances: Balances = field(repr=False)

    @property
    def flowsheet(self) -> str:
        return self.plant.flowsheet

    @property
    def set_points(self) -> pd.DataFrame:
        return self.given[list(self.plant.habits)]

    def steady_state(self, row: int, set_points: Mapping[str, float] | None = None) -> "pd.Series[float]":
        """Every column once settled, with all that is given as at `row` except for these handles."""
        given = dict(zip(self.given.columns, self.given.to_numpy()[row].tolist(), strict=True))
        given |= self.plant.checked(set_points or {})
        readings = {**given, **self.balances.at(self.balances.settle(given), given).readings}
        return pd.Series([readings[tag] for tag in self.plant.meters], self.truth.columns)


def operate(
    plant: Plant,
    days: float,
    seed: int,
    *,
    faults: bool,
    set_points: Mapping[str, float] | None,
    spread: float,
    mismatch: float,
) -> EnergySimulation:
    """Hourly readings of `plant`.

    `set_points` adds two days to the record with those handles moved and all else held. `spread` scales the
    operators' moves, which pass the limits when it is above 1. `mismatch` is the largest relative error given to each
    uncertain physical constant. With `faults`, a few readings spike and one meter dies for some hours.
    """
    for name, value, most in (("spread", spread, _MOST_SPREAD), ("mismatch", mismatch, _MOST_MISMATCH)):
        if not 0 <= value <= most:
            raise InputError(f"A simulation's {name} is from 0 to {most:g}, not {value:g}.")
    signals = Signals.lasting(days, HOUR, seed)
    # Separate generators, so that no option changes what the others draw.
    for_constants, for_noise, for_faults = signals.random.spawn(3)
    balances = plant.balances(lambda constant: constant * (1 + mismatch * for_constants.uniform(-1, 1)))
    fouling = np.tanh(np.arange(signals.count) / _FOULING_HOURS)
    given = pd.DataFrame(_operators(plant, signals, spread) | plant.disturbances(signals) | {"fouling": fouling})
    if set_points is not None:
        trial = given.iloc[[-1] * TRIAL_HOURS].assign(**plant.checked(set_points))
        given = pd.concat([given, trial])
    given.index = Signals(signals.random, len(given), HOUR).times

    truth = _hourly_means(plant, balances, given)
    relative, absolute = np.array(list(plant.meters.values())).T
    process = truth + (truth * relative + absolute) * for_noise.normal(size=truth.shape)
    if faults:
        _add_faults(process, plant, signals.count, for_faults)
    return EnergySimulation(process.round(4), truth, given, plant, balances)


def weather(signals: Signals, mean: float, daily: float, spells: float) -> Floats:
    """A swing that peaks each afternoon, on top of spells that last days."""
    day = np.arange(signals.count) * signals.period / DAY
    return (
        mean + daily * np.sin(2 * np.pi * (day - 0.375)) + signals.respond(signals.wander(spells, 3 * DAY), 0, 3 * HOUR)
    )


def _operators(plant: Plant, signals: Signals, spread: float) -> dict[str, Floats]:
    hours, reach = np.arange(signals.count), max(spread, 1.0)
    moves: dict[str, Floats] = {}
    for handle, habit in plant.habits.items():
        moved_at = signals.random.uniform(*_HOURS_BETWEEN_MOVES, signals.count).cumsum()
        whims = signals.random.uniform(-habit.whim, habit.whim, signals.count)[np.searchsorted(moved_at, hours)]
        moves[handle] = whims + sum(
            share * moves[leader][np.maximum(hours - 1, 0)] for leader, share in habit.follows.items()
        )
    return {
        handle: plant.value(handle, np.clip(habit.usual + spread * moves[handle], -reach, reach))
        for handle, habit in plant.habits.items()
    }


def _hourly_means(plant: Plant, balances: Balances, given: pd.DataFrame) -> pd.DataFrame:
    steps = Signals(np.random.default_rng(0), len(given) * STEPS_PER_HOUR, HOUR / STEPS_PER_HOUR)
    # Control loops take a while to reach a set point, and the weather does not jump on the hour.
    tuning_data = {
        tag: steps.respond(given[tag].to_numpy().repeat(STEPS_PER_HOUR), 0, _CONTROL_LAG_MINUTES)
        for tag in given.columns
    }
    instants = (
        dict(zip(tuning_data, row.tolist(), strict=True)) for row in np.column_stack(list(tuning_data.values()))
    )
    start = balances.settle({tag: float(values[0]) for tag, values in tuning_data.items()})
    followed = balances.follow(start, instants)
    computed = [tag for tag in plant.meters if tag not in tuning_data]
    readings = [
        np.mean([[balance.readings[tag] for tag in computed] for _, balance in islice(followed, STEPS_PER_HOUR)], 0)
        for _ in range(len(given))
    ]
    means = {tag: values.reshape(-1, STEPS_PER_HOUR).mean(axis=1) for tag, values in tuning_data.items()}
    return pd.DataFrame(readings, given.index, computed).assign(**means)[list(plant.meters)]


def _add_faults(process: pd.DataFrame, plant: Plant, recorded: int, random: np.random.Generator) -> None:
    inputs = [tag for tag in plant.meters if tag not in plant.outcomes]
    usual_range = process.iloc[:recorded].std()
    for row, tag in zip(random.choice(recorded, _SPIKES, replace=False), random.choice(inputs, _SPIKES), strict=True):
        process.loc[process.index[row], tag] += random.uniform(8, 15) * usual_range[tag]
    died = round(0.4 * recorded)
    process.loc[process.index[died : died + _DEAD_HOURS], plant.unreliable_meter] = np.nan
