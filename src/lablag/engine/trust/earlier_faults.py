"""Remember the doubts about a tag that has a long dead time, until they reach the estimate."""

from dataclasses import dataclass, field

import numpy as np

from lablag._utils.arrays import Floats, Times
from lablag.storage.stored import STATE, Stored
from lablag.timeline.windows import History, LagSpec

_SHARP_STEPS = 8  # of a window, in which most of its effect lies


@dataclass
class EarlierFaults(Stored, type_id="earlier-faults"):
    """A record of how far each tag with a long dead time may have been wrong, as a variance at each step."""

    channels: tuple[int, ...]
    delays: tuple[int, ...]  # in steps
    sensitivity: Floats  # (members, channels): through the delayed windows alone
    variances: History = field(metadata=STATE)

    def advance(self, times: Times, variances: Floats, weights: Floats) -> Floats:
        """Record new steps' `variances` (steps, all channels), and give the variance that earlier ones now cause."""
        record, rows = self.variances, np.arange(len(times)) + len(self.variances)
        # The step that ends a gap stands for the whole of it, and what the tag did there is unknown.
        ends_gap = np.diff(times, prepend=record.times[-1]) > record.sampling.gap
        record.append(times, np.maximum(variances[:, list(self.channels)], ends_gap[:, None]))
        lag_spec = LagSpec((0, 1, _SHARP_STEPS), tuple(range(len(self.channels))), self.delays)
        arriving = record.windows(rows, lag_spec).max(axis=1)
        record.forget_before(int(times[-1]) - (max(self.delays) + _SHARP_STEPS) * record.sampling.period)
        return np.vecdot((weights @ self.sensitivity) ** 2, arriving.clip(0))
