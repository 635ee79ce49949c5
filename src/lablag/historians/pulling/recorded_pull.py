"""Bring a folder up to date with a source that has tags, and cannot say what has changed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import batched

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from lablag._utils.arrays import Times
from lablag._utils.errors import InputError, listed
from lablag.historians.pulling.columns import as_export, export_details
from lablag.historians.pulling.folder import PulledFolder
from lablag.historians.pulling.manifest import TagGroup, month_of
from lablag.historians.pulling.retrying import Retrier
from lablag.historians.pulling.spool import DaySpool
from lablag.historians.source import DataSource
from lablag.historians.tables import Span
from lablag.readers.sources.pulled import PulledDetails
from lablag.timeline.clock import DAY, MINUTE, format_time

_TAGS_IN_A_GROUP = 200  # fewer would make more files, each of which takes a while to open
_LONGEST_STRETCH = 31 * DAY


@dataclass
class RecordedPull:
    """One run on such a source. It widens the time that each group covers, a month or less at a time."""

    source: DataSource
    folder: PulledFolder
    retry: Retrier
    progress: Callable[[int, int, str], None]
    recheck: int  # how much of the end is fetched again, for values that came late
    fetched: int = 0
    _stretch: int = _LONGEST_STRETCH  # it shrinks while the connection keeps breaking

    def choose_tags(self, tags: Sequence[str]) -> None:
        """Add tags to the folder's, in new groups."""
        manifest = self.folder.manifest
        if not tags and not manifest.tags:
            raise InputError("Name the tags to pull with --tag. To list them, give --search WORDS.")
        known = set(manifest.tags)
        described = self.retry(partial(self.source.describe, list(tags or manifest.tags)))
        new = dict.fromkeys(tag.name for tag in described if tag.name not in known)
        for names in batched(new, _TAGS_IN_A_GROUP, strict=False):
            manifest.add_group(list(names))

    def run(self, scope: Span) -> list[str]:
        """Update every group, and give notes."""
        groups = self.folder.manifest.groups
        for done, group in enumerate(groups):
            details = export_details(self.retry(partial(self.source.describe, group.tags)))
            self.folder.begin_changes()
            since, until = group.covered or (scope.since, scope.since)
            group.covered = Span(since, max(since, until - self.recheck))
            while group.covered != scope:
                self.retry(partial(self._widen, group, scope, details, partial(self.progress, done, len(groups))))
            self.retry(partial(self._store_standing, group, scope.since, details))
        silent = [name for group in groups for name in group.tags if name not in group.heard]
        return [f"The source has no value of {listed(silent)} in or before this time."] if silent else []

    def _widen(self, group: TagGroup, scope: Span, details: PulledDetails, say: Callable[[str], None]) -> None:
        """Fetch the next stretch before or after what a group covers."""
        since, until = group.covered or scope
        if since > scope.since:
            month = month_of(since - 1)
            span = Span(max(scope.since, month.since, since - self._stretch), since)
        else:
            month = month_of(until)
            span = Span(until, min(scope.until, month.until, until + self._stretch))
        say(f"Fetching {len(group.tags)} tag(s) from {format_time(span.since, 'UTC')}")
        stretch, self._stretch = self._stretch, max(MINUTE, (span.until - span.since) // 4)  # if this try fails
        with DaySpool(self.folder.path) as spool:
            for rows in self.source.read(group.tags, *(pd.Timestamp(time, tz="UTC") for time in span)):
                spool.add(as_export(rows), _stamps(rows))
                group.heard.update(rows["tag"].unique().to_pylist())
            count = spool.counts.total()
            self.folder.update_month(group, month, [span], spool, _stamps, details)
        group.covered = Span(min(since, span.since), max(until, span.until))
        self.folder.save()
        self.fetched += count
        self._stretch = min(_LONGEST_STRETCH, 2 * stretch)

    def _store_standing(self, group: TagGroup, since: int, details: PulledDetails) -> None:
        """Store the values that stood at the start, stamped then, of the tags that have none of just that time."""
        start = pd.Timestamp(since, tz="UTC")
        rows = as_export(self.source.standing(group.tags, start))
        group.heard.update(rows["tag"].to_pylist())
        if (month := month_of(since).since) in group.files:
            path = self.folder.path / group.file_name(month)
            at_start = parquet.read_table(path, columns=["tag"], filters=pc.field("time") == start)
            rows = rows.filter(pc.invert(pc.is_in(rows["tag"], at_start["tag"].combine_chunks())))
        rows = rows.set_column(0, "time", pa.repeat(pa.scalar(start, rows["time"].type), len(rows)))
        schema = rows.schema if len(rows) else pa.schema([])
        group.standing_rows = self.folder.write(group.standing_name, [rows], schema, details)


def _stamps(rows: pa.Table) -> Times:
    """Give the times of recorded values."""
    return rows["time"].to_numpy().view(np.int64)
