"""Run a plant's balances as a plant is run: with operators, weather, fouling and imperfect instruments."""

import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib.resources import files
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lablag._utils.arrays import Floats
from lablag._utils.errors import InputError, suggest
from lablag.plants.balances import STEPS_PER_HOUR, BalanceModel
from lablag.plants.simulation import HOUR, SignalGenerator

TRIAL_HOURS = 48
_MOST_SPREAD = 2.0  # half a span beyond each limit
_MOST_MISMATCH = 0.3
_HOURS_BETWEEN_MOVES = (8, 40)
_CONTROL_LAG_MINUTES = 15
_FOULING_HOURS = 2000
_SPIKES, _DEAD_HOURS = 5, 9


class MeterNoise(NamedTuple):
    """The standard deviation of a meter's noise, as a share of the reading plus a fixed amount."""

    relative: float = 0.0
    absolute: float = 0.0


FLOW_METER = _DUTY_METER = MeterNoise(relative=0.003)
THERMOMETER = MeterNoise(absolute=0.2)


class OperatorHabit(NamedTuple):
    """How operators move one manipulated variable, on a scale from -1 at its lower limit to 1 at its upper."""

    move_size: float  # the largest of their own random moves
    usual: float = 0.0
    follows: Mapping[str, float] = {}  # the share of an earlier variable's moves that they copy an hour later


@dataclass(frozen=True)
class PlantDefinition:
    """All that defines a simulated plant with duties: its balances, disturbances, operators and meters."""

    name: str  # of its flowsheet file
    balances: Callable[[Callable[[float], float]], BalanceModel]  # takes the function that perturbs constants
    disturbances: Callable[[SignalGenerator], dict[str, Floats]]
    habits: Mapping[str, OperatorHabit]
    process_meters: Mapping[str, MeterNoise]  # every column but the duties, in order
    unreliable_meter: str

    @cached_property
    def flowsheet(self) -> str:
        """Read the text of the plant's flowsheet file."""
        return files(__package__).joinpath(f"{self.name}.toml").read_text(encoding="utf-8")

    @cached_property
    def layout(self) -> dict[str, Any]:
        """Parse the plant's flowsheet file."""
        return tomllib.loads(self.flowsheet)

    @cached_property
    def duties(self) -> list[str]:
        """List the tags of the flowsheet's duties."""
        return [duty["tag"] for block in self.layout["blocks"].values() for duty in block["duties"]]

    @cached_property
    def meters(self) -> dict[str, MeterNoise]:
        """Give the meter of every column, in order. The duties come last."""
        return dict(self.process_meters) | dict.fromkeys(self.duties, _DUTY_METER)

    @property
    def outcomes(self) -> list[str]:
        """List the tags of the duties, the production and the constrained qualities."""
        production = self.layout["streams"][self.layout["production"]]["flow"]["tag"]
        return [*self.duties, production, *self.layout["constraints"]]

    def value(self, tag: str, position: Any) -> Any:
        """Convert a manipulated variable, as a float or an array, from the scale of -1 to 1 to its own unit."""
        low, high = self.layout["handles"][tag]["limits"]
        return (low + high) / 2 + position * (high - low) / 2

    def checked(self, set_points: Mapping[str, float]) -> dict[str, float]:
        """Check that set points are of manipulated variables and can be simulated, and give them as floats."""
        for tag, value in set_points.items():
            if tag not in self.habits:
                raise InputError(f"The {self.name} plant cannot manipulate {tag!r}. {suggest(tag, self.habits)}")
            low, high = self.value(tag, -_MOST_SPREAD), self.value(tag, _MOST_SPREAD)
            if not low <= value <= high:
                raise InputError(f"{tag} can be simulated from {low:g} to {high:g}, not at {value:g}.")
        return {tag: float(value) for tag, value in set_points.items()}


@dataclass(frozen=True)
class EnergySimulation:
    """The record of a simulated plant with duties, which can also give its true steady state at other set points.

    Each row is the mean of the hour that ends at its stamp.

    Attributes
    ----------
    process : pandas.DataFrame
        The readings, indexed by time, as a historian would export them.
    truth : pandas.DataFrame
        The same columns without noise or faults.
    given : pandas.DataFrame
        The inputs of the simulation: set points, disturbances and fouling.
    plant : PlantDefinition
        The definition of the plant that was simulated.
    balances : BalanceModel
        Its mass and energy balances, with the physical constants of this run.

    Examples
    --------
    >>> import tomllib
    >>> from lablag.plants import simulate_dryer
    >>> plant = simulate_dryer(days=2)
    >>> tomllib.loads(plant.flowsheet)["production"]
    'L-204'
    """

    process: pd.DataFrame
    truth: pd.DataFrame
    given: pd.DataFrame
    plant: PlantDefinition = field(repr=False)
    balances: BalanceModel = field(repr=False)

    @property
    def flowsheet(self) -> str:
        """The text of the plant's flowsheet file, in TOML."""
        return self.plant.flowsheet

    @property
    def set_points(self) -> pd.DataFrame:
        """The set point of each manipulated variable, at every row."""
        return self.given[list(self.plant.habits)]

    def steady_state(self, row: int, set_points: Mapping[str, float] | None = None) -> "pd.Series[float]":
        """Compute the true steady state that the plant would reach from the conditions at one row.

        Parameters
        ----------
        row : int
            The position of the row whose set points, disturbances and fouling are held. A negative one counts from
            the end.
        set_points : mapping of str to float, optional
            Values of manipulated variables, in their own units, that replace those of the row.

        Returns
        -------
        pandas.Series
            The steady value of every column of `process`, without noise.

        Examples
        --------
        >>> from lablag.plants import simulate_dryer
        >>> plant = simulate_dryer(days=2)
        >>> cool, hot = (plant.steady_state(-1, {"inlet_air_temp": degrees}) for degrees in (300, 320))
        >>> bool(hot["powder_moisture"] < cool["powder_moisture"])
        True
        """
        given = dict(zip(self.given.columns, self.given.to_numpy()[row].tolist(), strict=True))
        given |= self.plant.checked(set_points or {})
        readings = {**given, **self.balances.at(self.balances.settle(given), given).readings}
        return pd.Series([readings[tag] for tag in self.plant.meters], self.truth.columns)

    def moved(self, row: int, set_points: Mapping[str, float], hours: int, *, drift: bool = True) -> EnergySimulation:
        """Simulate the plant with other set points from one row on, as if operators had applied advice.

        Parameters
        ----------
        row : int
            The position of the last row that stays as it is. A negative one counts from the end.
        set_points : mapping of str to float
            Values of manipulated variables, in their own units. The others stay as they are at that row.
        hours : int
            How many rows follow it, at least one.
        drift : bool, default True
            Whether disturbances and fouling go on as in this record, for as long as it lasts. Otherwise they are held.

        Returns
        -------
        EnergySimulation
            The record up to `row`, and then the new hours, with noise but no faults.

        Examples
        --------
        >>> from lablag.plants import simulate_dryer
        >>> plant = simulate_dryer(days=2).moved(23, {"air_flow": 120}, hours=6)
        >>> len(plant.process), float(plant.set_points["air_flow"].iloc[-1])
        (30, 120.0)
        """
        if hours < 1:
            raise InputError(f"A move is followed for at least one hour, not {hours}.")
        row = range(len(self.given))[row]
        later = np.minimum(row + drift * np.arange(1, hours + 1), len(self.given) - 1)
        held = dict(self.set_points.iloc[row]) | self.plant.checked(set_points)
        given = pd.concat([self.given.iloc[: row + 1], self.given.iloc[later].assign(**held)])
        # Seeded by the last readings, so that the noise repeats and yet differs from one record to another.
        random = np.random.default_rng([row, *np.abs(self.process.iloc[row].fillna(0) * 1e4).astype(int)])
        given.index = SignalGenerator(random, len(given), HOUR).times
        # The plant forgets its state within two days, so it is followed only from then.
        truth = _hourly_means(self.plant, self.balances, given.iloc[-hours - TRIAL_HOURS :]).iloc[-hours:]
        process = _metered(self.plant, truth, random).round(4)
        process, truth = (
            pd.concat([old.iloc[: row + 1], new]) for old, new in ((self.process, process), (self.truth, truth))
        )
        return replace(self, process=process, truth=truth, given=given)


def operate(
    plant: PlantDefinition,
    days: float,
    seed: int,
    *,
    faults: bool,
    set_points: Mapping[str, float] | None,
    spread: float,
    mismatch: float,
) -> EnergySimulation:
    """Simulate hourly readings of `plant`. The options are those of `simulate_vcm`."""
    for name, value, most in (("spread", spread, _MOST_SPREAD), ("mismatch", mismatch, _MOST_MISMATCH)):
        if not 0 <= value <= most:
            raise InputError(f"A simulation's {name} is from 0 to {most:g}, not {value:g}.")
    signals = SignalGenerator.lasting(days, HOUR, seed)
    # Separate generators, so that no option changes what the others draw.
    for_constants, for_noise, for_faults = signals.random.spawn(3)
    balances = plant.balances(lambda constant: constant * (1 + mismatch * for_constants.uniform(-1, 1)))
    fouling = np.tanh(np.arange(signals.count) / _FOULING_HOURS)
    given = pd.DataFrame(_operator_moves(plant, signals, spread) | plant.disturbances(signals) | {"fouling": fouling})
    if set_points is not None:
        trial = given.iloc[[-1] * TRIAL_HOURS].assign(**plant.checked(set_points))
        given = pd.concat([given, trial])
    given.index = SignalGenerator(signals.random, len(given), HOUR).times

    truth = _hourly_means(plant, balances, given)
    process = _metered(plant, truth, for_noise)
    if faults:
        _add_faults(process, plant, signals.count, for_faults)
    return EnergySimulation(process.round(4), truth, given, plant, balances)


def _metered(plant: PlantDefinition, truth: pd.DataFrame, random: np.random.Generator) -> pd.DataFrame:
    """Add each meter's noise to the true readings."""
    relative, absolute = np.array(list(plant.meters.values())).T
    return truth + (truth * relative + absolute) * random.normal(size=truth.shape)


def _operator_moves(plant: PlantDefinition, signals: SignalGenerator, spread: float) -> dict[str, Floats]:
    """Draw each manipulated variable's hourly set points, as its operators would move it."""
    hours, reach = np.arange(signals.count), max(spread, 1.0)
    moves: dict[str, Floats] = {}
    for tag, habit in plant.habits.items():
        moved_at = signals.random.uniform(*_HOURS_BETWEEN_MOVES, signals.count).cumsum()
        levels = signals.random.uniform(-habit.move_size, habit.move_size, signals.count)
        copied = sum(share * moves[leader][np.maximum(hours - 1, 0)] for leader, share in habit.follows.items())
        moves[tag] = levels[np.searchsorted(moved_at, hours)] + copied
    return {
        tag: plant.value(tag, np.clip(habit.usual + spread * moves[tag], -reach, reach))
        for tag, habit in plant.habits.items()
    }


def _hourly_means(plant: PlantDefinition, balances: BalanceModel, given: pd.DataFrame) -> pd.DataFrame:
    """Integrate the balances under the `given` inputs, and average every true reading over each hour."""
    steps = SignalGenerator(np.random.default_rng(0), len(given) * STEPS_PER_HOUR, HOUR / STEPS_PER_HOUR)
    # Control loops take a while to reach a set point, and the weather does not jump on the hour.
    held = {tag: given[tag].to_numpy().repeat(STEPS_PER_HOUR) for tag in given.columns}
    inputs = {tag: steps.respond(values, 0, _CONTROL_LAG_MINUTES) for tag, values in held.items()}
    instants = (dict(zip(inputs, row.tolist(), strict=True)) for row in np.column_stack(list(inputs.values())))
    start = balances.settle({tag: float(values[0]) for tag, values in inputs.items()})
    trajectory = balances.follow(start, instants)
    computed = [tag for tag in plant.meters if tag not in inputs]
    readings = [
        np.mean([[balance.readings[tag] for tag in computed] for _, balance in islice(trajectory, STEPS_PER_HOUR)], 0)
        for _ in range(len(given))
    ]
    means = {tag: values.reshape(-1, STEPS_PER_HOUR).mean(axis=1) for tag, values in inputs.items()}
    return pd.DataFrame(readings, given.index, computed).assign(**means)[list(plant.meters)]


def _add_faults(process: pd.DataFrame, plant: PlantDefinition, recorded: int, random: np.random.Generator) -> None:
    """Add spikes and a dead meter to the first `recorded` rows of `process`, in place."""
    inputs = [tag for tag in plant.meters if tag not in plant.outcomes]
    usual_range = process.iloc[:recorded].std()
    for row, tag in zip(random.choice(recorded, _SPIKES, replace=False), random.choice(inputs, _SPIKES), strict=True):
        process.loc[process.index[row], tag] += random.uniform(8, 15) * usual_range[tag]
    died = round(0.4 * recorded)
    process.loc[process.index[died : died + _DEAD_HOURS], plant.unreliable_meter] = np.nan
