"""lablag serve"""

import logging
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument


def serve(
    settings: Annotated[Path, Argument(metavar="FILE", help="A TOML file of sensors and connections.")],
) -> None:
    """Run saved sensors live, with a dashboard."""
    from lablag.live.config import PlantConfig
    from lablag.live.serving import serve

    log_to_standard_error()
    with suppress(KeyboardInterrupt):
        serve(PlantConfig.read(settings))


def log_to_standard_error() -> None:
    """Only lablag's own log: a library's might show a secret."""
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    logging.getLogger().addHandler(logging.NullHandler())
    logging.getLogger("lablag").addHandler(handler)
    logging.getLogger("lablag").setLevel(logging.INFO)
