"""lablag convert"""

import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from lablag._utils.errors import InputError
from lablag.cli import arguments, options, places
from lablag.cli.output import note_data, print_json, say
from lablag.cli.reading import reads_files


@reads_files
def convert(
    files: options.OptionalFiles = None,
    output: Annotated[
        Path | None, Option("-o", "--output", metavar="FILE", help="The tidy CSV.  [default: standard output]")
    ] = None,
    settings: options.SettingsFile = None,
    period: options.RowPeriod = None,
    as_json: options.AsJson = False,
    **reading: Any,
) -> None:
    """Write the good readings of exports as time,tag,value."""
    files, chosen = arguments.reading_options(locals())

    from lablag._utils.files import replacing
    from lablag.readers import Reader
    from lablag.readers.tidy import write_tidy

    if as_json and not output:
        raise InputError("With --json, give -o a file for the readings.")
    if output and output.suffix.lower() in (".parquet", ".pq"):
        raise InputError(f"{output}: convert writes only CSV. Give a name that ends in .csv.")
    places.check_outputs([output], places.inputs_of(locals()))
    found = Reader(chosen, exact=True).read(files)
    found.interpolated()
    note_data(found.notes, {})
    if not output:
        write_tidy(found, sys.stdout.buffer)
        return
    with replacing(output) as file:
        counts = write_tidy(found, file)
    if as_json:
        total = sum(counts.values())
        print_json(
            {"output": str(output), "readings": total, "tags": counts, "files": found.accounts, "notes": found.notes}
        )
    else:
        say(f"Wrote {sum(counts.values()):,} readings of {len(counts):,} tag(s) to {output}")
