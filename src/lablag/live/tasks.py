"""Run coroutines concurrently."""

import asyncio
import sys
from collections.abc import Coroutine
from typing import Any


async def race(*works: Coroutine[Any, Any, Any], grace_s: float = 2) -> None:
    """Run coroutines together until one ends, and end as it did. The others have `grace_s` to wind up undisturbed."""
    tasks = [asyncio.create_task(work) for work in works]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()
    finally:
        # A library can swallow a cancellation, so it is repeated.
        while running := [task for task in tasks if task.cancel()]:
            await asyncio.wait(running, timeout=grace_s)
        await asyncio.gather(*tasks, return_exceptions=True)


def run_on_new_loop[T](work: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine on a loop that can watch sockets. The MQTT client needs that, and Windows' default cannot."""
    return asyncio.run(work, loop_factory=asyncio.SelectorEventLoop if sys.platform == "win32" else None)
