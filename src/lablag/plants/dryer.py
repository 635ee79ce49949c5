"""A detergent spray dryer: air is warmed by steam, heated by gas, and dries a slurry to powder.

Flows are in t/h, heat is in GJ and temperatures are in °C. Solids, dry air and liquid water have no enthalpy at 0 °C.
"""

from collections.abc import Callable, Mapping
from math import exp

from lablag._utils.arrays import Floats
from lablag.plants.balances import ZERO_CELSIUS, BalanceModel, BalanceTerms, BalanceTotals, DynamicState, fouled
from lablag.plants.heater import Heater
from lablag.plants.operation import (
    FLOW_METER,
    THERMOMETER,
    EnergySimulation,
    MeterNoise,
    OperatorHabit,
    PlantDefinition,
    operate,
)
from lablag.plants.simulation import DAY, HOUR, SignalGenerator

_AIR_HEAT, _STEAM_HEAT, _WATER_HEAT, _SOLIDS_HEAT = 1.02e-3, 1.90e-3, 4.19e-3, 1.3e-3  # GJ/(t K)
_LATENT_HEAT = 2.501  # GJ/t at 0 °C
_WATER_TO_AIR = 0.622  # ratio of molar masses
_BOILING = 373.15  # K
_BOILING_SLOPE = 4950.0  # K, in the Clausius-Clapeyron equation
_DESIGN_SLURRY, _DESIGN_AIR = 30.0, 125.0  # t/h
_DESIGN_INLET = 310.0  # °C
_POWDER_COOLER_BY = 15.0  # K, than the exhaust
_HOLD_UP_HOURS = 0.5  # in the tower's cone and on the belt


def _air_heat(dry_air: float, vapour: float, temperature: float) -> float:
    """Give the enthalpy of humid air."""
    return (_AIR_HEAT * dry_air + _STEAM_HEAT * vapour) * temperature + _LATENT_HEAT * vapour


def _wet_solids_heat(solids: float, water: float, temperature: float) -> float:
    """Give the enthalpy of solids and the liquid water in them."""
    return (_SOLIDS_HEAT * solids + _WATER_HEAT * water) * temperature


def _relative_humidity(dry_air: float, vapour: float, temperature: float) -> float:
    """Give the relative humidity of air at atmospheric pressure, as a fraction."""
    saturated = exp(_BOILING_SLOPE * (1 / _BOILING - 1 / (temperature + ZERO_CELSIUS)))  # atm
    return vapour / (vapour + _WATER_TO_AIR * dry_air) / saturated


class _DryerPhysics:
    """The spray dryer's physical constants and balance equations. `uncertain` perturbs each constant."""

    def __init__(self, uncertain: Callable[[float], float]) -> None:
        self.preheater = Heater(conductance=uncertain(0.25), capacity=uncertain(0.012), lag=0.6, leak=uncertain(12.0))
        self.heater = Heater(conductance=uncertain(0.09), capacity=uncertain(0.012), lag=2.0, leak=uncertain(3.0))
        self.tower_capacity = uncertain(0.2)  # GJ/K
        self.tower_leak = uncertain(0.008)  # GJ/h per K
        self.drying = uncertain(4.2)  # transfer units at design, in perfectly dry air
        self.crusting = uncertain(0.0015)  # per K: hotter air seals each droplet in a crust
        self.sorption = uncertain(0.14)  # t of water that a t of solids keeps in saturated air
        self.fines = uncertain(0.015)  # of the powder, blown out at the design air flow

    def at(self, condition: DynamicState, given: Mapping[str, float]) -> BalanceTerms:
        """Evaluate the balances at one state, for the `given` set points, disturbances and fouling."""
        coil_temp, firebox_temp, exhaust_temp, held_solids, held_water = condition.state
        air, slurry, ambient, fouling = given["air_flow"], given["slurry_flow"], given["ambient_temp"], given["fouling"]
        preheat_temp, inlet_temp = given["preheat_temp"], given["inlet_air_temp"]

        # Both heaters are indirect, so the air keeps its humidity.
        dry_air = air / (1 + given["ambient_humidity"] / 1000)
        cold, warm, hot = (_air_heat(dry_air, air - dry_air, temp) for temp in (ambient, preheat_temp, inlet_temp))
        preheater_duty, preheater_loss, coil_warming = self.preheater.fire(
            warm - cold, preheat_temp, coil_temp, ambient, fouling
        )
        heater_duty, heater_loss, firebox_warming = self.heater.fire(
            hot - warm, inlet_temp, firebox_temp, ambient, fouling
        )

        # Droplets dry towards equilibrium with the exhaust: further when it is dry, and when they are few.
        solids = slurry * given["slurry_solids"] / 100
        water = slurry - solids
        humidity = _relative_humidity(dry_air, air - dry_air + water - solids * held_water / held_solids, exhaust_temp)
        contact = (_DESIGN_SLURRY / slurry) ** 0.3 * exp(-self.crusting * (inlet_temp - _DESIGN_INLET))
        transfer_units = fouled(self.drying, fouling / 4) * contact * max(1 - humidity, 0.0)
        bound = solids * self.sorption * min(humidity, 1.0)
        kept = bound + (water - bound) * exp(-transfer_units)
        vapour = air - dry_air + water - kept

        # Faster air carries off more of the powder.
        blown = self.fines * (air / _DESIGN_AIR) ** 3
        powder_solids, powder_water = held_solids / _HOLD_UP_HOURS, held_water / _HOLD_UP_HOURS
        powder_temp = exhaust_temp - _POWDER_COOLER_BY
        dried_heat = _wet_solids_heat(solids, kept, powder_temp)
        slurry_heat = _wet_solids_heat(solids, water, given["slurry_temp"])
        exhaust_heat = _air_heat(dry_air, vapour, exhaust_temp)
        tower_loss = self.tower_leak * ((inlet_temp + exhaust_temp) / 2 - ambient)
        held_capacity = self.tower_capacity + _wet_solids_heat(held_solids, held_water, 1.0)
        tower_warming = (hot + slurry_heat - exhaust_heat - dried_heat - tower_loss) / held_capacity

        powder, exhaust = powder_solids + powder_water, dry_air + vapour + blown * (solids + kept)
        powder_heat = _wet_solids_heat(powder_solids, powder_water, powder_temp)
        accumulation = (1 - blown) * solids - powder_solids, (1 - blown) * kept - powder_water
        return BalanceTerms(
            rates=(coil_warming, firebox_warming, tower_warming, *accumulation),
            sent=(),
            readings={
                "exhaust_temp": exhaust_temp,
                "exhaust_flow": exhaust,
                "powder_flow": powder,
                "powder_moisture": 100 * powder_water / powder,
                "preheater_duty": preheater_duty,
                "heater_duty": heater_duty,
                "dryer_duty": hot - _air_heat(dry_air, air - dry_air, exhaust_temp),
            },
            mass=BalanceTotals(entering=air + slurry, leaving=exhaust + powder, held=held_solids + held_water),
            energy=BalanceTotals(
                entering=cold + slurry_heat + preheater_duty + heater_duty,
                leaving=exhaust_heat + blown * dried_heat + powder_heat + preheater_loss + heater_loss + tower_loss,
                held=self.preheater.capacity * coil_temp
                + self.heater.capacity * firebox_temp
                + self.tower_capacity * exhaust_temp
                + _wet_solids_heat(held_solids, held_water, powder_temp),
            ),
        )


def _balances(uncertain: Callable[[float], float]) -> BalanceModel:
    """Build the spray dryer's balance model, with a typical state to start solving from."""
    return BalanceModel(_DryerPhysics(uncertain).at, DynamicState((140, 620, 100, 10, 0.3), ()))


def _disturbances(signals: SignalGenerator) -> dict[str, Floats]:
    """Draw the spray dryer's disturbances: the state of its feed, and the weather."""
    return {
        "slurry_temp": 68 + signals.respond(signals.wander(2.5, DAY), 0, 2 * HOUR),
        "slurry_solids": 65 + signals.respond(signals.wander(0.6, DAY), 0, 2 * HOUR),
        "ambient_temp": signals.weather(mean=20, daily=4, spells=3),
        "ambient_humidity": 8 * 1.2 ** signals.weather(mean=0, daily=0.2, spells=1),
    }


DRYER = PlantDefinition(
    "dryer",
    _balances,
    _disturbances,
    habits={
        "slurry_flow": OperatorHabit(0.85),
        "preheat_temp": OperatorHabit(0.9),
        "inlet_air_temp": OperatorHabit(0.7, usual=-0.1, follows={"slurry_flow": 0.25}),
        "air_flow": OperatorHabit(0.3, usual=0.1, follows={"slurry_flow": 0.55, "inlet_air_temp": -0.75}),
    },
    process_meters={
        "ambient_temp": MeterNoise(absolute=0.1),
        "ambient_humidity": MeterNoise(relative=0.01),
        "air_flow": FLOW_METER,
        "preheat_temp": THERMOMETER,
        "inlet_air_temp": MeterNoise(absolute=0.3),
        "slurry_flow": FLOW_METER,
        "slurry_temp": THERMOMETER,
        "slurry_solids": MeterNoise(absolute=0.1),
        "exhaust_temp": THERMOMETER,
        "exhaust_flow": MeterNoise(relative=0.005),
        "powder_flow": FLOW_METER,
        "powder_moisture": MeterNoise(absolute=0.04),
    },
    unreliable_meter="slurry_temp",
)


def simulate_dryer(
    days: float = 1000 / 24,
    seed: int = 0,
    *,
    faults: bool = True,
    set_points: Mapping[str, float] | None = None,
    spread: float = 1.0,
    mismatch: float = 0.0,
) -> EnergySimulation:
    """Simulate a detergent spray dryer, with hourly readings of 11 inputs, the powder's moisture and three duties.

    Air is warmed by steam, heated by gas, and dries a slurry to powder, following mass and energy balances.

    Parameters
    ----------
    days : float, default 1000 / 24
        The length of the record in days, from 1 to 3,650.
    seed : int, default 0
        The seed of the random numbers. The same seed gives the same record.
    faults : bool, default True
        Whether five readings spike and one meter dies for nine hours.
    set_points : mapping of str to float, optional
        Values of manipulated variables, in their own units. Two more days are then simulated, with these moved and
        all else held.
    spread : float, default 1.0
        A factor on the operators' moves, from 0 to 2. Above 1, they pass the flowsheet's limits.
    mismatch : float, default 0.0
        The largest relative error given to each uncertain physical constant, from 0 to 0.3.

    Returns
    -------
    EnergySimulation
        The readings, their true values, and the plant's flowsheet.

    Examples
    --------
    >>> from lablag.plants import simulate_dryer
    >>> plant = simulate_dryer(days=2)
    >>> plant.process.shape
    (48, 15)
    >>> list(plant.set_points)
    ['slurry_flow', 'preheat_temp', 'inlet_air_temp', 'air_flow']
    """
    return operate(DRYER, days, seed, faults=faults, set_points=set_points, spread=spread, mismatch=mismatch)
