"""The settings for logging in to a server."""

from lablag.live.config import Place, Secret, Section
from lablag.live.web.settings import is_loopback


class Login(Section):
    username: str | None = None
    password: Secret | None = None
    allow_plain_password: bool = False
    certificate: Place | None = None
    private_key: Place | None = None
    private_key_password: Secret | None = None

    def check_login(self, host: str | None, *, encrypted: bool) -> None:
        if self.password and not self.username:
            raise ValueError("a password needs a username")
        if self.private_key and not self.certificate:
            raise ValueError("a private_key needs its certificate")
        if self.password and not (encrypted or is_loopback(host or "") or self.allow_plain_password):
            raise ValueError(
                "the password could be read on its way. Encrypt the connection, or set allow_plain_password = true"
            )
