"""Run coroutines concurrently."""

import asyncio
from collections.abc import Coroutine
from typing import Any


async def race(*works: Coroutine[Any, Any, Any], grace_s: float = 2) -> None:
    """Run coroutines together until one ends, and end as it did. The others have `grace_s` to wind up undisturbed."""
    tasks = [asyncio.create_task(work) for work in works]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()
    finally:
        # Before Python 3.12, `wait_for` can swallow a cancellation, and the OPC UA and MQTT libraries use it.
        while running := [task for task in tasks if task.cancel()]:
            await asyncio.wait(running, timeout=grace_s)
        await asyncio.gather(*tasks, return_exceptions=True)
