"""Open a session with an OPC UA server, and learn how much it takes in one request."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from itertools import batched
from typing import Any, NamedTuple

from asyncua import ua
from asyncua.client.client import Client
from asyncua.crypto import security_policies
from asyncua.ua.attribute_ids import AttributeIds
from asyncua.ua.object_ids import ObjectIds
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

from lablag._utils.errors import InputError
from lablag.historians.opcua.credentials import SessionCredentials
from lablag.historians.opcua.settings import OpcUaSettings
from lablag.historians.opcua.trust import alternative_names, check_application, check_dates, vouched_for
from lablag.historians.opcua.values import content

_SESSION_MS = 60_000  # servers allow few sessions, so a lost one must not linger


class OperationLimits(NamedTuple):
    """The most that one request asks for. The defaults hold if the server states no limit, or a higher one."""

    read: int = 500
    browse: int = 100
    write: int = 100
    monitor: int = 100
    history_values: int = 5000


_STATED_BY = OperationLimits(
    ObjectIds.Server_ServerCapabilities_OperationLimits_MaxNodesPerRead,
    ObjectIds.Server_ServerCapabilities_OperationLimits_MaxNodesPerBrowse,
    ObjectIds.Server_ServerCapabilities_OperationLimits_MaxNodesPerWrite,
    ObjectIds.Server_ServerCapabilities_OperationLimits_MaxMonitoredItemsPerCall,
    ObjectIds.HistoryServerCapabilities_MaxReturnDataValues,
)


@dataclass(frozen=True)
class OpcUaSession:
    """A connected client, and its server's limits."""

    client: Client
    limits: OperationLimits

    async def read(self, nodes: Iterable[ua.NodeId], attribute: int = AttributeIds.Value) -> list[ua.DataValue]:
        """Read one attribute of each node, in as many requests as the server needs."""
        found: list[ua.DataValue] = []
        for batch in batched(nodes, self.limits.read, strict=False):
            items = [ua.ReadValueId(node, attribute) for node in batch]
            found += await self.client.uaclient.read(ua.ReadParameters(0, ua.TimestampsToReturn.Both, items))
        return found

    async def attributes(self, nodes: Sequence[ua.NodeId], *attributes: int) -> list[tuple[Any, ...]]:
        """Give a row of attributes for each node, with None for one that cannot be read."""
        return list(zip(*[map(content, await self.read(nodes, one)) for one in attributes], strict=True))


async def _limits(client: Client) -> OperationLimits:
    """Read the server's limits, one at a time, since one of them is how many may be read at once."""
    stated = await OpcUaSession(client, OperationLimits(read=1)).read(map(ua.NodeId.numeric, _STATED_BY))
    pairs = zip(OperationLimits(), map(content, stated), strict=True)
    return OperationLimits(*(min(own, limit) if isinstance(limit, int) and limit > 0 else own for own, limit in pairs))


async def _secure(client: Client, settings: OpcUaSettings, credentials: SessionCredentials, key: bytes) -> None:
    """Bind a client to one trusted certificate, so that only the holder of its key can answer."""
    policy, mode = getattr(security_policies, f"SecurityPolicy{settings.policy}"), ua.MessageSecurityMode[settings.mode]
    if credentials.pinned:
        check_dates(server := credentials.pinned[0])
    else:
        endpoints = await client.connect_and_get_server_endpoints()
        offered = [one for one in endpoints if (one.SecurityMode, one.SecurityPolicyUri) == (mode, policy.URI)]
        if not offered:
            raise InputError(f"The server does not offer {settings.policy} with {settings.mode}. Set policy and mode.")
        server = vouched_for(offered[0].ServerCertificate or b"", settings.host, credentials)

        async def check(certificate: x509.Certificate, application: ua.ApplicationDescription) -> None:
            check_application(certificate, application.ApplicationUri)

        client.certificate_validator = check  # it is given what the server says of itself over the secure channel
    own, *chain = (one.public_bytes(Encoding.DER) for one in credentials.own)
    await client.set_security(policy, own, key, None, server.public_bytes(Encoding.DER), mode, chain)


@asynccontextmanager
async def open_session(settings: OpcUaSettings) -> AsyncIterator[OpcUaSession]:
    """Connect with the settings' login and security, and disconnect afterwards."""
    credentials, timeout = await asyncio.to_thread(SessionCredentials.read, settings), settings.timeout.total_seconds()
    # The library's own reconnection stays off: it would hide a loss, during which no value may be confirmed.
    client = Client(settings.url, timeout, timeout)
    client.name = client.description = "lablag"
    # The server compares the application's URI with that in its certificate.
    uris = (uri for own in credentials.own[:1] for uri in alternative_names(own, x509.UniformResourceIdentifier))
    client.application_uri = next(uris, "urn:lablag")
    client.session_timeout = max(_SESSION_MS, int(3000 * timeout))
    if settings.username:
        client.set_user(settings.username)
    if credentials.password:
        client.set_password(credentials.password)
    try:
        if credentials.key:
            await _secure(client, settings, credentials, credentials.key)
        await client.connect()
        yield OpcUaSession(client, await _limits(client))
    finally:
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(1):
                    await client.disconnect()
        finally:
            client.disconnect_socket()
