"""lablag backup"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from lablag.cli import options, places
from lablag.cli.output import print_json, say


def backup(
    journal: Annotated[Path, Argument(metavar="JOURNAL", help="A service's journal, which may be in use.")],
    output: Annotated[Path, Option("-o", "--output", metavar="FILE", help="The copy.")],
    as_json: options.AsJson = False,
) -> None:
    """Copy a journal safely, even while its service runs."""
    from lablag.journal.backups import backup

    places.check_outputs([output], [])
    counts = backup(journal, output)
    if as_json:
        print_json({"output": str(output)} | counts)
    else:
        say(f"Wrote {output}, with {counts['results']:,} lab result(s) and {counts['steps']:,} step(s).")
