"""The commands that fit sensors, fit and fleet, and the one that prints the schema of their settings."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

import lablag
from lablag._utils.files import replacing
from lablag.cli.common import places
from lablag.cli.common.arguments import read_arguments
from lablag.cli.common.output import note_data, print_figures, print_json, print_scores, print_table, progress, say
from lablag.cli.common.parameters import (
    DECLARED,
    JSON,
    OPTIONAL_EXPORTS,
    SCHEDULER,
    SENSOR_OPTIONS,
    SETTINGS,
    argument,
    command,
    flag,
    option,
    output_file,
)
from lablag.options.files import SettingsFile, report_beside

_OUTPUT = DECLARED["output"]


@command(
    OPTIONAL_EXPORTS, "lab", output_file(_OUTPUT.help, _OUTPUT.about.unset), SETTINGS, SENSOR_OPTIONS, SCHEDULER, JSON
)
def fit(output: Path | None, scheduler: str | None, as_json: bool, **arguments: Any) -> None:
    """Backtest and train a soft sensor, and write it with its report."""
    chosen, inputs = read_arguments(arguments)
    output = output or chosen.output or Path(_OUTPUT.about.unset)
    places.check_outputs([output, report_beside(output)], inputs)
    with lablag.cluster(scheduler):
        fit_and_report(chosen, output, as_json=as_json)


@command(
    argument("folder", "DIR", "A folder of settings files, one for each sensor."),
    SCHEDULER,
    option("--jobs", "N", "Fits at a time, without a scheduler.", "half the cores, plus one", type=click.IntRange(1)),
    JSON,
)
def fleet(folder: Path, scheduler: str | None, jobs: int | None, as_json: bool) -> None:
    """Fit every settings file in a folder. A cluster's workers must see the files at the same paths."""
    with lablag.cluster(scheduler), progress() as advance:
        found = lablag.fleet(folder, jobs=jobs, progress=advance)
    if as_json:
        print_json(found)
    else:
        rows = [[one["name"], one["outcome"], one["error"] or one["verdict"] or ""] for one in found["sensors"]]
        print_table(["Sensor", "Outcome", "Verdict or error"], rows)
    if any(one["error"] for one in found["sensors"]):
        sys.exit(1)


@command(flag("--json as_json", "Changes nothing: the schema is JSON."))
def schema(as_json: bool) -> None:
    """Print the JSON schema of a sensor's settings file."""
    print_json(lablag.options_schema())


def fit_and_report(chosen: SettingsFile, output: Path, *, as_json: bool) -> None:
    """Fit a sensor, write it and its report, and print its scores."""
    from lablag.report import render_report

    report = report_beside(output)
    with progress() as advance:
        sensor = lablag.SoftSensor(**chosen.options).fit(chosen.files, chosen.lab, progress=advance)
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


def _print_duties(summary: Mapping[str, Any], coverage: float) -> None:
    """Print each duty's scores beside those of ridge regression, and whether advice can be trusted."""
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
    print_figures(["On unseen rows", "RMSE", "R2", "Ridge RMSE", "Ridge R2", f"In {100 * coverage:g}% interval"], *rows)
    if plant := summary["plant"]:
        say(" ".join([plant["trust"]["verdict"], *plant["trust"]["reasons"]]) + "\n")


def _print_targets(summary: Mapping[str, Any], coverage: float) -> None:
    """Print each target's verdict, scores and coverage."""
    from lablag.evaluation.findings_in_words import findings_in_words
    from lablag.evaluation.verdict import ROW_TITLES, row_titles

    for name, target in summary["targets"].items():
        say(f"{name}: {target['verdict']}\n")
        print_scores(
            f"On {target['results_scored']:,} unseen results", target, row_titles(target["scores"]).__getitem__
        )
        say(f"The {100 * coverage:g}% interval held {target['coverage']:.0%} of them.")
        for finding in findings_in_words(name, target):
            say(finding)
        if forecast := target["forecast"]:
            say(f"\n{name}: {forecast['verdict']}\n")
            print_scores(f"On {forecast['results_scored']:,} unseen results", forecast, ROW_TITLES.__getitem__)
            say(f"The forecast's {100 * coverage:g}% interval held {forecast['coverage']:.0%} of them.")
        if ending := target["end_forecast"]:
            _print_end_forecast(name, ending, coverage)


def _print_end_forecast(name: str, ending: Mapping[str, Any], coverage: float) -> None:
    """Print how well the end of a batch was forecast from each share of the way."""
    from lablag.evaluation.metrics import format_score

    say(f"\n{name}: {ending['verdict']}\n")
    header = [f"Progress in {ending['batches_scored']:,} unseen batches", "RMSE", "Usual value's", "Interval's width"]
    rows = [
        [
            f"{row['progress']:.0%}",
            *(format_score(row[key]) for key in ("rmse", "usual_rmse", "interval_width")),
            f"{row['coverage']:.0%}",
        ]
        for row in ending["by_progress"]
    ]
    if rows:
        print_figures([*header, f"In {100 * coverage:g}%"], *rows)
