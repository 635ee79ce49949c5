"""The command line: parse, call, print. Each command imports what it needs when it runs."""

import atexit
import gc
import sys
from pkgutil import resolve_name
from typing import Any

import click

from lablag._utils.errors import InputError
from lablag._utils.second_process import ready_for_calls
from lablag._utils.version import __version__
lazy from lablag.cli.common.output import note

_INTERRUPTED = 130  # the shell's exit code for Ctrl-C
# Each command's module, in the order in which a user meets them.
_MODULES = {
    "workbench": "workbench",
    "demo": "simulation",
    "pull": "pull",
    "inspect": "reading",
    "convert": "reading",
    "select": "studies",
    "fit": "fitting",
    "predict": "estimates",
    "explain": "estimates",
    "what-if": "what_if",
    "compare": "studies",
    "tune": "studies",
    "fleet": "fitting",
    "optimize": "advice",
    "export": "export",
    "gains": "gains",
    "replay": "service",
    "serve": "service",
    "backup": "service",
    "audit": "audit",
    "refit": "service",
    "simulate": "simulation",
    "schema": "fitting",
}
_SHORT_LIVED = ("inspect", "convert", "select", "fit", "predict", "explain")


class _Commands(click.Group):
    """The commands, each of which is imported only when it is asked for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        for name in [cmd_name] if cmd_name in _MODULES else _MODULES:  # a mistyped name is compared with them all
            self.add_command(resolve_name(f"lablag.cli.{_MODULES[name]}:{name.replace('-', '_')}"))
        return super().get_command(ctx, cmd_name)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] in _SHORT_LIVED:
            gc.set_threshold(1_000_000)  # they are over before a collection would repay its time
        # Numba takes as long to start as pandas and the readers do, so inspect starts it on another core meanwhile.
        if args[0] == "inspect" and "numba" not in sys.modules:
            ctx.with_resource(ready_for_calls("lablag.inspection.fault_finding:start_numba_alone"))
        if args[0] == "fit" and "numba" not in sys.modules:
            ctx.with_resource(ready_for_calls("lablag.compiling.ahead:prepare_to_help_fit"))
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            ctx.exit(_INTERRUPTED)


@click.group(cls=_Commands)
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
