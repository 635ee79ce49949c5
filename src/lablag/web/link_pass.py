"""Let a browser that has shown the token follow a link, which cannot carry a header, to a page that only reads."""

import hmac
import secrets
import time

from fastapi import FastAPI, Request, Response
from starlette.requests import HTTPConnection
from starlette.types import Scope

LINKED_PAGES = frozenset({"/audit"})
_LIFE_S = 900


class LinkPasses:
    """Issues and checks cookies that open `LINKED_PAGES` for a while.

    Browsers send a cookie to every port of its host, so a pass opens nothing else and owes nothing to the token.
    """

    def __init__(self) -> None:
        self._key = secrets.token_bytes(32)
        self._cookie = f"lablag-pass-{secrets.token_hex(4)}"  # several services may share a host

    def _signed(self, expiry: str) -> str:
        """Make the pass that is good until a time."""
        return f"{expiry}.{hmac.digest(self._key, expiry.encode(), 'sha256').hex()}"

    def admit(self, scope: Scope) -> bool:
        """Tell whether a request is for a linked page, and has a pass that is still good."""
        if scope["method"] != "GET" or scope["path"] not in LINKED_PAGES:
            return False
        shown = HTTPConnection(scope).cookies.get(self._cookie, "")
        expiry = shown.partition(".")[0]
        return hmac.compare_digest(shown.encode(), self._signed(expiry).encode()) and time.time() < int(expiry)

    def add_route(self, app: FastAPI) -> None:
        """Add the route that issues a pass. Like any other, it needs the token."""

        async def issue(request: Request) -> Response:
            """Set the cookie. With no path, it holds under whatever prefix a reverse proxy gives the service."""
            reply, signed = Response(status_code=204), self._signed(str(int(time.time()) + _LIFE_S))
            secure = request.url.scheme == "https"
            reply.set_cookie(self._cookie, signed, _LIFE_S, path=None, secure=secure, httponly=True, samesite="strict")
            return reply

        app.add_route("/link-pass", issue, methods=["POST"], include_in_schema=False)
