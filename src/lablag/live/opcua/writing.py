"""Write estimates, forecasts, bounds, status and a heartbeat, each in its node's own type."""

import asyncio
import time
from contextlib import suppress

from asyncua import ua
from asyncua.ua.attribute_ids import AttributeIds
from asyncua.ua.status_codes import StatusCodes
from asyncua.ua.uaerrors import UaError, UaStatusCodeError

from lablag._utils.errors import InputError
from lablag.engine.estimates import FORECAST_COLUMNS
from lablag.engine.status import STATUS_WORDS
from lablag.historians.opcua.session import OpcUaSession
from lablag.live.lab.results import find_target
from lablag.live.opcua.outlets import OutputNode, OutputValue, attach_nodes, output_nodes
from lablag.live.opcua.settings import WriteSection
from lablag.live.outgoing import VALUE_ROLES, report_troubles
from lablag.live.service import Service
from lablag.timeline.readings import grade_word

_LOOK_S, _BEAT_S = 0.2, 1.0
_UNHELD = (*FORECAST_COLUMNS, "p_off_specification")  # a bad step has none of these
_NO_VALUE = OutputValue(status="bad")


def status_values(status: str, reason: str) -> dict[str, OutputValue]:
    """Give the values for the status node and the reason node, whose own quality is good whatever they say."""
    value = OutputValue(STATUS_WORDS.index(status), status, status != "bad")
    return {"status": value, "reason": OutputValue(word=reason)}


def _nothing(reason: str) -> dict[str, OutputValue]:
    """Give the values for an output that has no estimate, for this reason."""
    return dict.fromkeys(VALUE_ROLES, _NO_VALUE) | status_values("bad", reason)


class NodeWriter:
    """Writes each output's estimate, bounds, status and heartbeat to its nodes, for one session."""

    def __init__(self, service: Service, outputs: list[WriteSection], session: OpcUaSession) -> None:
        self.service, self.outputs, self.session = service, outputs, session
        self._outlets = output_nodes(outputs)
        self._last = [_nothing("") for _ in outputs]
        self._unknown: dict[int, str] = {}

    async def run(self) -> None:
        """Write whatever has changed, several times a second, until it is cancelled."""
        if not self._outlets:
            await asyncio.Event().wait()
        while True:
            await attach_nodes(self.session, self._outlets)
            self._last = await asyncio.to_thread(self._current)
            await self._write(self._last)
            await report_troubles(self.service.links, "opcua writes", self._troubles())
            await asyncio.sleep(_LOOK_S)

    async def sign_off(self) -> None:
        """Mark every output as bad before disconnecting, if the server can still be reached."""
        held = [{role: last[role]._replace(status="bad") for role in VALUE_ROLES} for last in self._last]
        with suppress(OSError, UaError):
            async with asyncio.timeout(1):
                await self._write([one | status_values("bad", "the service has disconnected") for one in held])

    def _troubles(self) -> set[str]:
        """List what is wrong with the outputs and their nodes."""
        troubles = {f"{one.address}: {one.trouble}" for one in self._outlets if one.trouble}
        for one in self._outlets:
            if not one.takes_quality and one.role in VALUE_ROLES and not self.outputs[one.output].status:
                troubles.add(f"{one.address}: the server takes no quality with it, so name a status node")
        return troubles | set(self._unknown.values())

    def _current(self) -> list[dict[str, OutputValue]]:
        """Give the values that each output should show now, by role."""
        service, every, beat = self.service, [], int(time.monotonic() / _BEAT_S) % 2**15
        with service.lock:
            current, self._unknown = {(one.sensor, one.target): one for one in service.current()}, {}
            for place, output in enumerate(self.outputs):
                try:
                    runner = service.sensors.runner(output.sensor)
                    target = find_target(output.target, runner.targets)
                except InputError as error:
                    self._unknown[place], shown = f"{output.sensor}: {error}", _nothing(str(error))
                else:
                    one = current[output.sensor, target.name]
                    shown = status_values(one.status, one.reason)
                    for role, number in (("estimate", one.estimate), ("lower", one.lower), ("upper", one.upper)):
                        shown[role] = OutputValue(number, grade_word(number, target.grades), None, one.status, one.time)
                    for role in _UNHELD:
                        number = getattr(one, role)
                        shown[role] = OutputValue(number, None, None, "bad" if number is None else one.status, one.time)
                    is_advised = bool(one.sample_advised)
                    shown["sample_advised"] = OutputValue(is_advised, None, is_advised, one.status, one.time)
                    if output.p_off_specification and target.name not in runner.specifications:
                        self._unknown[place] = (
                            f"{output.sensor}: it has no specification, so no risk to write. Set one."
                        )
                    if output.nodes.keys() & FORECAST_COLUMNS:
                        if not runner.engine.forecasters:
                            self._unknown[place] = f"{output.sensor}: it has no forecast to write. Fit it with --ahead."
                        if one.forecast is None and one.status == "good":
                            shown |= status_values("uncertain", "there is no forecast to write")
                every.append(shown | {"heartbeat": OutputValue(beat, None, beat % 2 == 1)})
        return every

    async def _write(self, every: list[dict[str, OutputValue]]) -> None:
        """Write the values, then the status, then the heartbeat, since each vouches for those before it."""
        await self._update(every, VALUE_ROLES)
        every = [shown | self._status_as_written(place, shown) for place, shown in enumerate(every)]
        await self._update(every, ("status", "reason"))
        beating = [shown if self._is_trustworthy(at, shown) else {} for at, shown in enumerate(every)]
        await self._update(beating, ("heartbeat",))

    def _unwritten(self, output: int) -> dict[str, str]:
        """Give the reason for each of an output's nodes that could not be written, by role."""
        return {one.role: one.trouble for one in self._outlets if one.output == output and one.trouble}

    def _status_as_written(self, output: int, shown: dict[str, OutputValue]) -> dict[str, OutputValue]:
        """Give a worse status for an output whose estimate or bounds could not be written, or else nothing."""
        unwritten, status = self._unwritten(output), shown["status"].word
        if "estimate" in unwritten and status != "bad":
            return status_values("bad", f"the estimate could not be written: {unwritten['estimate']}")
        if unwritten.keys() & {"lower", "upper"} and status == "good":
            return status_values("uncertain", "a bound could not be written")
        if unwritten.keys() & FORECAST_COLUMNS and status == "good":
            return status_values("uncertain", "the forecast could not be written")
        return {}

    def _is_trustworthy(self, output: int, shown: dict[str, OutputValue]) -> bool:
        """Tell whether a controller that reads this output's nodes learns both the estimate and its status."""
        if self._unwritten(output).keys() & {"estimate", "status"}:
            return False
        is_bare = any(
            one.output == output and one.role == "estimate" and not one.takes_quality for one in self._outlets
        )
        return not is_bare or bool(self.outputs[output].status) or shown["estimate"].status == "good"

    async def _update(self, every: list[dict[str, OutputValue]], roles: tuple[str, ...]) -> None:
        """Write the changed nodes of some roles. A refused value must not leave the one before it standing as good."""
        wanted = ((one, every[one.output].get(one.role)) for one in self._outlets if one.node and one.role in roles)
        due = [(outlet, shown) for outlet, shown in wanted if shown is not None and shown != outlet.tried]
        for (outlet, shown), refusal in zip(due, await self._send(due), strict=True):
            outlet.tried, outlet.trouble = shown, None
            if refusal:
                outlet.refuse(refusal)
        await self._send([(outlet, _NO_VALUE) for outlet, _ in due if outlet.trouble and outlet.role in VALUE_ROLES])

    async def _send(self, due: list[tuple[OutputNode, OutputValue]]) -> list[str | None]:
        """Write values in batches, in plainer forms if need be, and give the reason for each that was refused."""
        refusals: list[str | None] = [None] * len(due)
        waiting = list(range(len(due)))
        client, most = self.session.client.uaclient, self.session.limits.write
        while waiting:
            batch, waiting, values = waiting[:most], waiting[most:], {}
            for at in batch:
                outlet, shown = due[at]
                try:
                    if outlet.node and (data := outlet.data(shown)) is not None:
                        values[at] = ua.WriteValue(outlet.node, AttributeIds.Value, Value=data)
                except ValueError as error:
                    refusals[at] = str(error)
            try:
                codes = await client.write(ua.WriteParameters(list(values.values()))) if values else []
            except UaStatusCodeError as error:
                codes = [ua.StatusCode(ua.UInt32(error.code))] * len(values)
            for (at, value), code in zip(values.items(), codes, strict=True):
                outlet = due[at][0]
                if outlet.simplify(code):
                    waiting.append(at)
                elif not code.is_good() or code.value == StatusCodes.GoodClamped:
                    refusals[at] = code.name
                else:
                    outlet.standing = value.Value.Value or outlet.standing
        return refusals
