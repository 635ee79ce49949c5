"""The command that writes a sensor for a control system: export."""

from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import lablag
from lablag._utils.files import replacing
from lablag.cli.common import places
from lablag.cli.common.arguments import load_sensor
from lablag.cli.common.output import note_data, print_figures, print_json, print_scores, say
from lablag.cli.common.parameters import Paths, option, output_file, sensor_command
from lablag.options.files import report_beside

if TYPE_CHECKING:
    from lablag.control.compact import Compact

_DIALECTS = ("iec", "siemens", "rockwell", "c")


@sensor_command(
    output_file("The code. The sheet and the test vectors are written beside it.", "the sensor's name, .st"),
    option("--dialect", "NAME", f"One of {', '.join(_DIALECTS)}.", "as -o ends, or iec", type=click.Choice(_DIALECTS)),
    option("--target", "NAME", "One of the sensor's targets."),
    option("--max-tags", "N", "The most inputs, if a compact sensor must be fitted.", "8", type=int),
)
def export(
    sensor: Path,
    files: Paths,
    lab: Paths,
    output: Path | None,
    dialect: str | None,
    target: str | None,
    max_tags: int | None,
    as_json: bool,
    **reading: Any,
) -> None:
    """Write a compact sensor as code for a control system, with a coefficient sheet and test vectors."""
    from lablag.control.code.dialects import DIALECTS
    from lablag.control.compact import BESIDE_THE_CODE
    from lablag.control.sheet import sheet_settings

    loaded, inputs = load_sensor(sensor, reading), [sensor, *files, *lab]
    by_suffix = {one.suffix.lower(): name for name, one in DIALECTS.items()}
    dialect = dialect or by_suffix.get(output.suffix.lower() if output else "", "iec")
    code = output or sensor.with_suffix(DIALECTS[dialect].suffix)
    beside = BESIDE_THE_CODE | ({} if loaded.settings.is_compact else {"sensor": "compact.lablag"})
    paths = {name: code.parent / f"{code.stem}.{ending}" for name, ending in beside.items()}
    paths |= {"report": report_beside(paths["sensor"])} if "sensor" in paths else {}
    places.check_outputs([code], inputs)
    # In a folder of exports, the files of an earlier run would pass for some.
    places.check_outputs(list(paths.values()), [path for path in inputs if not path.is_dir()])

    compact, found = lablag.export(loaded, files or None, lab or None, target=target, max_tags=max_tags)
    note_data(compact.sensor.reading_notes if files else [], {})
    # The code keeps the name that -o gives it, whatever that ends in.
    wanted = code, paths["sheet"], paths["vectors"]
    contents = dict(zip(wanted, compact.files(code.stem, dialect).values(), strict=True))
    if "sensor" in paths:
        from lablag.report import render_report

        contents[paths["report"]] = render_report(compact.sensor)
    with ExitStack() as together:
        for path, content in contents.items():
            together.enter_context(replacing(path)).write(content)
        if "sensor" in paths:
            compact.sensor.save(paths["sensor"])
    written = {name: str(path) for name, path in ({"code": code} | paths).items()}
    if as_json:
        terms = {name: [term._asdict() for term in getattr(compact, name)] for name in ("terms", "derived")}
        plain = {name: getattr(compact, name) for name in ("target", "period_s", "logged")}
        print_json(found | {"compact": plain | terms | sheet_settings(compact)} | written)
        return
    _print_summary(compact)
    say(f"Wrote {code} ({DIALECTS[dialect].title}), and beside it {', '.join(path.name for path in paths.values())}")


def _print_summary(compact: "Compact") -> None:
    """Print the verdict, the scores, each input's response, and what the block needs."""
    from lablag.control.code.footprint import footprint_in_words
    from lablag.evaluation.verdict import ROW_TITLES
    from lablag.timeline.clock import format_seconds

    found = compact.found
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
        for term in (*compact.terms, *compact.derived)
        if term.gain
    ]
    print_figures(["Input", "Gain" + ", on the logarithm" * compact.logged, "Dead time", "Time constant"], *rows)
    say(f"The block makes a step every {format_seconds(compact.period_s)}. {footprint_in_words(found['footprint'])}")
