"""What the connections that call out to a server share: logging in, and trying again."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Iterable
from typing import Any, NoReturn

from lablag.errors import InputError
from lablag.journal.store import JournalError
from lablag.live.config import Place, Secret, Section
from lablag.live.service import Service
from lablag.live.web.settings import is_loopback

_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.25, 8.0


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


async def race(*works: Coroutine[Any, Any, Any]) -> None:
    """Run them together until one ends, and end as it did."""
    tasks = [asyncio.create_task(work) for work in works]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()
    finally:
        await _stop(tasks)


async def _stop(tasks: list[asyncio.Task[Any]]) -> None:
    # Before Python 3.12, `wait_for` can swallow a cancellation, and both libraries use it.
    while running := [task for task in tasks if task.cancel()]:
        await asyncio.wait(running, timeout=2)
    await asyncio.gather(*tasks, return_exceptions=True)


async def keep_connected(
    service: Service,
    name: str,
    session: Callable[[], Coroutine[Any, Any, None]],
    expected: type[Exception],
    tags: Iterable[str] = (),
) -> NoReturn:
    """Start a new session whenever one fails, and report why it did. `tags` are those that it brings."""
    pause = _FIRST_PAUSE_S
    while True:
        started = time.monotonic()
        try:
            await race(session())
        except (OSError, InputError, JournalError, expected) as error:
            fault = "the server does not answer" if isinstance(error, TimeoutError) else str(error)[:300]
            await asyncio.to_thread(service.links.report, name, fault or type(error).__name__, list(tags))
        except Exception as error:  # its text is not known to be free of secrets
            await asyncio.to_thread(service.links.report, name, f"failed with {type(error).__name__}", list(tags))
        if time.monotonic() - started > 4 * _LONGEST_PAUSE_S:
            pause = _FIRST_PAUSE_S
        await asyncio.sleep(pause)
        pause = min(2 * pause, _LONGEST_PAUSE_S)


async def report_troubles(service: Service, name: str, troubles: Iterable[str]) -> None:
    """Those that stop nothing else. The name is not shown until there has been one."""
    every = sorted(troubles)
    fault = "; ".join(every[:10]) + f"; and {len(every) - 10} more" * (len(every) > 10) or None
    if fault != service.links.faults.get(name):
        await asyncio.to_thread(service.links.report, name, fault)
