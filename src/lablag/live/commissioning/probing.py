"""What `lablag serve --check` asks of each connection, and what the connection answers."""

from dataclasses import dataclass, field

from lablag.historians.source import PresentValue
from lablag.live.config import PlantConfig


@dataclass(frozen=True)
class ProbeRequest:
    """The settings to try, with the tags that each sensor reads and the targets that it has."""

    config: PlantConfig
    tags: dict[str, list[str]]  # by sensor
    targets: dict[str, list[str]]  # by sensor
    wait_s: float  # for a value that comes only when it is next published


@dataclass
class ProbeFindings:
    """What one connection found. A probe changes nothing: it writes no value, and takes over no session.

    A connection that cannot be made at all raises `InputError`, whose message holds no secret.
    """

    values: dict[str, PresentValue] = field(default_factory=dict)  # by the sensor's name for the tag
    outputs: dict[str, str | None] = field(default_factory=dict)  # by address: why it cannot be written, if so
    unverified: list[str] = field(default_factory=list)  # outputs whose rights cannot be known without writing
    notes: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
