"""A vinyl chloride plant: a cracking furnace, four cooling stages and two columns, with three recycles.

Flows are in kmol/h until they are metered in t/h. Heat is in GJ and temperatures are in °C. Tars, the by-products of
cracking, have the properties of EDC.
"""

from collections.abc import Callable, Mapping
from math import exp, log
from typing import NamedTuple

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
from lablag.plants.vcm_mixture import (
    EDC_MASS,
    HCL_MASS,
    VCM_MASS,
    Mixture,
    flash,
    latent_heat,
    liquid_heat,
    liquid_temperature,
    mass,
    minus,
    plus,
    times,
    vapour_heat,
)

_DESIGN_FEED = 1000.0  # kmol/h into the furnace
_DESIGN_COIL_OUTLET = 500.0  # °C
_CRACKING_ACTIVATION = 9000.0  # K; apparent, since the outlet is the coil's hottest point
_TAR_ACTIVATION = 45000.0  # K, beyond that of cracking
_SURROUNDINGS = 20.0  # °C
_PRESSURE = 12.0  # bar, from the quench to the HCl column
_HCL_TOP, _HCL_BOTTOM, _VCM_BOTTOM = -25.0, 95.0, 155.0  # °C
_CONDENSER_APPROACH = 15.0  # K from the cooling water to the top of the VCM column
_TRAYS = 12  # ideal ones, in each section that sets a purity
_COLD_RECYCLE_SHARE = 0.4  # of the second condenser's liquid
_HOLD_UP_HOURS = 0.5  # in the feed drum and in each column
_REBOILER_LAG_HOURS = 0.7
_PURITY_LAG_HOURS = 1.5
_QUENCH_LINE_HOURS, _EDC_LINE_HOURS = 1 / 3, 1 / 2
_CHILLER_CAPACITY = 0.02  # GJ/K
_CHILLER_LAG_HOURS = 0.5
_PPM = 1e6


class _Cooler(NamedTuple):
    """A water-cooled exchanger and the drum in which its vapour and liquid part."""

    conductance: float  # GJ/h per K
    capacity: float  # GJ/K, of steel and liquid

    def cool(
        self, feed: Mixture, heat: float, temperature: float, given: Mapping[str, float]
    ) -> tuple[Mixture, Mixture, float, float, float]:
        """Cool and flash a feed. Give the vapour, the liquid, the vapour's enthalpy, the duty and the K/h gained."""
        vapour, liquid = flash(feed, temperature, _PRESSURE)
        duty = fouled(self.conductance, given["fouling"]) * (temperature - given["cooling_water_temp"])
        carried = vapour_heat(vapour, temperature)
        warming = (heat - carried - liquid_heat(liquid, temperature) - duty) / self.capacity
        return vapour, liquid, carried, duty, warming


class _VcmPhysics:
    """The vinyl chloride plant's physical constants and balance equations. `uncertain` perturbs each constant."""

    def __init__(self, uncertain: Callable[[float], float]) -> None:
        self.severity = uncertain(0.82)  # rate constant times residence time, at design
        self.tar_share = uncertain(0.025)  # of the EDC that reacts, at design
        self.heat_of_cracking = uncertain(0.076)  # GJ/kmol between the liquids; 71 kJ/mol between the gases
        self.firebox = Heater(conductance=uncertain(0.35), capacity=uncertain(0.05), lag=2.0, leak=uncertain(3.5))
        self.quench = _Cooler(uncertain(0.60), uncertain(0.9))
        self.condenser1 = _Cooler(uncertain(0.30), uncertain(0.45))
        self.condenser2 = _Cooler(uncertain(0.33), uncertain(0.35))
        self.hcl_volatility = uncertain(8.0)  # K-value below the feed of the HCl column
        self.vcm_volatility = uncertain(0.33)  # K-value above it
        self.edc_volatility = uncertain(0.14)  # K-value above the feed of the VCM column, with its top at 40 °C
        self.column_loss = uncertain(0.4)  # GJ/h from each

    def crack(self, feed: float, outlet: float) -> tuple[float, float]:
        """Give the flows of EDC that the furnace turns into VCM and HCl, and into tar."""
        hotter = 1 / (_DESIGN_COIL_OUTLET + ZERO_CELSIUS) - 1 / (outlet + ZERO_CELSIUS)
        # More flow raises the coil's pressure, which wins back some of the residence time.
        residence = (_DESIGN_FEED / max(feed, 1.0)) ** 0.4
        reacted = feed * (1 - exp(-self.severity * exp(_CRACKING_ACTIVATION * hotter) * residence))
        tar_odds = self.tar_share * exp(_TAR_ACTIVATION * hotter) * residence
        return reacted / (1 + tar_odds), reacted * tar_odds / (1 + tar_odds)

    def at(self, condition: DynamicState, given: Mapping[str, float]) -> BalanceTerms:
        """Evaluate the balances at one state, for the `given` set points, disturbances and fouling."""
        state, arriving = condition
        firebox_temp, quench_temp, condenser1_temp, condenser2_temp, chiller_wall_temp = state[:5]
        in_drum, drum_heat = (state[5], state[6], state[7]), state[8]
        in_hcl_column, hcl_reboiler, hcl_slip_odds = (state[9], state[10], state[11]), state[12], state[13]
        in_vcm_column, vcm_reboiler, edc_slip_odds = (state[14], state[15], state[16]), state[17], state[18]
        returned_edc, quench_liquid_heat = arriving[0], arriving[4]
        quench_liquid = arriving[1], arriving[2], arriving[3]

        # The furnace boils fresh and returned EDC, and cracks about half.
        fresh, outlet = given["fresh_edc_flow"] / EDC_MASS, given["coil_outlet_temp"]
        feed_heat = liquid_heat((fresh, 0, 0), given["fresh_edc_temp"]) + liquid_heat((returned_edc, 0, 0), _VCM_BOTTOM)
        cracked, tar = self.crack(fresh + returned_edc, outlet)
        gas = (fresh + returned_edc - cracked - tar, cracked, cracked)
        gas_heat, reaction_heat = vapour_heat((gas[0] + tar, cracked, cracked), outlet), self.heat_of_cracking * cracked
        furnace_duty, furnace_loss, firebox_warming = self.firebox.fire(
            gas_heat + reaction_heat - feed_heat, outlet, firebox_temp, _SURROUNDINGS, given["fouling"]
        )

        # The quench drops the tar. It and two condensers each take liquid out of the gas, and some returns to it.
        tar_heat = liquid_heat((tar, 0, 0), quench_temp)
        quench_vapour, quench_bottoms, heat, quench_duty, quench_warming = self.quench.cool(
            plus(gas, quench_liquid), gas_heat + quench_liquid_heat - tar_heat, quench_temp, given
        )
        vapour1, liquid1, heat, condenser1_duty, condenser1_warming = self.condenser1.cool(
            quench_vapour, heat, condenser1_temp, given
        )
        vapour2, liquid2, heat, condenser2_duty, condenser2_warming = self.condenser2.cool(
            vapour1, heat, condenser2_temp, given
        )
        warm_recycle = times(given["quench_recycle_flow"] / max(mass(liquid1), given["quench_recycle_flow"]), liquid1)
        cold_recycle = times(_COLD_RECYCLE_SHARE, liquid2)
        recycle = plus(warm_recycle, cold_recycle)
        recycle_heat = liquid_heat(warm_recycle, condenser1_temp) + liquid_heat(cold_recycle, condenser2_temp)

        # The chiller holds its outlet temperature. Its drum gathers all the liquid that is not recycled.
        chiller_temp = given["chiller_temp"]
        chilled_vapour, chilled_liquid = flash(vapour2, chiller_temp, _PRESSURE)
        chilled_vapour_heat = vapour_heat(chilled_vapour, chiller_temp)
        chilled_liquid_heat = liquid_heat(chilled_liquid, chiller_temp)
        chiller_warming = (chiller_temp - chiller_wall_temp) / _CHILLER_LAG_HOURS
        chiller_duty = heat - chilled_vapour_heat - chilled_liquid_heat - _CHILLER_CAPACITY * chiller_warming
        gathered = minus(plus(plus(quench_bottoms, liquid1), plus(liquid2, chilled_liquid)), recycle)
        gathered_heat = (
            liquid_heat(quench_bottoms, quench_temp)
            + liquid_heat(liquid1, condenser1_temp)
            + liquid_heat(liquid2, condenser2_temp)
            + chilled_liquid_heat
            - recycle_heat
        )
        hcl_feed, hcl_feed_heat = times(1 / _HOLD_UP_HOURS, in_drum), drum_heat / _HOLD_UP_HOURS

        # The HCl column: boil-up strips HCl from the liquid, and reflux washes VCM from the vapour.
        hcl_reflux, crude = given["hcl_reflux_flow"] / HCL_MASS, times(1 / _HOLD_UP_HOURS, in_hcl_column)
        hcl_in = hcl_feed[2] + chilled_vapour[2]
        washing = hcl_reflux / (hcl_reflux + hcl_in) / self.vcm_volatility
        vcm_overhead = chilled_vapour[1] * _slip(-_TRAYS * log(washing))
        hcl_product = 0.0, vcm_overhead, hcl_in - hcl_feed[2] * _slip(hcl_slip_odds)
        hcl_bottoms = minus(plus(hcl_feed, chilled_vapour), hcl_product)
        hcl_product_heat = vapour_heat(hcl_product, _HCL_TOP)
        hcl_condenser = latent_heat((0, 0, hcl_reflux), _HCL_TOP)
        hcl_heat_out = hcl_condenser + hcl_product_heat + liquid_heat(hcl_bottoms, _HCL_BOTTOM) + self.column_loss
        hcl_heat_needed = hcl_heat_out - hcl_feed_heat - chilled_vapour_heat
        if hcl_heat_needed < 0:  # a feed so hot that it boils by itself loads the condenser
            hcl_condenser, hcl_heat_needed = hcl_condenser - hcl_heat_needed, 0.0
        boil_up = max(hcl_reboiler / latent_heat((0, 1, 0), _HCL_BOTTOM), 1.0)
        stripping = self.hcl_volatility * boil_up / (boil_up + sum(hcl_bottoms))

        # The VCM column: reflux washes EDC from the product, less well when warm water raises the pressure.
        top_temp = given["cooling_water_temp"] + _CONDENSER_APPROACH
        vcm_reflux = given["vcm_reflux_flow"] / VCM_MASS
        unconverted, vcm, hcl = times(1 / _HOLD_UP_HOURS, in_vcm_column)
        product = (unconverted * _slip(edc_slip_odds), vcm, hcl)
        edc_recycle = unconverted - product[0]
        product_heat, edc_recycle_heat = liquid_heat(product, top_temp), liquid_heat((edc_recycle, 0, 0), _VCM_BOTTOM)
        vcm_condenser = latent_heat(plus(product, (0, vcm_reflux, 0)), top_temp)
        vcm_heat_out = vcm_condenser + product_heat + edc_recycle_heat + self.column_loss
        vcm_heat_needed = vcm_heat_out - liquid_heat((unconverted, vcm, hcl), _HCL_BOTTOM)
        rectifying = vcm_reflux / (vcm_reflux + vcm) / (self.edc_volatility * exp((top_temp - 40) / 120))

        production, hcl_product_flow = mass(product), mass(hcl_product)
        cooling = quench_duty + condenser1_duty + condenser2_duty + chiller_duty + hcl_condenser + vcm_condenser
        in_columns = plus(in_hcl_column, in_vcm_column)
        return BalanceTerms(
            rates=(
                firebox_warming,
                quench_warming,
                condenser1_warming,
                condenser2_warming,
                chiller_warming,
                *minus(gathered, hcl_feed),
                gathered_heat - hcl_feed_heat,
                *minus(hcl_bottoms, crude),
                (hcl_heat_needed - hcl_reboiler) / _REBOILER_LAG_HOURS,
                (-_TRAYS * log(stripping) - hcl_slip_odds) / _PURITY_LAG_HOURS,
                *minus(crude, (unconverted, vcm, hcl)),
                (vcm_heat_needed - vcm_reboiler) / _REBOILER_LAG_HOURS,
                (-_TRAYS * log(rectifying) - edc_slip_odds) / _PURITY_LAG_HOURS,
            ),
            sent=(edc_recycle, *recycle, recycle_heat),
            readings={
                "quench_temp": quench_temp,
                "quench_vapour_flow": mass(quench_vapour),
                "condenser1_temp": condenser1_temp,
                "condenser1_vapour_flow": mass(vapour1),
                "condenser2_temp": condenser2_temp,
                "condenser2_vapour_flow": mass(vapour2),
                "cold_recycle_flow": mass(cold_recycle),
                "chiller_vapour_flow": mass(chilled_vapour),
                "hcl_feed_flow": mass(hcl_feed),
                "hcl_feed_temp": liquid_temperature(in_drum, drum_heat),
                "hcl_product_flow": hcl_product_flow,
                "vcm_feed_flow": mass(crude),
                "vcm_product_flow": production,
                "edc_recycle_flow": EDC_MASS * edc_recycle,
                "hcl_in_vcm": _PPM * HCL_MASS * hcl / production,
                "edc_in_vcm": _PPM * EDC_MASS * product[0] / production,
                "furnace_duty": furnace_duty,
                "quench_duty": quench_duty,
                "condenser1_duty": condenser1_duty,
                "condenser2_duty": condenser2_duty,
                "chiller_duty": chiller_duty,
                "hcl_condenser_duty": hcl_condenser,
                "hcl_reboiler_duty": hcl_reboiler,
                "vcm_condenser_duty": vcm_condenser,
                "vcm_reboiler_duty": vcm_reboiler,
            },
            mass=BalanceTotals(
                entering=EDC_MASS * (fresh + returned_edc) + mass(quench_liquid),
                leaving=production + hcl_product_flow + EDC_MASS * (tar + edc_recycle) + mass(recycle),
                held=mass(plus(in_drum, in_columns)),
            ),
            energy=BalanceTotals(
                entering=feed_heat + quench_liquid_heat + furnace_duty + hcl_reboiler + vcm_reboiler,
                leaving=(product_heat + hcl_product_heat + tar_heat + edc_recycle_heat + recycle_heat)
                + (reaction_heat + cooling + furnace_loss + 2 * self.column_loss),
                held=self.firebox.capacity * firebox_temp
                + self.quench.capacity * quench_temp
                + self.condenser1.capacity * condenser1_temp
                + self.condenser2.capacity * condenser2_temp
                + _CHILLER_CAPACITY * chiller_wall_temp
                + drum_heat
                + liquid_heat(in_columns, _HCL_BOTTOM)
                # While its reboiler lags, a column draws on its own heat.
                - _REBOILER_LAG_HOURS * (hcl_reboiler + vcm_reboiler),
            ),
        )


def _slip(log_odds: float) -> float:
    """Give the share of a component that passes a column section, from its log odds by Kremser's equation."""
    return 1 / (1 + exp(-log_odds))


def _balances(uncertain: Callable[[float], float]) -> BalanceModel:
    """Build the vinyl chloride plant's balance model, with a typical state to start solving from."""
    temperatures, drum = (830, 115, 70, 42, 5), (220, 240, 90, 3)
    hcl_column, vcm_column = (220, 270, 0.01, 9, -10), (220, 270, 0.01, 18, -10)
    typical = DynamicState((*temperatures, *drum, *hcl_column, *vcm_column), (440, 60, 150, 30, 0.8))
    return BalanceModel(_VcmPhysics(uncertain).at, typical, (_EDC_LINE_HOURS, *[_QUENCH_LINE_HOURS] * 4))


def _disturbances(signals: SignalGenerator) -> dict[str, Floats]:
    """Draw the vinyl chloride plant's disturbances: the state of its feed, and the weather."""
    return {
        "fresh_edc_temp": 40 + signals.respond(signals.wander(5, 2 * DAY), 0, 4 * HOUR),
        "cooling_water_temp": signals.weather(mean=25, daily=1.5, spells=2.5),
    }


VCM = PlantDefinition(
    "vcm",
    _balances,
    _disturbances,
    habits={
        "fresh_edc_flow": OperatorHabit(0.85),
        "coil_outlet_temp": OperatorHabit(0.7, usual=-0.1, follows={"fresh_edc_flow": 0.25}),
        "quench_recycle_flow": OperatorHabit(0.75, follows={"fresh_edc_flow": 0.25}),
        "chiller_temp": OperatorHabit(0.9),
        "hcl_reflux_flow": OperatorHabit(0.6, usual=0.1, follows={"fresh_edc_flow": 0.35}),
        "vcm_reflux_flow": OperatorHabit(0.6, usual=0.1, follows={"fresh_edc_flow": 0.35}),
    },
    process_meters={
        "fresh_edc_flow": FLOW_METER,
        "fresh_edc_temp": THERMOMETER,
        "coil_outlet_temp": MeterNoise(absolute=0.3),
        "cooling_water_temp": MeterNoise(absolute=0.1),
        "quench_temp": THERMOMETER,
        "quench_vapour_flow": FLOW_METER,
        "condenser1_temp": THERMOMETER,
        "condenser1_vapour_flow": FLOW_METER,
        "quench_recycle_flow": FLOW_METER,
        "condenser2_temp": THERMOMETER,
        "condenser2_vapour_flow": FLOW_METER,
        "cold_recycle_flow": FLOW_METER,
        "chiller_temp": THERMOMETER,
        "chiller_vapour_flow": FLOW_METER,
        "hcl_feed_flow": FLOW_METER,
        "hcl_feed_temp": THERMOMETER,
        "hcl_reflux_flow": FLOW_METER,
        "hcl_product_flow": FLOW_METER,
        "vcm_feed_flow": FLOW_METER,
        "vcm_reflux_flow": FLOW_METER,
        "vcm_product_flow": FLOW_METER,
        "edc_recycle_flow": FLOW_METER,
        "hcl_in_vcm": MeterNoise(relative=0.03),
        "edc_in_vcm": MeterNoise(relative=0.03),
    },
    unreliable_meter="condenser1_vapour_flow",
)


def simulate_vcm(
    days: float = 2000 / 24,
    seed: int = 0,
    *,
    faults: bool = True,
    set_points: Mapping[str, float] | None = None,
    spread: float = 1.0,
    mismatch: float = 0.0,
) -> EnergySimulation:
    """Simulate a vinyl chloride plant, with hourly readings of 22 inputs, two product analyzers and nine duties.

    A cracking furnace, four cooling stages and two columns follow their mass and energy balances, with three recycles.

    Parameters
    ----------
    days : float, default 2000 / 24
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
    >>> from lablag.plants import simulate_vcm
    >>> plant = simulate_vcm(days=2)
    >>> plant.process.shape
    (48, 33)
    >>> trial = simulate_vcm(days=2, set_points={"chiller_temp": 5.0})
    >>> len(trial.process), float(trial.set_points["chiller_temp"].iloc[-1])
    (96, 5.0)
    """
    return operate(VCM, days, seed, faults=faults, set_points=set_points, spread=spread, mismatch=mismatch)
