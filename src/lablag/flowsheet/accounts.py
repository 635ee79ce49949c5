"""The fuel, cost and emissions of a flowsheet's duties and streams, and the mass balances of its blocks."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lablag._utils.arrays import Floats
from lablag.flowsheet import units
from lablag.flowsheet.description import Flowsheet
from lablag.flowsheet.parts import FUELS, NO_UTILITY, WARMING


@dataclass(frozen=True)
class DutyRates:
    """The hourly fuel, cost and emissions for one unit of each duty's tag, as arrays over the duties."""

    energy: Floats  # GJ of fuel
    cost: Floats
    gases: dict[str, Floats]  # kg
    co2e: Floats  # kg
    currency: str
    sources: dict[str, str]  # of each fuel's factors

    @classmethod
    def of(cls, sheet: Flowsheet) -> Self:
        """Compute the rates from the flowsheet's utilities, fuels and warming potentials."""
        energy, cost, *masses = np.zeros((2 + len(WARMING), len(sheet.duties)))
        currency, sources = "", {}
        for place, duty in enumerate(sheet.duties.values()):
            if duty.utility != NO_UTILITY:
                utility = sheet.utilities[duty.utility]
                fuel, (price, currency) = (FUELS | sheet.fuels)[utility.fuel], units.price(utility.price)
                energy[place] = (units.size_in(duty.unit, units.DUTY) or 0) / utility.efficiency
                cost[place], sources[utility.fuel] = energy[place] * price, fuel.source
                for mass, factor in zip(masses, fuel.gases.values(), strict=True):
                    mass[place] = energy[place] * factor
        co2e = np.array(list((WARMING | sheet.warming).values())) @ masses
        return cls(energy, cost, dict(zip(WARMING, masses, strict=True)), co2e, currency, sources)


@dataclass(frozen=True)
class Accounts:
    """A plant's hourly fuel, cost and emissions, each as weights on tags. A product's worth is a negative cost."""

    blocks: dict[str, dict[str, dict[str, float]]]  # block: quantity: tag: weight, of utilities
    streams: dict[str, dict[str, dict[str, float]]]  # likewise for each priced stream, which has only a cost
    units: dict[str, str]  # of each quantity
    sources: dict[str, str]  # of each fuel's factors

    @classmethod
    def of(cls, sheet: Flowsheet) -> Self:
        """Draw up the accounts of a flowsheet's blocks and priced streams."""
        rates, streams = DutyRates.of(sheet), {}
        currency = rates.currency
        per_duty = {"energy": rates.energy, "cost": rates.cost, "co2e": rates.co2e, **rates.gases}
        by_tag = {name: dict(zip(sheet.duties, rate.tolist(), strict=True)) for name, rate in per_duty.items()}
        blocks = {
            name: {quantity: {one.tag: rate[one.tag] for one in block.duties} for quantity, rate in by_tag.items()}
            for name, block in sheet.blocks.items()
        }
        for name, stream in sheet.streams.items():
            if stream.price and stream.flow:
                price, currency = units.flow_price(stream.price, stream.flow.unit)
                streams[name] = {"cost": {stream.flow.tag: -price if stream.source else price}}
        shown = {"energy": "GJ/h", "cost": f"{currency}/h"} | dict.fromkeys(("co2e", *rates.gases), "kg/h")
        return cls(blocks, streams, shown, rates.sources)

    @property
    def total(self) -> dict[str, dict[str, float]]:
        """Give the weights of each quantity for the whole plant."""
        total: dict[str, dict[str, float]] = {quantity: {} for quantity in self.units}
        for part in (*self.blocks.values(), *self.streams.values()):
            for quantity, terms in part.items():
                total[quantity] |= {tag: total[quantity].get(tag, 0.0) + weight for tag, weight in terms.items()}
        return total


def duty_block_matrix(sheet: Flowsheet) -> Floats:
    """Build the (duties, blocks) matrix of ones and zeros that sums duties by block."""
    return 1.0 * (np.array(list(sheet.block_of.values()))[:, None] == np.array(list(sheet.blocks)))


def mass_balances(sheet: Flowsheet) -> dict[str, dict[str, float]]:
    """Give the mass balance of each block whose flows are all measured by mass.

    A balance maps each tag to the t/h that one unit of it brings in, which is negative for an outflow.
    """
    balances = {}
    for block in sheet.blocks:
        streams = [stream for stream in sheet.streams_of(block).values() if stream.source != stream.to]
        terms: dict[str, float] = {}
        for stream in streams:
            if not (size := stream.tonnes_an_hour):
                break
            terms[stream.tags[0]] = terms.get(stream.tags[0], 0) + (size if stream.to == block else -size)
        else:
            # One meter on both sides closes by definition, and says nothing.
            terms = {tag: size for tag, size in terms.items() if size}
            if terms and min(terms.values()) < 0 < max(terms.values()):
                balances[block] = terms
    return balances
