"""lablag serve"""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument

from lablag.cli.output import log_to_standard_error


def serve(
    settings: Annotated[Path, Argument(metavar="FILE", help="A TOML file of sensors and connections.")],
) -> None:
    """Run saved sensors live, with a dashboard."""
    from lablag.live.config import PlantConfig
    from lablag.live.serving import serve

    log_to_standard_error()
    with suppress(KeyboardInterrupt):
        serve(PlantConfig.read(settings))
