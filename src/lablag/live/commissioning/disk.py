"""Foresee when the journal will fill its disk."""

import math
import shutil
import time
from collections import deque
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from lablag.live.config import PlantConfig
from lablag.live.runner import Runner
from lablag.timeline.clock import DAY

URGENT_DAYS = 30
# What SQLite takes for a row, in bytes, beside its sensor's name and its readings.
_STEP_BYTES, _ESTIMATE_BYTES, _PAGE_SLACK = 24, 85, 1.3
_SHORTEST_S, _LONGEST_S = 3600, 86_400  # over which the file's growth is measured


class DiskOutlook(NamedTuple):
    """How fast the journal grows, and how long its disk will last."""

    bytes_a_day: float
    days_left: float  # infinite if old rows are deleted before the disk is full
    keep_days: float  # the longest that the disk has room for

    @property
    def warning(self) -> str | None:
        """What to tell an engineer, if the disk will fill."""
        if math.isinf(self.days_left):
            return None
        shorter = f', or set keep = "{int(self.keep_days)}d"' if self.keep_days >= 1 else ""
        return (
            f"The journal grows by about {self.bytes_a_day / 1e6:,.2f} MB a day, and will fill its disk in "
            f"{self.days_left:,.0f} day(s). Make room{shorter}."
        )


class DiskWatch:
    """Estimates the journal's growth from its sensors' periods, and from its file once that has been watched."""

    def __init__(self, config: PlantConfig) -> None:
        self._config = config
        self._sizes: deque[tuple[float, int]] = deque()

    def look(self, runners: Iterable[Runner], days_held: float) -> DiskOutlook:
        """Give the outlook for these sensors, whose journal already has `days_held` of steps."""
        path, keep = self._config.journal, self._config.keep.value / DAY
        size = path.stat().st_size if path.exists() else 0
        free = shutil.disk_usage(next(one for one in Path(path).resolve().parents if one.exists())).free
        foreseen, measured = sum(map(_bytes_a_day, runners)), self._measured(size)
        # Once the journal is as old as `keep`, only what is added to the plant makes it grow.
        growth, days_to_grow = (foreseen, keep - days_held) if foreseen >= measured else (measured, keep)
        to_come = max(growth * days_to_grow, foreseen * keep - size)
        days_left = free / growth if to_come > free else math.inf
        return DiskOutlook(growth, days_left, 0.9 * (free + size) / max(growth, 1))

    def _measured(self, size: int) -> float:
        """Give the file's recent growth in bytes a day. A replay has none, since its days take no time."""
        self._sizes.append((now := time.monotonic(), size))
        while now - self._sizes[0][0] > _LONGEST_S:
            self._sizes.popleft()
        (then, earlier), is_live = self._sizes[0], self._config.clock == "wall"
        return (size - earlier) * 86_400 / (now - then) if is_live and now - then >= _SHORTEST_S else 0.0


def _bytes_a_day(runner: Runner) -> float:
    """Give what one sensor's steps and estimates add to the journal in a day."""
    step = _STEP_BYTES + len(runner.name) + 8 * len(runner.engine.tags)
    estimates = sum(_ESTIMATE_BYTES + len(runner.name) + len(target) for target in runner.targets)
    return _PAGE_SLACK * (step + estimates) * DAY / runner.engine.period
