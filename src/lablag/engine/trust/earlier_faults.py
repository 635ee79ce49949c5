"""Remember the doubts about a tag that has a long dead time, until they reach the estimate."""

from dataclasses import dataclass, field

import numpy as np

from lablag._utils.arrays import Floats, Times
from lablag.preprocessing.faults import Fault
from lablag.preprocessing.prepared import PreparedSteps
from lablag.storage.stored import STATE, Stored
from lablag.timeline.windows import History, LagSpec

SHARP_STEPS = 8  # of a window, in which most of its effect lies


@dataclass
class EarlierFaults(Stored, type_id="earlier-faults"):
    """A record of how far each tag with a long dead time may have been wrong, as a variance at each step."""

    channels: tuple[int, ...]
    delays: tuple[int, ...]  # in steps
    sensitivity: Floats  # (members, channels): through the delayed windows alone
    # Each channel twice: for what is wrong in any case, and for a suspicion that a lab result can clear.
    variances: History = field(metadata=STATE)

    def record(self, times: Times, certain: Floats, suspected: Floats) -> None:
        """Add new steps, with both kinds of variance (steps, all channels)."""
        # The step that ends a gap stands for the whole of it, and what the tag did there is unknown.
        ends_gap = np.diff(times, prepend=self.variances.times[-1]) > self.variances.sampling.gap
        own = list(self.channels)
        self.variances.append(times, np.hstack([np.maximum(certain[:, own], ends_gap[:, None]), suspected[:, own]]))

    def advance(self, steps: PreparedSteps, excess: Floats, weights: Floats, newest: Times) -> Floats:
        """Record new steps, and give the variance that earlier ones now cause. `newest` is each one's latest sample."""
        record, count = self.variances, len(self.channels)
        rows, period = np.arange(len(steps.times)) + len(record), record.sampling.period
        stays = np.isin(steps.faults[:, steps.channel_tags], (Fault.NOISY, Fault.SWAPPED))
        self.record(
            steps.times,
            steps.imputation_variance + excess**2 + stays * steps.departures**2,
            ~stays * steps.departures**2,
        )
        lag_spec = LagSpec((0, 1, SHARP_STEPS), tuple(range(2 * count)), 2 * self.delays)
        certain, suspected = np.split(record.windows(rows, lag_spec).max(axis=1).clip(0), 2, axis=1)
        record.forget_before(int(steps.times[-1]) - (max(self.delays) + SHARP_STEPS) * period)
        arrived = steps.since[:, steps.channel_tags[list(self.channels)]] + np.add(self.delays, SHARP_STEPS) * period
        return np.vecdot((weights @ self.sensitivity) ** 2, certain + suspected * (newest[:, None] < arrived))
