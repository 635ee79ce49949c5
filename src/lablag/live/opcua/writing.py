"""Write estimates, bounds, status and a heartbeat, each in its node's own type."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np
from asyncua import ua
from asyncua.client.client import Client
from asyncua.ua.attribute_ids import AttributeIds
from asyncua.ua.status_codes import StatusCodes
from asyncua.ua.uaerrors import UaError, UaStatusCodeError

from lablag.engine.estimates import STATUS_WORDS
from lablag.errors import InputError
from lablag.live.opcua.history import to_moment
from lablag.live.opcua.settings import Output, node_id
from lablag.live.outgoing import report_troubles
from lablag.live.results import find_target
from lablag.live.service import Service
from lablag.timeline.readings import grade_word

_Type = ua.VariantType
_LOOK_S, _BEAT_S, _RETRY_S = 0.2, 1.0, 10.0
_CODES = dict(zip(STATUS_WORDS, (StatusCodes.Good, StatusCodes.Uncertain, StatusCodes.Bad), strict=True))
_WHOLE = {_Type.SByte: "int8", _Type.Byte: "uint8"} | {
    getattr(_Type, f"{sign}Int{bits}"): f"{sign.lower()}int{bits}" for sign in ("", "U") for bits in (16, 32, 64)
}
# Many servers refuse a client's time stamp, and some its status code too. Each is tried in turn.
_STAMPED, _CODED, _BARE = range(3)


class Shown(NamedTuple):
    """One thing to write, in each of the forms that a node's type may ask for."""

    number: float | None = None
    word: str | None = None
    switch: bool | None = None
    status: str = "good"
    time: int | None = None


def _variant(shown: Shown, kind: ua.VariantType) -> ua.Variant:
    """Raises ValueError if the type cannot hold it."""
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
class _Outlet:
    output: int  # its place in the settings
    role: str
    address: str
    node: ua.NodeId | None = None
    kind: ua.VariantType = _Type.Null
    form: int = _STAMPED
    written: Shown | None = None
    trouble: str | None = None
    retry_at: float = 0.0

    def refuse(self, why: str) -> None:
        self.trouble, self.node, self.written, self.retry_at = why, None, None, time.monotonic() + _RETRY_S

    def data(self, shown: Shown) -> ua.DataValue | None:
        """None if there is no way to write it without its passing for a good value."""
        variant, status, self.trouble = ua.Variant(), shown.status, None
        if self.role == "heartbeat" and self.kind == _Type.DateTime:
            variant = ua.Variant(datetime.now(UTC), _Type.DateTime)
        elif shown.number is not None or shown.word is not None:
            if self.role == "heartbeat" and self.kind in (_Type.SByte, _Type.Byte):
                shown = shown._replace(number=(shown.number or 0) % 128)
            try:
                variant = _variant(shown, self.kind)
            except ValueError as error:
                self.trouble, status = str(error), "bad"
        if self.form == _BARE:
            return None if status == "bad" else ua.DataValue(variant, None)
        moment: Any = to_moment(shown.time) if self.form == _STAMPED and shown.time is not None else None
        return ua.DataValue(variant, ua.StatusCode(ua.UInt32(_CODES[status])), moment)


def _status(status: str, reason: str) -> dict[str, Shown]:
    """These are good in themselves, whatever they say."""
    return {"status": Shown(STATUS_WORDS.index(status), status, status != "bad"), "reason": Shown(word=reason)}


def _nothing(reason: str) -> dict[str, Shown]:
    return dict.fromkeys(("estimate", "lower", "upper"), Shown(status="bad")) | _status("bad", reason)


class Writer:
    def __init__(self, service: Service, outputs: list[Output], client: Client) -> None:
        self.service, self.outputs, self.client = service, outputs, client
        self._outlets = [_Outlet(at, *item) for at, output in enumerate(outputs) for item in output.nodes.items()]
        self._last = [_nothing("") for _ in outputs]
        self._unknown: dict[int, str] = {}

    async def run(self) -> None:
        if not self._outlets:
            await asyncio.Event().wait()
        while True:
            await self._find_nodes()
            self._last = await asyncio.to_thread(self._current)
            await self._write(self._last)
            await report_troubles(self.service, "opcua writes", self._troubles())
            await asyncio.sleep(_LOOK_S)

    async def sign_off(self) -> None:
        """Leave nothing good behind, if the server can still be reached."""
        held = [{role: one._replace(status="bad") for role, one in last.items()} for last in self._last]
        with suppress(OSError, UaError):
            async with asyncio.timeout(1):
                await self._write([one | _status("bad", "the service has disconnected") for one in held])

    def _troubles(self) -> set[str]:
        troubles = {f"{one.address}: {one.trouble}" for one in self._outlets if one.trouble}
        for one in self._outlets:
            if one.form == _BARE and one.role in ("estimate", "lower", "upper") and not self.outputs[one.output].status:
                troubles.add(f"{one.address}: the server takes no quality with it, so name a status node")
        return troubles | set(self._unknown.values())

    async def _find_nodes(self) -> None:
        missing = [one for one in self._outlets if one.node is None and time.monotonic() >= one.retry_at]
        namespaces = await self.client.get_namespace_array() if missing else []
        for outlet in missing:
            if (found := node_id(outlet.address, namespaces)) is None:
                outlet.refuse("the server has no such namespace")
                continue
            try:
                node = self.client.get_node(found)
                outlet.node, outlet.kind = found, await node.read_data_type_as_variant_type()
                if outlet.kind == _Type.Variant and (value := (await node.read_data_value(False)).Value):
                    outlet.kind = value.VariantType
            except (UaError, ValueError) as error:
                outlet.refuse(type(error).__name__)

    def _current(self) -> list[dict[str, Shown]]:
        service, every, beat = self.service, [], int(time.monotonic() / _BEAT_S) % 2**15
        with service.lock:
            current, self._unknown = {(one.sensor, one.target): one for one in service.current()}, {}
            for place, output in enumerate(self.outputs):
                try:
                    target = find_target(output.target, service.runner(output.sensor).targets)
                except InputError as error:
                    self._unknown[place], shown = f"{output.sensor}: {error}", _nothing(str(error))
                else:
                    one = current[output.sensor, target.name]
                    shown = _status(one.status, one.reason)
                    for role, number in (("estimate", one.estimate), ("lower", one.lower), ("upper", one.upper)):
                        shown[role] = Shown(number, grade_word(number, target.grades), None, one.status, one.time)
                every.append(shown | {"heartbeat": Shown(beat, None, beat % 2 == 1)})
        return every

    async def _write(self, every: list[dict[str, Shown]]) -> None:
        """Only what has changed."""
        due = []
        for outlet in self._outlets:
            shown = every[outlet.output].get(outlet.role)
            if outlet.node is None or shown is None or shown == outlet.written:
                continue
            if outlet.role == "heartbeat" and shown.status == "bad":
                continue
            if (data := outlet.data(shown)) is not None:
                due.append((outlet, shown, ua.WriteValue(outlet.node, AttributeIds.Value, Value=data)))
        for batch in (due[start : start + 100] for start in range(0, len(due), 100)):
            try:
                codes = await self.client.uaclient.write(ua.WriteParameters([value for _, _, value in batch]))
            except UaStatusCodeError as error:
                codes = [ua.StatusCode(ua.UInt32(error.code))] * len(batch)
            for (outlet, shown, _), code in zip(batch, codes, strict=True):
                if code.value == StatusCodes.BadWriteNotSupported and outlet.form < _BARE:
                    outlet.form += 1
                elif code.is_bad():
                    outlet.refuse(code.name)
                else:
                    outlet.written = shown
