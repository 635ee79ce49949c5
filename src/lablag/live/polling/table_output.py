"""Send the journal's estimates to an SQL table, from where that table ends."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from lablag.historians.sql.settings import DatabaseSettings
from lablag.historians.sql.writing import EstimateTable
from lablag.journal.entries import Estimate
from lablag.journal.store import ALWAYS
from lablag.live.polling.settings import CheckedTable, TableOutputSection
from lablag.live.service import Service
from lablag.timeline.readings import grade_word

_ROWS_AT_ONCE = 2000


def open_table(table: CheckedTable[TableOutputSection]) -> EstimateTable:
    """Make the table that the settings name, which is not yet connected."""
    return EstimateTable(table.server_settings(DatabaseSettings), table.own.table)


class TableOutput:
    """Writes each estimate once. If the newest turns bad before the next comes, its `valid_until` is cut short."""

    tags: frozenset[str] = frozenset()

    def __init__(self, service: Service, table: CheckedTable[TableOutputSection]) -> None:
        self.service, self._name, self._sensors, self._table = service, table.name, table.sensors, open_table(table)
        self._sent: dict[tuple[str, str], int] = {}  # by sensor and target: the time up to which the table has all
        self._newest: dict[tuple[str, str], tuple[int, int, bool]] = {}  # its time, its expiry, and if that was cut
        self._is_checked = False

    def poll(self) -> list[str]:
        """Send what the table lacks."""
        with self._forgetting_on_failure():
            if not self._is_checked:
                self._table.check()
                self._is_checked = True
            with self.service.lock:
                running = [self.service.runners[name] for name in self._sensors if name in self.service.runners]
            for key in ((runner.name, target) for runner in running for target in runner.targets):
                if key not in self._sent:
                    self._sent[key] = self._table.newest(*key) or -ALWAYS
            while self._send_some():
                pass
        self.service.links.report(self._name, None)
        return []

    def close(self) -> None:
        """End the newest rows' validity, since nothing will vouch for them any longer, and disconnect."""
        now = self.service.sensors.now()
        try:
            if expiries := {(*key, time): min(until, now) for key, (time, until, _) in self._newest.items()}:
                self._table.write([], expiries)
        finally:
            self._table.close()

    @contextmanager
    def _forgetting_on_failure(self) -> Iterator[None]:
        """Ask the table again where it ends after any failure, since a commit may have passed unanswered."""
        try:
            yield
        except BaseException:
            self._sent, self._newest, self._is_checked = {}, {}, False
            self._table.close()
            raise

    def _send_some(self) -> bool:
        """Send a batch of each target's oldest unsent estimates in one transaction, and tell whether more wait."""
        service, rows, sent, newest = self.service, [], {}, {}
        expiries: dict[tuple[str, str, int], int] = {}
        with service.lock:
            for shown in (one for one in service.current() if one[:2] in self._sent):
                key, runner = shown[:2], service.runners[shown.sensor]
                life, grades = service.shelf_life(runner), runner.targets[shown.target].grades
                due = service.journal.estimates_after(*key, self._sent[key], _ROWS_AT_ONCE)
                rows += [_row(one, life, grades) for one in due]
                sent[key] = due[-1].time if due else self._sent[key]
                if shown.published and sent[key] >= shown.time:
                    is_cut, known = shown != runner.latest[shown.target], self._newest.get(key)
                    if not known or (known[0], known[2]) != (shown.time, is_cut):
                        until = min(shown.time + life, service.sensors.now() if is_cut else ALWAYS)
                        newest[key] = shown.time, until, is_cut
                        expiries |= {(*key, shown.time): until} if is_cut or not due else {}
        if rows or expiries:
            self._table.write(rows, expiries)
        self._sent |= sent
        self._newest |= newest
        return len(rows) >= _ROWS_AT_ONCE


def _row(one: Estimate, life: int, grades: tuple[str, ...]) -> dict[str, Any]:
    """Lay an estimate out as a row, with its grade's word and the time at which it turns stale."""
    return one._asdict() | {"grade": grade_word(one.estimate, grades), "valid_until": one.time + life}
