"""Poll one LIMS. Every poll reads a trailing window whole, since no stamp shows what was changed or committed late."""

import time
from collections.abc import Iterable

import pandas as pd

from lablag._utils.errors import InputError
from lablag.historians.source import DataSource
from lablag.historians.sql.source import SqlSource
from lablag.historians.tables import joined
from lablag.live.lab.ledger import LimsLayout, LimsLedger
from lablag.live.polling.settings import CheckedTable, LimsSection
from lablag.live.polling.tag_source import column_options, moment, recorded_values
from lablag.live.service import Service


def lims_rows(
    table: CheckedTable[LimsSection], source: DataSource, targets: Iterable[str], since: int
) -> tuple[pd.DataFrame, LimsLayout]:
    """Fetch the rows of the samples from a time until now, and say how they are to be read."""
    span, analyses = (moment(since), moment(time.time_ns())), table.own.analyses
    if isinstance(source, SqlSource):
        parts = list(source.read([], *span))
        rows = joined(parts).to_pandas() if parts else pd.DataFrame()
        return rows, LimsLayout(table.reading | column_options(source), analyses)
    parts = list(source.read(sorted({analyses.get(target, target) for target in targets}), *span))
    rows = pd.DataFrame([row for part in parts for row in recorded_values(part)], columns=["time", "tag", "value"])
    options = {"time_column": "time", "tag_column": "tag", "value_column": "value", "timezone": table.config.timezone}
    return rows.assign(time=pd.to_datetime(rows.time, utc=True)), LimsLayout(table.reading | options, analyses)


class LimsPoll:
    """Brings one LIMS's new, corrected and cancelled results to its sensors."""

    tags: frozenset[str] = frozenset()  # no sensor turns bad while it is down

    def __init__(self, service: Service, table: CheckedTable[LimsSection]) -> None:
        self.service, self._table, self._source = service, table, table.open_source()
        self._ledgers = [LimsLedger(service.lab, name, table.name, table.own.most_deleted) for name in table.sensors]

    def poll(self) -> list[str]:
        """Post what has changed, and give the troubles that do not stop that."""
        service, table, troubles = self.service, self._table, []
        # Each window is counted back from before any outage, however long.
        starts = {
            one: one.known_until() - table.own.window.value for one in self._ledgers if one.sensor in service.runners
        }
        targets = [target for one in starts for target in service.runners[one.sensor].targets]
        if starts:
            rows, layout = lims_rows(table, self._source, targets, min(starts.values()))
        for ledger, since in starts.items():
            try:
                troubles += ledger.reconcile(rows, layout, since)
            except InputError as error:  # the other sensors may still read theirs
                troubles.append(f"{ledger.sensor}: {error}")
        if len(starts) == len(self._ledgers):
            troubles += [f"no sensor has the target {name!r}" for name in table.own.analyses.keys() - set(targets)]
        service.links.report(table.name, None)
        return troubles

    def close(self) -> None:
        """Disconnect."""
        self._source.close()
