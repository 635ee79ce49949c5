"""Read every analysis of the lab files as a fit would if it were the target, so that any can be chosen later."""

import copy
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from lablag._utils.errors import InputError
from lablag.readers import Reader
from lablag.readers.layouts.tables import Export
from lablag.readers.series.kinds import Targets
from lablag.readers.series.segments import Segment, by_tag
from lablag.readers.text.vocabulary import JOINER
from lablag.results.exploration import TargetChoice
from lablag.timeline.readings import MOST_LEVELS

_OF_THE_TIMES = ("stamps", "date_order", "newest_first")


@dataclass
class LabAnalyses:
    """The analyses of a reader's lab files, as segments and as choices of a target."""

    reader: Reader
    segments: list[Segment] = field(default_factory=list)
    refused: dict[str, str] = field(default_factory=dict)  # name: why
    loose: list[Segment] = field(default_factory=list)  # the files as they read with no target, if any is refused

    def read(self) -> list[TargetChoice]:
        """Fill `segments`, and list the analyses that have values, in the files' order."""
        reader = self.reader
        self.segments += reader.lab
        wide, long = self._names()
        for name in (name for name in wide if name not in reader.targets):
            self._add({name: []})  # alone, since a column such as "Revision" says nothing of the others as a target
        self._add({name: [] for name in long if name not in (*reader.targets, *wide)})
        names = dict.fromkeys([*wide, *long, *by_tag(reader.lab)])
        counts = self._add_words()
        pieces, choices = by_tag(self.segments), list[TargetChoice]()
        for name in names:
            own = pieces.get(name, [])
            levels = [level for segment, column in own[:1] for level in segment.tags[column].levels]
            if count := count_values(own) or counts.get(name, 0):
                problem = self.refused.get(name)
                choices.append({"name": name, "role": "lab", "count": count, "levels": levels, "problem": problem})
        return choices

    def shown_of(self, source: str) -> list[Segment]:
        """Give one file's analyses or, if all of them are refused, its columns as they read with no target."""
        return [one for one in self.segments if one.source == source] or [
            one for one in self.loose if one.source == source
        ]

    def _names(self) -> tuple[list[str], list[str]]:
        """List the columns of the wide lab tables, and the analyses of the long ones."""
        wide = [
            export.header.headings[column].name
            for export in self._exports
            if export.account["layout"] != "long"
            for column in export.value_columns
            if export.header.headings[column].name != self.reader.options.batch_column
        ]
        tables = [replace(one, shares_a_file=False) for one in self._exports if one.account["layout"] == "long"]
        long = self._again({}, tables).lab_columns
        # Each is listed both with its sample point and without, and only the first is always clear.
        return list(dict.fromkeys(filter(None, wide))), list(dict.fromkeys(long[::2]))

    @property
    def _exports(self) -> list[Export]:
        """The lab's tables. Where one workbook holds the process too, its longest sheet is not among them."""
        process = [one for one in self.reader.exports if not one.is_lab]
        longest = [one.source for one in sorted(process, key=lambda one: one.account["rows"])[-1:] if one.shares_a_file]
        return [one for one in self.reader.exports if one.is_lab and one.source not in longest]

    def _add(self, targets: Targets) -> None:
        """Read some analyses together or, if one of them is refused, by halves until it is known which."""
        if not targets:
            return
        try:
            reader = self._again(targets, self._exports)
            # A lab's file says how its times were read only once one of its analyses has been.
            for first, again in zip(self._exports, reader.exports, strict=True):
                first.account |= {key: again.account[key] for key in again.account.keys() & _OF_THE_TIMES}
            reader.lab_table(0)
        except InputError as error:
            if len(items := list(targets.items())) == 1:
                self.refused[items[0][0]] = str(error)
            else:
                self._add(dict(items[: len(items) // 2]))
                self._add(dict(items[len(items) // 2 :]))
        else:
            grades_as_levels(reader.lab, targets)
            self.segments += reader.lab

    def _add_words(self) -> dict[str, int]:
        """Read the refused analyses that hold a few words as grades, and count the values of those that are numbers.

        The files are read as process files are, since that asks nothing of a column.
        """
        with suppress(InputError):  # then none of the refused is offered
            self.loose = self._again({}, [replace(one, is_lab=False) for one in self._exports if self.refused]).process
        counts: dict[str, int] = {}
        for name, pieces in by_tag(self.loose).items():
            levels = pieces[0][0].tags[pieces[0][1]].levels
            if name in self.refused and 1 < len(levels) <= MOST_LEVELS:
                del self.refused[name]
                self._add({name: levels})
            elif not levels:
                own = name if name in self.refused else name.partition(JOINER)[2]  # without its sample point
                counts[own] = counts.get(own, 0) + count_values(pieces)
        return {name: count for name, count in counts.items() if name in self.refused}

    def _again(self, targets: Targets, exports: list[Export]) -> Reader:
        """Read some open tables once more, by the conventions that are settled."""
        first = self.reader
        exports = [replace(one, account=dict(one.account), notes=[]) for one in exports]
        # The table of batches has been read, and the log holds what it said.
        options = first.options.model_copy(update={"batch_table": None, "batch_per_file": None})
        conventions = copy.deepcopy(first.conventions)
        return Reader(options, targets, conventions, exports=exports, batches=replace(first.batches)).read(None)


def grades_as_levels(segments: list[Segment], targets: Targets) -> None:
    """Turn each graded target into a category, so that its words are kept whatever order they are given later."""
    for name, pieces in by_tag(segments).items():
        for segment, column in pieces if targets.get(name) else ():
            segment.values[:, column] -= 1
            segment.tags[column] = replace(segment.tags[column], levels=tuple(targets[name]))


def count_values(pieces: list[tuple[Segment, int]]) -> int:
    """Count the cells of a tag that hold a value."""
    return sum(int(np.count_nonzero(~np.isnan(segment.values[:, column]))) for segment, column in pieces)
