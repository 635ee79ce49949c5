"""The commands that give and explain a saved sensor's estimates: predict and explain."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import lablag
from lablag._utils.errors import InputError
from lablag._utils.files import replacing
from lablag.cli.common import places
from lablag.cli.common.arguments import load_sensor
from lablag.cli.common.output import note, note_data, print_figures, print_json, print_table, say, write_csv
from lablag.cli.common.parameters import (
    EXPORTS,
    JSON,
    READING,
    SENSOR,
    TRUST,
    Paths,
    command,
    option,
    output_file,
    sensor_command,
)

if TYPE_CHECKING:
    from lablag.sensor.explaining.explanation import Explanation


@command(
    SENSOR,
    TRUST,
    EXPORTS,
    "lab",
    output_file("CSV or .parquet.", "standard output"),
    "specification lab_delay batch_table",
    JSON,
    READING,
)
def predict(sensor: Path, files: Paths, lab: Paths, output: Path | None, as_json: bool, **reading: Any) -> None:
    """Replay new readings and lab results through a saved sensor."""
    from lablag.engine.status import STATUS_WORDS
    from lablag.sensor.replay import replay

    if as_json and not output:
        raise InputError("With --json, give -o a file for the estimates.")
    places.check_outputs([output], [sensor, *files, *lab])
    loaded = load_sensor(sensor, reading)
    known = loaded.newest_samples
    estimates = replay(loaded.fitted, loaded.read(files, lab or None, parallel=True), loaded.settings, None)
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


@sensor_command(
    option("--at", "TIME", "The estimate to explain.", "the last"),
    option("--since", "TIME", "Explain its change since then."),
    option("--target", "NAME", "One of the sensor's targets.", "all"),
    output_file("An HTML page of the explanation.", "none"),
)
def explain(
    sensor: Path,
    files: Paths,
    lab: Paths,
    at: str | None,
    since: str | None,
    target: str | None,
    output: Path | None,
    as_json: bool,
    **reading: Any,
) -> None:
    """Say why an estimate is what it is, or why it moved."""
    places.check_outputs([output], [sensor, *files, *lab])
    loaded = load_sensor(sensor, reading)
    names = [target] if target else loaded.settings.target
    found = [loaded.explanations(files or None, lab or None, at=at, since=since, target=name)[0] for name in names]
    note_data(loaded.reading_notes, {})
    if output:
        lablag.write_explanation(found, output, grades=loaded.settings.grades, sensor=loaded)
    if as_json:
        print_json(asdict(found[0]) if len(found) == 1 else {"targets": {one.target: asdict(one) for one in found}})
        return
    for one in found:
        _print_explanation(one, graded=one.target in loaded.settings.grades)
    if output:
        say(f"Wrote {output}")


def _print_explanation(found: "Explanation", *, graded: bool) -> None:
    """Print a table of the shares that add up to an estimate, largest first."""
    from lablag.report.explanation_page import estimate_in_words, explanation_rows, status_in_words

    for sentence in filter(None, (estimate_in_words(found, graded=graded), status_in_words(found))):
        say(f"{sentence}\n")
    print_figures(*explanation_rows(found))
