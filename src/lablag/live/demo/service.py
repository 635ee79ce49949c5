"""`lablag demo --live`: a simulated column behind an OPC UA server on loopback, and the service that reads it."""

import asyncio
import socket
import tomllib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from lablag._utils.errors import InputError
from lablag.live.config import PlantConfig
from lablag.live.demo.server import PlantServer
from lablag.live.lab.results import NewResult
from lablag.live.replay.feeds import LabFeed
from lablag.live.service import Service
from lablag.live.serving import serve_until_stopped
from lablag.live.tasks import race
from lablag.live.upkeep import running
from lablag.live.web.settings import HttpSection
from lablag.plants import Simulation

STEP_S = 0.5  # for five minutes of the plant's time
_HEAD_START = pd.Timedelta(days=2)  # in the server's history, so that the trend is not empty
_OUTPUTS = {"estimate": "Double", "lower": "Double", "upper": "Double", "status": "String", "heartbeat": "UInt16"}
_SETTINGS = """\
# The settings of `lablag demo --live`, as an example for `lablag serve`.
# The demo itself takes a free port for its OPC UA server, and a journal that it throws away.
name = "Demo column"
timezone = "UTC"
clock = "data"  # time follows the simulated readings: leave this out for a real plant
lateness = "1s"

[sensors.butane]
file = "sensor.lablag"
stale_after = "2h"
specification = {{ C4 = [-inf, 1.8] }}

[opcua]
url = "opc.tcp://127.0.0.1:4840"

[opcua.tags]
{tags}

[[opcua.write]]
sensor = "butane"
{outputs}
"""


def _free_port(wanted: int = 0) -> int:
    """Give the wanted port on loopback if it is free, and otherwise any that is."""
    with socket.socket() as probe:
        try:
            probe.bind(("127.0.0.1", wanted))
        except OSError:
            probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def run_demo(run: Simulation, cut: pd.Timestamp, folder: Path, say: Callable[[str], None]) -> None:
    """Run the live demo until it is interrupted. The folder's sensor.lablag was fitted on the readings up to `cut`."""
    text = _SETTINGS.format(
        tags="\n".join(f'{tag} = "{PlantServer.address(tag)}"' for tag in run.process.columns),
        outputs="\n".join(f'{role} = "{PlantServer.address(f"C4.{role}")}"' for role in _OUTPUTS),
    )
    example = folder / "plant.toml"
    try:
        with suppress(FileExistsError), example.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise InputError(f"{example}: cannot be written ({error.strerror}). Choose another place.") from error
    with TemporaryDirectory(prefix="lablag-demo-") as scratch:
        table, server = tomllib.loads(text), PlantServer(_free_port())
        table["opcua"]["url"] = server.url
        table |= {
            "source": example,
            "journal": Path(scratch, "journal.sqlite"),
            "http": {"port": _free_port(HttpSection().port)},
        }
        with running(PlantConfig.model_validate(table, context={"folder": folder})) as service:
            say(f"The column's OPC UA server is at {server.url}, and {example} shows the service's settings.")
            say(f"A day passes in {288 * STEP_S:.0f} seconds. Press Ctrl-C to stop.")
            asyncio.run(_play(service, server, run, cut, say))


async def _play(
    service: Service, server: PlantServer, run: Simulation, cut: pd.Timestamp, say: Callable[[str], None]
) -> None:
    """Serve, while feeding the simulation's readings to the OPC UA server and its results to the lab desk."""
    delay, later = pd.Timedelta(run.lab_delay), run.process[run.process.index > cut]
    results = run.lab[run.target][run.lab.index > cut - delay]
    samples = zip(pd.DatetimeIndex(results.index), results, strict=True)
    lab = LabFeed((NewResult(at.value, value, reported=(at + delay).value) for at, value in samples), "simulated lab")

    async def advance(rows: pd.DataFrame) -> None:
        """Post the results reported by the end of the next rows, and show those on the server."""
        await asyncio.to_thread(lab.post_until, service, "butane", rows.index[-1].value)
        await server.show(rows)

    async def operate() -> None:
        """Play the simulation row by row, and then stop the server."""
        for place in range(head, len(later)):
            await asyncio.sleep(STEP_S)
            await advance(later.iloc[place : place + 1])
        await asyncio.sleep(3 * service.config.lateness.total_seconds())
        await server.stop()
        say("The simulation has ended, so the status turns bad. The dashboard stays until you press Ctrl-C.")
        await asyncio.Event().wait()

    head = int((later.index <= cut + _HEAD_START).sum())
    await server.build(later, {f"C4.{role}": kind for role, kind in _OUTPUTS.items()})
    await advance(later[:head])
    await server.start()
    try:
        await race(serve_until_stopped(service), operate())
    finally:
        await server.stop()
