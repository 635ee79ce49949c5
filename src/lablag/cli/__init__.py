"""The command line: parse, call, print. Each command imports what it needs when it runs."""

import atexit
import gc
import sys
from typing import Any

import click

from lablag._utils.errors import InputError
from lablag._utils.version import __version__
from lablag.cli import (
    advice,
    audit,
    estimates,
    export,
    fitting,
    gains,
    pull,
    reading,
    service,
    simulation,
    studies,
    what_if,
    workbench,
)
from lablag.cli.common.output import note

_INTERRUPTED = 130  # the shell's exit code for Ctrl-C


class _Commands(click.Group):
    """The commands, listed in the order in which a user meets them."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            ctx.exit(_INTERRUPTED)


@click.group(
    cls=_Commands,
    commands=[
        workbench.workbench,
        simulation.demo,
        pull.pull,
        reading.inspect,
        reading.convert,
        studies.select,
        fitting.fit,
        estimates.predict,
        estimates.explain,
        what_if.what_if,
        studies.compare,
        studies.tune,
        fitting.fleet,
        advice.optimize,
        export.export,
        gains.gains,
        service.replay,
        service.serve,
        service.backup,
        audit.audit,
        service.refit,
        simulation.simulate,
        fitting.schema,
    ],
)
@click.version_option(__version__, message="lablag %(version)s", help="Print the version and exit.")
def app() -> None:
    """Soft sensors: know your product's quality now, not when the lab reports."""


def main(arguments: list[str] | None = None) -> None:
    """Run the command line. Bad input exits with code 2 and one message."""
    gc.set_threshold(100_000)  # imports make millions of lasting objects, which the collector would search many times
    atexit.register(gc.freeze)  # collecting the libraries' objects on the way out would take a fifth of a second
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="replace")  # a tag's name may not exist in the console's code page
    try:
        app(arguments, prog_name="lablag")
    except InputError as error:
        note(f"Error: {error}")
        sys.exit(2)
