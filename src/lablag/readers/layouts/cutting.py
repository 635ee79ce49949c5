"""Cut a table into stretches, whether it is wide, long, or has a time column for each tag."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace

import numpy as np

from lablag._utils.arrays import Flags, Ints, Times
from lablag._utils.errors import InputError, listed
from lablag.options.settings import ReadingOptions
from lablag.readers.conventions import Conventions
from lablag.readers.lab.revisions import read_versions
from lablag.readers.lab.sample_points import named_point_column, shown_point_column
from lablag.readers.layouts.naming import column_tag, targets_among, tell_apart
from lablag.readers.layouts.quality_columns import blank_bad, quality_columns
from lablag.readers.layouts.roles import Roles, find_roles, named_column
from lablag.readers.layouts.rows import check_remarks, data_rows, read_clock
from lablag.readers.layouts.stretches import Stretch, by_tag
from lablag.readers.layouts.tables import LIMIT_SIGNS, Table
from lablag.readers.limits import check_size
from lablag.readers.text import vocabulary as words
from lablag.readers.text.vocabulary import JOINER, plain
from lablag.readers.timestamps.clocks import Clock, sample_and_report, thread_map
from lablag.readers.timestamps.dates import Written
from lablag.timeline.readings import Tag


@dataclass
class Section:
    """The stretches under one clock. Their times wait until the order of dates is settled."""

    sampled: Written | None  # None in a table without times
    reported: Written | None
    stretches: list[tuple[Stretch, Ints | slice]]  # each with its rows among the section's
    other_names: list[str] = field(default_factory=list)  # in a lab table, all that is not a target


@dataclass(frozen=True)
class Cutter:
    table: Table
    options: ReadingOptions
    targets: Collection[str]
    conventions: Conventions
    fitted: bool = False

    def sections(self) -> list[Section]:
        table, export = self.table, self.table.export
        names = [heading.name for heading in export.header.headings]
        columns = [column for column in table.slots if names[column] or table.cells(column).filled.any()]
        sampled, reported = sample_and_report(export.clocks, names, self.options)
        groups = thread_map(export.clocks, names, columns, self.options)
        if groups:
            times = [clock.name for clock, _, _ in groups[:3] if clock]
            export.how |= {"layout": "a time column for each tag", "times": times}
            sections = [self._section(*group, alone=False) for group in groups]
        else:
            export.how |= {"layout": "wide", "times": [names[at] for at in sampled.columns] if sampled else []}
            unused = [clock.name for clock in export.clocks if clock not in (sampled, reported) and not clock.empty]
            if unused and not export.is_lab:
                export.note(f"{listed(unused)} not read. If the rows' times are there, give --time-column.")
            sections = [self._section(sampled, reported, columns, alone=True)]
        stretches = [stretch for section in sections for stretch, _ in section.stretches]
        if export.how["layout"] != "long":
            tell_apart(self.table, self.targets, stretches)
        elif groups and len(titles := {export.header.headings[own[-1]].group for _, _, own in groups}) > 1:
            for name in (name for name, pieces in by_tag(stretches).items() if len(pieces) > 1):
                raise InputError(
                    f"{export.source}: the tables {listed(sorted(titles))} each have {name!r}. Put each on a sheet of "
                    "its own, or all in one table with a column 'Sample point'."
                )
        return sections

    def _section(self, clock: Clock | None, report: Clock | None, columns: list[int], *, alone: bool) -> Section:
        table, export = self.table, self.table.export
        rows = data_rows(table, clock, columns, alone=alone)
        if export.is_lab and clock:  # rows may be laid out ahead for samples to come
            rows = (
                rows[np.any([table.cells(column).filled[rows] for column in columns], axis=0)] if columns else rows[:0]
            )
        sampled = read_clock(table, clock, rows) if clock else None
        if sampled:
            check_remarks(table, rows, sampled)
        signs = [column for column in columns if self._holds_signs(column, rows)]
        columns = [column for column in columns if column not in signs]
        roles = find_roles(table, columns, rows, sampled, self.options, self.targets) if sampled else None
        for column in signs:
            self._put_signs(column, columns, roles)
        reported = read_clock(table, report, rows, blanks=True) if report and report != clock else None
        section = Section(sampled, reported, [])
        if roles:
            export.how |= {"layout": "long", "columns": roles.in_words(table)}
            self._cut_long(section, roles, columns, rows)
        else:
            self._cut_wide(section, clock, columns, rows)
        for stretch, _ in section.stretches:
            stretch.only_reported = clock is not None and clock == report
        if export.is_lab or report:
            self._describe_repeats(section, roles, columns, rows)
        export.how["rows"] = max(export.how.get("rows", 0), len(rows))
        return section

    def _holds_signs(self, column: int, rows: Ints) -> bool:
        if not LIMIT_SIGNS.intersection(self.table.cells(column).words.texts):
            return False
        codes, texts = self.table.cells(column).at(rows).labels()
        return {texts[code] for code in np.unique(codes)} <= {"", "=", *LIMIT_SIGNS}

    def _put_signs(self, signs: int, columns: list[int], roles: Roles | None) -> None:
        """In a wide table they belong to the column whose name they repeat, or else to the next."""
        table = self.table
        named = [one for one in columns if table.name(one) and table.name(one) in table.name(signs)]
        named.sort(key=lambda one: -len(table.name(one)))
        for owner in (roles.values if roles else named or [one for one in columns if one > signs] or columns[-1:])[:1]:
            table.put_signs(owner, signs)

    def _stretch(self, tags: list[Tag], columns: list[int], rows: Ints) -> Stretch:
        table, grid = self.table, self.table.export.grid
        slots = [table.slots[column] for column in columns]
        # A plain table is not copied.
        top: Ints | slice = slice(0, len(rows)) if not len(rows) or rows[-1] == len(rows) - 1 else rows
        if isinstance(top, slice) and slots and slots == list(range(slots[0], slots[-1] + 1)):
            values = table.numbers[top, slots[0] : slots[-1] + 1]
        else:
            values = np.empty((len(rows), len(slots)), table.numbers.dtype, order="F")
            for place, slot in enumerate(slots):
                values[:, place] = table.numbers[top, slot]
        found = {place: table.words[column].at(top) for place, column in enumerate(columns) if column in table.words}
        declared = frozenset(tag.name for tag, at in zip(tags, columns, strict=True) if at in grid.categories)
        stretch = Stretch(
            tags, values, table.lines[rows], grid.source, grid.row_word, found, declared, table.export.mark
        )
        stretch.workbook, stretch.sheet = grid.workbook, grid.name
        for place, column in enumerate(columns):
            if held := table.rejected.get(column):
                stretch.rejected[place] = {
                    at: held[rows[at]] for at in np.flatnonzero(np.isin(rows, list(held))).tolist()
                }
        return stretch

    def _cut_wide(self, section: Section, clock: Clock | None, columns: list[int], rows: Ints) -> None:
        table, export = self.table, self.table.export
        judged = quality_columns(self.table, self.options, self.targets, columns, rows)
        columns = [column for column in columns if column not in judged and not self._counts_rows(column, rows)]
        if export.is_lab:
            section.other_names = [table.name(column) for column in columns]
        columns = [column for column in columns if not self._names_samples(column)]
        for quality, owners in judged.items():
            blank_bad(
                self.table,
                self.options,
                self.conventions,
                quality,
                [column for column in owners if column in columns],
                rows,
            )
        tags = {at: column_tag(self.table, self.targets, at, clock, lone=len(columns) == 1) for at in columns}
        point, parts = self._by_point(section, tags, rows)
        if point is not None and not export.is_lab:
            columns = [at for at in columns if at != point and named_point_column(table, [at], rows, None) is None]
        for place, positions in parts.items():
            own = [replace(tags[at], name=JOINER.join(filter(None, (place, tags[at].name)))) for at in columns]
            section.stretches.append((self._stretch(own, columns, rows[positions]), positions))

    def _names_samples(self, column: int) -> bool:
        name, cells = self.table.name(column), self.table.cells(column)
        return bool(
            not self.fitted
            and words.SAMPLE_ID.fullmatch(plain(name))
            and 2 * len(cells.words.texts) > len(cells.words) > 0
        )

    def _counts_rows(self, column: int, rows: Ints) -> bool:
        if (
            self.table.name(column) not in ("", "#", "Unnamed: 0")
            or len(rows) < 3
            or not self.table.export.header.lines
        ):
            return False
        return bool((np.diff(self.table.cells(column).numbers[rows]) == 1).all())

    def _describe_repeats(self, section: Section, roles: Roles | None, columns: list[int], rows: Ints) -> None:
        table = self.table
        # An analysis may be called "Corrected density".
        naming = (*roles.names, roles.point, roles.description) if roles else ()
        remarks = [column for column in columns if column not in naming and table.name(column) not in self.targets]
        versions = read_versions(table, remarks, rows)
        for stretch, positions in section.stretches:
            stretch.repeats = None if named_column(table, columns, words.REPLICATE) is None else "mean"
            stretch.versions = versions and [versions[at] for at in np.arange(len(rows))[positions]]

    def _points(self, column: int, rows: Ints, chosen: str | None) -> tuple[Ints, list[str], Flags]:
        """Each row's sample point, and whether it is the `chosen` one."""
        codes, texts = self.table.cells(column).at(rows).names()
        firsts: dict[str, int] = {}
        codes = np.array([firsts.setdefault(plain(text), at) for at, text in enumerate(texts)])[codes]
        return codes, texts, np.array([chosen is None or plain(text) == plain(chosen) for text in texts])[codes]

    def _by_point(
        self, section: Section, tags: dict[int, Tag], rows: Ints
    ) -> tuple[int | None, dict[str, Ints | slice]]:
        """The column of sample points, and the rows of each. The targets, or the user, want one, under no name."""
        table = self.table
        results = {column: tag.name for column, tag in tags.items() if tag.name in self.targets}
        others = [column for column in tags if column not in results]
        times = section.sampled.in_some_order() if section.sampled and len(rows) else None
        if times is None or (column := self._point_column(others, list(results), rows, times)) is None:
            return None, {"": slice(None)}
        if results or self.options.sample_point:
            return column, {"": np.flatnonzero(self._at_one_point(column, results, rows))}
        codes, texts, _ = self._points(column, rows, None)
        table.export.note(f"{table.name(column)!r} is taken for the sample point, and each has tags of its own.")
        return column, {texts[code]: np.flatnonzero(codes == code) for code in np.unique(codes)}

    def _point_column(self, columns: list[int], results: list[int], rows: Ints, times: Times) -> int | None:
        """In a process table a name is not enough: a tag may well say which stream is lined up."""
        table = self.table
        named = named_point_column(table, columns, rows, self.options.sample_point)
        known = [at for at in columns if results and table.name(at) in self.conventions.sample_points]
        if known or (table.export.is_lab and named is not None):
            return known[0] if known else named
        worded = [column for column in columns if 2 * len(table.cells(column).words) > len(rows)]
        if (
            named is None
            and not table.export.is_lab
            and (not worded or table.export.is_sheet_of_events or len(np.unique(times)) > 0.9 * len(times))
        ):
            return None
        results = results or [column for column in columns if column not in (*worded, named)]
        by_level = table.export.is_lab or named is not None
        return shown_point_column(table, worded if named is None else [named], results, rows, times, by_level=by_level)

    def _at_one_point(self, column: int, results: dict[int, str], rows: Ints) -> Flags:
        table, name, known = self.table, self.table.name(column), self.conventions.sample_points
        chosen = self.options.sample_point or (known.get(name) if self.fitted else None)
        codes, texts, wanted = self._points(column, rows, chosen)
        everywhere = set()
        for at, target in results.items():
            points = {texts[code] for code in np.unique(codes[wanted & table.cells(at).filled[rows]])} - {""}
            points |= {known[name]} if points and name in known and not chosen else set()  # as in an earlier file
            if len(set(map(plain, points))) > 1:
                raise InputError(
                    f"{table.export.source}: {target!r} is sampled at {listed(sorted(points))}. Choose one with "
                    f"--sample-point or, if these are no sample points, remove the column {name!r}."
                )
            everywhere |= points
        if len(set(map(plain, everywhere))) == 1 and not self.fitted:
            known[name] = min(everywhere)
        if not self.options.sample_point:
            wanted |= np.array([not text for text in texts])[codes]
            if not wanted.all():
                table.export.note(
                    f"{(~wanted).sum():,} row(s) are not from {chosen!r}, as the fit's were, and are not read."
                )
        return wanted

    def _cut_long(self, section: Section, roles: Roles, columns: list[int], rows: Ints) -> None:
        table, export = self.table, self.table.export
        value = roles.values[0]
        for spare in roles.values[1:]:
            table.fill_from(value, spare)
        for column in columns:
            name = plain(table.name(column))  # a lab has a status for the sample, the test and the result
            is_status = (
                export.is_lab
                and column not in (value, *roles.names)
                and (name in words.QUALITY or name.endswith("status"))
            )
            if column == roles.quality or is_status:
                blank_bad(self.table, self.options, self.conventions, column, [value], rows)
        wanted, naming = np.ones(len(rows), bool), roles.names
        if roles.point is not None:
            wanted = self._points(roles.point, rows, self.options.sample_point)[2]
            naming = naming if self.options.sample_point else [roles.point, *naming]
        keys, labelled = np.zeros(len(rows), np.int64), [table.cells(column).at(rows).names() for column in naming]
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
                raise InputError(
                    f"{table.place(rows[positions[0]])}: {table.name(naming[-1])!r} is empty. Name the tag."
                )
            if any(label):
                groups[tuple(filter(None, label))] = positions
        names = {parts: JOINER.join(parts) for parts in groups} | targets_among(
            self.table, self.targets, self.conventions, list(groups)
        )
        facts = [
            table.cells(at).at(rows).labels() if at is not None else None for at in (roles.unit, roles.description)
        ]
        for parts, positions in groups.items():
            if export.is_lab and names[parts] not in self.targets:
                section.other_names += [names[parts], parts[-1]]
                continue
            if roles.point is None and export.is_lab and section.sampled:
                times = section.sampled.in_some_order()[positions]
                others = [at for at in columns if at not in (*roles.names, *roles.values, roles.quality, roles.unit)]
                if (point := self._point_column(others, [value], rows[positions], times)) is not None:
                    positions = positions[self._at_one_point(point, {value: names[parts]}, rows[positions])]
            units, descriptions = (
                [text for code in np.unique(one[0][positions]) if (text := one[1][code])] if one else []
                for one in facts
            )
            if len({unit.casefold().replace(" ", "") for unit in units}) > 1:
                assert facts[0]
                codes = facts[0][0][positions]
                rarest = min(map(facts[0][1].index, units), key=lambda code: (codes == code).sum())
                raise InputError(
                    f"{table.place(rows[positions[codes == rarest][0]])}: {names[parts]!r} comes in {listed(units)}. "
                    "Give it in one unit."
                )
            tag = Tag(names[parts], (), "".join(units[:1]), "".join(descriptions[:1]))
            section.stretches.append((self._stretch([tag], [value], rows[positions]), positions))
