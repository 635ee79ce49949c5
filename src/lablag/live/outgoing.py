"""Reconnect and report faults, for the connections that call out to a server."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Iterable
from typing import Any, NoReturn

from lablag._utils.errors import InputError, some
from lablag.engine.estimates import FORECAST_COLUMNS
from lablag.historians.source import LoginRefusedError
from lablag.journal.store import JournalError
from lablag.live.links import ConnectionMonitor
from lablag.live.tasks import race

Session = Callable[[], Coroutine[Any, Any, None]]

_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.25, 8.0
_AFTER_A_REFUSED_LOGIN_S = 600  # a domain locks an account after a few wrong passwords in a row

VALUE_ROLES = ("estimate", "lower", "upper", *FORECAST_COLUMNS, "p_off_specification", "sample_advised")


async def keep_connected(
    links: ConnectionMonitor, name: str, session: Session, expected: type[Exception], tags: Iterable[str] = ()
) -> NoReturn:
    """Start a new session whenever one fails, and report why it did. `tags` are those that it brings."""
    pause = _FIRST_PAUSE_S
    while True:
        started = time.monotonic()
        try:
            await race(session())
        except (OSError, InputError, JournalError, expected) as error:
            fault = "the server does not answer" if isinstance(error, TimeoutError) else str(error)[:300]
            await asyncio.to_thread(links.report, name, fault or type(error).__name__, list(tags))
            if isinstance(error, LoginRefusedError):
                await asyncio.sleep(_AFTER_A_REFUSED_LOGIN_S)
        except Exception as error:  # its text is not known to be free of secrets
            await asyncio.to_thread(links.report, name, f"failed with {type(error).__name__}", list(tags))
        if time.monotonic() - started > 4 * _LONGEST_PAUSE_S:
            pause = _FIRST_PAUSE_S
        await asyncio.sleep(pause)
        pause = min(2 * pause, _LONGEST_PAUSE_S)


async def report_troubles(links: ConnectionMonitor, name: str, troubles: Iterable[str]) -> None:
    """Report faults that do not stop a connection, under a name that is not shown until there has been one."""
    fault = some(sorted(troubles), 10, "; ") or None
    if fault != links.faults.get(name):
        await asyncio.to_thread(links.report, name, fault)
