"""lablag export"""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from lablag.cli import arguments, options, places
from lablag.cli.output import note_data, print_json, print_scores, print_table, say
from lablag.cli.reading import reads_files


@reads_files
def export(
    sensor: options.Sensor,
    files: options.OptionalFiles = None,
    lab: options.Lab = None,
    output: Annotated[
        Path | None,
        Option(
            "-o", "--output", metavar="FILE", help="The sheet is written beside it.  [default: the sensor's name, .st]"
        ),
    ] = None,
    target: Annotated[str | None, Option(metavar="NAME", help="One of the sensor's targets.")] = None,
    max_tags: Annotated[int, Option(metavar="N", help="The most inputs that it may have.")] = 6,
    lab_delay: options.LabDelay = None,
    as_json: options.AsJson = False,
    **reading: Any,
) -> None:
    """Write a compact sensor as Structured Text and a coefficient sheet."""
    loaded = arguments.load_sensor(locals())

    from lablag._utils.files import replacing
    from lablag.control.exporting import export
    from lablag.control.writing import coefficient_sheet, structured_text
    from lablag.evaluation.verdict import ROW_TITLES
    from lablag.timeline.clock import format_seconds

    code = output or sensor.with_suffix(".st")
    sheet = code.parent / f"{code.stem}.coefficients.csv"
    places.check_outputs([code], inputs := places.inputs_of(locals()))
    # In a folder of exports, the sheet of an earlier run would pass for one.
    places.check_outputs([sheet], [path for path in inputs if not path.is_dir()])
    compact, found = export(loaded, files or None, lab, target=target, max_tags=max_tags)
    note_data(loaded.reading_notes, {})
    with replacing(code) as first, replacing(sheet) as second:
        first.write(structured_text(compact, found).encode("ascii"))
        second.write(coefficient_sheet(compact).encode("utf-8-sig"))
    if as_json:
        terms = {"terms": [term._asdict() for term in compact.terms]}
        print_json(found | {"compact": asdict(compact) | terms, "code": str(code), "sheet": str(sheet)})
        return
    say(f"{compact.target}: {found['verdict']}\n")
    titles = ROW_TITLES | {"compact": "Compact sensor", "sensor": "Full sensor"}
    print_scores(f"On {found['results_scored']:,} unseen results", found, titles.__getitem__)
    rows = [
        [
            term.label,
            f"{term.gain:.4g}",
            format_seconds(term.dead_time * compact.period_s),
            format_seconds(term.time_constant * compact.period_s or None),
        ]
        for term in compact.terms
    ]
    print_table(
        ["Input", "Gain" + ", on the logarithm" * compact.logged, "Dead time", "Time constant"], rows, range(1, 4)
    )
    say(f"\nWrote {code} and {sheet}")
