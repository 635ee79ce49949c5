"""The keys of a fleet's fit."""

from typing import Literal, TypedDict


class FleetRow(TypedDict):
    """What became of one settings file of a fleet, and the paths of its sensor and report."""

    name: str
    settings: str
    sensor: str
    report: str
    outcome: Literal["fitted", "failed"]
    verdict: str | None
    error: str | None


class FleetResult(TypedDict):
    """What `lablag.fleet` gives."""

    sensors: list[FleetRow]
