"""The plant's time: this machine's or, in a replay or simulation, that of the newest reading."""

import time
from collections import deque
from collections.abc import Iterable
from datetime import datetime

import pandas as pd

from lablag._utils.errors import InputError
from lablag.live.config import PlantConfig
from lablag.timeline.clock import LONG_AGO, SECOND, format_time
from lablag.timeline.valid_times import EARLIEST, LATEST

_MOST_AHEAD = 300 * SECOND  # one stamp far in the future would shut out every reading until then


class PlantClock:
    """Tells the plant's time, and reads and writes times in the plant's zone."""

    def __init__(self, config: PlantConfig) -> None:
        self.zone, self.follows_data = config.timezone, config.clock == "data"
        self.runs_on = True  # from the newest reading; without that, a record's last state never turns stale
        self._lateness = config.lateness.value
        self._newest, self._observed_at = LONG_AGO, time.monotonic_ns()
        self._past: deque[tuple[int, int]] = deque([(0, LONG_AGO)])  # when it was asked, and what it said

    def now(self) -> int:
        """Give the plant's time. In a replay it runs on from the newest reading, so silence turns a sensor stale."""
        if not self.follows_data:
            return time.time_ns()
        return self._newest + (time.monotonic_ns() - self._observed_at) * self.runs_on

    def observe(self, stamp: int) -> None:
        """Note a reading's stamp, which moves the time on in a replay."""
        if stamp > self._newest:
            self._newest, self._observed_at = stamp, time.monotonic_ns()

    def settled(self) -> int:
        """Give the time as it stood `lateness` ago. Every reading stamped by then is taken to have come."""
        self._past.append((asked := time.monotonic_ns(), self.now()))
        while len(self._past) > 1 and self._past[1][0] <= asked - self._lateness:
            self._past.popleft()
        return self._past[0][1]

    def is_in_the_future(self, stamp: int) -> bool:
        """Tell whether a stamp is further ahead of the wall clock than a sender's clock may be."""
        return not self.follows_data and stamp > time.time_ns() + _MOST_AHEAD

    def check_not_future(self, stamps: Iterable[int]) -> None:
        """Refuse stamps if any lies in the future."""
        if self.is_in_the_future(newest := max(stamps, default=LONG_AGO)):
            raise InputError(f"{self.format(newest)} lies in the future. Check the sender's clock and time zone.")

    def parse(self, moment: str | datetime) -> int:
        """Read an ISO 8601 time. One with no offset is in the plant's zone."""
        try:
            stamp = pd.Timestamp(datetime.fromisoformat(moment) if isinstance(moment, str) else moment)
            if EARLIEST <= stamp.tz_localize(None) < LATEST:
                return (stamp if stamp.tz else stamp.tz_localize(self.zone)).as_unit("ns").value
        except ValueError, OverflowError:
            pass
        raise InputError(
            f"{str(moment)[:40]!r} is not one time between 1900 and 2150 in {self.zone}. Write it as "
            "2026-01-31T14:30:00, and add its offset where summer time starts or ends."
        )

    def meanings(self, text: str) -> list[int]:
        """Read an ISO 8601 time as every moment that it can mean, which is two in the hour that is repeated."""
        try:
            wall = datetime.fromisoformat(text)
            folds = [pd.Timestamp(wall).tz_localize(self.zone, ambiguous=is_first) for is_first in (True, False)]
        except ValueError, OverflowError, TypeError:  # it has an offset, or `parse` will say what is wrong with it
            return [self.parse(text)]
        return sorted({self.parse(one) for one in folds})

    def format(self, stamp: int) -> str:
        """Write a time in ISO 8601, in the plant's zone."""
        return format_time(stamp, self.zone)
