"""Try the `[opcua]` settings against the server, by reading alone."""

import asyncio
from collections import defaultdict

from asyncua import ua
from asyncua.ua.attribute_ids import AttributeIds

from lablag._utils.errors import some, suggest
from lablag.historians.opcua.addresses import locate
from lablag.historians.opcua.faults import worded_faults
from lablag.historians.opcua.properties import have_history, variable_facts
from lablag.historians.opcua.session import OpcUaSession, open_session
from lablag.historians.opcua.values import present_value
from lablag.historians.source import PresentValue
from lablag.live.commissioning.probing import ProbeFindings, ProbeRequest
from lablag.live.config import PlantConfig
from lablag.live.opcua.outlets import OutputNode, OutputValue, attach_nodes, output_nodes
from lablag.live.opcua.settings import OpcUaSection
from lablag.live.opcua.states import states_to_name
from lablag.live.opcua.writing import status_values
from lablag.sensor import load

_NUMBER, _SWITCH = OutputValue(1.0), OutputValue(1, None, True)
_SAMPLES = status_values("good", "") | {"heartbeat": _SWITCH, "sample_advised": _SWITCH}
_WRITE = ua.AccessLevel.CurrentWrite.mask


async def probe(request: ProbeRequest) -> ProbeFindings:
    """Read each tag's present value, and each output's rights and type. It writes nothing."""
    settings, findings = OpcUaSection.of(request.config), ProbeFindings()
    for output in settings.write:
        targets = request.targets.get(output.sensor, [])
        if output.target and targets and output.target not in targets:
            known = suggest(output.target, targets)
            findings.faults.append(f"opcua.write: {output.sensor} has no target {output.target!r}. {known}")
        elif not output.target and len(targets) > 1:
            findings.faults.append(f"opcua.write: {output.sensor} has several targets. Name one as target.")
    with worded_faults(settings):
        async with open_session(settings) as session:
            await _read_tags(session, settings, request, findings)
            await _check_outputs(session, output_nodes(settings.write), findings)
    if not settings.certificate:
        findings.notes.append("The connection is neither signed nor encrypted.")
    return findings


def _levels(config: PlantConfig, sensors: list[str]) -> dict[str, set[str]]:
    """Give the categories that some sensors know of each of their tags."""
    levels: dict[str, set[str]] = defaultdict(set)
    for own in (config.sensors[name] for name in sensors):
        for tag in load(own.file, trust=own.trust).fitted.engine.tags:
            levels[tag.name] |= set(tag.levels)
    return levels


async def _read_tags(session: OpcUaSession, settings: OpcUaSection, request: ProbeRequest, into: ProbeFindings) -> None:
    """Read each mapped tag as the service would, and note those that could not be refilled after an outage."""
    located, faults = await locate(session, settings.tags.values())
    into.values |= {tag: PresentValue(fault=faults.get(address)) for tag, address in settings.tags.items()}
    tags = [tag for tag, address in settings.tags.items() if address in located]
    nodes = [located[settings.tags[tag]] for tag in tags]
    states = {tag: facts.states for tag, facts in zip(tags, await variable_facts(session, nodes), strict=True)}
    discrete = [sensor for sensor, own in request.tags.items() if any(map(states.get, own))]
    levels = await asyncio.to_thread(_levels, request.config, discrete)
    for tag, data in zip(tags, await session.read(nodes), strict=True):
        named = states_to_name(states[tag], levels[tag])
        into.values[tag] = present_value(data, named, accept_uncertain=settings.accept_uncertain)
    recorded = zip(tags, await have_history(session, nodes), strict=True)
    if settings.history and (lacking := [tag for tag, has in recorded if not (has or into.values[tag].fault)]):
        into.notes.append(f"The server keeps no history of {some(lacking, 5)}, so an outage stays a gap.")


async def _check_outputs(session: OpcUaSession, outlets: list[OutputNode], into: ProbeFindings) -> None:
    """Judge each output by its node's access levels and type."""
    await attach_nodes(session, outlets)
    into.outputs |= {one.address: one.trouble for one in outlets}
    found = [(one, one.node) for one in outlets if one.node]
    attributes = AttributeIds.AccessLevel, AttributeIds.UserAccessLevel, AttributeIds.ValueRank
    rows = await session.attributes([node for _, node in found], *attributes)
    for (outlet, _), (access, own_access, dimensions) in zip(found, rows, strict=True):
        into.outputs[outlet.address] = obstacle = _obstacle(outlet, access, own_access, dimensions)
        if not obstacle and None in (access, own_access):
            into.unverified.append(outlet.address)


def _obstacle(outlet: OutputNode, access: int | None, own_access: int | None, dimensions: int | None) -> str | None:
    """Say why a node cannot take its output, if its attributes show a reason."""
    if access is not None and not access & _WRITE:
        return "the node is read-only"
    if own_access is not None and not own_access & _WRITE:
        return "this user may not write it"
    if (dimensions or 0) > 0:
        return "the node holds an array"
    try:
        outlet.data(_SAMPLES.get(outlet.role, _NUMBER))
    except ValueError as error:
        return str(error)
    return None
