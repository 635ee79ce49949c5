"""Cut a table into stretches, whether it is wide, long, or has a time column for each tag."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field, replace

import numpy as np

from lablag.arrays import Flags, Ints
from lablag.errors import InputError, listed
from lablag.readers import vocabulary as words
from lablag.readers.clocks import Clock, sample_and_report, side_by_side
from lablag.readers.conventions import Conventions
from lablag.readers.dates import Written
from lablag.readers.headers import Heading
from lablag.readers.limits import check_size
from lablag.readers.quality import bad_rows, holds_quality, quality_word
from lablag.readers.roles import Roles, find_roles, named_column
from lablag.readers.rows import data_rows, read_clock
from lablag.readers.stretches import Stretch
from lablag.readers.tables import LIMIT_SIGNS, Table
from lablag.readers.vocabulary import plain
from lablag.settings import ReadingOptions
from lablag.timeline.readings import Tag

JOINER = "/"  # between a sample point and an analysis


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

    def sections(self) -> list[Section]:
        table, export = self.table, self.table.export
        names = [heading.name for heading in export.header.headings]
        columns = [column for column in table.slots if names[column] or table.cells(column).filled.any()]
        sampled, reported = sample_and_report(export.clocks, names, self.options)
        apart = self.options.time_column not in names or names.count(self.options.time_column or "") > 1
        groups = side_by_side([one for one in export.clocks if one != reported], names, columns) if apart else None
        if groups:
            export.how |= {"layout": "a time column for each tag", "times": [clock.name for clock, _ in groups][:3]}
            sections = [self._section(clock, None, group, alone=False) for clock, group in groups]
        else:
            export.how |= {"layout": "wide", "times": [names[at] for at in sampled.columns] if sampled else []}
            unused = [clock.name for clock in export.clocks if clock not in (sampled, reported) and not clock.empty]
            if unused and not export.is_lab:
                export.note(f"{listed(unused)} not read. If the rows' times are there, give --time-column.")
            sections = [self._section(sampled, reported, columns, alone=True)]
        if export.how["layout"] != "long":
            self._tell_apart([stretch for section in sections for stretch, _ in section.stretches])
        return sections

    def _section(self, clock: Clock | None, report: Clock | None, columns: list[int], *, alone: bool) -> Section:
        table, export = self.table, self.table.export
        rows = data_rows(table, clock, columns, alone=alone)
        if export.is_lab and clock:  # rows may be laid out ahead for samples to come
            rows = (
                rows[np.any([table.cells(column).filled[rows] for column in columns], axis=0)] if columns else rows[:0]
            )
        sampled = read_clock(table, clock, rows) if clock else None
        signs = [column for column in columns if self._holds_signs(column, rows)]
        columns = [column for column in columns if column not in signs]
        roles = find_roles(table, columns, rows, sampled, self.options, self.targets) if clock else None
        for column in signs:
            self._put_signs(column, columns, roles)
        reported = read_clock(table, report, rows, blanks=True) if report and report != clock else None
        section = Section(sampled, reported, [])
        if roles:
            export.how |= {"layout": "long", "columns": roles.in_words(table)}
            self._cut_long(section, roles, rows)
        else:
            self._cut_wide(section, clock, columns, rows)
        for stretch, _ in section.stretches:
            stretch.only_reported = clock is not None and clock == report
            stretch.repeats = self._repeats(columns) if export.is_lab or report else None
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
        return Stretch(tags, values, table.lines[rows], grid.source, grid.row_word, found, declared, table.export.mark)

    def _cut_wide(self, section: Section, clock: Clock | None, columns: list[int], rows: Ints) -> None:
        table, export = self.table, self.table.export
        judged = self._quality_columns(columns, rows)
        columns = [column for column in columns if column not in judged and not self._counts_rows(column, rows)]
        if export.is_lab:
            section.other_names = [table.name(column) for column in columns]
            wanted = self._at_one_point(columns, rows)
        else:
            wanted = np.ones(len(rows), bool)
        for quality, owners in judged.items():
            self._blank_bad(quality, [column for column in owners if column in columns], rows)
        tags = [self._tag(column, clock, lone=len(columns) == 1) for column in columns]
        positions: Ints | slice = slice(None) if wanted.all() else np.flatnonzero(wanted)
        section.stretches.append((self._stretch(tags, columns, rows[positions]), positions))

    def _tag(self, column: int, clock: Clock | None, *, lone: bool) -> Tag:
        export = self.table.export
        heading = export.header.headings[column]
        name = heading.name
        if name not in self.targets and export.grid.name and (not name or (lone and plain(name) in words.VALUE)):
            stated, beside = export.header.tag, export.how["layout"] != "wide"
            above_times = clock.name if clock and not words.is_time_name(clock.name) else ""
            if beside:
                name = heading.group or above_times or name
            elif lone:
                titled = heading.group if re.fullmatch(r"\S*[\d_.-]\S*", heading.group) else ""
                name = stated.name or titled or export.grid.name
                heading = Heading(name, heading.unit or stated.unit, stated.description)
        elif plain(name) in words.VALUE and heading.group and name not in self.targets:
            name = heading.group
        return Tag(
            name or f"column_{column + 1}", (), heading.unit, heading.description * (heading.description != name)
        )

    def _tell_apart(self, stretches: list[Stretch]) -> None:
        """Repeated names take the title above them or, failing that, a number."""
        counts = Counter(tag.name for stretch in stretches for tag in stretch.tags)
        if not (repeated := [name for name, count in counts.items() if count > 1]):
            return
        export, renamed = self.table.export, []
        groups = {name: [one.group for one in export.header.headings if one.name == name] for name in repeated}
        turns: Counter[str] = Counter()
        for stretch in stretches:
            for place, tag in enumerate(stretch.tags):
                if tag.name in groups:
                    turn, titles = turns[tag.name], groups[tag.name]
                    turns[tag.name] += 1
                    titled = all(titles) and len(set(titles)) == counts[tag.name]
                    name = (
                        f"{titles[turn]}{JOINER}{tag.name}"
                        if titled
                        else f"{tag.name} ({turn + 1})"
                        if turn
                        else tag.name
                    )
                    while name != tag.name and name in counts:
                        name += "'"
                    stretch.tags[place] = replace(tag, name=name)
                    renamed.append(name)
        if ambiguous := [name for name in repeated if name in self.targets]:
            raise InputError(
                f"{export.source}: more than one column is named {ambiguous[0]!r}, the target. Give each its own name."
            )
        export.note(f"repeated names are told apart as {listed(renamed, 8)}.")

    def _counts_rows(self, column: int, rows: Ints) -> bool:
        if (
            self.table.name(column) not in ("", "#", "Unnamed: 0")
            or len(rows) < 3
            or not self.table.export.header.lines
        ):
            return False
        return bool((np.diff(self.table.cells(column).numbers[rows]) == 1).all())

    def _quality_columns(self, columns: list[int], rows: Ints) -> dict[int, list[int]]:
        """Each quality column of a wide table, and the columns that it speaks for."""
        table, judged = self.table, {}
        by_name = {plain(table.name(column)): column for column in columns}
        per_tag = len(columns) <= 4 and plain(table.name(columns[0])) in ("", *words.VALUE) if columns else False
        for place, column in enumerate(columns):
            name = table.name(column)
            if name in self.targets:
                continue
            before = [one for one in columns[max(place - 3, 0) : place] if one not in judged][-1:]
            ending = next((one for one in words.QUALITY if plain(name).endswith(one)), None)
            owner = by_name.get(plain(name).removesuffix(ending)) if ending and plain(name) != ending else None
            owners = before if owner is None else [owner]
            word = quality_word(name, table.name(owners[0]) if owners else "")
            if not name and before and table.export.how["layout"] != "wide":
                word = "status"
            chosen = name == self.options.quality_column
            if table.export.is_lab and word and word == plain(name) and not chosen:
                judged[column] = columns
            elif chosen or (word and ((per_tag and name) or holds_quality(table.cells(column).at(rows), word))):
                judged[column] = owners
        bare = [
            column
            for column in judged
            if quality_word(table.name(column)) or table.name(column) == self.options.quality_column
        ]
        return judged | ({bare[0]: columns} if len(bare) == 1 == len(judged) else {})

    def _blank_bad(self, quality: int, columns: list[int], rows: Ints) -> None:
        table, export = self.table, self.table.export
        name, cells = table.name(quality), table.cells(quality).at(rows)
        if export.is_lab and not self.options.good_quality and not holds_quality(cells, plain(name)):
            codes, texts = cells.labels()  # a result that is off its specification is still a result
            bad = np.array([bool(words.REJECTED.fullmatch(plain(text))) for text in texts])[codes]
        else:
            valued = np.zeros(len(rows), bool)
            for column in columns:
                valued |= ~np.isnan(table.cells(column).numbers[rows]) | (
                    len(table.cells(column).words) > len(rows) / 2
                )
            seen = self.conventions.quality_codes.get(plain(name), [])
            bad = bad_rows(cells, valued, name, self.options.good_quality, seen, export.source)
        dropped = np.zeros(len(table), bool)
        dropped[rows[bad]] = True
        for column in columns:
            table.numbers[dropped, table.slots[column]] = np.nan
            if column in table.words:
                table.words[column] = table.words[column].without(dropped)
        if len(columns) > 1 and bad.any() and not export.is_lab:
            export.note(f"{name!r} is taken for the quality of whole rows, and {bad.sum():,} bad one(s) are left out.")
        export.how["bad_quality"] = export.how.get("bad_quality", 0) + int(bad.sum())

    def _repeats(self, columns: list[int]) -> str | None:
        table = self.table
        remarks = [text for column in columns for text in table.cells(column).words.texts[:1000]]
        if named_column(table, columns, words.REVISION) is not None or any(
            words.CORRECTED.match(plain(one)) for one in remarks
        ):
            return "last"
        return None if named_column(table, columns, words.REPLICATE) is None else "mean"

    def _points(self, column: int, rows: Ints) -> tuple[Ints, list[str], Flags]:
        """Each row's sample point, and whether the user wants it."""
        codes, texts = self.table.cells(column).at(rows).labels()
        chosen = self.options.sample_point
        return codes, texts, np.array([chosen is None or plain(text) == plain(chosen) for text in texts])[codes]

    def _at_one_point(self, columns: list[int], rows: Ints) -> Flags:
        table = self.table
        column = named_column(
            table, [one for one in columns if table.name(one) not in self.targets], words.SAMPLE_POINT
        )
        if column is None:
            return np.ones(len(rows), bool)
        codes, texts, wanted = self._points(column, rows)
        for target in (one for one in columns if table.name(one) in self.targets):
            points = {texts[code] for code in np.unique(codes[wanted & table.cells(target).filled[rows]])} - {""}
            if len(set(map(plain, points))) > 1:
                raise InputError(
                    f"{table.export.source}: {table.name(target)!r} is sampled at {listed(sorted(points))}. "
                    "Choose one with --sample-point."
                )
        return wanted

    def _cut_long(self, section: Section, roles: Roles, rows: Ints) -> None:
        table, export = self.table, self.table.export
        value = roles.values[0]
        for spare in roles.values[1:]:
            table.fill_from(value, spare)
        if roles.quality is not None:
            self._blank_bad(roles.quality, [value], rows)
        wanted, naming = np.ones(len(rows), bool), roles.names
        if roles.point is not None:
            wanted = self._points(roles.point, rows)[2]
            naming = naming if self.options.sample_point else [roles.point, *naming]
        keys, labelled = np.zeros(len(rows), np.int64), [table.cells(column).at(rows).labels() for column in naming]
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
        names = {parts: JOINER.join(parts) for parts in groups} | self._targets_among(list(groups))
        facts = [
            table.cells(at).at(rows).labels() if at is not None else None for at in (roles.unit, roles.description)
        ]
        for parts, positions in groups.items():
            if export.is_lab and names[parts] not in self.targets:
                section.other_names += [names[parts], parts[-1]]
                continue
            units, descriptions = (
                [text for code in np.unique(one[0][positions]) if (text := one[1][code])] if one else []
                for one in facts
            )
            if len({unit.casefold().replace(" ", "") for unit in units}) > 1:
                raise InputError(f"{export.source}: {names[parts]!r} comes in {listed(units)}. Give it in one unit.")
            tag = Tag(names[parts], (), "".join(units[:1]), "".join(descriptions[:1]))
            section.stretches.append((self._stretch([tag], [value], rows[positions]), positions))

    def _targets_among(self, labels: list[tuple[str, ...]]) -> dict[tuple[str, ...], str]:
        """A target may be named by its analysis alone, if only one sample point has that."""
        found = {}
        for target in self.targets:
            whole = self.conventions.analyses.get(target, target)
            matches = [parts for parts in labels if JOINER.join(parts) == whole]
            matches = matches or [parts for parts in labels if len(parts) > 1 and plain("".join(parts)) == plain(whole)]
            if not matches and whole == target:
                matches = [parts for parts in labels if target in parts]
            if len(matches) > 1:
                raise InputError(
                    f"{self.table.export.source}: {target!r} may be {listed(map(JOINER.join, matches))}. "
                    "Give one of these as the target, or choose with --sample-point."
                )
            if matches:
                found[matches[0]] = target
                self.conventions.analyses[target] = JOINER.join(matches[0])
            elif whole != target and (target,) in labels:
                found[target,] = target
        return found


def note_quality_codes(tables: list[Table], conventions: Conventions) -> None:
    """A file in which every quality is 0 is all bad if others show 192, and all good if they show -1."""
    for table in tables:
        for column in table.slots:
            if (name := plain(table.name(column))) in words.QUALITY:
                numbers = table.cells(column).numbers
                seen = {*np.unique(numbers[~np.isnan(numbers)]).tolist(), *conventions.quality_codes.get(name, [])}
                if 0 < len(seen) <= 256:
                    conventions.quality_codes[name] = sorted(seen)
