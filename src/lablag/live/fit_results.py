"""The lab results that a sensor was fitted on, so that the service can correct or withdraw them like any other."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lablag._utils.arrays import Floats, Times
from lablag.sensor.fitted import FittedSensor
from lablag.timeline.clock import local_to_utc


@dataclass(frozen=True)
class FitResults:
    """One target's results in a sensor's fit, in order of sampling, to be looked up by sample time."""

    sampled: Times  # in UTC
    engine_times: Times  # the same, on the engine's clock
    values: Floats

    @classmethod
    def of(cls, fitted: FittedSensor, target: str, zone: str, shift: int, first_step: int | None) -> Self:
        """Collect a target's results from a fitted sensor, and put their sample times in UTC.

        Without a zone, exports are in local time, and the journal from its `first_step` is `shift` ahead of UTC.
        """
        backtest = fitted.backtests[list(fitted.engine.targets).index(target)]
        results = backtest.results.followed_by(fitted.engine.pending(target)).collapsed()
        is_metered = bool(fitted.settings.get("flowsheet"))  # its targets are then no lab results
        results = results[~np.isnan(results.values) & (not is_metered)]
        own = sampled = results.sampled
        if not fitted.zone:
            from_exports = first_step is None or own - shift < first_step
            sampled = np.where(from_exports, local_to_utc(own, zone), own - shift)
        order = np.argsort(sampled)
        return cls(sampled[order], own[order], results.values[order])

    def _place(self, sampled: int) -> int | None:
        """Find the position of a sample time, if the fit has it."""
        place = int(self.sampled.searchsorted(sampled))
        return place if place < len(self.sampled) and self.sampled[place] == sampled else None

    def value(self, sampled: int) -> float | None:
        """Give the fit's result for a sample time in UTC, if it has one."""
        return None if (place := self._place(sampled)) is None else float(self.values[place])

    def engine_time(self, sampled: int) -> int | None:
        """Give a sample's time on the engine's clock, if the fit has that sample."""
        return None if (place := self._place(sampled)) is None else int(self.engine_times[place])
