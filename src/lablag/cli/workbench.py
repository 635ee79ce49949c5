"""The command that opens the workbench."""

import threading
from pathlib import Path
lazy import webbrowser

import click

from lablag.cli.common.output import log_to_standard_error
from lablag.cli.common.parameters import argument, command, option


@command(
    argument("folder", "[DIR]", "The project's folder, which is made if need be.", default="lablag-project"),
    option("--port", "N", "The port on loopback.", "8760, or any that is free", type=click.IntRange(0, 65_535)),
    option("--browser/--no-browser", "", "Open the page in a browser.", default=True),
)
def workbench(folder: Path, port: int | None, browser: bool) -> None:
    """Build a sensor in the browser, from dropped files to code for the control system."""
    from lablag.workbench.serving import serve_workbench

    def announce(address: str) -> None:
        """Print the address, and open it. A browser in a terminal would hold the server up, so it gets a thread."""
        click.echo(f"Workbench: {address}\nThe project is in {folder.resolve()}. Press Ctrl-C to stop.")
        if browser:
            threading.Thread(target=webbrowser.open, args=(address,)).start()

    log_to_standard_error()
    serve_workbench(folder, port, announce)
