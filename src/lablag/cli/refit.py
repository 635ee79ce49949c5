"""lablag refit"""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from lablag._utils.errors import InputError
from lablag.cli import arguments, options, places
from lablag.cli.output import note_data, print_json, print_scores, progress, say
from lablag.cli.reading import reads_files


@reads_files
def refit(
    sensor: options.Sensor,
    files: options.OptionalFiles = None,
    lab: options.Lab = None,
    promote: Annotated[
        bool, Option("--promote", help="Put the challenger in the sensor's place if it is better.")
    ] = False,
    undo: Annotated[bool, Option("--undo", help="Put back the sensor that the last promotion replaced.")] = False,
    output: Annotated[
        Path | None, Option("-o", "--output", metavar="FILE", help="Keep the challenger, whatever the verdict.")
    ] = None,
    lab_delay: options.LabDelay = None,
    as_json: options.AsJson = False,
    **reading: Any,
) -> None:
    """Train a challenger on newer data, and compare it with a saved sensor."""
    from lablag.sensor import refitting

    if undo:
        if files or lab or promote or output:
            raise InputError("--undo takes only the sensor. Leave the rest out.")
        refitting.undo_promotion(sensor)
        _write_report(sensor)
        print_json({"sensor": str(sensor)}) if as_json else say(
            f"Swapped {sensor} and {refitting.previous_file(sensor)}"
        )
        return
    written = [output] if output else []
    if output and (report := places.report_beside(output)).resolve() not in (
        output.resolve(),
        places.report_beside(sensor).resolve(),
    ):
        written.append(report)
    places.check_outputs(written, places.inputs_of(locals()))
    present = arguments.load_sensor(locals())
    with progress() as advance:
        challenger, found = refitting.refit(present, files or [], lab, progress=advance)
    note_data(present.reading_notes, {})
    if output:
        challenger.save(output)
        if len(written) > 1:
            _write_report(output)
    if promoted := promote and found["better"]:
        refitting.promote(challenger, sensor)
        _write_report(sensor)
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


def _write_report(sensor: Path) -> None:
    """The report beside a sensor must be that sensor's."""
    from lablag.report import write_report
    from lablag.sensor import load

    write_report(load(sensor), places.report_beside(sensor))
