"""Name the tags that a table's columns, or the labels of a long table, stand for."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import replace

from lablag._utils.errors import MOST_ANSWERS, Answer, InputError, choices, listed, name_choices
from lablag.readers.layouts.headers import Heading
from lablag.readers.layouts.tables import TableBody
from lablag.readers.layouts.time_columns import TimeColumn
from lablag.readers.series.segments import Segment
from lablag.readers.text import vocabulary as vocab
from lablag.readers.text.vocabulary import JOINER, name_key
from lablag.timeline.readings import Tag


def column_tag(table: TableBody, column: int, timing: TimeColumn | None, *, lone: bool) -> Tag:
    """Make a column's tag. One called only "Value" takes its name from a title, the preamble or the file."""
    export, targets = table.export, table.context.targets
    heading = export.header.headings[column]
    name = heading.name
    if name not in targets and export.grid.name and (not name or (lone and name_key(name) in vocab.VALUE)):
        stated, beside = export.header.tag, export.account["layout"] != "wide"
        above_times = timing.name if timing and not vocab.is_time_name(timing.name) else ""
        if beside:
            name = heading.group or above_times or name
        elif lone:
            titled = heading.group if re.fullmatch(r"\S*[\d_.-]\S*", heading.group) else ""
            name = stated.name or titled or export.grid.name
            heading = Heading(name, heading.unit or stated.unit, stated.description)
    elif name_key(name) in vocab.VALUE and heading.group and name not in targets:
        name = heading.group
    return Tag(name or f"column_{column + 1}", (), heading.unit, heading.description * (heading.description != name))


def rename_repeated(table: TableBody, segments: list[Segment]) -> None:
    """Give each tag with a repeated name the title above it or, failing that, a number. Refuse a repeated target."""
    counts = Counter(tag.name for segment in segments for tag in segment.tags)
    if not (repeated := [name for name, count in counts.items() if count > 1]):
        return
    export, renamed = table.export, []
    groups = {name: [one.group for one in export.header.headings if one.name == name] for name in repeated}
    turns: Counter[str] = Counter()
    for segment in segments:
        for place, tag in enumerate(segment.tags):
            if tag.name in groups:
                turn, titles = turns[tag.name], groups[tag.name]
                turns[tag.name] += 1
                titled = all(titles) and len(set(titles)) == counts[tag.name]
                numbered = f"{tag.name} ({turn + 1})" if turn else tag.name
                name = f"{titles[turn]}{JOINER}{tag.name}" if titled else numbered
                while name != tag.name and name in counts:
                    name += "'"
                segment.tags[place] = replace(tag, name=name)
                renamed.append(name)
    if ambiguous := [name for name in repeated if name in table.context.targets]:
        raise InputError(
            f"{export.source}: more than one column is named {ambiguous[0]!r}, the target. Give each its own name."
        )
    export.note(f"repeated names are told apart as {listed(renamed, 8)}.")


def target_choices(unclear: str, targets: Collection[str], names: Iterable[str]) -> list[Answer]:
    """Offer each of some names in place of one of the targets."""
    offered = {name: [name if one == unclear else one for one in targets] for name in names if name not in targets}
    return choices("target", offered)[:MOST_ANSWERS]


def targets_among(table: TableBody, labels: list[tuple[str, ...]], *, by_point: bool) -> dict[tuple[str, ...], str]:
    """Find the labels of a long table that are targets. An analysis alone will do if only one sample point has it.

    `by_point` says that each label starts with its sample point.
    """
    found, conventions = {}, table.context.conventions
    for target in table.context.targets:
        whole = conventions.analyses.get(target, target)
        matches = [parts for parts in labels if JOINER.join(parts) == whole]
        matches = matches or [
            parts for parts in labels if len(parts) > 1 and name_key("".join(parts)) == name_key(whole)
        ]
        if not matches and whole == target:
            matches = [parts for parts in labels if target in parts]
        if len(matches) > 1:
            points = [parts[0] for parts in matches] if by_point else []
            raise InputError(
                f"{table.export.source}: {target!r} may be {listed(map(JOINER.join, matches))}. "
                "Give one of these as the target, or choose with --sample-point.",
                question=f"In {table.export.source}, {target!r} may be {listed(map(JOINER.join, matches))}. "
                "Which is the target?",
                answers=name_choices("sample_point", points)
                if len(set(points)) == len(matches)
                else target_choices(target, table.context.targets, map(JOINER.join, matches)),
            )
        if matches:
            found[matches[0]] = target
            conventions.analyses[target] = JOINER.join(matches[0])
        elif whole != target and (target,) in labels:
            found[target,] = target
    return found
