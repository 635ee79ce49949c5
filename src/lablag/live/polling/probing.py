"""Try the LIMS, the polled sources and the outputs for `lablag serve --check`, and write nothing."""

import asyncio
import math
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any

from lablag._utils.errors import InputError, listed, suggest
from lablag.historians.source import SourceUnavailableError
from lablag.live.commissioning.probing import ProbeFindings, ProbeRequest
from lablag.live.polling.lims import lims_rows
from lablag.live.polling.point_output import open_points
from lablag.live.polling.settings import (
    CheckedTable,
    LimsSection,
    PointOutputSection,
    PollSection,
    TableOutputSection,
    lims_tables,
    poll_tables,
    write_tables,
)
from lablag.live.polling.table_output import open_table
from lablag.live.polling.tag_source import TagSource
from lablag.sensor import load
from lablag.timeline.clock import format_duration, format_time
from lablag.timeline.readings import grade_word

_NEWEST_RESULTS = 3


async def probe_lims(request: ProbeRequest) -> ProbeFindings:
    """Read each LIMS's window, and note each target's newest results."""
    return await asyncio.to_thread(_probe_each, request, lims_tables(request.config), _probe_lims)


async def probe_poll(request: ProbeRequest) -> ProbeFindings:
    """Find the present value of each tag that would be polled."""
    return await asyncio.to_thread(_probe_each, request, poll_tables(request.config), _probe_poll)


async def probe_write(request: ProbeRequest) -> ProbeFindings:
    """Find whether each table and point could be written."""
    return await asyncio.to_thread(_probe_each, request, write_tables(request.config), _probe_write)


def _probe_each[T: CheckedTable[Any]](
    request: ProbeRequest, tables: Sequence[T], probe: Callable[[ProbeRequest, T, ProbeFindings], None]
) -> ProbeFindings:
    """Probe each table of a kind. Where there are several, one that fails is a fault, and hides no other."""
    findings = ProbeFindings()
    for table in tables:
        try:
            probe(request, table, findings)
        except InputError as error:
            if len(tables) == 1:
                raise
            findings.faults.append(f"{table.name}: {error}")
    return findings


def _probe_lims(request: ProbeRequest, table: CheckedTable[LimsSection], findings: ProbeFindings) -> None:
    """Read one LIMS as the service would."""
    config, window = request.config, table.own.window.value
    sensors = {name: config.sensors[name] for name in table.sensors if name in request.targets}
    targets = [target for name in sensors for target in request.targets[name]]
    with table.open_source() as source:
        rows, layout = lims_rows(table, source, targets, time.time_ns() - window)
    for name in table.own.analyses.keys() - set(targets):
        findings.faults.append(f"{table.name}: no sensor has the target {name!r}. {suggest(name, targets)}")
    for name, own in sensors.items():
        sensor = load(own.file, trust=own.trust)
        found, faults, _ = layout.read(sensor, rows)
        findings.faults += [f"{table.name}: {fault}" for fault in faults]
        for target in request.targets[name]:
            results, grades = found.results.get(layout.analysis(target)), sensor.settings.grades.get(target, [])
            book = results.collapsed().in_sample_order() if results else None
            newest = [
                f"{grade_word(value, grades) or f'{value:g}'} sampled at {format_time(sampled, config.timezone)}"
                for sampled, value in (zip(book.sampled, book.values.tolist(), strict=True) if book else ())
                if not math.isnan(value)
            ][::-1]
            if newest:
                findings.notes.append(f"{table.name}: {name}'s newest {target}: {'; '.join(newest[:_NEWEST_RESULTS])}.")
            else:
                others = f" It has {listed(found.columns)}." if found.columns else ""
                findings.faults.append(
                    f"{table.name}: there is no result of {layout.analysis(target)!r} in the last "
                    f"{format_duration(window)}.{others} Check analyses, sensors and window."
                )


def _probe_poll(request: ProbeRequest, table: CheckedTable[PollSection], findings: ProbeFindings) -> None:
    """Find the present values in one source."""
    read = {tag for tags in request.tags.values() for tag in tags}
    with closing(TagSource(table)) as source:
        findings.values |= source.present(sorted(table.own.tags or read))
        findings.faults += [f"{table.name}: {fault}" for fault in source.faults]


def _probe_write(request: ProbeRequest, table: CheckedTable[Any], findings: ProbeFindings) -> None:
    """Look at one table's columns and rights, or at some points' types and security."""
    if isinstance(table.own, TableOutputSection):
        with closing(open_table(table)) as output:
            findings.outputs[output.address] = None
            try:
                findings.unverified += [] if output.check() else [output.address]
            except SourceUnavailableError:
                del findings.outputs[output.address]
                raise
            except InputError as error:
                findings.outputs[output.address] = str(error).removeprefix(f"{output.address}: ")
        return
    own: PointOutputSection = table.own
    targets = request.targets.get(own.sensor, [])
    if targets and (own.target not in targets if own.target else len(targets) > 1):
        findings.faults.append(f"{table.name}: name one of the targets of {own.sensor}: {listed(targets)}.")
    with closing(open_points(table)) as points:
        findings.outputs |= (faults := points.check())
    # The PI Web API does not say which identities a user has.
    findings.unverified += [point for point, fault in faults.items() if fault is None]
