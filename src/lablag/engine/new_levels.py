"""Learn the effect of a category's level that training never saw, such as a new grade or catalyst.

The models see such a level as the average of the known ones. What it adds to that is learned from its first results,
and is taken off each result before the members learn from it. So it is there at once in the next campaign.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from lablag._utils.arrays import Flags, Floats, Ints, Times, has_any
from lablag.engine.feedback import NewLevelState
from lablag.storage.stored import STATE, Stored
from lablag.timeline.clock import LONG_AGO

_LATEST = 4  # campaigns of a category that may still have an effect
_LEAST_SHARE = 0.1  # of its effect; a result that saw less of a new level teaches nothing of it
_RESULTS_TO_LEARN = 6  # the members do the rest
_SURPRISE = 4.0  # deviations


@dataclass
class Campaigns(Stored, type_id="campaigns"):
    """When a category entered and left levels that training never saw, and how the target follows such a change."""

    tag: int
    dead_time: int
    time_constant: int
    prior_variance: float  # of a new level's effect, on the internal scale
    began: Times = field(default_factory=lambda: np.full(1, LONG_AGO), metadata=STATE)
    levels: Ints = field(default_factory=lambda: np.zeros(1, np.int64), metadata=STATE)  # each one's code; 0 if known

    @property
    def has_begun(self) -> bool:
        """Whether it remembers any campaign of a new level. Its levels never repeat from one to the next."""
        return len(self.levels) > 1 or self.levels.item() != 0

    def record(self, times: Times, new_levels: Ints) -> None:
        """Note each change among the next steps, at which `new_levels` (steps, tags) has the codes of new levels."""
        if has_any(new_levels) or self.levels[-1]:
            levels = new_levels[:, self.tag]
            changed = np.diff(levels, prepend=self.levels[-1]) != 0
            self.began, self.levels = np.append(self.began, times[changed]), np.append(self.levels, levels[changed])

    def shares(self, times: Times) -> tuple[Ints, Floats]:
        """Give the latest campaigns' levels at each time, and the share of each one's effect that then holds."""
        rows = self.began.searchsorted(times, "right")[:, None] - 1 - np.arange(_LATEST)
        ages = (times[:, None] - self.began[rows.clip(0)] - self.dead_time).clip(0)
        shares = np.diff(-np.expm1(-ages / self.time_constant), prepend=0)
        return self.levels[rows.clip(0)], shares * (self.levels[rows.clip(0)] != 0)

    def forget_before(self, time: int) -> None:
        """Drop the campaigns that can have no effect from `time` on."""
        first = max(int(self.began.searchsorted(time, "right")) - _LATEST, 0)
        self.began, self.levels = self.began[first:], self.levels[first:]


def exposure(campaigns: Sequence[Campaigns], times: Times) -> tuple[Ints, Floats]:
    """Give the new levels (times, campaigns) that act at each time, each with a key of its own, and their shares."""
    keys, shares = zip(*(one.shares(times) for one in campaigns), strict=True)
    return np.hstack([own * len(campaigns) + place for place, own in enumerate(keys)]), np.hstack(shares)


def first_state(campaigns: Sequence[Campaigns], most: int = 16) -> NewLevelState:
    """Give the state before any new level. Past `most` of them, the one that was learned first is forgotten."""
    keys, shares = exposure(campaigns, np.full(1, LONG_AGO))
    return NewLevelState(keys, shares, np.full((1, most), -1), *np.zeros((3, 1, most)))


def effect(
    campaigns: Sequence[Campaigns], state: NewLevelState, states: Ints, keys: Ints, shares: Floats
) -> tuple[Floats, Floats]:
    """Give the effect of the new levels that act, and each one's variance times its squared share."""
    matches = keys[:, :, None] == state.known[states, None]
    prior = np.repeat([one.prior_variance for one in campaigns], _LATEST)
    variances = np.where(matches.any(axis=2), np.vecdot(matches, state.variances[states, None]), prior)
    return np.vecdot(shares, np.vecdot(matches, state.effects[states, None])), shares**2 * variances


def is_unlearned(state: NewLevelState, rows: slice) -> Flags:
    """Flag the levels (rows, campaigns) that these results saw, and that had had too few results before them."""
    matches = state.keys[rows][:, :, None] == state.known[rows.start - 1]
    return (state.shares[rows] > _LEAST_SHARE) & (matches @ state.counts[rows.start - 1] < _RESULTS_TO_LEARN)


def learn(campaigns: Sequence[Campaigns], state: NewLevelState, row: int, error: float, deviation: float) -> None:
    """Update, by one result's `error`, the effect of the new level that is least sure in it."""
    at = slice(row, row + 1)
    variances = effect(campaigns, state, np.array([row]), state.keys[at], state.shares[at])[1][0]
    place = int(np.where(is_unlearned(state, at)[0], variances, -1).argmax())
    key, share = state.keys[row, place], state.shares[row, place]
    if key not in state.known[row]:
        for column, first in ((state.known, key), (state.effects, 0), (state.variances, 0), (state.counts, 0)):
            column[row] = np.append(first, column[row, :-1])
    variance, slot = variances[place], int((state.known[row] == key).argmax())
    if error**2 > _SURPRISE**2 * (variance + deviation**2):  # the prior was too narrow, or an earlier result wrong
        variance = error**2
    gain = variance / (variance + deviation**2)
    state.counts[row, slot] += 1
    state.effects[row, slot] += gain * error / share
    state.variances[row, slot] = variance * (1 - gain) / share**2 * (state.counts[row, slot] < _RESULTS_TO_LEARN)
