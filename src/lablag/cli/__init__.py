"""The command line: parse, call, print. Each command imports what it needs when it runs."""

import atexit
import gc
import sys

import typer

from lablag._utils.errors import InputError
from lablag._utils.version import __version__
from lablag.cli import (
    backup,
    compare,
    convert,
    demo,
    explain,
    export,
    fit,
    fleet,
    inspect,
    optimize,
    predict,
    refit,
    select,
    serve,
    simulate,
    tune,
)
from lablag.cli.output import note

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (
    demo.demo,
    inspect.inspect,
    convert.convert,
    select.select,
    fit.fit,
    predict.predict,
    explain.explain,
    compare.compare,
    tune.tune,
    fleet.fleet,
    optimize.optimize,
    export.export,
    serve.serve,
    backup.backup,
    refit.refit,
    simulate.simulate,
):
    app.command()(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"lablag {__version__}")
        raise typer.Exit


@app.callback()
def _about(
    version: bool = typer.Option(False, "--version", callback=_print_version, help="Print the version and exit."),
) -> None:
    """Soft sensors: know your product's quality now, not when the lab reports."""


def main(arguments: list[str] | None = None) -> None:
    atexit.register(gc.freeze)  # collecting the libraries' objects on the way out would take a fifth of a second
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="replace")  # a tag's name may not exist in the console's code page
    try:
        app(arguments, prog_name="lablag")
    except InputError as error:
        note(f"Error: {error}")
        sys.exit(2)
