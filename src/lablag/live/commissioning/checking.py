"""`lablag serve --check`: connect as the service would, and say what it would find."""

import asyncio
import math
import os
from collections.abc import Iterator
from datetime import timedelta
from pkgutil import resolve_name
from typing import Any

from lablag._utils.errors import InputError
from lablag.historians.source import PresentValue
from lablag.live.clock import PlantClock
from lablag.live.commissioning.disk import DiskWatch
from lablag.live.commissioning.probing import ProbeFindings, ProbeRequest
from lablag.live.config import PlantConfig
from lablag.live.runner import Runner
from lablag.live.tasks import run_on_new_loop
from lablag.results.commissioning import CheckedOutput, CheckedTag, ServiceCheck
from lablag.timeline.clock import parse_duration

# By section of the settings. Each is imported only if it is wanted.
_PROBES = {
    "opcua": "lablag.live.opcua.probing:probe",
    "mqtt": "lablag.live.mqtt.probing:probe",
    "lims": "lablag.live.polling.probing:probe_lims",
    "poll": "lablag.live.polling.probing:probe_poll",
    "write": "lablag.live.polling.probing:probe_write",
}


def check_service(settings: str | os.PathLike[str], *, wait: str | timedelta = "10s") -> ServiceCheck:
    """Connect as a service's settings say, and list each tag's present value and each output's writability.

    Nothing changes: no value is written, the journal is not opened, and a running service is not disturbed.

    Parameters
    ----------
    settings : str or path-like
        The service's TOML file.
    wait : str or timedelta, default "10s"
        How long to wait for a value that comes only when it is next published.

    Returns
    -------
    ServiceCheck
        The dictionary that `lablag serve --check --json` prints. `ready` says whether nothing is at fault.

    Examples
    --------
    >>> import pathlib, tempfile, lablag
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "plant.toml")
    ...     _ = path.write_text('timezone = "UTC"\\nsensors.c4.file = "absent.lablag"')
    ...     lablag.check_service(path)["ready"]
    False
    """
    config, runners, faults = PlantConfig.read(settings), {}, []
    try:
        wait_s = parse_duration(wait).total_seconds()
    except ValueError as error:
        raise InputError(f"The time to wait: {error}.") from None
    for name, own in config.sensors.items():
        try:
            runners[name] = Runner.opened(name, own, config.timezone, None, None)
        except InputError as error:
            faults.append(f"The sensor {name} cannot run. {error}")
        if own.lab_folder and not own.lab_folder.is_dir():
            faults.append(f"The lab folder of {name}, {own.lab_folder}, is not there. Make it.")
    tags = {name: [*one.assembly.columns, *one.sensor.fitted.held] for name, one in runners.items()}
    targets = {name: list(one.targets) for name, one in runners.items()}
    found = run_on_new_loop(_probe_all(ProbeRequest(config, tags, targets, wait_s))) if runners else {}

    checked = [one for runner in runners.values() for one in _checked_tags(runner, found, PlantClock(config))]
    outputs = [one for name, findings in found.items() for one in _checked_outputs(name, findings)]
    faults += [f"{name}: {fault}" for name, findings in found.items() for fault in findings.faults]
    notes = [f"{name}: {note}" for name, findings in found.items() for note in findings.notes]
    notes += filter(None, [DiskWatch(config).look(runners.values(), 0).warning])
    ready, verdict = _verdict(checked, outputs, faults)
    return ServiceCheck(ready=ready, verdict=verdict, tags=checked, outputs=outputs, faults=faults, notes=notes)


async def _probe_all(request: ProbeRequest) -> dict[str, ProbeFindings]:
    """Probe every connection at once. One that cannot be made hides nothing of the others."""

    async def probe(name: str) -> ProbeFindings:
        """Probe one connection."""
        try:
            return await resolve_name(_PROBES[name])(request)
        except InputError as error:
            return ProbeFindings(faults=[str(error)])

    names = [name for name in _PROBES if getattr(request.config, name) is not None]
    return dict(zip(names, await asyncio.gather(*map(probe, names)), strict=True))


def _checked_tags(runner: Runner, found: dict[str, ProbeFindings], clock: PlantClock) -> Iterator[CheckedTag]:
    """Set each of a sensor's tags beside its training range. A good value from any connection is preferred."""
    limits = runner.engine.inputs.checks[0].limits
    for place, tag in enumerate(runner.engine.inputs.measured):
        brought = [(name, one.values[tag.name]) for name, one in found.items() if tag.name in one.values]
        connection, present = min(brought, key=lambda pair: bool(pair[1].fault), default=(None, PresentValue()))
        low, high = (0, len(tag.levels) - 1) if tag.levels else (float(limits.low[place]), float(limits.high[place]))
        number = math.nan if present.fault else runner.assembly.tags[tag.name].read(present.value)
        outcome: Any
        if connection is None:
            is_down = any(one.faults for one in found.values())
            advice = ". See the connections' faults." if is_down else ", so it must be posted."
            outcome, remark = "not connected", f"No connection brought it{advice}"
        elif math.isnan(number):
            outcome, remark = "no value", present.fault or "The sensor reads that as missing."
        elif low <= number <= high:
            outcome, remark = "in range", ""
        else:
            is_far = bool(tag.levels) or not 2 * low - high <= number <= 2 * high - low
            outcome, remark = "out of range", "Check its address and its unit." * is_far
        yield CheckedTag(
            sensor=runner.name,
            tag=tag.name,
            unit=tag.unit,
            connection=connection,
            value=None if isinstance(present.value, float) and not math.isfinite(present.value) else present.value,
            time=None if present.time is None else clock.format(present.time),
            training_range=list(tag.levels) or ([low, high] if math.isfinite(high - low) else None),
            outcome=outcome,
            remark=remark,
        )


def _checked_outputs(connection: str, findings: ProbeFindings) -> Iterator[CheckedOutput]:
    """List one connection's outputs."""
    for address in dict.fromkeys([*findings.outputs, *findings.unverified]):
        why = findings.outputs.get(address)
        writable = False if why else None if address in findings.unverified else True
        remark = why or ("" if writable else "Only writing would tell.")
        yield CheckedOutput(connection=connection, address=address, writable=writable, remark=remark)


def _verdict(tags: list[CheckedTag], outputs: list[CheckedOutput], faults: list[str]) -> tuple[bool, str]:
    """Tell whether the service is ready, and sum the check up with what is wrong first."""

    def count(outcome: str) -> int:
        """Count the tags with an outcome, each once however many sensors read it."""
        return len({one["tag"] for one in tags if one["outcome"] == outcome})

    wrong = {
        "fault(s) in the settings or connections": len(faults),
        "tag(s) without a good value": count("no value"),
        "output(s) that cannot be written": sum(one["writable"] is False for one in outputs),
    }
    doubtful = {
        "tag(s) outside their training range": count("out of range"),
        "tag(s) that no connection brought": count("not connected"),
        "output(s) that could not be verified": sum(one["writable"] is None for one in outputs),
    }
    ready = not any(wrong.values())
    found = ", ".join(f"{number:,} {words}" for words, number in (wrong | doubtful).items() if number)
    opening = "Nothing keeps the service from starting." if ready else "The service is not ready."
    return ready, f"{opening} The check found {found}." if found else f"{opening} Every tag is in its training range."
