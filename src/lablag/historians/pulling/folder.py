"""A pulled folder: its lock, its manifest, and Parquet files that are only ever replaced whole."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pyarrow as pa
from filelock import FileLock, Timeout
from pyarrow import parquet
from pydantic import ValidationError

from lablag._utils.arrays import Times
from lablag._utils.errors import InputError, listed
from lablag._utils.files import replacing, write_bytes
from lablag.historians.pulling.manifest import PullManifest, TagGroup, month_of
from lablag.historians.pulling.spool import DaySpool
from lablag.historians.tables import Span, common_schema, in_schema, within
from lablag.readers.sources.files import is_table
from lablag.readers.sources.pulled import UNFINISHED, PulledDetails
from lablag.timeline.clock import DAY

MANIFEST, _LOCK = ".lablag-pull.json", ".lablag-pull.lock"
_OWN_FILE = re.compile(r"(\d{4}-\d\d|0-standing)\.part\d+\.parquet")
_DRAFT = re.compile(r"\.[0-9a-f]{32}\.part")
_ROW_GROUP_BYTES = 32 << 20


class PulledFolder:
    """A folder that this process alone is pulling into. The reader refuses it from its first change until `finish`."""

    def __init__(self, path: Path, manifest: PullManifest) -> None:
        self.path, self.manifest = path, manifest

    def save(self) -> None:
        """Write the manifest."""
        write_bytes(self.path / MANIFEST, self.manifest.model_dump_json().encode())

    def begin_changes(self) -> None:
        """Mark the folder as unfinished."""
        if not (self.path / UNFINISHED).exists():
            write_bytes(self.path / UNFINISHED, b"")
            self.save()

    def finish(self) -> None:
        """Mark the folder as whole."""
        self.save()
        (self.path / UNFINISHED).unlink(missing_ok=True)

    def reconcile(self) -> None:
        """Forget what a lost or damaged file held, so that it is fetched again, and remove unlisted files."""
        kept = set()
        for group in self.manifest.groups:
            for month in [at for at, rows in group.files.items() if self._count(group.file_name(at)) != rows]:
                self.begin_changes()
                del group.files[month]
                group.days = {day: digest for day, digest in group.days.items() if month_of(day).since != month}
                if group.covered:
                    group.covered = Span(group.covered.since, max(group.covered.since, min(group.covered.until, month)))
            kept |= {group.standing_name, *map(group.file_name, group.files)}
        for path in self.path.iterdir():
            if _DRAFT.fullmatch(path.name):
                path.unlink()
            elif _OWN_FILE.fullmatch(path.name) and path.name not in kept:
                self.begin_changes()
                path.unlink()

    def update_month(
        self,
        group: TagGroup,
        month: Span,
        replaced: Sequence[Span],
        fetched: DaySpool,
        stamps: Callable[[pa.Table], Times],
        details: PulledDetails,
    ) -> None:
        """Rewrite a month's file, with its `fetched` rows in place of those that it had in the `replaced` spans."""
        name, days = group.file_name(month.since), range(month.since, month.until, DAY)
        with DaySpool(self.path) as kept:
            if month.since in group.files:
                with parquet.ParquetFile(self.path / name) as earlier:
                    for rows in map(earlier.read_row_group, range(earlier.num_row_groups)):
                        times = stamps(rows)
                        stays = ~within(times, replaced)
                        kept.add(rows.filter(stays), times[stays])
            schema = common_schema(one for day in days for spool in (kept, fetched) for one in spool.schemas(day))
            pieces = (rows for day in days for spool in (kept, fetched) for rows in spool.take(day))
            count = self.write(name, (_in_order(rows, stamps(rows)) for rows in pieces), schema, details)
        group.files.pop(month.since, None)
        if count:
            group.files[month.since] = count

    def write(self, name: str, pieces: Iterable[pa.Table], schema: pa.Schema, details: PulledDetails) -> int:
        """Replace a file, or remove it if `schema` is empty, and count its rows."""
        self.begin_changes()
        if not schema.names:
            (self.path / name).unlink(missing_ok=True)
            return 0
        schema, count, size, waiting = schema.with_metadata(details.metadata()), 0, 0, []
        texts = [field.name for field in schema if pa.types.is_string(field.type)]
        with (
            replacing(self.path / name) as file,
            parquet.ParquetWriter(file, schema, use_dictionary=texts, write_statistics=False) as writer,
        ):
            for rows in pieces:
                waiting.append(in_schema(rows, schema))
                count += len(rows)
                if (size := size + rows.nbytes) > _ROW_GROUP_BYTES:
                    writer.write_table(pa.concat_tables(waiting))
                    size, waiting = 0, []
            if waiting:
                writer.write_table(pa.concat_tables(waiting))
        return count

    def _count(self, name: str) -> int | None:
        """Count a file's rows, or give None if it cannot be read."""
        try:
            return parquet.read_metadata(self.path / name).num_rows
        except OSError, pa.ArrowException:
            return None


def _in_order(rows: pa.Table, times: Times) -> pa.Table:
    """Sort a day's rows by time, since a database keeps a row that was updated out of turn.

    Sundays stay as they are: only their order tells apart the local hours that repeat when summer time ends.
    """
    is_sunday = times[0] // DAY % 7 == 3
    return rows if is_sunday or (times[1:] >= times[:-1]).all() else rows.take(times.argsort(kind="stable"))


@contextmanager
def pulling_into(path: Path, source: dict[str, str]) -> Iterator[PulledFolder]:
    """Make or open a folder for one source. Refuse it if it holds anything else, or another pull is at work there."""
    with ExitStack() as held:
        try:
            path.mkdir(parents=True, exist_ok=True)
            _check_no_other_files(path)
            held.enter_context(FileLock(path / _LOCK, timeout=0))
            text = (path / MANIFEST).read_bytes() if (path / MANIFEST).exists() else None
            manifest = PullManifest(source=source) if text is None else PullManifest.model_validate_json(text)
        except Timeout:
            raise InputError(f"{path}: another pull is writing here. Let it end, or choose another folder.") from None
        except OSError as error:
            raise InputError(f"{path}: cannot be used as a folder ({error.strerror}). Choose another place.") from error
        except ValidationError:
            raise InputError(f"{path}: its {MANIFEST} is damaged or too new. Pull into another folder.") from None
        if differing := [key for key in source | manifest.source if source.get(key) != manifest.source.get(key)]:
            raise InputError(
                f"{path}: it holds a pull from {manifest.source.get('url')}, and this one has another "
                f"{' and '.join(differing)}. Choose another folder."
            )
        yield PulledFolder(path, manifest)


def _check_no_other_files(path: Path) -> None:
    """Refuse a new folder that is not empty, and a pulled one with other tables, which would be read with it."""
    if (path / MANIFEST).exists():
        names = (file.relative_to(path) for file in path.rglob("*"))
        others = [str(name) for name in names if is_table(name) and not _OWN_FILE.fullmatch(str(name))]
    else:
        others = [file.name for file in path.iterdir() if not file.name.startswith(".")]
    if others:
        raise InputError(f"{path}: it holds other files, such as {listed(sorted(others)[:3])}. Choose an empty folder.")
