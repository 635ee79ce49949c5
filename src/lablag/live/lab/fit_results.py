"""The lab results that a sensor was fitted on, so that the service can correct or withdraw them like any other."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lablag._utils.arrays import Floats, Times
from lablag.sensor.fitted import FittedSensor
from lablag.timeline.clock import local_to_utc


@dataclass(frozen=True)
class FitResults:
    """Those of one target, in order of sampling."""

    sampled: Times  # in UTC
    engine_times: Times  # the same, on the engine's clock
    values: Floats

    @classmethod
    def of(cls, fitted: FittedSensor, target: str, zone: str, shift: int, first_step: int | None) -> Self:
        """Without a zone, exports are in local time, and the journal from its `first_step` is `shift` ahead of UTC."""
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
        place = int(self.sampled.searchsorted(sampled))
        return place if place < len(self.sampled) and self.sampled[place] == sampled else None

    def value(self, sampled: int) -> float | None:
        return None if (place := self._place(sampled)) is None else float(self.values[place])

    def engine_time(self, sampled: int) -> int | None:
        return None if (place := self._place(sampled)) is None else int(self.engine_times[place])
