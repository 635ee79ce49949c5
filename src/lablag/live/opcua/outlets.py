"""Prepare a value for one output node: in the node's own type, and in the fullest form that its server takes."""

import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np
from asyncua import ua
from asyncua.ua.status_codes import StatusCodes
from asyncua.ua.uaerrors import UaError

from lablag.engine.status import STATUS_WORDS
from lablag.historians.opcua.addresses import locate
from lablag.historians.opcua.session import OpcUaSession
from lablag.historians.opcua.values import to_moment
from lablag.live.opcua.settings import WriteSection

_Type = ua.VariantType
_RETRY_S = 10.0
_CODES = dict(zip(STATUS_WORDS, (StatusCodes.Good, StatusCodes.Uncertain, StatusCodes.Bad), strict=True))
_WHOLE = {_Type.SByte: "int8", _Type.Byte: "uint8"} | {
    getattr(_Type, f"{sign}Int{bits}"): f"{sign.lower()}int{bits}" for sign in ("", "U") for bits in (16, 32, 64)
}
# Many servers refuse a client's time stamp, and some its status code too. Each is tried in turn.
_STAMPED, _CODED, _BARE = range(3)


class OutputValue(NamedTuple):
    """A value to write to a node, in each of the forms that the node's type may ask for."""

    number: float | None = None
    word: str | None = None
    switch: bool | None = None
    status: str = "good"
    time: int | None = None


def _variant(shown: OutputValue, kind: ua.VariantType) -> ua.Variant:
    """Convert a value to a node's data type, or raise ValueError if the type cannot hold it."""
    value: Any = None
    if kind in (_Type.Variant, _Type.Null):
        kind = _Type.String if shown.number is None else _Type.Double
    if kind in (_Type.String, _Type.LocalizedText):
        text = f"{shown.number:.9g}" if shown.word is None else shown.word
        value = text if kind == _Type.String else ua.LocalizedText(text)
    elif kind == _Type.Boolean:
        value = shown.switch
    elif kind == _Type.StatusCode and shown.word in _CODES:
        value = ua.StatusCode(ua.UInt32(_CODES[shown.word]))
    elif shown.number is not None and kind in _WHOLE:
        limits = np.iinfo(_WHOLE[kind])
        value = round(shown.number) if limits.min <= shown.number <= limits.max else None
    elif shown.number is not None and (kind == _Type.Double or (kind == _Type.Float and abs(shown.number) < 3e38)):
        value = float(shown.number)
    if value is None:
        raise ValueError(f"its type, {kind.name}, cannot hold this value")
    return ua.Variant(value, kind)


@dataclass
class OutputNode:
    """One node that the service writes, with its type, what its server accepts, and how the last write went."""

    output: int  # its place in the settings
    role: str
    address: str
    node: ua.NodeId | None = None
    kind: ua.VariantType = _Type.Null
    standing: ua.Variant = field(default_factory=ua.Variant)  # the value that the node last had
    form: int = _STAMPED
    tried: OutputValue | None = None  # the latest, whether or not the server took it
    trouble: str | None = None  # why the node does not show that
    retry_at: float = 0.0

    @property
    def takes_quality(self) -> bool:
        """Whether the server accepts a status code with the node's value."""
        return self.form != _BARE

    def attach(self, node: ua.NodeId, kind: ua.VariantType, value: ua.Variant | None) -> None:
        """Bind it to the server's node. `value` is the present one, which tells the type if several are allowed."""
        if value is not None and value.Value is not None:
            self.standing, kind = value, value.VariantType if kind == _Type.Variant else kind
        self.node, self.kind, self.tried, self.retry_at = node, kind, None, time.monotonic() + _RETRY_S

    def refuse(self, why: str) -> None:
        """Record why the node cannot be written, and when to try again."""
        self.trouble, self.retry_at = why, time.monotonic() + _RETRY_S

    def data(self, shown: OutputValue) -> ua.DataValue | None:
        """Make the data value to write, or give None if a bad value could only be written as a good one.

        Raises ValueError if the node's type cannot hold it.
        """
        if self.role == "heartbeat" and self.kind == _Type.DateTime:
            variant = ua.Variant(datetime.now(UTC), _Type.DateTime)
        elif self.role == "heartbeat" and self.kind in (_Type.SByte, _Type.Byte):
            variant = _variant(shown._replace(number=(shown.number or 0) % 128), self.kind)
        elif shown.number is not None or shown.word is not None:
            variant = _variant(shown, self.kind)
        elif self.standing.Value is not None:  # many servers refuse a Null, so only the quality changes
            variant = self.standing
        else:
            variant = _variant(OutputValue(0, "", False), self.kind)
        if self.form == _BARE:
            return None if shown.status == "bad" else ua.DataValue(variant, None)
        moment: Any = to_moment(shown.time) if self.form == _STAMPED and shown.time is not None else None
        return ua.DataValue(variant, ua.StatusCode(ua.UInt32(_CODES[shown.status])), moment)

    def simplify(self, code: ua.StatusCode) -> bool:
        """Switch to a plainer form of write if the server's answer calls for one, and tell whether it did."""
        if plainer := code.value == StatusCodes.BadWriteNotSupported and self.form < _BARE:
            self.form += 1
        return plainer


def output_nodes(outputs: list[WriteSection]) -> list[OutputNode]:
    """List the nodes that the settings name, none of them yet bound to the server's."""
    return [OutputNode(at, *item) for at, output in enumerate(outputs) for item in output.nodes.items()]


async def attach_nodes(session: OpcUaSession, outlets: list[OutputNode]) -> None:
    """Look up the id and the type of each node that is not yet known, or is due another try."""
    due = [one for one in outlets if (one.node is None or one.trouble) and time.monotonic() >= one.retry_at]
    if not due:
        return
    nodes, faults = await locate(session, [one.address for one in due])
    for outlet in due:
        found = nodes.get(outlet.address)
        if found is None:
            outlet.refuse(faults[outlet.address])
        elif twin := next((one for one in outlets if one is not outlet and one.node == found), None):
            outlet.refuse(f"it is the same node as {twin.address}")
        else:
            try:
                node = session.client.get_node(found)
                kind = await node.read_data_type_as_variant_type()
                outlet.attach(found, kind, (await node.read_data_value(False)).Value)
            except (UaError, ValueError) as error:
                outlet.refuse(type(error).__name__)
