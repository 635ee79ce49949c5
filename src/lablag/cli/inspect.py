"""lablag inspect"""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from lablag.cli import arguments, options, places
from lablag.cli.output import note_data, print_json, print_table, say
from lablag.cli.reading import reads_files

_MOST_FILES = 10


@reads_files
def inspect(
    files: options.OptionalFiles = None,
    output: Annotated[
        Path | None, Option("-o", "--output", metavar="FILE", help="Also draw tags, gaps and shutdowns on a page.")
    ] = None,
    settings: options.SettingsFile = None,
    period: options.RowPeriod = None,
    as_json: options.AsJson = False,
    **reading: Any,
) -> None:
    """Say how files are read, and list tags, period, gaps and suspect readings."""
    files, chosen = arguments.reading_options(locals())

    from lablag.inspection.data_quality import inspect_files

    places.check_outputs([output], places.inputs_of(locals()))
    found, readings = inspect_files(files, chosen)
    note_data(found["notes"], {})
    if output:
        from lablag.report import write_inspection

        write_inspection(found, readings, output)
    if as_json:
        print_json(found)
        return
    for file in found["files"][:_MOST_FILES]:
        say(f"{file['file']}: {file['read_as']}\n")
    if len(found["files"]) > _MOST_FILES:
        say(f"And {len(found['files']) - _MOST_FILES:,} more, which --json and -o describe.\n")
    say(f"{found['source']}: {found['rows']:,} rows from {found['start']} to {found['end']}")
    sampling = "regular" if found["regular"] else "irregular"
    say(f"Period: {found['period']}, {sampling}. Time zone: {found['timezone'] or 'none'}.\n")
    print_table(
        ["Tag", "Kind", "Readings", "Min", "Median", "Max", "Unit", "Suspect", "Description"],
        [_row(tag) for tag in found["tags"]],
        range(2, 6),
    )
    some = f", of which the {len(found['gaps'])} longest:" if found["gap_count"] > len(found["gaps"]) else ""
    say(f"\nGaps: {found['gap_count'] or 'none'}{some}")
    for gap in found["gaps"]:
        say(f"  {gap['start']} to {gap['end']} ({gap['length']})")
    say(f"Likely shutdowns: {len(found['shutdowns']) or 'none'}")
    for stop in found["shutdowns"]:
        say(f"  {stop['start']} to {stop['end']} ({stop['length']})")
    if output:
        say(f"Wrote {output}")


def _row(tag: dict[str, Any]) -> list[str]:
    figures = ("" if tag[name] is None else f"{tag[name]:.5g}" for name in ("min", "median", "max"))
    suspect = tag["unusable"] or ", ".join(f"{count:,} {fault}" for fault, count in tag["suspect"].items())
    return [tag["name"], tag["kind"], f"{tag['readings']:,}", *figures, tag["unit"], suspect, tag["description"]]
