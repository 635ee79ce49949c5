"""Run each table's polls in a thread of its own, since the sources block, and show how they fare."""

import asyncio
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, Protocol

from lablag._utils.errors import InputError
from lablag.live.outgoing import keep_connected, report_troubles
from lablag.live.polling.feed import ReadingFeed
from lablag.live.polling.lims import LimsPoll
from lablag.live.polling.point_output import PointOutput
from lablag.live.polling.settings import CheckedTable, PointOutputSection, lims_tables, poll_tables, write_tables
from lablag.live.polling.table_output import TableOutput
from lablag.live.polling.tag_source import TagSource
from lablag.live.service import Service
from lablag.live.tasks import race

_SIGN_OFF_S = 5
_PATIENCE_S = 120


class PolledJob(Protocol):
    """The blocking work of one table of the settings."""

    @property
    def tags(self) -> Collection[str]:
        """The sensors' inputs that it brings."""

    def poll(self) -> list[str]:
        """Do one round, report the connection's health, and give the troubles that do not stop it."""

    def close(self) -> None:
        """Sign off and disconnect."""


class _TagsNow:
    """A job's tags as they are whenever they are asked for."""

    def __init__(self, job: PolledJob) -> None:
        self._job = job

    def __iter__(self) -> Iterator[str]:
        return iter(self._job.tags)


class PollingConnection:
    """Repeats the jobs of one kind of table. One that fails is tried again, and holds up no other."""

    def __init__(self, service: Service, jobs: Sequence[tuple[CheckedTable[Any], PolledJob]]) -> None:
        self.service, self._jobs = service, jobs

    async def run(self) -> None:
        """Keep polling until it is cancelled."""
        polls = (self._repeat(table.name, table.own.every.total_seconds(), job) for table, job in self._jobs)
        await race(asyncio.Event().wait(), *polls, grace_s=_SIGN_OFF_S + 1)

    async def _repeat(self, name: str, every_s: float, job: PolledJob) -> None:
        """Poll with pauses between, and sign off at the end."""
        loop, thread, links = asyncio.get_running_loop(), ThreadPoolExecutor(1, name), self.service.links

        async def session() -> None:
            """Poll until a poll fails. One that hangs cannot be stopped, but must not look healthy."""
            while True:
                polling = loop.run_in_executor(thread, job.poll)
                try:
                    if not (await asyncio.wait([polling], timeout=_PATIENCE_S))[0]:
                        fault = f"a poll has not ended after {_PATIENCE_S} s"
                        await asyncio.to_thread(links.report, name, fault, job.tags)
                    await report_troubles(links, f"{name} data", await polling)
                finally:
                    polling.cancel()
                await asyncio.sleep(every_s)

        try:
            await keep_connected(links, name, session, InputError, _TagsNow(job))
        finally:
            with suppress(InputError, OSError):
                await asyncio.wait_for(loop.run_in_executor(thread, job.close), _SIGN_OFF_S)
            thread.shutdown(wait=False)


class LimsConnection(PollingConnection):
    """The service's polls for lab results."""

    def __init__(self, service: Service) -> None:
        super().__init__(service, [(table, LimsPoll(service, table)) for table in lims_tables(service.config)])


class PollConnection(PollingConnection):
    """The service's polls for readings."""

    def __init__(self, service: Service) -> None:
        tables = poll_tables(service.config)
        super().__init__(service, [(one, ReadingFeed(service, one.name, one.own, TagSource(one))) for one in tables])
        service.links.awaits_feeds = False


class WriteConnection(PollingConnection):
    """The service's outputs to tables and PI points. In shadow mode their settings are checked, and no more."""

    def __init__(self, service: Service) -> None:
        jobs = [
            (one, PointOutput(service, one) if isinstance(one.own, PointOutputSection) else TableOutput(service, one))
            for one in write_tables(service.config)
        ]
        super().__init__(service, [] if service.config.shadow else jobs)
