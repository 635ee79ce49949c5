"""lablag fit"""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from lablag.cli import options
from lablag.cli.output import note, print_json, print_table, progress, say
from lablag.errors import InputError
from lablag.methods import LISTED

Entries = list[str] | None


def fit(
    files: Annotated[
        list[Path] | None, Argument(metavar="FILE...", help="Process readings: wide CSV or Parquet.")
    ] = None,
    target: Annotated[Entries, Option(metavar="NAME", help="The quality to estimate. May repeat.")] = None,
    lab: options.Lab = None,
    lab_delay: options.LabDelay = None,
    method: Annotated[str | None, Option(metavar="NAME", help=f"One of {', '.join(LISTED)}.  [default: auto]")] = None,
    output: Annotated[
        Path | None,
        Option("-o", "--output", metavar="FILE", help="The report is written beside it.  [default: sensor.lablag]"),
    ] = None,
    settings: Annotated[
        Path | None, Option(metavar="FILE", help="A TOML file of these options. The command line wins.")
    ] = None,
    tag: Annotated[Entries, Option(metavar="NAME", help="Use only the tags so named. May repeat.")] = None,
    exclude: Annotated[Entries, Option(metavar="NAME", help="Leave a tag out. May repeat.")] = None,
    period: Annotated[str | None, Option(metavar="DURATION", help="Gather readings into one step each period.")] = None,
    sample_window: Annotated[
        str | None, Option(metavar="DURATION", help="A composite sample's span, which ends at its stamp.")
    ] = None,
    stamped_at: Annotated[
        str | None, Option(metavar="sample|report", help="What a result's only stamp marks.  [default: sample]")
    ] = None,
    timezone: options.Timezone = None,
    time_column: options.TimeColumn = None,
    report_column: options.ReportColumn = None,
    stale_after: Annotated[Entries, Option(metavar="TAG=DURATION", help="How long a reading may be held.")] = None,
    frozen_after: Annotated[
        Entries, Option(metavar="TAG=DURATION", help="How long a tag may repeat one value.")
    ] = None,
    lab_inputs: Annotated[
        bool | None, Option(help="Give the model the latest results too.  [default: if that helps]", show_default=False)
    ] = None,
    model: Annotated[Entries, Option(metavar="NAME=VALUE", help="A setting of the method's model. May repeat.")] = None,
    sign: Annotated[Entries, Option(metavar="TAG=+|-", help="The sign of a tag's gain.")] = None,
    dead_time: Annotated[Entries, Option(metavar="TAG=LOW:HIGH", help="Bounds on a tag's dead time.")] = None,
    limits: Annotated[Entries, Option(metavar="TARGET=LOW:HIGH", help="On the estimate. An end may be empty.")] = None,
    derive: Annotated[Entries, Option(metavar="NAME=FORMULA", help="A derived tag, such as ratio=steam/feed.")] = None,
    coverage: Annotated[float | None, Option(metavar="SHARE", help="Of the interval.  [default: 0.9]")] = None,
    folds: Annotated[int | None, Option(metavar="N", help="Of the backtest.  [default: 3]")] = None,
    seed: Annotated[int | None, Option(metavar="N", help="For methods that draw at random.  [default: 0]")] = None,
    as_json: options.AsJson = False,
) -> None:
    """Backtest and train a soft sensor, and write it with its report."""
    typed = options.given(
        files=files,
        lab=lab,
        output=output and [output],
        target=target,
        lab_delay=lab_delay,
        method=method,
        tags=tag,
        exclude=exclude,
        period=period,
        sample_window=sample_window,
        stamped_at=stamped_at,
        timezone=timezone,
        time_column=time_column,
        report_column=report_column,
        stale_after=options.pairs("--stale-after", stale_after),
        frozen_after=options.pairs("--frozen-after", frozen_after),
        lab_inputs=lab_inputs,
        model={name: options.literal(value) for name, value in options.pairs("--model", model).items()},
        signs=options.pairs("--sign", sign),
        dead_times=options.pairs("--dead-time", dead_time),
        limits=options.pairs("--limits", limits),
        derived=options.pairs("--derive", derive),
        coverage=coverage,
        folds=folds,
        seed=seed,
    )
    chosen = options.overlaid(options.read_settings_file(settings) if settings else {}, typed)
    if "target" not in chosen:
        raise InputError("Name the quality to estimate with --target.")
    files, lab = chosen.pop("files", []), chosen.pop("lab", None)
    output = (chosen.pop("output", None) or [Path("sensor.lablag")])[0]
    fit_and_report(files, lab, output, chosen, as_json=as_json)


def fit_and_report(
    files: list[Path], lab: list[Path] | None, output: Path, settings: dict[str, Any], *, as_json: bool
) -> None:
    from lablag.evaluation.metrics import format_score
    from lablag.evaluation.verdict import ROW_TITLES
    from lablag.files import replacing
    from lablag.report import render_report
    from lablag.sensor import SoftSensor

    report = output.parent / f"{output.stem}.html"
    options.check_outputs([output, report], [*files, *(lab or ())])
    sensor = SoftSensor(**settings)
    with progress() as advance:
        sensor.fit(files, lab, progress=advance)
    # The report takes its place only once the sensor has, so a failure never leaves a new one beside an old one.
    with replacing(report) as file:
        file.write(render_report(sensor))
        sensor.save(output)

    summary = sensor.summary()
    for remark in (*summary["notes"], *(f"Dropped {tag!r}: {why}." for tag, why in summary["dropped"].items())):
        note(remark)
    if as_json:
        print_json(summary | {"sensor": str(output), "report": str(report)})
        return
    for name, target in summary["targets"].items():
        say(f"{name}: {target['verdict']}\n")
        rows = [[ROW_TITLES[row], *map(format_score, scores.values())] for row, scores in target["scores"].items()]
        print_table(
            [f"On {target['results_scored']:,} unseen results", "RMSE", "MAE", "R2", "MAPE %"], rows, range(1, 5)
        )
        say(f"\nThe {100 * sensor.settings.coverage:g}% interval held {target['coverage']:.0%} of them.")
    say(f"Wrote {output} and {report}")
