"""Print results to standard output, and progress and notes to standard error."""

import json
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, BinaryIO
lazy import logging

from lablag._utils.files import without_formula

if TYPE_CHECKING:
    import pandas as pd


def printable(text: str) -> str:
    """Blank out control characters, which users' names may hold and a terminal would obey."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", " ", text)


def say(text: str = "") -> None:
    """Print a line of the result to standard output."""
    print(printable(text))


def note(text: str) -> None:
    """Print a remark to standard error."""
    print(printable(text), file=sys.stderr)


def note_data(notes: Sequence[str], dropped: dict[str, str]) -> None:
    """Print the notes on the data, and why each dropped tag was dropped."""
    for remark in (*notes, *(f"Dropped {tag!r}: {why}." for tag, why in dropped.items())):
        note(remark)


def print_json(content: Any) -> None:
    print(json.dumps(content, indent=2))


def print_outcome(content: Any, text: str, *, as_json: bool) -> None:
    """Print what a command did, as the JSON of `content` or as `text`."""
    say(json.dumps(content, indent=2) if as_json else text)


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]], figures: Sequence[int] = ()) -> None:
    """Print a table, with the columns numbered in `figures` aligned right."""
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    columns = (
        Column(title, justify="right" if place in figures else "left", overflow="fold")
        for place, title in enumerate(header)
    )
    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    Console(width=None if sys.stdout.isatty() else 1000).print(table)


def print_figures(header: Sequence[str], *rows: Sequence[str]) -> None:
    """Print a table in which all but the first column are figures, and then a blank line."""
    print_table(header, rows, range(1, len(header)))
    say()


@contextmanager
def progress() -> Iterator[Callable[[int, int, str], None]]:
    """Give a callback that shows progress: as a bar on a terminal, and as a line for each stage in a log."""
    if not sys.stderr.isatty():
        yield lambda done, total, stage: note(f"[{done + 1}/{total}] {stage}")
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeElapsedColumn

    with Progress(
        "{task.description}", BarColumn(), TimeElapsedColumn(), console=Console(stderr=True), transient=True
    ) as bar:
        task = bar.add_task("Reading", total=None)
        yield lambda done, total, stage: bar.update(task, completed=done, total=total, description=stage)


def print_scores(heading: str, judged: Mapping[str, Any], title: Callable[[str], str]) -> None:
    """Print the table of scores that a verdict rests on. `title` gives each row's name."""
    from lablag.evaluation.metrics import format_score
    from lablag.evaluation.verdict import distrusted_in_words

    header = [heading, "RMSE", "MAE", "R2", "MAPE %"]
    rows = [[title(row), *map(format_score, own.values())] for row, own in judged["scores"].items()]
    if grades := judged.get("grades"):
        header.insert(1, "Accuracy")
        for row, share in zip(rows, grades["accuracy"].values(), strict=True):
            row.insert(1, f"{share:.1%}")
    print_table(header, rows, range(1, len(header)))
    if left_out := distrusted_in_words(dict(judged)):
        say(left_out)
    say()


def write_csv(table: "pd.DataFrame", file: BinaryIO) -> None:
    """Write a table that is indexed by time as CSV, with ISO 8601 stamps."""
    import pandas as pd

    from lablag.timeline.clock import format_index

    worded = [
        name for name in ("estimate", "lower", "upper", "target") if name in table and table[name].dtype.kind == "O"
    ]
    table = table.assign(**{name: table[name].map(without_formula) for name in worded})
    stamped = table.set_axis(format_index(pd.DatetimeIndex(table.index)))
    stamped.to_csv(file, index_label="time", lineterminator="\n")


def log_to_standard_error() -> None:
    """Send lablag's own log to standard error, and silence the libraries' logs, which might show a secret."""
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    logging.getLogger().addHandler(logging.NullHandler())
    logging.getLogger("lablag").addHandler(handler)
    logging.getLogger("lablag").setLevel(logging.INFO)
