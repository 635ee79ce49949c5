"""The `[opcua]` section of the settings, which docs/reference/live/opcua.md describes."""

from collections import Counter
from typing import Self

from pydantic import Field, model_validator

from lablag._utils.errors import InputError, suggest
from lablag.historians.opcua.addresses import Address
from lablag.historians.opcua.settings import OpcUaSettings
from lablag.live.config import PlantConfig
from lablag.options.connections import ConfigSection


class WriteSection(ConfigSection):
    """An `[[opcua.write]]` table: the nodes to which one target of one sensor is written."""

    sensor: str
    target: str | None = None
    estimate: Address | None = None
    lower: Address | None = None
    upper: Address | None = None
    forecast: Address | None = None
    forecast_lower: Address | None = None
    forecast_upper: Address | None = None
    p_off_specification: Address | None = None
    sample_advised: Address | None = None
    status: Address | None = None
    reason: Address | None = None
    heartbeat: Address | None = None

    @property
    def nodes(self) -> dict[str, str]:
        """The address of each node that is given, by its role, such as "estimate"."""
        return self.model_dump(exclude={"sensor", "target"}, exclude_none=True)


class OpcUaSection(OpcUaSettings):
    """The settings of the OPC UA connection: its server and security, and its tags and outputs."""

    tags: dict[str, Address] = Field(default_factory=dict)
    write: list[WriteSection] = Field(default_factory=list)
    history: bool = True

    @classmethod
    def of(cls, config: PlantConfig) -> Self:
        """Check a service's `[opcua]` section, and that its outputs name sensors that the service has."""
        settings = config.section("opcua", cls)
        for name in {output.sensor for output in settings.write} - config.sensors.keys():
            known = suggest(name, config.sensors)
            raise InputError(f"{config.source}, opcua.write: there is no sensor {name!r}. {known}")
        return settings

    @model_validator(mode="after")
    def _check_outputs(self) -> Self:
        """Refuse a node that is written twice."""
        written = Counter(address for output in self.write for address in output.nodes.values())
        for address in (address for address, count in written.items() if count > 1):
            raise ValueError(f"{address} is written twice. Give each output a node of its own")
        return self
