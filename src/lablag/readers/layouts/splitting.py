"""Split a table into segments, whether it is wide, long, or has a time column for each tag."""

import re
from dataclasses import dataclass, field, replace

import numpy as np

from lablag._utils.arrays import Ints
from lablag._utils.errors import InputError, listed, name_choices
from lablag.readers.layouts.naming import column_tag, rename_repeated, targets_among
from lablag.readers.layouts.quality_columns import blank_bad, quality_columns
from lablag.readers.layouts.revision_columns import read_revisions
from lablag.readers.layouts.roles import ColumnRoles, find_roles, named_column
from lablag.readers.layouts.rows import check_remarks, data_rows, read_time_column
from lablag.readers.layouts.sample_points import (
    find_point_column,
    named_point_column,
    points_of_rows,
    rows_at_one_point,
    rows_by_point,
)
from lablag.readers.layouts.tables import LIMIT_SIGNS, TableBody
from lablag.readers.layouts.time_columns import TimeColumn, sample_and_report, side_by_side_tables
from lablag.readers.layouts.units import rows_of_unit
from lablag.readers.limits import check_size
from lablag.readers.series.segments import Segment, by_tag
from lablag.readers.text import vocabulary as vocab
from lablag.readers.text.vocabulary import JOINER, is_time_name, name_key
from lablag.readers.timestamps.dates import ParsedStamps
from lablag.timeline.readings import Tag


@dataclass
class TableSection:
    """The segments under one time column, whose stamps wait until the order of dates is settled."""

    sampled: ParsedStamps | None  # None in a table without times
    reported: ParsedStamps | None
    segments: list[tuple[Segment, Ints | slice]]  # each with its rows among the section's
    other_names: list[str] = field(default_factory=list)  # in a lab table, all that is not a target


def split_table(table: TableBody) -> list[TableSection]:
    """Split a table into a section for each of its time columns."""
    export = table.export
    names = [heading.name for heading in export.header.headings]
    columns = [column for column in table.slots if names[column] or table.cells(column).filled.any()]
    sampled, reported = sample_and_report(export.time_columns, names, table.context.options)
    groups = side_by_side_tables(export.time_columns, names, columns, table.context.options)
    if groups:
        times = [timing.name for timing, _, _ in groups[:3] if timing]
        export.account |= {"layout": "a time column for each tag", "times": times}
        sections = [_section(table, *group, alone=False) for group in groups]
    else:
        export.account |= {"layout": "wide", "times": [names[at] for at in sampled.columns] if sampled else []}
        unused = [
            timing.name for timing in export.time_columns if timing not in (sampled, reported) and not timing.empty
        ]
        if unused and sampled and not export.is_lab:
            _check_one_clock(table, sampled, reported, columns)
        if unused and not export.is_lab:
            export.note(f"{listed(unused)} not read. If the rows' times are there, give --time-column.")
        sections = [_section(table, sampled, reported, columns, alone=True)]
    segments = [segment for section in sections for segment, _ in section.segments]
    if export.account["layout"] != "long":
        rename_repeated(table, segments)
    elif groups and len(titles := {export.header.headings[own[-1]].group for _, _, own in groups}) > 1:
        for name in (name for name, pieces in by_tag(segments).items() if len(pieces) > 1):
            raise InputError(
                f"{export.source}: the tables {listed(sorted(titles))} each have {name!r}. Put each on a sheet of "
                "its own, or all in one table with a column 'Sample point'."
            )
    return sections


def _check_one_clock(table: TableBody, sampled: TimeColumn, reported: TimeColumn | None, columns: list[int]) -> None:
    """Refuse a table in which a second time column, with values of its own, may begin another table."""
    if table.context.options.time_column:
        return
    for other in table.export.time_columns:
        first, second = sorted((other.column, sampled.column))
        parts_values = any(first < at < second for at in columns) and any(at > second for at in columns)
        is_rival = other.column < sampled.column or other.name in map(table.name, sampled.columns)
        if parts_values and is_rival and is_time_name(other.name) and other != reported and not other.empty:
            # A name that both columns have could not say which is meant.
            names = [table.name(first), table.name(second)] if table.name(first) != table.name(second) else []
            raise InputError(
                f"{table.export.source}: columns {first + 1} and {second + 1} both begin times, each before values. "
                "Give each table a whole date and time under the same heading, or choose one with --time-column.",
                question=f"In {table.export.source}, both {names[0]!r} and {names[1]!r} hold times. Which gives "
                "the time of every value in a row?"
                if names
                else None,
                answers=name_choices("time_column", names),
            )


def _section(
    table: TableBody, timing: TimeColumn | None, report: TimeColumn | None, columns: list[int], *, alone: bool
) -> TableSection:
    """Make the section of one time column: find its rows, parse its stamps, and split its columns into segments."""
    export = table.export
    naming = _batch_column(table, columns)
    rows, columns = rows_of_unit(table, data_rows(table, timing, columns, alone=alone, naming=naming), columns)
    if export.is_lab and timing:  # rows may be laid out ahead for samples to come
        rows = rows[np.any([table.cells(column).filled[rows] for column in columns], axis=0)] if columns else rows[:0]
    is_timed = naming is None or not timing or bool(np.asarray(table.stamps[timing.columns[-1]].is_valid())[rows].all())
    sampled = read_time_column(table, timing, rows, blanks=not is_timed) if timing else None
    columns = [column for column in columns if column != naming]
    if sampled:
        check_remarks(table, rows, sampled)
    signs = [column for column in columns if _holds_signs(table, column, rows)]
    columns = [column for column in columns if column not in signs]
    others = [column for column in columns if table.name(column) != table.context.options.batch_column]
    roles = find_roles(table, others, rows, sampled) if sampled else None
    for column in signs:
        _put_signs(table, column, columns, roles)
    reported = read_time_column(table, report, rows, blanks=True) if report and report != timing else None
    section = TableSection(sampled, reported, [])
    if roles:
        export.account |= {"layout": "long", "columns": roles.in_words(table)}
        _split_long(table, section, roles, others, rows)
        for column in set(columns) - set(others):  # each row names its batch
            section.segments.append((table.segment([Tag(table.name(column))], [column], rows), slice(None)))
    else:
        _split_wide(table, section, timing, columns, rows)
    for segment, positions in section.segments:
        segment.only_reported = timing is not None and timing == report
        segment.batches = None if naming is None else table.cells(naming, rows[positions]).texts()
    if export.is_lab or report:
        _describe_repeats(table, section, roles, columns, rows)
    export.account["rows"] = max(export.account.get("rows", 0), len(rows))
    return section


def _batch_column(table: TableBody, columns: list[int]) -> int | None:
    """Find the column in which a lab table names each result's batch, if the sensor knows batches by name."""
    if not (table.export.is_lab and (name := table.context.options.batch_column)):
        return None
    return named_column(table, columns, [name_key(name), *(one for one in vocab.BATCH if "batch" in one)], name)


def _holds_signs(table: TableBody, column: int, rows: Ints) -> bool:
    """Tell whether a column holds only the signs of detection limits, such as the < of "<0.5"."""
    if not LIMIT_SIGNS.intersection(table.cells(column).words.texts):
        return False
    return bool(table.cells(column, rows).where({"", "=", *LIMIT_SIGNS}.__contains__).all())


def _put_signs(table: TableBody, signs: int, columns: list[int], roles: ColumnRoles | None) -> None:
    """Join a column of limit signs to its values: in a wide table, the column whose name it repeats, or the next."""
    named = [one for one in columns if table.name(one) and table.name(one) in table.name(signs)]
    named.sort(key=lambda one: -len(table.name(one)))
    for owner in (roles.values if roles else named or [one for one in columns if one > signs] or columns[-1:])[:1]:
        table.put_signs(owner, signs)


def _split_wide(
    table: TableBody, section: TableSection, timing: TimeColumn | None, columns: list[int], rows: Ints
) -> None:
    """Add a wide table's segments to a section, one for each sample point, without its readings of bad quality."""
    export = table.export
    judged = quality_columns(table, columns, rows)
    columns = [column for column in columns if column not in judged and not _counts_rows(table, column, rows)]
    if export.is_lab:
        section.other_names = [table.name(column) for column in columns]
    columns = [column for column in columns if not _names_samples(table, column)]
    for quality, owners in judged.items():
        blank_bad(table, quality, [column for column in owners if column in columns], rows)
    tags = {at: column_tag(table, at, timing, lone=len(columns) == 1) for at in columns}
    has_batches = table.context.options.batch_column in [table.name(at) for at in columns]  # and no sample points
    point, parts = rows_by_point(table, None if has_batches else section.sampled, tags, rows)
    if point is not None and not export.is_lab:
        columns = [at for at in columns if at != point and named_point_column(table, [at], rows, None) is None]
    for place, positions in parts.items():
        own = [replace(tags[at], name=JOINER.join(filter(None, (place, tags[at].name)))) for at in columns]
        section.segments.append((table.segment(own, columns, rows[positions]), positions))


def _names_samples(table: TableBody, column: int) -> bool:
    """Tell whether a column only identifies samples, as "Sample ID" does, and so is no tag."""
    is_named_so, found = vocab.SAMPLE_ID.fullmatch(name_key(table.name(column))), table.cells(column).words
    is_wanted = table.context.fitted or table.name(column) == table.context.options.batch_column
    return bool(not is_wanted and is_named_so and 2 * len(found.texts) > len(found) > 0)


def _counts_rows(table: TableBody, column: int, rows: Ints) -> bool:
    """Tell whether a column without a name only numbers the rows."""
    if table.name(column) not in ("", "#", "Unnamed: 0") or len(rows) < 3 or not table.export.header.lines:
        return False
    return bool((np.diff(table.cells(column).numbers[rows]) == 1).all())


def _describe_repeats(
    table: TableBody, section: TableSection, roles: ColumnRoles | None, columns: list[int], rows: Ints
) -> None:
    """Give each segment what the table says of its rows' replicates and revisions."""
    # An analysis may be called "Corrected density".
    naming = (*roles.names, roles.point, roles.description) if roles else ()
    remarks = [column for column in columns if column not in naming and table.name(column) not in table.context.targets]
    revisions = read_revisions(table, remarks, rows)
    for segment, positions in section.segments:
        segment.repeats = None if named_column(table, columns, vocab.REPLICATE) is None else "mean"
        segment.revisions = revisions and [revisions[at] for at in np.arange(len(rows))[positions]]


def _split_long(table: TableBody, section: TableSection, roles: ColumnRoles, columns: list[int], rows: Ints) -> None:
    """Add a long table's segments to a section, one for each tag, without its readings of bad quality."""
    export = table.export
    value = roles.values[0]
    for spare in roles.values[1:]:
        table.fill_from(value, spare)
    for column in columns:
        name = name_key(table.name(column))  # a lab has a status for the sample, the test and the result
        is_status = column not in (value, *roles.names) and (name in vocab.QUALITY or name.endswith("status"))
        if column == roles.quality or (export.is_lab and is_status):
            blank_bad(table, column, [value], rows)
    wanted, naming = np.ones(len(rows), bool), roles.names
    if roles.point is not None:
        wanted = points_of_rows(table, roles.point, rows, table.context.options.sample_point)[2]
        naming = naming if table.context.options.sample_point else [roles.point, *naming]
    keys, labelled = np.zeros(len(rows), np.int64), [table.cells(column, rows).names() for column in naming]
    for codes, texts in labelled:
        keys = keys * len(texts) + codes
    order = np.flatnonzero(wanted)
    order = order[np.argsort(keys[order].astype(np.min_scalar_type(keys.max(initial=0))), kind="stable")]
    starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    check_size(f"{export.source}, as a column for each tag", 0, len(starts))
    groups = {}
    for positions in np.split(order, starts[1:]) if len(order) else ():
        # `convert` writes an apostrophe before a name that a spreadsheet would take for a formula.
        label = [re.sub(r"^'(?=[=+@-])", "", texts[codes[positions[0]]]) for codes, texts in labelled]
        if not any(label[-len(roles.names) :]) and table.cells(value).filled[rows[positions]].any():
            raise InputError(f"{table.place(rows[positions[0]])}: {table.name(naming[-1])!r} is empty. Name the tag.")
        if any(label):
            groups[tuple(filter(None, label))] = positions
    targets = targets_among(table, list(groups), by_point=naming[0] == roles.point)
    names = {parts: JOINER.join(parts) for parts in groups} | targets
    units, descriptions = (
        (np.zeros(len(rows), np.int8), [""]) if at is None else table.cells(at, rows).labels()
        for at in (roles.unit, roles.description)
    )
    for parts, positions in groups.items():
        if export.is_lab and names[parts] not in table.context.targets:
            section.other_names += [names[parts], parts[-1]]
            continue
        if roles.point is None and export.is_lab and section.sampled:
            times = section.sampled.in_some_order()[positions]
            others = [at for at in columns if at not in (*roles.names, *roles.values, roles.quality, roles.unit)]
            if (point := find_point_column(table, others, [value], rows[positions], times)) is not None:
                positions = positions[rows_at_one_point(table, point, {value: names[parts]}, rows[positions])]
        unit = _only_unit(table, names[parts], units[0][positions], units[1], rows[positions])
        description = next(filter(None, (descriptions[1][code] for code in np.unique(descriptions[0][positions]))), "")
        tag = Tag(names[parts], (), unit, description)
        section.segments.append((table.segment([tag], [value], rows[positions]), positions))


def _only_unit(table: TableBody, name: str, codes: Ints, texts: list[str], rows: Ints) -> str:
    """Give the unit in a tag's rows of a long table, and refuse the tag if it has several."""
    units = [texts[code] for code in np.unique(codes) if texts[code]]
    if len({unit.casefold().replace(" ", "") for unit in units}) > 1:
        rarest = min(map(texts.index, units), key=lambda code: (codes == code).sum())
        place = table.place(rows[codes == rarest][0])
        raise InputError(f"{place}: {name!r} comes in {listed(units)}. Give it in one unit.")
    return "".join(units[:1])
