"""Check every request before the application sees it, and add the security headers to every reply."""

import hmac
import time
from collections import Counter
from collections.abc import Collection

from starlette.datastructures import Headers
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from lablag.web.link_pass import LinkPasses

_POLICY = (
    "default-src 'none'; script-src 'self'; connect-src 'self'; img-src data:; "
    "style-src 'self' 'unsafe-inline'; "  # the reports' pages have their styles inside them
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_HEADERS = [
    (b"content-security-policy", _POLICY.encode()),
    (b"x-frame-options", b"DENY"),
    (b"x-content-type-options", b"nosniff"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"cross-origin-opener-policy", b"same-origin"),
    (b"cache-control", b"no-store"),
]


def refusal(status: int, why: str, headers: dict[str, str] | None = None) -> Response:
    """Make the JSON reply that refuses a request, with its cause."""
    return JSONResponse({"detail": why.encode(errors="replace").decode()}, status, headers)


def _is_from_another_site(headers: Headers) -> bool:
    """Tell whether a page of another site made a request.

    Browsers send Sec-Fetch-Site only over TLS or to loopback. Programs send neither it nor Origin.
    """
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    return "origin" in headers and headers["origin"].partition("://")[2] != headers.get("host")


class RequestGuard:
    """ASGI middleware that checks a request's rate, origin, token and content type.

    `public` are the paths that hold nothing of the plant's: a link may lead to them, and they need no token.
    """

    def __init__(
        self, app: ASGIApp, token: str | None, per_second: int, public: Collection[str], passes: LinkPasses
    ) -> None:
        self._app, self._token, self._per_second, self._public = app, token, per_second, public
        self._passes, self._second = passes, 0
        self._requests: Counter[tuple[str, bool]] = Counter()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            """Send a part of the reply, adding to its start the security headers that it has not set."""
            if message["type"] == "http.response.start":
                own = dict(message["headers"])
                message["headers"] = [*message["headers"], *(pair for pair in _HEADERS if pair[0] not in own)]
            await send(message)

        await (self._refusal(scope) or self._app)(scope, receive, send_with_headers)

    def _refusal(self, scope: Scope) -> Response | None:
        """Give the reply that refuses a request, or None if it may pass."""
        headers = Headers(scope=scope)
        foreign, known = _is_from_another_site(headers), self._has_token(headers) or self._passes.admit(scope)
        if self._is_too_many((scope.get("client") or [""])[0], known and not foreign):
            why = f"Over {self._per_second:,} requests in a second. Send more in each, or raise the limit."
            return refusal(429, why, {"Retry-After": "1"})
        if scope["method"] == "GET" and scope["path"] in self._public:
            return None
        if foreign:
            return refusal(403, "A page of another site may not use this service.")
        if not known:
            return refusal(401, "Send the token, as Authorization: Bearer TOKEN.", {"WWW-Authenticate": "Bearer"})
        media_type = headers.get("content-type", "").partition(";")[0].strip().lower()
        if scope["method"] == "POST" and media_type != "application/json":
            return refusal(415, "Send JSON, with Content-Type: application/json.")
        return None

    def _has_token(self, headers: Headers) -> bool:
        """Tell whether a request carries the right token, or none is needed."""
        if self._token is None:
            return True
        scheme, _, given = headers.get("authorization", "").partition(" ")
        return hmac.compare_digest(given.strip().encode(), self._token.encode()) and scheme.lower() == "bearer"

    def _is_too_many(self, address: str, welcome: bool) -> bool:
        """Count a request, and tell whether its address is over the limit for this second.

        Unwelcome requests are counted apart, so that they cannot use up the share of a sender at their address.
        """
        if (second := int(time.monotonic())) != self._second:
            self._second, self._requests = second, Counter()
        self._requests[address, welcome] += 1
        return self._requests[address, welcome] > self._per_second
