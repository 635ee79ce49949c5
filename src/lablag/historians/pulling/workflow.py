"""Pull a source into a folder, and search its tags."""

import hashlib
import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict
from datetime import date, timedelta
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import pandas as pd

from lablag._utils.errors import InputError
from lablag.historians.opening import is_address, open_source
from lablag.historians.pulling.folder import pulling_into
from lablag.historians.pulling.recorded_pull import RecordedPull
from lablag.historians.pulling.retrying import Retrier
from lablag.historians.pulling.table_pull import TablePull
from lablag.historians.source import DataSource
from lablag.historians.tables import ALL_TIME, Span, TableSource, on_clock
from lablag.options.values import as_list, check_zone
from lablag.readers.sources.pulled import ColumnChoices
from lablag.results.pull import PullResult
from lablag.timeline.clock import format_time, parse_duration
from lablag.timeline.valid_times import EARLIEST, LATEST

type Moment = str | date | timedelta

_CALLER = Path("The source")  # stands in messages where a settings file would
_MOST_MATCHES = 20_000


def pull(
    url: str | os.PathLike[str],
    folder: str | os.PathLike[str],
    *,
    tags: Sequence[str] = (),
    since: Moment | None = None,
    until: Moment | None = None,
    recheck: str | timedelta = "1d",
    timezone: str | None = None,
    progress: Callable[[int, int, str], None] | None = None,
    settings_file: Path = _CALLER,
    **settings: Any,
) -> PullResult:
    """Copy history from a database, a PI server, an OPC UA server or files into a folder that every command reads.

    It tries again when a connection breaks. A later call with the same source and folder resumes, or fetches only what
    is new or changed. A folder only grows: it keeps the tags and the time that earlier calls asked for.

    Parameters
    ----------
    url : str or path
        An address such as `postgresql://host/plant`, `https://host/piwebapi` or `opc.tcp://host:4840`, or the path of
        exports or of a journal.
    folder : path
        An empty folder, or one that was pulled from the same source. It is made if need be.
    tags : list of str, optional
        Names, or patterns with * or ?. Without any, a table or files are pulled whole.
    since, until : str, datetime or timedelta, optional
        The first time, and the one just after the last. A duration such as "30d" counts back from now. PI and OPC UA
        need `since` at the first pull.
    recheck : str or timedelta, default "1d"
        For PI and OPC UA, how much of the folder's end is fetched again, for values that came late.
    timezone : str, optional
        The zone of times that have none, where they are compared with times that have one. It is UTC if not given.
    progress : callable, optional
        Called with the stages done, the number of stages, and the name of the one that starts.
    settings_file : pathlib.Path, optional
        The file that these settings come from. Messages name it, and paths in `settings` start from its folder.
    **settings
        The source's own keys, such as `table`, `query`, `username` and `ca_certificate`. A secret is given by its
        place, as in `password={"env": "NAME"}` or `password={"file": "path"}`.

    Returns
    -------
    PullResult
        The `folder`, the `rows_fetched` now, the `rows` in all, its `tags`, `since` and `until`, and `notes`.

    Raises
    ------
    InputError
        If the source refuses or stays unavailable, or the folder holds something else.

    Examples
    --------
    >>> import lablag, pandas as pd, sqlite3
    >>> from contextlib import closing
    >>> from tempfile import TemporaryDirectory
    >>> rows = pd.DataFrame({"time": ["2025-01-31 08:00", "2025-01-31 08:10"], "feed": [80.5, 81.0]})
    >>> with TemporaryDirectory() as place, closing(sqlite3.connect(f"{place}/plant.db")) as database:
    ...     _ = rows.to_sql("readings", database, index=False)
    ...     runs = [lablag.pull(f"sqlite:///{place}/plant.db", f"{place}/pulled", table="readings") for _ in range(2)]
    ...     print([run["rows_fetched"] for run in runs], lablag.read(f"{place}/pulled")["feed"].tolist())
    [2, 0] [80.5, 81.0]
    """
    url, path, now = os.fspath(url), Path(folder), pd.Timestamp.now("UTC").floor("ms")
    timezone = timezone and check_zone(timezone)
    first, last = _moment(since, "since", now), _moment(until, "until", now)
    if not is_address(url) and path.resolve().is_relative_to(Path(url).resolve()):
        raise InputError(f"{path}: it lies in {url}, and would be read with it. Choose a folder elsewhere.")
    report = progress or (lambda done, total, stage: None)
    retry = Retrier(lambda text: report(0, 1, text))
    with (
        open_source({"url": url, **settings}, settings_file, timezone=timezone) as source,
        pulling_into(path, _identity(url, settings)) as pulled,
    ):
        run: TablePull | RecordedPull
        if isinstance(source, TableSource):
            zoned, own_time, latest = retry(lambda: source.is_zoned), source.own_time, ALL_TIME.until
            columns = ColumnChoices(time_column=settings.get("time_column"), tag_column=settings.get("tag_column"))
            run = TablePull(source, pulled, retry, report, columns)
        elif first is None and pulled.manifest.scope is None:
            raise InputError("Say from when to pull, with --since, such as 2025-01-01 or 365d.")
        else:
            zoned, own_time, latest = True, partial(on_clock, zone=timezone, zoned=True), now.value
            run = RecordedPull(source, pulled, retry, report, _duration(recheck))
        earliest = (pulled.manifest.scope or ALL_TIME).since
        asked = Span(own_time(first) if first else earliest, min(own_time(last), latest) if last else latest)
        scope = _widened(pulled.manifest.scope, asked)
        run.choose_tags(retry(lambda: _expanded(source, as_list(tags))))
        pulled.manifest.scope = scope
        pulled.reconcile()
        notes = run.run(scope)
        pulled.finish()
    if retry.failures:
        notes = [*notes, f"The source was unavailable {retry.failures} time(s), and was tried again."]
    if not pulled.manifest.rows:
        notes = [*notes, "The source has no rows for these tags and this time."]
    start, end = (None if time in ALL_TIME else format_time(time, "UTC" if zoned else None) for time in scope)
    return PullResult(
        folder=str(path),
        rows_fetched=run.fetched,
        rows=pulled.manifest.rows,
        tags=pulled.manifest.tags,
        since=start,
        until=end,
        notes=notes,
    )


def search_tags(
    url: str | os.PathLike[str], words: str = "", *, settings_file: Path = _CALLER, **settings: Any
) -> list[dict[str, Any]]:
    """List a source's tags, or the first thousand if it has more.

    Parameters
    ----------
    url : str or path
        The source, as `pull` takes it.
    words : str, optional
        Words that a tag's name or description must all have, or a pattern with * or ? that it must match.
    settings_file : pathlib.Path, optional
        The file that these settings come from, as `pull` takes it.
    **settings
        The source's own keys, as `pull` takes them.

    Returns
    -------
    list of dict
        Each tag's `name`, `unit`, `description` and `states`.

    Examples
    --------
    >>> import lablag
    >>> from pathlib import Path
    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder:
    ...     _ = Path(folder, "export.csv").write_text("time,TI-101,FI-102\\n2025-01-31 08:00,351.5,80")
    ...     print([tag["name"] for tag in lablag.search_tags(folder, "TI*")])
    ['TI-101']
    """
    timezone = settings.pop("timezone", None)
    with open_source({"url": os.fspath(url), **settings}, settings_file, timezone=timezone) as source:
        found = Retrier(lambda text: None)(lambda: source.search(words))
    return [asdict(tag) | {"states": list(tag.states)} for tag in found]


def _moment(given: Moment | None, name: str, now: pd.Timestamp) -> pd.Timestamp | None:
    """Read a time in ISO 8601, or a duration before now."""
    if given is None:
        return None
    with suppress(ValueError):
        is_time = isinstance(given, date) or re.match(r"\s*\d{4}-\d\d", str(given))
        moment = pd.Timestamp(str(given)) if is_time else now - parse_duration(given)
        if EARLIEST < moment.tz_localize(None) < LATEST:
            return moment
    raise InputError(f"--{name}: {str(given)[:60]!r} is no time. Write 2025-01-31, 2025-01-31T08:00+01:00 or 30d.")


def _duration(recheck: str | timedelta) -> int:
    """Read `recheck`, in nanoseconds."""
    try:
        return parse_duration(recheck).value
    except ValueError as error:
        raise InputError(f"--recheck: {error}.") from None


def _widened(held: Span | None, asked: Span) -> Span:
    """Give the time that takes in both what a folder holds and what is asked for."""
    if asked.since >= asked.until:
        raise InputError("--since must lie before --until, and in the past. Correct one of them.")
    return Span(min(asked.since, held.since), max(asked.until, held.until)) if held else asked


def _expanded(source: DataSource, tags: Sequence[str]) -> list[str]:
    """Replace each pattern among some tags with the names that it matches."""
    names = []
    for tag in tags:
        found = [one.name for one in source.search(tag, _MOST_MATCHES + 1)] if re.search(r"[*?]", tag) else [tag]
        if not 0 < len(found) <= _MOST_MATCHES:
            raise InputError(f"{tag!r} matches {'too many tags' if found else 'no tag'}. Try it with --search.")
        names += found
    return list(dict.fromkeys(names))


def _identity(url: str, settings: dict[str, Any]) -> dict[str, str]:
    """Say what makes a source the same as that of an earlier pull. What might hold a secret is only hashed."""
    if is_address(url):
        parts = urlsplit(url)
        known = {"url": f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"}
        settings = settings | {"option in its address": parts.query}
    else:
        known = {"url": str(Path(url).resolve())}
    for key in ("option in its address", "table", "query", "server", "time_column", "tag_column"):
        if settings.get(key):
            known[key] = hashlib.sha256(str(settings[key]).encode()).hexdigest()[:16]
    return known
