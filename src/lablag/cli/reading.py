"""The options that say how files are read, which every command that reads some takes."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

from typer import Option

Command = TypeVar("Command", bound=Callable[..., None])

_ONE, _SEVERAL, _LINE = str | None, list[str] | None, int | None
_OPTIONS: dict[str, tuple[Any, str, str]] = {
    "timezone": (_ONE, "ZONE", "Of stamps that have none, such as Europe/Berlin."),
    "date_order": (_ONE, "dmy|mdy|ymd", "Of dates such as 01/02/2024, if the files do not show it."),
    "averages_stamped": (_ONE, "start|end", "Averages stamped at their start move to their end.  [default: end]"),
    "decimal": (_ONE, "point|comma", "The decimal mark, if the files do not show it."),
    "missing": (_SEVERAL, "CODE", "A number or word that means no value. May repeat. With 'none', none is guessed."),
    "good_quality": (_SEVERAL, "CODE", "What a quality column shows for a good reading. May repeat."),
    "below_limit": (_ONE, "half|limit|zero|missing", "What a result such as <0.5 counts as.  [default: half]"),
    "repeats": (_ONE, "mean|last", "What to make of values that share a stamp and disagree."),
    "not_interpolated": (_SEVERAL, "NAME", "These values were measured, though they lie on straight lines."),
    "encoding": (_ONE, "NAME", "Of text files, such as cp1250, if names come out garbled."),
    "sheet": (_SEVERAL, "NAME", "A sheet to read. May repeat.  [default: all that hold a table]"),
    "lab_sheet": (_SEVERAL, "NAME", "The same for lab files."),
    "header": (_LINE, "LINE", "The line or row of names, or 0 if there is none."),
    "lab_header": (_LINE, "LINE", "The same for lab files."),
    "time_column": (_ONE, "NAME", "The column of times."),
    "report_column": (_ONE, "NAME", "The lab file's column of report times."),
    "tag_column": (_ONE, "NAME", "A long table's column of tags or analyses."),
    "value_column": (_ONE, "NAME", "A long table's column of values."),
    "quality_column": (_ONE, "NAME", "The column of qualities."),
    "sample_point": (_ONE, "NAME", "Read only this sample point of a lab table."),
}


def reads_files(command: Command) -> Command:
    """Show the reading options in place of a command's `**reading`, where it then gets them."""
    signature = inspect.signature(command)
    *own, _ = signature.parameters.values()
    added = {name: Annotated[kind, Option(metavar=value, help=text)] for name, (kind, value, text) in _OPTIONS.items()}
    parameters = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in added.items()
    ]
    command.__signature__ = signature.replace(parameters=[*own, *parameters])  # type: ignore[attr-defined]
    command.__annotations__ |= added
    return command
