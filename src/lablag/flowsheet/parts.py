"""The entries of a flowsheet file, each checked on its own. docs/energy.md describes them."""

import math
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from lablag.flowsheet import units

NO_UTILITY = "none"
WARMING = {"co2": 1.0, "ch4": 29.8, "n2o": 273.0}  # over 100 years, from the IPCC's sixth report; fossil methane


def _ordered(ends: tuple[float, float]) -> tuple[float, float]:
    if not ends[0] < ends[1]:
        raise ValueError("the lower limit must come first, and be below the upper")
    return ends


TagLimits = Annotated[tuple[float, float], AfterValidator(_ordered)]


class Part(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, validate_by_name=True, str_strip_whitespace=True)


class Meter(Part):
    tag: str
    unit: str


class Duty(Meter):
    utility: str


class Block(Part):
    duties: list[Duty] = []
    tags: list[str] = []


class Stream(Part):
    source: Annotated[str | None, Field(alias="from")] = None
    to: str | None = None
    flow: Meter | None = None
    temperature: Meter | None = None
    recycle: bool = False

    @property
    def tags(self) -> list[str]:
        return [meter.tag for meter in (self.flow, self.temperature) if meter]

    @property
    def tonnes_an_hour(self) -> float | None:
        """For each unit of its flow, if that is measured by mass."""
        return units.size_in(self.flow.unit, units.MASS_FLOW) if self.flow else None


class Link(Part):
    source: Annotated[str, Field(alias="from")]
    to: str


class Handle(Part):
    limits: TagLimits
    step: Annotated[float, Field(gt=0)] = math.inf

    @model_validator(mode="after")
    def _bounded(self) -> Self:
        if not all(map(math.isfinite, self.limits)):
            raise ValueError("a handle needs two finite limits")
        return self


class Constraint(Part):
    limits: TagLimits


class Utility(Part):
    fuel: str
    price: str
    efficiency: Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Fuel(Part):
    co2: str
    ch4: str = "0 kg/GJ"
    n2o: str = "0 kg/GJ"
    source: str = "the flowsheet"

    @property
    def gases(self) -> dict[str, float]:
        """Kilograms of each for a GJ of fuel."""
        return {gas: units.factor(getattr(self, gas)) for gas in WARMING}


def _epa(co2: float, ch4: float, n2o: float) -> Fuel:
    source = "US EPA, 40 CFR 98, Tables C-1 and C-2, by higher heating value"
    return Fuel(co2=f"{co2} kg/MMBtu", ch4=f"{ch4} g/MMBtu", n2o=f"{n2o} g/MMBtu", source=source)


FUELS = {
    "natural gas": _epa(53.06, 1, 0.1),
    "fuel gas": _epa(59.00, 3, 0.6),
    "lpg": _epa(61.71, 3, 0.6),
    "fuel oil": _epa(73.96, 3, 0.6),  # distillate no. 2
    "coal": _epa(93.28, 11, 1.6),  # bituminous
}
