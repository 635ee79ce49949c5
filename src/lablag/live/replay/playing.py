"""`lablag replay`: play a sensor's later files through the service, with its dashboard, on the data's clock."""

import asyncio
import logging
import math
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from lablag._utils.errors import InputError
from lablag.live.config import PlantConfig, SensorConfig
from lablag.live.replay.feeds import RecordFeed
from lablag.live.service import Service
from lablag.live.serving import GRACE_S
from lablag.live.tasks import race
from lablag.live.upkeep import running
from lablag.live.web.connection import HttpConnection
from lablag.readers import Source
from lablag.sensor import SoftSensor, load

log = logging.getLogger("lablag")

_NAME = "replay"  # of the sensor
_WHOLE_S = 300
_TICK_S = 0.25
_HEAD_SHARE, _LONGEST_HEAD = 0.2, 1500  # of the steps, and in steps


def replay(
    sensor: SoftSensor | str | os.PathLike[str],
    process: Source,
    lab: Source | None = None,
    *,
    port: int = 0,
    seconds_per_step: float | None = None,
    on_ready: Callable[[str], None] | None = None,
    folder: str | os.PathLike[str] | None = None,
    trust: str | Sequence[str] = (),
) -> None:
    """Show a sensor in the live dashboard, on recorded readings and results that are later than its clock.

    It runs the real service on loopback, with a journal that is thrown away, and gives the estimates of `predict`.
    When the files end, the dashboard keeps their last state. It returns on Ctrl-C or SIGTERM, which only the main
    thread receives. The sensor and its file do not change.

    Parameters
    ----------
    sensor : SoftSensor or path
        A fitted sensor, or its file.
    process : DataFrame, path or list of these
        Process readings, which are read as those of the fit were.
    lab : DataFrame, Series, path or list of these, optional
        Lab results. Each arrives at its report time.
    port : int, default 0
        The dashboard's port. With 0, any free one is taken.
    seconds_per_step : float, optional
        The pace, after a head start that fills the trend. By default the rest takes about five minutes.
    on_ready : callable, optional
        It is given the dashboard's URL once that shows the head start. The replay goes on when it returns.
    folder : path, optional
        Where to make the journal's temporary folder. By default it is the system's place for those.
    trust : str or list of str, optional
        The classes and functions of your own model that may be loaded, as for `load`.

    Raises
    ------
    InputError
        If the files hold no readings later than the sensor's clock.

    Examples
    --------
    >>> import webbrowser
    >>> import lablag
    >>> from lablag.plants import simulate_column
    >>> plant = simulate_column(days=12, faults=False)
    >>> sensor = lablag.SoftSensor("C4", "2h", "pls", select=False, folds=1)
    >>> sensor = sensor.fit(plant.process[:"2026-01-10"], plant.lab)
    >>> lablag.replay(sensor, plant.process, plant.lab, on_ready=webbrowser.open)  # doctest: +SKIP
    """
    if seconds_per_step is not None and not 0 < seconds_per_step < math.inf:
        raise InputError("Option 'seconds_per_step': give a number above 0.")
    with _until_interrupted():
        sensor = sensor if isinstance(sensor, SoftSensor) else load(sensor, trust=trust)
        feed = RecordFeed(sensor, sensor.read(process, lab))
        with _scratch_folder(folder) as scratch:
            sensor.save(file := Path(scratch, "sensor.lablag"))
            config = PlantConfig(
                name="Replay",
                timezone=feed.zone or "UTC",  # in which stamps without a zone show as they are written
                journal=Path(scratch, "journal.sqlite"),
                clock="data",
                sensors={_NAME: SensorConfig(file=file, trust=[trust] if isinstance(trust, str) else list(trust))},
                http={"port": port},
                source=Path("The replay"),
            )
            with running(config) as service:
                service.clock.runs_on = False
                asyncio.run(_serve(service, feed, seconds_per_step, on_ready))


@contextmanager
def _until_interrupted() -> Iterator[None]:
    """End quietly on Ctrl-C, and on SIGTERM too, which would otherwise leave the temporary folder behind."""
    with suppress(KeyboardInterrupt), ExitStack() as restoring:
        if threading.current_thread() is threading.main_thread():
            restoring.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.default_int_handler))
        yield


def _scratch_folder(parent: str | os.PathLike[str] | None) -> TemporaryDirectory[str]:
    """Make the temporary folder for the journal and the sensor's copy."""
    try:
        return TemporaryDirectory(prefix="lablag-replay-", dir=parent and Path(parent).absolute())
    except OSError as error:
        raise InputError(f"{parent}: cannot be written ({error.strerror}). Choose another place.") from error


async def _serve(
    service: Service, feed: RecordFeed, pace: float | None, on_ready: Callable[[str], None] | None
) -> None:
    """Serve the dashboard until a signal comes, while the record is played."""
    http, head = HttpConnection(service), min(math.ceil(_HEAD_SHARE * len(feed)), _LONGEST_HEAD)
    seconds_per_step = pace or _WHOLE_S / max(len(feed) - head, 1)

    async def post(count: int) -> None:
        """Bring the service up to so many steps."""
        while await asyncio.to_thread(feed.post_steps, service, _NAME, count):
            await asyncio.sleep(0.01)  # so that requests get the service's lock

    async def play() -> None:
        """Post the steps as they fall due, and then leave the last state standing."""
        while not http.address:
            await asyncio.sleep(0.01)
        if on_ready:
            await asyncio.to_thread(on_ready, http.address)
        start, count = time.monotonic(), head
        while count < len(feed):
            await asyncio.sleep(_TICK_S)
            await post(count := int(min(head + (time.monotonic() - start) / seconds_per_step, len(feed))))
        log.info("The files have ended. The dashboard stays until you press Ctrl-C.")
        await asyncio.Event().wait()

    await post(head)
    await race(http.run(), play(), grace_s=GRACE_S)
