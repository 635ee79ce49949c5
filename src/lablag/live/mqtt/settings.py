"""The `[mqtt]` section of the settings, which docs/mqtt.md describes."""

import ssl
from typing import Annotated, Self

import pandas as pd
from pydantic import AfterValidator, Field, StringConstraints, model_validator

from lablag.options.connections import LoginSection, RelativePath
from lablag.options.values import Duration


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


Topic = Annotated[str, AfterValidator(_check_topic)]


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
        self.check_login(self.host, encrypted=self.tls)
        return self

    def tls_context(self) -> ssl.SSLContext | None:
        """Make a TLS context that checks the broker's certificate and name, or give None without TLS."""
        if not self.tls:
            return None
        context = self.verifying_context(self.ca_certificate)
        context.sslsocket_class = _Socket
        return context
