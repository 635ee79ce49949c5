"""An OPC UA server as a source of history."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Iterator, Sequence
from contextlib import AsyncExitStack, suppress
from functools import partial
from itertools import compress
from threading import Thread, current_thread
from typing import Any

import pandas as pd
import pyarrow as pa
from asyncua import ua
from asyncua.ua.attribute_ids import AttributeIds

from lablag._utils.errors import InputError, some
from lablag.historians.opcua.addresses import locate, readable_addresses, walk_variables
from lablag.historians.opcua.faults import worded_faults
from lablag.historians.opcua.history import Stamped, last_before, raw_history
from lablag.historians.opcua.properties import descriptions, have_history, variable_facts
from lablag.historians.opcua.session import OpcUaSession, open_session
from lablag.historians.opcua.settings import OpcUaSettings
from lablag.historians.opcua.values import States, content, is_usable, plain, present_value, quality_of
from lablag.historians.source import (
    DataSource,
    PresentValue,
    SourceTag,
    SourceUnavailableError,
    is_match,
    recorded_rows,
)


class OpcUaSource(DataSource):
    """The raw history of an OPC UA server's variables, each named by its browse path or its node's id.

    Its session lives in a thread of its own, and so is kept alive between calls.
    """

    settings_type = OpcUaSettings

    def __init__(self, settings: OpcUaSettings) -> None:
        self.settings = settings
        self._running: tuple[asyncio.AbstractEventLoop, Thread] | None = None
        self._session: OpcUaSession | None = None
        self._exits = AsyncExitStack()
        self._known: dict[str, tuple[ua.NodeId, States]] = {}  # for one session: a namespace's number may change

    def search(self, words: str = "", most: int = 1000) -> list[SourceTag]:
        """List the variables with a history whose path or description matches, the nearest to the top first."""

        async def work(session: OpcUaSession) -> list[SourceTag]:
            found: dict[str, ua.NodeId] = {}
            async for variables in walk_variables(session):
                recorded = dict(compress(variables.items(), await have_history(session, list(variables.values()))))
                for name, text in zip(recorded, await descriptions(session, list(recorded.values())), strict=True):
                    if len(found) < most and is_match(words, name, name.rpartition("/")[2], text):
                        found[name] = recorded[name]
                if len(found) >= most:
                    break
            return await self._described(session, list(found), list(found.values()))

        return self._call(work)

    def describe(self, tags: Sequence[str]) -> list[SourceTag]:
        """Describe some tags, in their order. One that is given by its id is named by its browse path."""

        async def work(session: OpcUaSession) -> list[SourceTag]:
            await self._require(session, tags)
            nodes = {tag: self._known[tag][0] for tag in tags}
            names = await readable_addresses(session, nodes)
            return await self._described(session, [names[tag] for tag in tags], [nodes[tag] for tag in tags])

        return self._call(work)

    def read(self, tags: Sequence[str], since: pd.Timestamp, until: pd.Timestamp) -> Iterator[pa.Table]:
        """Yield each tag's recorded values in turn, a page at a time."""
        self._call(lambda session: self._require(session, tags))
        session, known = self._session, dict(self._known)
        assert session

        for tag in dict.fromkeys(tags):
            node, states = known[tag]
            pages = raw_history(session, node, since.value, until.value)
            try:
                while page := self._call(partial(_next_page, pages), tag):
                    yield self._table([(tag, states, page)])
            finally:
                # The garbage collector may end an abandoned read from the session's thread, which must not wait.
                if self._running and self._running[1] is not current_thread():
                    self._wait_for(_abandon(pages))

    def standing(self, tags: Sequence[str], at: pd.Timestamp) -> pa.Table:
        """Give each tag's last recorded value before a time."""

        async def work(session: OpcUaSession) -> pa.Table:
            await self._require(session, tags)
            parts = []
            for tag in dict.fromkeys(tags):
                node, states = self._known[tag]
                with worded_faults(self.settings, tag):
                    parts.append((tag, states, await last_before(session, node, at.value)))
            return self._table(parts)

        return self._call(work)

    def present(self, tags: Sequence[str]) -> dict[str, PresentValue]:
        """Read each tag's present value."""

        async def work(session: OpcUaSession) -> dict[str, PresentValue]:
            found = {tag: PresentValue(fault=fault) for tag, fault in (await self._learn(session, tags)).items()}
            known = {tag: self._known[tag] for tag in tags if tag not in found}
            for tag, data in zip(known, await session.read(node for node, _ in known.values()), strict=True):
                found[tag] = present_value(data, known[tag][1], accept_uncertain=self.settings.accept_uncertain)
            return {tag: found[tag] for tag in tags}

        return self._call(work)

    def close(self) -> None:
        """Close the session, and end its thread."""
        if self._running:
            loop, thread = self._running
            try:
                self._wait_for(self._disconnect())
            finally:
                self._running = None
                loop.call_soon_threadsafe(loop.stop)
                thread.join()

    async def _learn(self, session: OpcUaSession, tags: Sequence[str]) -> dict[str, str]:
        """Look up the nodes and states of new tags, and say why for each that is no variable of the server's."""
        if not (new := [tag for tag in tags if tag not in self._known]):
            return {}
        nodes, faults = await locate(session, new)
        for tag, kind in zip(list(nodes), await session.read(nodes.values(), AttributeIds.NodeClass), strict=True):
            if content(kind) != ua.NodeClass.Variable:
                faults[tag] = quality_of(kind) if content(kind) is None else "it is not a variable"
                del nodes[tag]
        for tag, facts in zip(nodes, await variable_facts(session, list(nodes.values())), strict=True):
            self._known[tag] = nodes[tag], facts.states
        return faults

    async def _require(self, session: OpcUaSession, tags: Sequence[str]) -> None:
        """Look up some tags, and refuse any that the server lacks."""
        if faults := await self._learn(session, tags):
            named = some([f"{tag} ({fault})" for tag, fault in faults.items()], 5, "; ")
            raise InputError(f"{self.settings.url} has no tag {named}. Search the server for its tags.")

    @staticmethod
    async def _described(session: OpcUaSession, names: list[str], nodes: list[ua.NodeId]) -> list[SourceTag]:
        """Describe some nodes, under these names."""
        every = zip(names, await variable_facts(session, nodes), await descriptions(session, nodes), strict=True)
        return [SourceTag(name, facts.unit, text, tuple(facts.states.values())) for name, facts, text in every]

    def _table(self, parts: list[tuple[str, States, list[Stamped]]]) -> pa.Table:
        """Lay out some tags' values in the columns of `RECORDED`."""
        rows = []
        for tag, states, values in parts:
            for stamp, data in values:
                value = plain(data, states)
                is_good = value is not None and is_usable(data, accept_uncertain=self.settings.accept_uncertain)
                rows.append((stamp, tag, *((None, value) if isinstance(value, str) else (value, None)), is_good))
        return recorded_rows(rows)

    def _call[T](self, work: Callable[[OpcUaSession], Awaitable[T]], tag: str = "") -> T:
        """Do some work in the session, opening one if need be. A fault that may pass ends the session."""

        async def in_session() -> T:
            try:
                with worded_faults(self.settings, tag):
                    self._session = self._session or await self._exits.enter_async_context(open_session(self.settings))
                    return await work(self._session)
            except SourceUnavailableError:
                await self._disconnect()
                raise

        return self._wait_for(in_session())

    async def _disconnect(self) -> None:
        """End the session, if there is one."""
        self._session, self._known = None, {}
        await self._exits.aclose()

    def _wait_for[T](self, work: Coroutine[Any, Any, T]) -> T:
        """Run a coroutine in the session's thread, and cancel it if the wait is interrupted."""
        if not self._running:
            runner = asyncio.Runner(loop_factory=asyncio.SelectorEventLoop)
            self._running = runner.get_loop(), Thread(target=_spin, args=(runner,), name="opcua", daemon=True)
            self._running[1].start()
        future = asyncio.run_coroutine_threadsafe(work, self._running[0])
        try:
            return future.result()
        finally:
            future.cancel()


def _spin(runner: asyncio.Runner) -> None:
    """Run a loop until it is stopped, and then wind up whatever is left in it."""
    with runner:
        runner.get_loop().run_forever()


async def _next_page(pages: AsyncGenerator[list[Stamped]], _: OpcUaSession) -> list[Stamped] | None:
    """Give the next page of a history, or None at its end."""
    return await anext(pages, None)


async def _abandon(pages: AsyncGenerator[list[Stamped]]) -> None:
    """Stop reading a history, which releases its continuation point."""
    with suppress(RuntimeError):  # an interrupted read is still being cancelled
        await pages.aclose()
