"""The `[mqtt]` section of the settings, which docs/reference/live/mqtt.md describes."""

import re
import ssl
from collections import Counter
from collections.abc import Collection
from typing import Annotated, Literal, Self

import jmespath
import pandas as pd
from jmespath.exceptions import JMESPathError
from paho.mqtt.client import topic_matches_sub
from pydantic import AfterValidator, Field, StringConstraints, model_validator

from lablag.live.mqtt.sparkplug_settings import SparkplugSection
from lablag.options.connections import ConfigSection, LoginSection, RelativePath
from lablag.options.values import Duration

MOST_SUBSCRIPTIONS = 50  # AWS allows no more on a connection


def _check_topic(topic: str) -> str:
    """Refuse a topic that is empty, too long or has a wildcard."""
    if not 0 < len(topic) <= 1000 or set(topic) & set("+#\0"):
        raise ValueError("name one topic, without + or #")
    return topic


def _check_host(host: str) -> str:
    """Refuse a host that is written as a URL or has a login in it."""
    if not host or set(host) & set("/@ "):
        raise ValueError("give only the broker's name or address. Its port, username and password are set apart")
    return host


def _check_filter(topics: str) -> str:
    """Refuse a filter whose wildcards are out of place."""
    if not 0 < len(topics) <= 1000 or not re.fullmatch(r"((\+|[^+#/\0]*)/)*(\+|#|[^+#/\0]*)", topics):
        raise ValueError("write a filter as plant/+/flow or plant/#")
    return topics


def _check_path(path: str) -> str:
    """Refuse a text that is not a JMESPath expression."""
    try:
        jmespath.compile(path)
    except JMESPathError:
        raise ValueError(
            f"{path!r} is not a JMESPath expression. Put a name with a space, dot or dash in double quotes"
        ) from None
    return path


Topic = Annotated[str, AfterValidator(_check_topic)]
JsonPath = Annotated[str, AfterValidator(_check_path)]
TimeUnit = Literal["s", "ms", "us", "ns"]


class GatewaySection(ConfigSection):
    """An `[[mqtt.gateway]]` table: where a gateway's messages hold each tag's value, quality and time.

    `tags` gives each tag's own topic or, if they share a `topic`, its record's `name` or else the path to its value.
    """

    tags: dict[str, str]
    topic: Topic | None = None
    records: JsonPath | None = None
    name: JsonPath | None = None
    value: JsonPath | None = None
    quality: JsonPath | None = None
    time: JsonPath | None = None
    time_unit: TimeUnit | None = None
    good_qualities: tuple[int | str, ...] = ()
    qos: Literal[0, 1] = 0
    on_change: bool = False
    presence: Topic | None = None
    presence_path: JsonPath | None = None
    online: tuple[bool | int | str, ...] = ("online", "connected", "up", True, 1)
    trust_retained: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        """Refuse settings that would have no effect, or would let an old value pass for a new one."""
        if self.name and not self.topic:
            raise ValueError("name needs the topic that the tags share")
        if self.topic and self.value and not self.name:
            raise ValueError("value needs name. Without that, each entry of tags is the path to its own value")
        if not self.name:
            for place in self.tags.values():
                (_check_path if self.topic else _check_topic)(place)
        if len(set(self.tags.values())) < len(self.tags):
            raise ValueError("two tags have the same entry. Give each its own")
        if self.qos and (self.on_change or not self.time):
            raise ValueError("qos = 1 needs time, and no on_change, or a queued value would pass for a new one")
        if (self.presence or self.trust_retained) and not self.on_change:
            raise ValueError("presence and trust_retained need on_change = true")
        if self.model_fields_set & {"presence_path", "online"} and not self.presence:
            raise ValueError("presence_path and online need a presence topic")
        return self

    @property
    def topics(self) -> dict[str, str]:
        """The topic of each tag."""
        return dict.fromkeys(self.tags, self.topic) if self.topic else self.tags


class _Socket(ssl.SSLSocket):
    """A TLS socket that closes itself when its handshake fails."""

    def do_handshake(self, block: bool = False) -> None:
        try:
            super().do_handshake(block)
        except OSError:  # paho would leave it open
            self.close()
            raise


class MqttSection(LoginSection):
    """The settings of the MQTT connection: its broker, topics and security."""

    host: Annotated[str, AfterValidator(_check_host)]
    port: Annotated[int, Field(gt=0, lt=2**16)] | None = None
    prefix: Topic = "lablag"
    client_id: Annotated[str, StringConstraints(min_length=1, max_length=200)] | None = None
    tags: dict[str, Topic] = Field(default_factory=dict)
    gateway: list[GatewaySection] = Field(default_factory=list)
    sparkplug: SparkplugSection = SparkplugSection()
    filters: list[Annotated[str, AfterValidator(_check_filter)]] = Field(default_factory=list)
    own_topics: bool = True
    publish_rate: Annotated[int, Field(gt=0, le=10**6)] = 100
    good_qualities: tuple[int | str, ...] = ()
    tls: bool = False
    ca_certificate: RelativePath | None = None
    keepalive: Annotated[Duration, Field(ge=pd.Timedelta("5s"), le=pd.Timedelta("1h"))] = pd.Timedelta("10s")

    @model_validator(mode="after")
    def _check(self) -> Self:
        """Refuse settings that contradict one another or would expose the password."""
        if (self.ca_certificate or self.certificate) and not self.tls:
            raise ValueError("certificates need tls = true")
        if len(set(self.tags.values())) < len(self.tags):
            raise ValueError("two tags have the same topic. Give each its own")
        tags = Counter([*self.sparkplug.tags, *(tag for one in self.gateways for tag in one.tags)])
        for tag in (tag for tag, count in tags.items() if count > 1):
            raise ValueError(f"the tag {tag} is listed twice. Read it from one place")
        for one in self.filters:
            if any(topic_matches_sub(one, f"{self.prefix}/{own}") for own in ("rows", "readings", "results/any")):
                raise ValueError(f"the filter {one} covers the service's own topics. Narrow it")
        self.check_login(self.host, encrypted=self.tls)
        return self

    @property
    def gateways(self) -> list[GatewaySection]:
        """Every gateway. The tags of `[mqtt.tags]` make one with the usual names for everything."""
        return [GatewaySection(tags=self.tags), *self.gateway]

    def reading_topics(self) -> dict[str, int]:
        """Give the QoS of each topic or filter that brings readings, other than Sparkplug's.

        At QoS 0 a tag's topic is not queued in an outage: a value with no time would then pass for a new one.
        """
        topics = {one.presence: 0 for one in self.gateways if one.presence}  # first, as it vouches for the others
        for gateway in self.gateways:
            topics |= {topic: max(gateway.qos, topics.get(topic, 0)) for topic in gateway.topics.values()}
        subscriptions = {f"{self.prefix}/{own}": 1 for own in ("rows", "readings") if self.own_topics}
        for topic, qos in topics.items():
            covering = (one for one in self.filters if not qos and topic_matches_sub(one, topic))
            subscriptions.setdefault(next(covering, topic), qos)
        return subscriptions

    def result_topics(self, sensors: Collection[str]) -> dict[str, int]:
        """Give the QoS of each topic that brings lab results or, for more than a broker may allow, of one filter."""
        names = sensors if len(sensors) <= MOST_SUBSCRIPTIONS else ["+"]
        return {f"{self.prefix}/results/{name}": 1 for name in names if self.own_topics}

    def tls_context(self) -> ssl.SSLContext | None:
        """Make a TLS context that checks the broker's certificate and name, or give None without TLS."""
        if not self.tls:
            return None
        context = self.verifying_context(self.ca_certificate)
        context.sslsocket_class = _Socket
        return context
