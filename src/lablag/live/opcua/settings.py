"""The `[opcua]` section of the settings, which docs/opcua.md describes."""

import re
from collections import Counter
from typing import Annotated, Literal, Self
from urllib.parse import urlparse

import pandas as pd
from asyncua import ua
from asyncua.ua.uaerrors import UaError
from pydantic import AfterValidator, Field, model_validator

from lablag.options.connections import ConfigSection, LoginSection, RelativePath
from lablag.options.values import Duration

_BY_URI = re.compile(r"nsu=(.+?);([isgb]=.*)")


def node_id(address: str, namespaces: list[str]) -> ua.NodeId | None:
    """Resolve an address to a node's id, or give None if it names a namespace that the server lacks."""
    if by_uri := _BY_URI.fullmatch(address):
        if by_uri[1] not in namespaces:
            return None
        address = f"ns={namespaces.index(by_uri[1])};{by_uri[2]}"
    return ua.NodeId.from_string(address)


def _check_address(address: str) -> str:
    """Refuse a text that is not a node's id."""
    try:
        ua.NodeId.from_string(by_uri[2] if (by_uri := _BY_URI.fullmatch(address)) else address)
    except UaError:
        raise ValueError(f"{address!r} is not a node's id. Write it as ns=2;s=Name or nsu=URI;s=Name") from None
    return address


def _check_url(url: str) -> str:
    """Refuse a server's URL that is incomplete or has a login in it."""
    if "@" in url:
        raise ValueError("a name or password must not stand in the address. Use username and password")
    if (parts := urlparse(url)).scheme != "opc.tcp" or not parts.hostname or not parts.port:
        raise ValueError("write it as opc.tcp://host:4840")
    return url


Address = Annotated[str, AfterValidator(_check_address)]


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


class OpcUaSection(LoginSection):
    """The settings of the OPC UA connection: its server, tags, outputs and security."""

    url: Annotated[str, AfterValidator(_check_url)]
    tags: dict[str, Address] = Field(default_factory=dict)
    write: list[WriteSection] = Field(default_factory=list)
    server_certificate: RelativePath | None = None
    policy: Literal["Basic256Sha256", "Aes128Sha256RsaOaep", "Aes256Sha256RsaPss"] = "Basic256Sha256"
    mode: Literal["Sign", "SignAndEncrypt"] = "SignAndEncrypt"
    accept_uncertain: bool = False
    history: bool = True
    timeout: Annotated[Duration, Field(ge=pd.Timedelta(seconds=1))] = pd.Timedelta(seconds=10)

    @model_validator(mode="after")
    def _check(self) -> Self:
        """Refuse incomplete security, an exposed password, and a node that is written twice."""
        files = (self.certificate, self.private_key, self.server_certificate)
        if (any(files) or self.model_fields_set & {"policy", "mode"}) and not all(files):
            raise ValueError("a secure connection needs certificate, private_key and server_certificate")
        # With `Sign`, the server's token policy decides whether the password is encrypted.
        self.check_login(urlparse(self.url).hostname, encrypted=all(files) and self.mode == "SignAndEncrypt")
        written = Counter(address for output in self.write for address in output.nodes.values())
        for address in (address for address, count in written.items() if count > 1):
            raise ValueError(f"{address} is written twice. Give each output a node of its own")
        return self
