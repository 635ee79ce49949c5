"""Call the PI Web API: sign in, keep to a pace, and turn every kind of failure into an error."""

import ssl
import time
from base64 import b64encode
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import urlencode

import httpx

from lablag._utils.errors import InputError
from lablag.historians.pi.settings import PiSettings
from lablag.historians.source import LoginRefusedError, SourceUnavailableError
from lablag.options.connections import revealed

type Json = dict[str, Any]

_LONGEST_URL = 2000  # proxies and IIS commonly refuse more than 2,048 characters
_ROOM_FOR_OPTIONS = 300
_MOST_TRIES = 5
_USUAL_PAUSE_S, _LONGEST_WAIT_S, _LONGEST_PAUSE_S = 1.0, 30.0, 3600.0
_HEADERS = {
    "Accept": "application/json",
    "Cache-Control": "no-cache",  # the API would otherwise answer from a cache that can be minutes old
    "X-Requested-With": "lablag",  # a server with its defence against forged requests on takes no write without it
}


class TooManyItemsError(InputError):
    """The server refused to give as many items as were asked for in one call."""


class RefusedRequestError(InputError):
    """The server did not find what a call names, or found the call wrong."""


class PiClient:
    """A connection to one PI Web API. It follows no redirect and no link, so a secret goes nowhere else."""

    def __init__(self, settings: PiSettings) -> None:
        self.settings = settings
        self.most_items = settings.values_per_request
        """How many items to ask for in one call. It falls when the server refuses that many."""
        self._http: httpx.Client | None = None
        self._secrets: list[str] = []
        self._next_call = 0.0

    def items(self, path: str, /, **options: Any) -> list[Json]:
        """Get the items of a collection."""
        with self.understanding():
            return list(self._call("GET", path, options)["Items"])

    def post(self, path: str, body: list[Json], **options: Any) -> Any:
        """Send values. Only a partial success has a reply, which says what became of each."""
        return self._call("POST", path, options, body)

    def batches(self, key: str, values: Iterable[str]) -> Iterator[list[str]]:
        """Split the values of a repeated parameter, so that each part fits in a URL and in one call."""
        room = _LONGEST_URL - _ROOM_FOR_OPTIONS - len(self.settings.root)
        batch: list[str] = []
        used = 0
        for value in values:
            size = len(urlencode({key: value})) + 1
            if batch and (used + size > room or 2 * len(batch) >= self.most_items):
                yield batch
                batch, used = [], 0
            batch.append(value)
            used += size
        if batch:
            yield batch

    def ask_for_less(self, refusal: TooManyItemsError) -> None:
        """Halve the size of calls after a refusal, or pass the refusal on if they can be no smaller."""
        if self.most_items <= 2:
            raise refusal
        self.most_items = max(2, self.most_items // 2)

    def quoted(self, errors: Any) -> str:
        """Put the server's own words on one short line, without any secret that they repeat."""
        if isinstance(errors, dict):
            return self.quoted(errors.get("Errors") or errors.get("Message") or "")
        words = " ".join(map(self.quoted, errors)) if isinstance(errors, list) else str(errors)
        for secret in self._secrets:
            words = words.replace(secret, "***")
        return " ".join("".join(letter if letter.isprintable() else " " for letter in words).split())[:300]

    def unavailable(self, what: str) -> SourceUnavailableError:
        """Make the error for a failure that may pass."""
        return SourceUnavailableError(f"{self.settings.root} {what.rstrip('. ')}. Try again later.")

    @contextmanager
    def understanding(self) -> Iterator[None]:
        """Report a reply that is cut short, or has another shape than the API's, as a failure of the server."""
        try:
            yield
        except InputError:
            raise
        except AttributeError, LookupError, TypeError, ValueError:
            raise self.unavailable("gave a reply that is incomplete, or is not the PI Web API's") from None

    def close(self) -> None:
        """Disconnect. The next call connects again."""
        if self._http:
            self._http.close()
        self._http = None

    def _call(self, method: str, path: str, options: Json, body: list[Json] | None = None) -> Any:
        for _ in range(_MOST_TRIES):
            self._wait_for_turn()
            reply = self._send(method, path, options, body)
            if reply.status_code != httpx.codes.TOO_MANY_REQUESTS:
                break
            self._next_call = max(self._next_call, time.monotonic() + _pause_asked_for(reply))
        if not reply.is_success:
            raise self._refusal(reply)
        if method == "POST" and reply.status_code in (httpx.codes.ACCEPTED, httpx.codes.NO_CONTENT):
            return None
        with self.understanding():
            content = reply.json()
            if isinstance(content, dict) and (failure := content.get("WebException")):
                raise self.unavailable(f"broke off its reply: {self.quoted(failure)}")
        return content

    def _wait_for_turn(self) -> None:
        wait = self._next_call - time.monotonic()
        if wait > max(_LONGEST_WAIT_S, 1 / self.settings.requests_per_second):
            raise self.unavailable(f"is busy, and asks to be left alone for {wait:.0f} s")
        time.sleep(max(wait, 0))
        self._next_call = time.monotonic() + 1 / self.settings.requests_per_second

    def _send(self, method: str, path: str, options: Json, body: list[Json] | None) -> httpx.Response:
        self._http, login = self._http or self._connect(), self._login()
        try:
            return self._http.request(method, path, params=options, json=body, headers=login)
        except httpx.RequestError as error:
            cause: BaseException | None = error
            while cause and not isinstance(cause, ssl.SSLCertVerificationError):
                cause = cause.__cause__ or cause.__context__
            if isinstance(cause, ssl.SSLCertVerificationError):
                raise InputError(
                    f"The certificate of {self.settings.root} is not trusted: {cause.verify_message.rstrip('.')}. "
                    "Check the host's name, and give your plant's authority as ca_certificate."
                ) from None
            raise self.unavailable(f"cannot be reached: {self.quoted(error) or type(error).__name__}") from None

    def _login(self) -> dict[str, str]:
        """Make the header that signs in. Its secret is read each time, since tokens are renewed."""
        settings, headers = self.settings, {}
        if token := revealed(settings.token):
            if not (token.isascii() and token.isprintable()) or " " in token:
                raise InputError("The token holds a space, or a character that no token has. Give the token alone.")
            self._secrets, headers["Authorization"] = [token], f"Bearer {token}"
        elif password := revealed(settings.password):
            login = b64encode(f"{settings.username}:{password}".encode()).decode()
            self._secrets, headers["Authorization"] = [login, password], f"Basic {login}"
        return headers

    def _connect(self) -> httpx.Client:
        settings = self.settings
        try:
            # A proxy named in the environment would see a secret that is meant for loopback.
            return httpx.Client(
                base_url=settings.root,
                headers=_HEADERS,
                verify=settings.tls_context(),
                timeout=settings.timeout_s,
                follow_redirects=False,
                trust_env=False,
            )
        except httpx.InvalidURL:
            raise InputError("The url of the PI Web API is not a valid address. Check its host.") from None

    def _refusal(self, reply: httpx.Response) -> InputError:
        status, root, words = reply.status_code, self.settings.root, ""
        with suppress(ValueError):
            words = self.quoted(reply.json())
        answer = f"answers {status}: {words.rstrip('.') or httpx.codes.get_reason_phrase(status)}"
        if "maximum allowed" in words:
            return TooManyItemsError(f"{root} {answer}. Ask its administrator to raise that limit.")
        if reply.is_server_error or status in (httpx.codes.REQUEST_TIMEOUT, httpx.codes.TOO_MANY_REQUESTS):
            return self.unavailable(answer)
        if status == httpx.codes.UNAUTHORIZED:
            offered = reply.headers.get("WWW-Authenticate", "").lower()
            if "negotiate" in offered and "basic" not in offered and "bearer" not in offered:
                return InputError(f"{root} takes only Kerberos. Ask its administrator to allow Basic or bearer too.")
            return LoginRefusedError(f"{root} refused the sign-in. Check the username and password, or the token.")
        if status == httpx.codes.FORBIDDEN:
            return InputError(f"{root} {answer}. Ask its administrator for the right to do this.")
        if 300 <= status < 400:
            return InputError(f"{root} redirects elsewhere, which is not followed. Give the API's own address as url.")
        return RefusedRequestError(f"{root} {answer}. Check the url and the names of the points.")


def _pause_asked_for(reply: httpx.Response) -> float:
    """Read Retry-After, which holds seconds or a date."""
    asked, pause = reply.headers.get("Retry-After", ""), _USUAL_PAUSE_S
    with suppress(ValueError):
        pause = float(asked) if asked.isdecimal() else parsedate_to_datetime(asked).timestamp() - time.time()
    return min(pause, _LONGEST_PAUSE_S)
