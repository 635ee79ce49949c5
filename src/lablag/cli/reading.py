"""The commands that only read exports: inspect and convert."""

import sys
from pathlib import Path
from typing import Any

lazy import pyarrow as pa

import lablag
from lablag._utils.errors import InputError
from lablag._utils.files import replacing
from lablag._utils.imports import as_if_not_installed
from lablag.cli.common import places
from lablag.cli.common.arguments import read_arguments, reading_only
from lablag.cli.common.output import note_data, print_json, print_outcome, print_table, say
from lablag.cli.common.parameters import JSON, OPTIONAL_EXPORTS, READING, SETTINGS, command, declared, output_file
from lablag.options.settings import ReadingOptions
lazy from lablag.results import InspectedTag

_MOST_FILES, _MOST_PERIODS = 10, 20
_TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
_ROW_PERIOD = declared("period", "The time between rows, in a table without times.")


@command(
    OPTIONAL_EXPORTS,
    output_file("Also draw tags, gaps and shutdowns on a page."),
    SETTINGS,
    _ROW_PERIOD,
    declared("batch", "The column that names each row's batch, so that the time between batches is no shutdown."),
    JSON,
    READING,
)
def inspect(output: Path | None, as_json: bool, **arguments: Any) -> None:
    """Say how files are read, and list tags, period, gaps and suspect readings."""
    chosen, inputs = read_arguments(arguments)
    places.check_outputs([output], inputs)
    _spare_pandas(chosen.files)
    found = lablag.inspect(chosen.files, page=output, batch=chosen.options.get("batch"), **reading_only(chosen.options))
    note_data(found["notes"], {})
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
        [_tag_row(tag) for tag in found["tags"]],
        range(2, 6),
    )
    longest = f", of which the {len(found['gaps'])} longest:" if found["gap_count"] > len(found["gaps"]) else ""
    say(f"\nGaps: {found['gap_count'] or 'none'}{longest}")
    for gap in found["gaps"]:
        say(f"  {gap['start']} to {gap['end']} ({gap['length']})")
    say(f"Likely shutdowns: {len(found['shutdowns']) or 'none'}")
    for stop in found["shutdowns"]:
        say(f"  {stop['start']} to {stop['end']} ({stop['length']})")
    periods = [(tag["name"], one) for tag in found["tags"] for one in tag["fault_periods"]]
    longest = f", of which the {_MOST_PERIODS} longest:" if len(periods) > _MOST_PERIODS else ""
    say(f"Periods at fault: {len(periods) or 'none'}{longest}")
    periods = sorted(periods, key=lambda pair: -pair[1]["steps"])[:_MOST_PERIODS]
    for name, one in sorted(periods, key=lambda pair: pair[1]["start"]):
        say(f"  {one['start']} to {one['end']} {one['fault']}: {name}")
    copies = {tag["name"]: copy for tag in found["tags"] if (copy := tag["duplicates"])}
    say(f"Duplicate tags: {len(copies) or 'none'}")
    for name, copy in copies.items():
        is_exact = (copy["gain"], copy["offset"]) == (1, 0)
        converted = f"{copy['gain']:.5g} * {copy['original']} {copy['offset']:+.5g}"
        say(f"  {name} = {copy['original'] if is_exact else converted}")
    if output:
        say(f"Wrote {output}")


def _spare_pandas(files: list[Path]) -> None:
    """Keep Arrow from importing pandas, which takes longer than reading a month of text.

    Arrow does so at its first array, only to know pandas' types, of which a text file has none.
    """
    if all(file.suffix.lower() in _TEXT_SUFFIXES for file in files):
        with as_if_not_installed("pandas"):
            pa.array([0])


def _tag_row(tag: InspectedTag) -> list[str]:
    """Give one tag's cells in the table that inspect prints."""
    figures = ("" if value is None else f"{value:.5g}" for value in (tag["min"], tag["median"], tag["max"]))
    suspect = tag["unusable"] or ", ".join(f"{count:,} {fault}" for fault, count in tag["suspect"].items())
    return [tag["name"], tag["kind"], f"{tag['readings']:,}", *figures, tag["unit"], suspect, tag["description"]]


@command(OPTIONAL_EXPORTS, output_file("The tidy CSV.", "standard output"), SETTINGS, _ROW_PERIOD, JSON, READING)
def convert(output: Path | None, as_json: bool, **arguments: Any) -> None:
    """Write the good readings of exports as time,tag,value."""
    from lablag.readers import Reader
    from lablag.readers.tidy import write_tidy

    chosen, inputs = read_arguments(arguments)
    options = ReadingOptions.checked(reading_only(chosen.options))
    if as_json and not output:
        raise InputError("With --json, give -o a file for the readings.")
    if output and output.suffix.lower() in (".parquet", ".pq"):
        raise InputError(f"{output}: convert writes only CSV. Give a name that ends in .csv.")
    places.check_outputs([output], inputs)
    _spare_pandas(chosen.files)
    found = Reader(options, exact=True).read(chosen.files)
    found.interpolated()
    note_data(found.notes, {})
    if not output:
        write_tidy(found, sys.stdout.buffer)
        return
    with replacing(output) as file:
        counts = write_tidy(found, file)
    total = sum(counts.values())
    written = {"output": str(output), "readings": total, "tags": counts, "files": found.accounts, "notes": found.notes}
    print_outcome(written, f"Wrote {total:,} readings of {len(counts):,} tag(s) to {output}", as_json=as_json)
