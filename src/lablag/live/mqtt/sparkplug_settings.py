"""The `[mqtt.sparkplug]` section of the settings, which docs/reference/live/sparkplug.md describes."""

from collections import Counter
from typing import Annotated, Self

import pandas as pd
from pydantic import AfterValidator, Field, StringConstraints, model_validator

from lablag.options.connections import ConfigSection
from lablag.options.values import Duration

GOOD_QUALITY = 192


def _check_id(name: str) -> str:
    """Refuse an id that cannot be one level of a topic."""
    if not 0 < len(name) <= 200 or set(name) & set("+#/\0"):
        raise ValueError("give one name, without +, # or /")
    return name


def _check_not_good(code: int) -> int:
    """Refuse the code that means good."""
    if code == GOOD_QUALITY:
        raise ValueError(f"{GOOD_QUALITY} means good. Give another code")
    return code


SparkplugId = Annotated[str, AfterValidator(_check_id)]
PoorQuality = Annotated[int, Field(ge=-(2**31), lt=2**31), AfterValidator(_check_not_good)]


class MetricAddress(ConfigSection):
    """The metric that a tag is read from."""

    group: SparkplugId
    node: SparkplugId
    device: SparkplugId | None = None
    metric: Annotated[str, StringConstraints(min_length=1)]


class EdgeSection(ConfigSection):
    """The edge node as which the service publishes its estimates."""

    group: SparkplugId
    node: SparkplugId
    primary_host: SparkplugId | None = None
    uncertain_quality: PoorQuality = 500
    bad_quality: PoorQuality = 0


class SparkplugSection(ConfigSection):
    """The settings of Sparkplug B: the metrics that are read, and the edge node that is published."""

    tags: dict[str, MetricAddress] = Field(default_factory=dict)
    rebirth: bool = True
    rebirth_pause: Annotated[Duration, Field(ge=pd.Timedelta("1s"))] = pd.Timedelta("5s")
    reorder_timeout: Annotated[Duration, Field(le=pd.Timedelta("1min"))] = pd.Timedelta("2s")
    host_id: SparkplugId | None = None
    edge: EdgeSection | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        """Refuse a metric that is read twice, and an edge node that would pass for one of the plant's."""
        for address in (address for address, count in Counter(self.tags.values()).items() if count > 1):
            raise ValueError(f"two tags have the metric {address.metric}. Give each its own")
        if self.edge and any((one.group, one.node) == (self.edge.group, self.edge.node) for one in self.tags.values()):
            raise ValueError("the edge node is one that tags are read from. Give it a name of its own")
        if self.host_id and not self.tags:
            raise ValueError("a host_id needs tags to read. To wait for another host, set primary_host under edge")
        return self
