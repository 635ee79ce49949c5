"""The settings of a connection to the PI Web API, which docs/reference/live/pi.md describes."""

from typing import Self
from urllib.parse import unquote, urlsplit

from pydantic import Field, model_validator

from lablag.historians.source import SourceSettings
from lablag.options.connections import Secret, is_loopback

MOST_VALUES = 150_000  # the most that a server gives in one call, unless its administrator has changed that
_ROOT = "piwebapi"


class PiSettings(SourceSettings):
    """Where the PI Web API is, how to sign in, and how much may be asked of it."""

    server: str | None = None
    token: Secret | None = None
    identities: tuple[str, ...] = ()
    questionable_is_good: bool = False
    requests_per_second: float = Field(10, gt=0)
    values_per_request: int = Field(20_000, ge=2, le=MOST_VALUES)
    timeout_s: float = Field(60, gt=0, allow_inf_nan=False)

    @model_validator(mode="after")
    def _check(self) -> Self:
        """Refuse an address that is incomplete, or that would expose a secret. No message may quote it."""
        parts = urlsplit(self.url)
        if "@" in self.url:
            raise ValueError('a login must not stand in the url. Give username, and password = { env = "NAME" }')
        named = self._split()[1]
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or parts.query:
            raise ValueError(f"write the url as https://host/{_ROOT} or https://host/{_ROOT}/DATASERVER")
        if named and self.server and named.casefold() != self.server.casefold():
            raise ValueError("the url and server name different data servers. Leave one out")
        if self.token and self.username:
            raise ValueError("give a token, or a username and password, but not both")
        if self.username and not self.password:
            raise ValueError("a username needs a password")
        if (self.token or self.password) and parts.scheme == "http" and not is_loopback(parts.hostname):
            raise ValueError("the secret could be read on its way. Use https")
        self.check_login(parts.hostname, encrypted=parts.scheme == "https")
        return self

    @property
    def root(self) -> str:
        """The address of the API, without a data server."""
        return self._split()[0]

    @property
    def data_server(self) -> str | None:
        """The name of the data server, if the settings give one."""
        return self.server or self._split()[1] or None

    def _split(self) -> tuple[str, str]:
        parts = urlsplit(self.url)
        steps = parts.path.strip("/").split("/")
        ends = [place for place, step in enumerate(steps, 1) if step.lower() == _ROOT]
        if not ends or len(steps) > ends[0] + 1:
            raise ValueError(f"write the url as https://host/{_ROOT} or https://host/{_ROOT}/DATASERVER")
        return f"{parts.scheme}://{parts.netloc}/{'/'.join(steps[: ends[0]])}/", unquote("".join(steps[ends[0] :]))
