"""lablag fit"""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from lablag.cli import arguments, options, places
from lablag.cli.options import Entries
from lablag.cli.output import note_data, print_json, print_scores, print_table, progress, say
from lablag.cli.reading import reads_files


@reads_files
def fit(
    files: options.OptionalFiles = None,
    target: options.Target = None,
    lab: options.Lab = None,
    lab_delay: options.LabDelay = None,
    method: options.Method = None,
    output: Annotated[
        Path | None,
        Option("-o", "--output", metavar="FILE", help="The report is written beside it.  [default: sensor.lablag]"),
    ] = None,
    settings: options.SettingsFile = None,
    flowsheet: options.Flowsheet = None,
    tag: options.Tag = None,
    exclude: options.Exclude = None,
    include: options.Include = None,
    select: Annotated[
        bool | None,
        Option(help="Use only the tags that selection finds.  [default: if that helps]", show_default=False),
    ] = None,
    max_dead_time: options.MaxDeadTime = None,
    max_tags: options.MaxTags = None,
    false_discovery_rate: options.FalseDiscoveryRate = None,
    skip: options.Skip = None,
    keep_when: options.KeepWhen = None,
    period: options.Period = None,
    sample_window: options.SampleWindow = None,
    stamped_at: options.StampedAt = None,
    stale_after: Annotated[Entries, Option(metavar="TAG=DURATION", help="How long a reading may be held.")] = None,
    frozen_after: Annotated[
        Entries, Option(metavar="TAG=DURATION", help="How long a tag may repeat one value.")
    ] = None,
    lab_inputs: Annotated[
        bool | None, Option(help="Give the model the latest results too.  [default: if that helps]", show_default=False)
    ] = None,
    model: Annotated[Entries, Option(metavar="NAME=VALUE", help="A setting of the method's model. May repeat.")] = None,
    sign: Annotated[Entries, Option(metavar="TAG=+|-", help="The sign of a tag's gain.")] = None,
    dead_time: options.DeadTime = None,
    limits: Annotated[Entries, Option(metavar="TARGET=LOW:HIGH", help="On the estimate. An end may be empty.")] = None,
    derive: options.Derive = None,
    grades: options.Grades = None,
    grade_rule: Annotated[
        str | None, Option(metavar="likeliest|round", help="How a grade is picked.  [default: likeliest]")
    ] = None,
    coverage: Annotated[float | None, Option(metavar="SHARE", help="Of the interval.  [default: 0.9]")] = None,
    folds: options.Folds = None,
    seed: options.Seed = None,
    scheduler: options.Scheduler = None,
    as_json: options.AsJson = False,
    **reading: Any,
) -> None:
    """Backtest and train a soft sensor, and write it with its report."""
    files, lab, output, chosen = arguments.sensor_options(locals())
    output = output or Path("sensor.lablag")
    places.check_outputs([output, places.report_beside(output)], places.inputs_of(locals()))

    from lablag._utils.workers import cluster

    with cluster(scheduler):
        fit_and_report(files, lab, output, chosen, as_json=as_json)


def fit_and_report(
    files: list[Path], lab: list[Path] | None, output: Path, settings: dict[str, Any], *, as_json: bool
) -> None:
    from lablag._utils.files import replacing
    from lablag.report import render_report
    from lablag.sensor import SoftSensor

    report = places.report_beside(output)
    sensor = SoftSensor(**settings)
    with progress() as advance:
        sensor.fit(files, lab, progress=advance)
    # The report takes its place only once the sensor has, so a failure never leaves a new one beside an old one.
    with replacing(report) as file:
        file.write(render_report(sensor))
        sensor.save(output)

    summary = sensor.summary()
    note_data(summary["notes"], summary["dropped"])
    if as_json:
        print_json(summary | {"sensor": str(output), "report": str(report)})
        return
    (_print_duties if sensor.settings.flowsheet else _print_targets)(summary, sensor.settings.coverage)
    say(f"Wrote {output} and {report}")


def _print_duties(summary: dict[str, Any], coverage: float) -> None:
    from lablag.evaluation.metrics import format_score
    from lablag.evaluation.verdict import summarise_duties

    say(summarise_duties(summary["targets"])["verdict"] + "\n")
    rows = [
        [
            name,
            *(format_score(one["scores"][row][score]) for row in ("sensor", "ridge") for score in ("rmse", "r2")),
            f"{one['coverage']:.0%}",
        ]
        for name, one in summary["targets"].items()
    ]
    print_table(
        ["On unseen rows", "RMSE", "R2", "Ridge RMSE", "Ridge R2", f"In {100 * coverage:g}% interval"],
        rows,
        range(1, 6),
    )
    for handle, why in (summary["plant"] or {"held": {}})["held"].items():
        say(f"\nAdvice will hold {handle}: {why}.")
    say()


def _print_targets(summary: dict[str, Any], coverage: float) -> None:
    from lablag.evaluation.verdict import ROW_TITLES

    for name, target in summary["targets"].items():
        say(f"{name}: {target['verdict']}\n")
        heading, accuracy = f"On {target['results_scored']:,} unseen results", (target["grades"] or {}).get("accuracy")
        print_scores(heading, target, ROW_TITLES.__getitem__, accuracy)
        say(f"The {100 * coverage:g}% interval held {target['coverage']:.0%} of them.")
