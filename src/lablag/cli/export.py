"""The command that writes a sensor for a control system: export."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import lablag
from lablag._utils.files import replacing
from lablag.cli import places
from lablag.cli.arguments import load_sensor
from lablag.cli.output import note_data, print_figures, print_json, print_scores, say
from lablag.cli.parameters import Paths, option, output_file, sensor_command


@sensor_command(
    output_file("The Structured Text. The sheet is written beside it.", "the sensor's name, .st"),
    option("--target", "NAME", "One of the sensor's targets."),
    option("--max-tags", "N", "The most inputs that it may have.", default=6),
)
def export(
    sensor: Path,
    files: Paths,
    lab: Paths,
    output: Path | None,
    target: str | None,
    max_tags: int,
    as_json: bool,
    **reading: Any,
) -> None:
    """Write a compact sensor as Structured Text and a coefficient sheet."""
    from lablag.control.writing import coefficient_sheet, structured_text
    from lablag.evaluation.verdict import ROW_TITLES
    from lablag.timeline.clock import format_seconds

    loaded, inputs = load_sensor(sensor, reading), [sensor, *files, *lab]
    code = output or sensor.with_suffix(".st")
    sheet = code.parent / f"{code.stem}.coefficients.csv"
    places.check_outputs([code], inputs)
    # In a folder of exports, the sheet of an earlier run would pass for one.
    places.check_outputs([sheet], [path for path in inputs if not path.is_dir()])
    compact, found = lablag.export(loaded, files or None, lab or None, target=target, max_tags=max_tags)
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
    print_figures(["Input", "Gain" + ", on the logarithm" * compact.logged, "Dead time", "Time constant"], *rows)
    say(f"Wrote {code} and {sheet}")
