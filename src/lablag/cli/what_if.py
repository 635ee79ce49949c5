"""The command that shows how a saved sensor answers planned moves."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lablag._utils.errors import InputError
from lablag._utils.files import replacing
from lablag.cli.common import places
from lablag.cli.common.arguments import load_sensor
from lablag.cli.common.output import note, note_data, print_figures, print_json, say, write_csv
from lablag.cli.common.parameters import Paths, option, output_file, sensor_command

if TYPE_CHECKING:
    import pandas as pd

_MOST_ROWS = 12
_FIGURES = ["estimate", "without_moves", "difference"]


@sensor_command(
    option(
        "--move moves",
        "TAG=AMOUNT[@WHEN]",
        "A step in a tag, now or later, such as steam=-0.5@30min.",
        multiple=True,
        required=True,
    ),
    option("--horizon", "DURATION", "How far to look.", "until the response has settled"),
    output_file("A CSV file of every step."),
)
def what_if(
    sensor: Path,
    files: Paths,
    lab: Paths,
    moves: tuple[str, ...],
    horizon: str | None,
    output: Path | None,
    as_json: bool,
    **reading: Any,
) -> None:
    """Show how the estimate would answer planned moves, with all other tags held."""
    import pandas as pd

    from lablag.timeline.clock import format_index

    places.check_outputs([output], [sensor, *files, *lab])
    plan, loaded = _plan(moves), load_sensor(sensor, reading)
    table = loaded.what_if(plan, files or None, lab or None, horizon=horizon)
    note_data(loaded.reading_notes, {})
    if output:
        with replacing(output) as file:
            write_csv(table, file)
    table = table.reset_index().assign(time=format_index(pd.DatetimeIndex(table.index)))
    for row in table[table["reason"] != ""].drop_duplicates("reason").itertuples():
        note(f"From {row.time}, {row.reason}.")
    if as_json:
        print_json({"steps": table.astype(object).where(table.notna(), None).to_dict("records")})
        return
    for name in loaded.settings.target:
        _print_response(name, table[table["target"] == name] if "target" in table else table)
    if output:
        say(f"Wrote {output}")


def _plan(moves: tuple[str, ...]) -> dict[str, dict[str, float | str]]:
    """Turn the texts of --move into each tag's amounts by time."""
    plan: dict[str, dict[str, float | str]] = {}
    for text in moves:
        tag, _, move = text.rpartition("=")
        amount, _, when = move.partition("@")
        if not (tag and amount):
            raise InputError(
                f"{text!r} is not a move. Write, for example, --move steam=0.5 or --move steam=-0.5@30min."
            )
        own, when = plan.setdefault(tag.strip(), {}), when.strip() or "0s"
        if when in own:
            raise InputError(f"{tag.strip()!r} has two moves at one time. Give their sum, or give one a later @WHEN.")
        own[when] = amount.strip()
    return plan


def _print_response(target: str, table: "pd.DataFrame") -> None:
    """Print a few steps of one target's response: more of the early ones, where it moves most."""
    import numpy as np

    rows = np.unique(np.geomspace(1, len(table), _MOST_ROWS).round().astype(int)) - 1
    size = np.nan_to_num(table["difference"].abs().max()) or np.nan_to_num(table["without_moves"].abs().max()) or 1
    digits = min(max(2 - math.floor(math.log10(size)), 0), 15)
    cells = [
        [time, *("" if math.isnan(one) else f"{one:z.{digits}f}" for one in figures)]
        for time, *figures in table[["time", *_FIGURES]].iloc[rows].itertuples(index=False)
    ]
    print_figures([target, "With the moves", "Without", "Difference"], *cells)
