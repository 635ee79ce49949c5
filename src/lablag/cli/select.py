"""lablag select"""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from lablag._utils.errors import some
from lablag.cli import arguments, options, places
from lablag.cli.output import note_data, print_json, print_table, say
from lablag.cli.reading import reads_files

_MOST_NAMED = 12


@reads_files
def select(
    files: options.OptionalFiles = None,
    target: options.Target = None,
    lab: options.Lab = None,
    output: Annotated[Path | None, Option("-o", "--output", metavar="FILE", help="Also write a page.")] = None,
    settings: options.SettingsFile = None,
    include: options.Include = None,
    exclude: options.Exclude = None,
    tag: options.Tag = None,
    dead_time: options.DeadTime = None,
    max_dead_time: options.MaxDeadTime = None,
    max_tags: options.MaxTags = None,
    false_discovery_rate: options.FalseDiscoveryRate = None,
    derive: options.Derive = None,
    grades: options.Grades = None,
    skip: options.Skip = None,
    keep_when: options.KeepWhen = None,
    period: options.Period = None,
    lab_delay: options.LabDelay = None,
    stamped_at: options.StampedAt = None,
    scheduler: options.Scheduler = None,
    as_json: options.AsJson = False,
    **reading: Any,
) -> None:
    """Find the few tags that matter, and their dead times."""
    files, lab, _, chosen = arguments.sensor_options(locals())

    from lablag._utils.workers import cluster
    from lablag.report import write_selection
    from lablag.sensor.tag_selection import select

    places.check_outputs([output], places.inputs_of(locals()))
    with cluster(scheduler):
        selections = select(files, lab, **chosen)
    summaries = {name: selection.summary() for name, selection in selections.items()}
    first = next(iter(selections.values()))
    note_data(list({note: None for one in selections.values() for note in one.notes}), first.dropped)
    if output:
        write_selection(selections, output)
    if as_json:
        print_json(summaries[first.target] if len(summaries) == 1 else {"targets": summaries})
        return
    for name, summary in summaries.items():
        _print_summary(name, summary)
    if output:
        say(f"Wrote {output}")


def _print_summary(target: str, summary: dict[str, Any]) -> None:
    from lablag.timeline.clock import format_seconds

    classes, selected = dict(summary["classes"]), summary["selected"]
    if not selected:
        say(f"{target}: none of the {len(classes):,} tags tells more of it than chance would.")
        return
    say(f"{target}: {len(selected)} of {len(classes):,} tags selected.\n")
    rows = [
        [
            one["tag"],
            classes.pop(one["tag"]),
            format_seconds(one["dead_time_s"]),
            format_seconds(one["time_constant_s"] or None),
            f"{one['score']:.3f}",
            some([tag for tag, stand_in in summary["stand_ins"].items() if stand_in == one["tag"]], 4),
        ]
        for one in selected
    ]
    print_table(["Tag", "Class", "Dead time", "Time constant", "Score, nats", "Stands in for"], rows, range(2, 5))
    if spare := [tag for tag, kind in classes.items() if kind != "irrelevant" and tag not in summary["stand_ins"]]:
        say(f"\nLeft out only for want of room: {some(spare, _MOST_NAMED)}")
    irrelevant = [tag for tag, kind in classes.items() if kind == "irrelevant"]
    say(f"\nNo association found: {some(irrelevant, _MOST_NAMED)}\n" if irrelevant else "")
