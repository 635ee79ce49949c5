"""The `[http]` section of the settings."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from lablag.options.connections import ConfigSection, RelativePath, Secret, is_loopback


class HttpSection(ConfigSection):
    """The settings of the HTTP server: its address, token, TLS and limits."""

    host: Annotated[str, Field(min_length=1)] = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65_535)] = 8750
    token: Secret | None = None
    certificate: RelativePath | None = None
    key: RelativePath | None = None
    key_password: Secret | None = None
    max_request_bytes: Annotated[int, Field(ge=1000)] = 8_000_000
    max_requests_per_second: Annotated[int, Field(ge=1)] = 1000

    @model_validator(mode="after")
    def _is_safe(self) -> Self:
        """Refuse to listen beyond loopback without a token, and refuse a key without its certificate."""
        if not is_loopback(self.host) and self.token is None:
            raise ValueError(
                f'other machines could reach {self.host!r}, so it needs a token. Add token = {{ env = "LABLAG_TOKEN" }}'
            )
        if (self.key or self.key_password) and not self.certificate:
            raise ValueError("TLS needs a certificate as well as its key")
        return self
