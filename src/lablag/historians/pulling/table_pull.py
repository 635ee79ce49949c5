"""Bring a folder up to date with a table, by fetching the days whose digests differ."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import groupby

from lablag.historians.files import FileSource
from lablag.historians.pulling.columns import as_export, export_details
from lablag.historians.pulling.folder import PulledFolder
from lablag.historians.pulling.manifest import TagGroup, month_of
from lablag.historians.pulling.retrying import Retrier
from lablag.historians.pulling.spool import DaySpool
from lablag.historians.tables import DayDigest, Span, TableSource
from lablag.readers.sources.pulled import ColumnChoices, PulledDetails
from lablag.timeline.clock import DAY, format_time

_MOST_SPANS = 200  # in one statement
_NO_ROWS = DayDigest(0, "")


@dataclass
class TablePull:
    """One run on a table. One scan finds the changed days, and one more fetches them all, unless it is cut."""

    source: TableSource
    folder: PulledFolder
    retry: Retrier
    progress: Callable[[int, int, str], None]
    columns: ColumnChoices
    fetched: int = 0
    _most_days: int = 1 << 20  # in one scan

    def choose_tags(self, tags: Sequence[str]) -> None:
        """Add tags to the folder's. Those of a long table get files of their own, so that the others stay."""
        manifest = self.folder.manifest
        if new := [name for name in tags if name not in manifest.tags]:
            self.retry(partial(self.source.describe, new))
        if not manifest.groups:
            manifest.add_group(new)
        elif not tags:
            manifest.groups[0].tags = []
            del manifest.groups[1:]
        elif new and manifest.tags and self.source.is_long:
            manifest.add_group(new)
        elif manifest.tags:
            manifest.groups[0].tags += new

    def run(self, scope: Span) -> list[str]:
        """Update every group, and give notes."""
        for group in self.folder.manifest.groups:
            self.retry(partial(self._update, group, scope))
        return self.retry(partial(self.source.remarks, scope))

    def _update(self, group: TagGroup, scope: Span) -> None:
        """Fetch the days on which a group differs from its source."""
        self.progress(0, 1, "Looking for new and changed rows")
        found = self.source.digests(group.tags, scope)
        every_day = sorted(found.keys() | group.days.keys())
        changed = [day for day in every_day if found.get(day) != group.days.get(day)]
        if changed:
            self.folder.begin_changes()
        while changed:
            days = set(changed[: self._most_days])
            # A span also takes in the days between that have no rows.
            runs = [list(run) for wanted, run in groupby(every_day, days.__contains__) if wanted][:_MOST_SPANS]
            digests = {day: found.get(day, _NO_ROWS) for run in runs for day in run}
            self._most_days = max(1, len(digests) // 4)  # for the next try, if this one fails
            self._fetch(group, scope, [Span(run[0], run[-1] + DAY) for run in runs], digests)
            self._most_days, changed = 2 * len(digests), changed[len(digests) :]
        self._most_days = TablePull._most_days

    def _fetch(self, group: TagGroup, scope: Span, spans: list[Span], digests: dict[int, DayDigest]) -> None:
        """Fetch some days in one scan, and write each month as soon as all its rows have come."""
        waiting = {month: list(days) for month, days in groupby(digests, month_of)}
        total = len(waiting)
        bounded = [Span(max(since, scope.since), min(until, scope.until)) for since, until in spans]
        with DaySpool(self.folder.path) as spool, closing(self.source.rows(group.tags, scope, bounded)) as batches:

            def store(month: Span) -> None:
                """Write the rows of a month that have come, in place of its changed days."""
                days = waiting.pop(month, [])
                self.progress(total - len(waiting) - bool(days), total, f"Writing {format_time(month.since, None)[:7]}")
                self._store(group, month, {day: digests[day] for day in days}, spool)

            for rows in batches:
                spool.add(as_export(rows) if isinstance(self.source, FileSource) else rows, self.source.stamps(rows))
                for month, days in list(waiting.items()):
                    if all(spool.counts[day] >= digests[day].rows for day in days):
                        store(month)
            for month in sorted({*waiting, *map(month_of, spool.counts)}):  # the table changed during the run
                store(month)

    def _store(self, group: TagGroup, month: Span, digests: dict[int, DayDigest], spool: DaySpool) -> None:
        """Put a month's spooled rows in place of the days that have these digests."""
        counts = {day: spool.counts[day] for day in range(month.since, month.until, DAY)}
        details = PulledDetails(columns=self.columns)
        if isinstance(self.source, FileSource):
            details = export_details(self.source.describe(group.tags))
        replaced = [Span(day, day + DAY) for day in digests]
        self.folder.update_month(group, month, replaced, spool, self.source.stamps, details)
        for day, count in counts.items():
            if count:  # a day that has changed since its digest gets none, and is fetched again next time
                group.days[day] = digests[day] if digests.get(day, _NO_ROWS).rows == count else DayDigest(count, "")
            elif day in digests:
                group.days.pop(day, None)
        self.folder.save()
        self.fetched += sum(counts.values())
        self.retry.note_gain()
