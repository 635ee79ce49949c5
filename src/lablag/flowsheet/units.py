"""Units as engineers write them, through Pint."""

import re
from functools import cache
from typing import Any

DUTY, MASS_FLOW, VOLUME_FLOW, TEMPERATURE, FACTOR = "GJ/h", "t/h", "m**3/h", "K", "kg/GJ"
_MOST_CHARACTERS = 40
# Pint reads M as a million and m as a thousandth, but in American trade both are a thousand, and mt is a metric ton.
_AMBIGUITIES = {
    r"(?<![a-z])m_?btus?\b": "may be in thousands or millions of Btu. Write kBtu or MMBtu",
    r"(?<![a-z])m(lb|bbl|gal)s?\b": "may be in thousands or millions. Write, for example, klb, kbbl or megagallon",
    r"(?<![a-z])mt\b": "may be in metric tons, or a thousandth or a million of them. Write t for tonnes, or kg",
    r"^\d+[\s'\u2019_]+\d": "has a gap in its number. Write it without a separator of thousands",
}


def ambiguity(text: str) -> str | None:
    """Say why a unit, price or factor could be misread, or give None if it could not."""
    return next((why for pattern, why in _AMBIGUITIES.items() if re.search(pattern, text, re.IGNORECASE)), None)


@cache
def _registry() -> Any:
    """Build Pint's registry, with the units of the process industries that it lacks."""
    import pint

    registry: Any = pint.UnitRegistry()
    # Pint would read MMBtu as nothing, and Nm3 as a newton times a cubic metre or a yarn count.
    for definition in ("MMBtu = 1e6 * Btu = mmBtu = MMBTU", "m3 = m**3", "Nm3 = m**3", "Sm3 = m**3", "ft3 = ft**3"):
        registry.define(definition)
    return registry


@cache
def size_in(unit: str, wanted: str) -> float | None:
    """Convert one `unit` to the unit `wanted`. Give None if it measures something else or is no unit."""
    # Pint evaluates arithmetic, so a tower of powers would never end.
    if len(unit) > _MOST_CHARACTERS or unit.count("**") + unit.count("^") > 1:
        return None
    try:
        return float(_registry().Quantity(1.0, unit.replace("³", "3")).to(wanted).magnitude)
    except Exception:  # Pint's parser raises whatever the tokenizer and arithmetic do
        return None


def factor(text: str) -> float:
    """Parse an emission factor such as "53.06 kg/MMBtu" into kg/GJ."""
    number, unit = _split_quantity(text, "56 kg/GJ")
    if (size := size_in(unit, FACTOR)) is None:
        raise ValueError(f"{text!r} is not a mass for each unit of energy. Write, for example, '56 kg/GJ'")
    return number * size


def price(text: str) -> tuple[float, str]:
    """Parse a price such as "0.1 EUR/kWh" into the price of a GJ and its currency."""
    number, unit = _split_quantity(text, "8 USD/GJ")
    currency, _, energy = unit.partition("/")
    if not currency.strip() or (size := size_in(energy.strip(), "GJ")) is None:
        raise ValueError(f"{text!r} is not a price for each unit of energy. Write, for example, '8 USD/GJ'")
    return number / size, currency.strip()


def flow_price(text: str, flow_unit: str) -> tuple[float, str]:
    """Parse a price such as "350 USD/t" into the hourly price of a flow of one `flow_unit`, and its currency.

    It may be negative, as that of a waste is.
    """
    by_mass, unsigned = size_in(flow_unit, MASS_FLOW), text.removeprefix("-")
    kind, example, base = ("mass", "350 USD/t", "t") if by_mass else ("volume", "2 USD/m3", "m**3")
    number, unit = _split_quantity(unsigned, example, "a number")
    currency, _, amount = (part.strip() for part in unit.partition("/"))
    if not currency or not (size := size_in(amount, base)):
        raise ValueError(
            f"{text!r} is not a price for each unit of {kind}, as a flow in {flow_unit} needs. "
            f"Write, for example, {example!r}"
        )
    if len({tuple(re.findall(r"\b[NS](?=m[3³])", one)) for one in (amount, flow_unit)}) > 1:
        raise ValueError(f"{text!r} and the flow in {flow_unit} are volumes at different conditions. Use one kind")
    hourly = number / size * (by_mass or size_in(flow_unit, VOLUME_FLOW) or 0)
    return hourly if unsigned == text else -hourly, currency


def _split_quantity(text: str, example: str, wanted: str = "a number, not negative,") -> tuple[float, str]:
    """Split text such as "8 USD/GJ" into its number and its unit."""
    if not (found := re.fullmatch(r"\s*(\d+\.?\d*(?:[eE][-+]?\d\d?)?)\s*([^\d,.].*)", text)):
        raise ValueError(f"{text!r} must be {wanted} and then its unit, as in {example!r}")
    return float(found[1]), found[2].strip()
