"""Read every analysis of the lab files as a fit would if it were the target, so that any can be chosen later."""

import copy
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from lablag._utils.errors import InputError
from lablag.readers import Reader
from lablag.readers.series.kinds import Targets
from lablag.readers.series.segments import Segment, by_tag
from lablag.readers.text.vocabulary import JOINER
from lablag.results.exploration import TargetChoice
from lablag.timeline.readings import MOST_LEVELS


@dataclass
class LabAnalyses:
    """The analyses of a reader's lab files, as segments and as choices of a target."""

    reader: Reader
    segments: list[Segment] = field(default_factory=list)
    refused: dict[str, str] = field(default_factory=dict)  # name: why

    def read(self) -> list[TargetChoice]:
        """Fill `segments`, and list the analyses that have values, in the files' order."""
        reader = self.reader
        self.segments += reader.lab
        names = list(dict.fromkeys(filter(None, reader.lab_columns)))
        # A long table's analysis is listed both with its sample point and without, and only the first is always clear.
        short = {name.split(JOINER, at)[-1] for name in names for at in range(1, name.count(JOINER) + 1)}
        is_long = any(one.is_lab and one.account["layout"] == "long" for one in reader.exports)
        names = [name for name in names if name in reader.targets or not (is_long and name in short)]
        self._add({name: [] for name in names if name not in reader.targets})
        counts = self._add_words()
        pieces, choices = by_tag(self.segments), list[TargetChoice]()
        for name in names:
            own = pieces.get(name, [])
            levels = [level for segment, column in own[:1] for level in segment.tags[column].levels]
            if count := count_values(own) or counts.get(name, 0):
                problem = self.refused.get(name)
                choices.append({"name": name, "role": "lab", "count": count, "levels": levels, "problem": problem})
        return choices

    def _add(self, targets: Targets) -> None:
        """Read some analyses together or, if one of them is refused, by halves until it is known which."""
        if not targets:
            return
        try:
            reader = self._again(targets, is_lab=True)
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
        loose: list[Segment] = []
        with suppress(InputError):  # then none of the refused is offered
            loose = self._again({}, is_lab=False).process if self.refused else []
        counts: dict[str, int] = {}
        for name, pieces in by_tag(loose).items():
            levels = pieces[0][0].tags[pieces[0][1]].levels
            if name in self.refused and 1 < len(levels) <= MOST_LEVELS:
                del self.refused[name]
                self._add({name: levels})
            elif not levels:
                own = name if name in self.refused else name.partition(JOINER)[2]  # without its sample point
                counts[own] = counts.get(own, 0) + count_values(pieces)
        return {name: count for name, count in counts.items() if name in self.refused}

    def _again(self, targets: Targets, *, is_lab: bool) -> Reader:
        """Read the lab files once more, from their open tables and by the conventions that are settled."""
        first = self.reader
        exports = [
            replace(one, is_lab=is_lab, account=dict(one.account), notes=[]) for one in first.exports if one.is_lab
        ]
        return Reader(first.options, targets, copy.deepcopy(first.conventions), exports=exports).read(None)


def grades_as_levels(segments: list[Segment], targets: Targets) -> None:
    """Turn each graded target into a category, so that its words are kept whatever order they are given later."""
    for name, pieces in by_tag(segments).items():
        for segment, column in pieces if targets.get(name) else ():
            segment.values[:, column] -= 1
            segment.tags[column] = replace(segment.tags[column], levels=tuple(targets[name]))


def count_values(pieces: list[tuple[Segment, int]]) -> int:
    """Count the cells of a tag that hold a value."""
    return sum(int(np.count_nonzero(~np.isnan(segment.values[:, column]))) for segment, column in pieces)
