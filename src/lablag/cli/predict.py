"""lablag predict"""

import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from lablag._utils.errors import InputError
from lablag.cli import arguments, options, places
from lablag.cli.output import note, note_data, print_json, print_table, say, write_csv
from lablag.cli.reading import reads_files


@reads_files
def predict(
    sensor: options.Sensor,
    files: options.Files,
    lab: options.Lab = None,
    output: Annotated[
        Path | None, Option("-o", "--output", metavar="FILE", help="CSV or .parquet.  [default: standard output]")
    ] = None,
    lab_delay: options.LabDelay = None,
    as_json: options.AsJson = False,
    **reading: Any,
) -> None:
    """Replay new readings and lab results through a saved sensor."""
    from lablag._utils.files import replacing
    from lablag.engine.status import STATUS_WORDS

    if as_json and not output:
        raise InputError("With --json, give -o a file for the estimates.")
    places.check_outputs([output], places.inputs_of(locals()))
    loaded = arguments.load_sensor(locals())
    known = loaded.newest_samples
    estimates = loaded.update(files, lab)
    note_data(loaded.reading_notes, {})
    training = int((estimates["reason"] == "training period").sum())
    if training:
        note(f"{training:,} row(s) lie in the training period, and have the backtest's estimate or none.")
    for name, newest in loaded.newest_samples.items():
        if newest == known[name] and training < len(estimates) and not loaded.settings.flowsheet:
            note(f"No new result of {name!r} corrects these estimates. Check that --lab has some for this period.")
    if not output:
        write_csv(estimates, sys.stdout.buffer)
        return
    with replacing(output) as file:
        if output.suffix.lower() == ".parquet":
            mixed = estimates.columns[estimates.dtypes == "object"]  # one target's words beside another's numbers
            estimates.astype(dict.fromkeys(mixed, "str")).reset_index().to_parquet(file)
        else:
            write_csv(estimates, file)
    later = estimates["status"][estimates["reason"] != "training period"]
    counts = {status: int((later == status).sum()) for status in STATUS_WORDS}
    if as_json:
        print_json({"output": str(output), "rows": len(estimates), "training_period": training, "status": counts})
    else:
        print_table(
            ["Status after training", "Rows"], [[status, f"{count:,}"] for status, count in counts.items()], [1]
        )
        say(f"Wrote {output}")
