"""The commands that run sensors live and keep them up: replay, serve, backup and refit."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

import lablag
from lablag._utils.errors import InputError
from lablag.cli.commissioning import print_check
from lablag.cli.common import places
from lablag.cli.common.arguments import load_sensor
from lablag.cli.common.output import (
    log_to_standard_error,
    note_data,
    print_json,
    print_outcome,
    print_scores,
    progress,
    say,
)
from lablag.cli.common.parameters import (
    EXPORTS,
    JSON,
    READING,
    SENSOR,
    TRUST,
    Paths,
    argument,
    command,
    flag,
    option,
    output_file,
    sensor_command,
)
from lablag.options.files import report_beside
lazy from lablag.compiling.ahead import prepare_live_step


@command(
    SENSOR,
    TRUST,
    EXPORTS,
    "lab",
    option("--port", "N", "The dashboard's port.", "any free one", type=click.IntRange(0, 65_535)),
    "lab_delay batch_table",
    READING,
)
def replay(sensor: Path, files: Paths, lab: Paths, port: int | None, **reading: Any) -> None:
    """Play files that are later than a saved sensor's fit through the live dashboard."""
    log_to_standard_error()
    lablag.replay(load_sensor(sensor, reading), files, lab or None, port=port or 0, trust=reading["trust"])


@command(
    argument("settings", "FILE", "A TOML file of sensors and connections."),
    flag("--check", "Only connect, and list each tag's value and each output's writability."),
    option("--wait", "DURATION", "How long --check waits for published values.", default="10s"),
    flag("--shadow", "Run everything, and write nothing to the plant."),
    flag("--json as_json", "Print what --check finds as JSON."),
)
def serve(settings: Path, check: bool, wait: str, shadow: bool, as_json: bool) -> None:
    """Run saved sensors live, with a dashboard."""
    from lablag.live.config import PlantConfig
    from lablag.live.serving import serve

    if as_json and not check:
        raise InputError("A service runs until it is stopped, and prints no JSON. Add --check, or leave out --json.")
    log_to_standard_error()
    if check:
        found = lablag.check_service(settings, wait=wait)
        print_json(found) if as_json else print_check(found)
        sys.exit(0 if found["ready"] else 1)
    config = PlantConfig.read(settings)
    with suppress(KeyboardInterrupt):
        prepare_live_step()
        serve(config.model_copy(update={"shadow": shadow or config.shadow}))


@command(
    argument("journal", "JOURNAL", "A service's journal, which may be in use."),
    output_file("The copy.", required=True),
    JSON,
)
def backup(journal: Path, output: Path, as_json: bool) -> None:
    """Copy a journal safely, even while its service runs."""
    places.check_outputs([output], [])
    counts = lablag.backup(journal, output)
    text = f"Wrote {output}, with {counts['results']:,} lab result(s) and {counts['steps']:,} step(s)."
    print_outcome({"output": str(output)} | counts, text, as_json=as_json)


@sensor_command(
    flag("--promote", "Put the challenger in the sensor's place if it is better."),
    flag("--undo", "Put back the sensor that the last promotion replaced."),
    output_file("Keep the challenger, whatever the verdict."),
)
def refit(
    sensor: Path,
    files: Paths,
    lab: Paths,
    promote: bool,
    undo: bool,
    output: Path | None,
    as_json: bool,
    **reading: Any,
) -> None:
    """Train a challenger on newer data, and compare it with a saved sensor."""
    from lablag.sensor import refitting

    if undo:
        if files or lab or promote or output:
            raise InputError("--undo takes only the sensor. Leave the rest out.")
        refitting.undo_promotion(sensor)
        _write_report(sensor, reading)
        text = f"Swapped {sensor} and {refitting.previous_file(sensor)}"
        print_outcome({"sensor": str(sensor)}, text, as_json=as_json)
        return
    written = [output] if output else []
    if output and report_beside(output).resolve() not in (output.resolve(), report_beside(sensor).resolve()):
        written.append(report_beside(output))
    places.check_outputs(written, [sensor, *files, *lab])
    present = load_sensor(sensor, reading)
    with progress() as advance:
        challenger, found = refitting.refit(present, files, lab or None, progress=advance)
    note_data(present.reading_notes, {})
    if output:
        challenger.save(output)
        if len(written) > 1:
            _write_report(output, reading)
    if promoted := promote and found["better"]:
        refitting.promote(challenger, sensor)
        _write_report(sensor, reading)
    if as_json:
        print_json(found | {"promoted": promoted})
        return
    for name, one in found["targets"].items():
        say(f"{name}: {one['verdict']}\n")
        print_scores(f"On {one['results_scored']:,} results new to both", one, str.capitalize)
    if written:
        say(f"Wrote {' and '.join(map(str, written))}")
    kept = f"Promoted. The old sensor is {refitting.previous_file(sensor)}, and --undo puts it back."
    say(kept if promoted else f"{sensor} is unchanged." + " --promote would replace it." * found["better"])


def _write_report(sensor: Path, reading: dict[str, Any]) -> None:
    """Write the report beside a sensor's file anew, so that it is that sensor's."""
    lablag.write_report(lablag.load(sensor, trust=reading["trust"]), report_beside(sensor))
