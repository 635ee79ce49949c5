"""The entries of a flowsheet file, each checked on its own. docs/reference/energy.md describes them."""

import math
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from lablag.flowsheet import units

NO_UTILITY = "none"
WARMING = {"co2": 1.0, "ch4": 29.8, "n2o": 273.0}  # over 100 years, from the IPCC's sixth report; fossil methane


def _check_order(ends: tuple[float, float]) -> tuple[float, float]:
    """Check that a lower limit comes before its upper limit."""
    if not ends[0] < ends[1]:
        raise ValueError("the lower limit must come first, and be below the upper")
    return ends


_Limits = Annotated[tuple[float, float], AfterValidator(_check_order)]


class FlowsheetEntry(BaseModel):
    """The base of a flowsheet's entries, which are immutable and refuse unknown keys."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, validate_by_name=True, str_strip_whitespace=True, defer_build=True
    )


class Meter(FlowsheetEntry):
    """A measurement: its tag, and the unit of its readings."""

    tag: str
    unit: str


class Duty(Meter):
    """A measured rate of heating or cooling, and the utility that supplies it."""

    utility: str


class Block(FlowsheetEntry):
    """A unit operation, with its duties and any tags that bear on them and belong to no stream."""

    duties: list[Duty] = []
    tags: list[str] = []


class Stream(FlowsheetEntry):
    """A flow of material into, out of or between blocks, with its meters. A feed or product may have a price."""

    source: Annotated[str | None, Field(alias="from")] = None
    to: str | None = None
    flow: Meter | None = None
    temperature: Meter | None = None
    recycle: bool = False
    price: str | None = None

    @property
    def tags(self) -> list[str]:
        """List the tags of the stream's flow and temperature meters, in that order."""
        return [meter.tag for meter in (self.flow, self.temperature) if meter]

    @property
    def tonnes_an_hour(self) -> float | None:
        """Give the t/h in one unit of the stream's flow, or None if that is not measured by mass."""
        return units.size_in(self.flow.unit, units.MASS_FLOW) if self.flow else None


class Link(FlowsheetEntry):
    """A direct effect of one duty on another duty downstream."""

    source: Annotated[str, Field(alias="from")]
    to: str


class ManipulatedVariable(FlowsheetEntry):
    """A set point that operators can move, with its limits and the largest move, over all its stages."""

    limits: _Limits
    step: Annotated[float, Field(gt=0)] = math.inf

    @model_validator(mode="after")
    def _check_finite(self) -> Self:
        """Check that both limits are finite."""
        if not all(map(math.isfinite, self.limits)):
            raise ValueError("a manipulated variable needs two finite limits")
        return self


class Constraint(FlowsheetEntry):
    """The limits within which advice must keep a tag."""

    limits: _Limits


class Utility(FlowsheetEntry):
    """A source of heating or cooling: its fuel, the fuel's price, and the duty for each unit of fuel."""

    fuel: str
    price: str
    efficiency: Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Fuel(FlowsheetEntry):
    """A fuel's emission factors, as text with units, and where they come from."""

    co2: str
    ch4: str = "0 kg/GJ"
    n2o: str = "0 kg/GJ"
    source: str = "the flowsheet"

    @property
    def gases(self) -> dict[str, float]:
        """Give the kilograms of each gas that a GJ of the fuel emits."""
        return {gas: units.factor(getattr(self, gas)) for gas in WARMING}


def _epa_fuel(co2: float, ch4: float, n2o: float) -> Fuel:
    """Make a fuel from the US EPA's factors, which are kg of CO2 and g of CH4 and N2O for an MMBtu."""
    source = "US EPA, 40 CFR 98, Tables C-1 and C-2, by higher heating value"
    # Validating these constants would build the model at the start of every command.
    return Fuel.model_construct(co2=f"{co2} kg/MMBtu", ch4=f"{ch4} g/MMBtu", n2o=f"{n2o} g/MMBtu", source=source)


FUELS = {
    "natural gas": _epa_fuel(53.06, 1, 0.1),
    "fuel gas": _epa_fuel(59.00, 3, 0.6),
    "lpg": _epa_fuel(61.71, 3, 0.6),
    "fuel oil": _epa_fuel(73.96, 3, 0.6),  # distillate no. 2
    "coal": _epa_fuel(93.28, 11, 1.6),  # bituminous
}
