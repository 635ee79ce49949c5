"""Send one target's estimates to PI points, each at its own time, and mark them bad when they turn stale."""

import time
from collections.abc import Sequence

from lablag._utils.errors import InputError
from lablag.engine.estimates import FORECAST_COLUMNS
from lablag.engine.status import STATUS_WORDS
from lablag.historians.pi.settings import PiSettings
from lablag.historians.pi.writing import PiWriter
from lablag.journal.entries import Estimate
from lablag.live.lab.results import find_target
from lablag.live.outgoing import VALUE_ROLES
from lablag.live.polling.settings import CheckedTable, PointOutputSection
from lablag.live.service import Service

_ESTIMATES_AT_ONCE = 500
_JUST_AFTER = 1_000_000  # nanoseconds; so no later estimate is hidden behind the mark of a stale one

type _PointValue = tuple[str, int, float | str | None, bool]


def open_points(table: CheckedTable[PointOutputSection]) -> PiWriter:
    """Make the writer of the points that the settings name, which is not yet connected."""
    points = table.own.points
    whole = [points[role] for role in ("status", "sample_advised", "heartbeat") if role in points]
    texts: dict[str, list[str]] = {points["reason"]: []} if "reason" in points else {}
    return PiWriter(table.server_settings(PiSettings), points.values(), whole=whole, texts=texts)


class PointOutput:
    """Writes the values, then the status, then the heartbeat, since each vouches for those before it."""

    tags: frozenset[str] = frozenset()

    def __init__(self, service: Service, table: CheckedTable[PointOutputSection]) -> None:
        self.service, self._name, self._settings, self._writer = service, table.name, table.own, open_points(table)
        self._points, self._beats = table.own.points, 0
        self._address = f"{table.server['url']} {next(iter(self._points.values()))}"
        self._shown: Estimate | None = None  # as the points' newest values show it

    def poll(self) -> list[str]:
        """Write the present estimate, then any that an outage left out, and then the heartbeat."""
        service, settings = self.service, self._settings
        with service.lock:
            runner = service.sensors.runner(settings.sensor)
            target = find_target(settings.target, runner.targets).name
            shown = next(one for one in service.current() if one[:2] == (runner.name, target))
            latest, troubles = runner.latest.get(target), []
            if settings.p_off_specification and target not in runner.specifications:
                troubles.append(f"{runner.name}: it has no specification, so no risk to write. Set one.")
            if self._points.keys() & FORECAST_COLUMNS and not runner.engine.forecasters:
                troubles.append(f"{runner.name}: it has no forecast to write. Fit it with --ahead.")
            sent = service.journal.sent_until(self._address)
            if sent is None:  # points that are new get no estimates of the past
                self._record_sent(sent := latest.time - 1 if latest else runner.clock)
        if latest:
            self._show(shown, latest)
            self._send_backlog(latest, sent)
        if settings.heartbeat:
            self._beats = (self._beats + 1) % 2**15
            self._writer.write([(settings.heartbeat, time.time_ns(), self._beats, True)])
        service.links.report(self._name, None)
        return troubles

    def close(self) -> None:
        """Mark the points bad, since nothing will vouch for them any longer, and disconnect."""
        try:
            if self._shown:
                self._write([_just_after(self._shown.made_bad("the service has disconnected"))])
        finally:
            self._writer.close()

    def _show(self, shown: Estimate, latest: Estimate) -> None:
        """Make the points' newest values say what holds now, before any older estimate could pass for that."""
        if shown == self._shown:
            return
        # A mark that this estimate had turned bad is replaced if it holds again, as it may after a restart.
        is_marked = shown != latest or self._shown is None or self._shown.time == shown.time
        self._shown = None
        try:
            self._write([_just_after(shown), latest] if is_marked else [latest])
        except InputError:
            self._write_status([_just_after(shown.made_bad("the estimate could not be written"))])
            raise
        self._shown = shown

    def _send_backlog(self, latest: Estimate, sent: int) -> None:
        """Write the estimates between the last that was sent and the latest, and record how far that has come."""
        while sent < latest.time:
            with self.service.lock:
                due = self.service.journal.estimates_after(latest.sensor, latest.target, sent, _ESTIMATES_AT_ONCE)
            due = [one for one in due if one.time < latest.time]
            self._write(due)
            self._record_sent(sent := due[-1].time if len(due) == _ESTIMATES_AT_ONCE else latest.time)

    def _record_sent(self, until: int) -> None:
        """Journal the time up to which the points have every estimate."""
        with self.service.lock, self.service.recorder.writing():
            self.service.journal.record_sent(self._address, until)

    def _write(self, estimates: Sequence[Estimate]) -> None:
        """Write estimates. The values of a bad one are PI's state Bad, and those of an uncertain one Questionable."""
        for is_uncertain in (True, False):
            values: list[_PointValue] = [
                (self._points[role], one.time, getattr(one, role), one.status != "bad")
                for one in estimates
                if (one.status == "uncertain") == is_uncertain
                for role in VALUE_ROLES
                if role in self._points
            ]
            if values:
                self._writer.write(values, questionable=is_uncertain)
        self._write_status(estimates)

    def _write_status(self, estimates: Sequence[Estimate]) -> None:
        """Write the status and the reason, whose own quality is good whatever they say."""
        values: list[_PointValue] = [
            (self._points[role], one.time, value, True)
            for one in estimates
            for role, value in (("status", STATUS_WORDS.index(one.status)), ("reason", one.reason))
            if role in self._points
        ]
        if values:
            self._writer.write(values)


def _just_after(one: Estimate) -> Estimate:
    """Stamp what has become of an estimate so that it follows the estimate itself."""
    return one._replace(time=one.time + _JUST_AFTER)
