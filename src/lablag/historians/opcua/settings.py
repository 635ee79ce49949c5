"""The settings of a session with an OPC UA server, which docs/reference/live/opcua.md describes."""

from typing import Annotated, Literal, Self
from urllib.parse import urlparse

import pandas as pd
from pydantic import AfterValidator, Field, model_validator

from lablag.historians.source import SourceSettings
from lablag.options.connections import RelativePath
from lablag.options.values import Duration


def _check_url(url: str) -> str:
    """Refuse a server's URL that is incomplete or has a login in it."""
    if "@" in url:
        raise ValueError("a name or password must not stand in the address. Use username and password")
    if (parts := urlparse(url)).scheme != "opc.tcp" or not parts.hostname or not parts.port:
        raise ValueError("write it as opc.tcp://host:4840")
    return url


class OpcUaSettings(SourceSettings):
    """An OPC UA server, the security of a session with it, and which of its values count as good."""

    url: Annotated[str, AfterValidator(_check_url)]
    server_certificate: RelativePath | None = None
    revocation_list: RelativePath | None = None
    policy: Literal["Basic256Sha256", "Aes128Sha256RsaOaep", "Aes256Sha256RsaPss"] = "Basic256Sha256"
    mode: Literal["Sign", "SignAndEncrypt"] = "SignAndEncrypt"
    accept_uncertain: bool = False
    timeout: Annotated[Duration, Field(ge=pd.Timedelta(seconds=1))] = pd.Timedelta(seconds=10)

    @property
    def host(self) -> str:
        """The server's name or IP address."""
        return urlparse(self.url).hostname or ""

    @model_validator(mode="after")
    def _check_security(self) -> Self:
        """Refuse incomplete security and an exposed password."""
        if self.server_certificate and self.ca_certificate:
            raise ValueError("give server_certificate or ca_certificate, and not both")
        if self.revocation_list and not self.ca_certificate:
            raise ValueError("a revocation_list needs the ca_certificate that signed it")
        files = (self.certificate, self.private_key, self.server_certificate or self.ca_certificate)
        if (any(files) or self.model_fields_set & {"policy", "mode"}) and not all(files):
            raise ValueError(
                "a secure connection needs certificate, private_key, and server_certificate or ca_certificate"
            )
        # With `Sign`, the server's token policy decides whether the password is encrypted.
        self.check_login(self.host, encrypted=all(files) and self.mode == "SignAndEncrypt")
        return self
