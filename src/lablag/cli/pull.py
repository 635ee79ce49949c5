"""The command that copies history from a historian, a LIMS or files into a folder."""

from pathlib import Path
from typing import Any

import lablag
from lablag._utils.errors import InputError
from lablag.cli.common.output import note_data, print_json, print_outcome, print_table, progress
from lablag.cli.common.parameters import JSON, READING, argument, command, flag, option

_FOR_FILES = " ".join(name for name in READING.split() if name not in ("time_column", "tag_column", "timezone", "unit"))


@command(
    argument("url", "URL", "A database, PI Web API or OPC UA address, or the path of exports or a journal.", str),
    option("--table", "NAME", "A database's table or view, such as plant.readings."),
    option("--query", "SQL", "A database query, which may use :since and :until."),
    option("--tag tags", "NAME", "A tag, or a pattern with * or ?.", "all of a table", multiple=True),
    option("--since", "TIME", "The first time, such as 2025-01-31, or a duration before now, such as 30d."),
    option("--until", "TIME", "The time just after the last.", "no limit"),
    option("-o --output", "DIR", "The folder to fill, or to bring up to date."),
    option("--search", "WORDS", "Only list the tags that have these words, or match this pattern."),
    option("--recheck", "DURATION", "How much of the end to fetch again from PI or OPC UA.", default="1d"),
    option("--username", "NAME", "The user to log in as."),
    option("--password-env", "NAME", "The environment variable that holds the password."),
    option("--password-file", "FILE", "The file that holds the password."),
    option("--token-env", "NAME", "The environment variable that holds PI's bearer token."),
    option("--token-file", "FILE", "The file that holds PI's bearer token."),
    flag("--allow-plain-password", "Send the password even if the connection may not be encrypted."),
    option("--ca-certificate", "FILE", "The authority that signed the server's certificate.", "the system's"),
    option("--certificate", "FILE", "This client's certificate."),
    option("--private-key", "FILE", "The key of this client's certificate."),
    option("--server-certificate", "FILE", "The certificate of an OPC UA server, to trust it alone."),
    option("--time-column", "NAME", "The column of times.", "found"),
    option("--tag-column", "NAME", "The column that names the tags of a long table.", "found"),
    option("--timezone", "ZONE", "The zone of times that have none, for comparing them.", "UTC"),
    JSON,
    _FOR_FILES,
)
def pull(url: str, output: Path | None, search: str | None, as_json: bool, **arguments: Any) -> None:
    """Copy history from a database, PI or OPC UA into a folder that every command reads."""
    scope = {name: arguments.pop(name) for name in ("tags", "since", "until", "recheck")}
    for secret in ("password", "token"):
        places = {kind: place for kind in ("env", "file") if (place := arguments.pop(f"{secret}_{kind}"))}
        if len(places) > 1:
            raise InputError(f"Give --{secret}-env or --{secret}-file, not both.")
        arguments[secret] = places
    settings = {name: value for name, value in arguments.items() if value not in (None, (), {}) and value is not False}
    if search is not None:
        _print_tags(lablag.search_tags(url, search, **settings), as_json=as_json)
        return
    if output is None:
        raise InputError("Give -o a folder to pull into, or list the source's tags with --search WORDS.")
    with progress() as advance:
        pulled = lablag.pull(url, output, progress=advance, **scope, **settings)
    note_data(pulled["notes"], {})
    print_outcome(
        pulled, f"Fetched {pulled['rows_fetched']:,} rows. {output} holds {pulled['rows']:,}.", as_json=as_json
    )


def _print_tags(tags: list[dict[str, Any]], *, as_json: bool) -> None:
    """Print the tags that a search found."""
    if as_json:
        print_json({"tags": tags})
    else:
        rows = [[tag["name"], tag["unit"], tag["description"], ", ".join(tag["states"])] for tag in tags]
        print_table(["Tag", "Unit", "Description", "States"], rows)
