"""lablag compare"""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from lablag.cli import arguments, options, places
from lablag.cli.output import note_data, print_json, print_table, progress, say
from lablag.cli.reading import reads_files
from lablag.models.registry import LAB_METHODS


@reads_files
def compare(
    files: options.OptionalFiles = None,
    target: options.Target = None,
    lab: options.Lab = None,
    lab_delay: options.LabDelay = None,
    method: Annotated[
        options.Entries,
        Option(
            metavar="NAME",
            help=f"Any of {', '.join(LAB_METHODS)}. May repeat.  [default: auto, gp, pls, lasso, xgboost]",
        ),
    ] = None,
    output: Annotated[Path, Option("-o", "--output", metavar="FILE", help="The page.")] = Path("comparison.html"),
    settings: options.SettingsFile = None,
    tag: options.Tag = None,
    exclude: options.Exclude = None,
    grades: options.Grades = None,
    skip: options.Skip = None,
    keep_when: options.KeepWhen = None,
    period: options.Period = None,
    sample_window: options.SampleWindow = None,
    stamped_at: options.StampedAt = None,
    folds: options.Folds = None,
    seed: options.Seed = None,
    scheduler: options.Scheduler = None,
    as_json: options.AsJson = False,
    **reading: Any,
) -> None:
    """Backtest several methods on the same folds."""
    files, lab, _, chosen = arguments.sensor_options(locals())

    from lablag._utils.workers import cluster
    from lablag.report.comparison_page import comparison_rows, write_comparison
    from lablag.sensor.comparison import compare

    places.check_outputs([output], places.inputs_of(locals()))
    with cluster(scheduler), progress() as advance:
        found = compare(files, lab, progress=advance, **chosen)
    note_data(found["notes"], found["dropped"])
    write_comparison(found, output)
    if as_json:
        print_json(found | {"page": str(output)})
        return
    for name, one in found["targets"].items():
        header, *rows = comparison_rows(one)
        say(f"{name}, on {one['results_scored']:,} unseen results:\n")
        print_table(header, rows, range(1, len(header)))
        say()
    say(f"Wrote {output}")
