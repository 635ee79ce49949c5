"""The steps that the input pipeline hands to the estimators."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from lablag._utils.arrays import Flags, Floats, Ints, Times


@dataclass
class PreparedSteps:
    """A block of steps as the models will see them, with what the checks found."""

    times: Times
    values: Floats  # (steps, channels)
    imputation_variance: Floats  # (steps, channels): of each value that had to be imputed
    lasting_variance: Floats  # what that will grow to, if the fault lasts
    as_read: Floats  # (steps, channels): a reading that sensor validation overrode, and NaN elsewhere
    departures: Floats  # (steps, channels): how far a suspect value that is still used may be wrong
    faults: Ints  # (steps, tags)
    since: Times  # (steps, tags): when each tag came into its present state
    working: Flags  # most tags were
    warming_up: Flags  # after a gap
    new_levels: Ints  # (steps, tags): the code of a level that training never saw, or 0
    held_too_long: Flags  # (steps, channels): a compact sensor has long had only its last good reading
    begins_batch: Flags
    between_batches: Flags
    unseen_start: Flags  # the batch seems to have begun at another time than its age says
    refused: Floats  # (steps, channels): a reading that was out of range, or NaN. No columns unless in batches
    channel_tags: Ints  # (channels,)
    may_override: bool  # if not, all of `as_read` is NaN

    def __getitem__(self, rows: slice) -> PreparedSteps:
        *columns, channel_tags, may_override = vars(self).values()
        return PreparedSteps(*(one[rows] for one in columns), channel_tags, may_override)  # type: ignore[call-arg]


class SoundSteps(NamedTuple):
    """The parts of `PreparedSteps` when nothing is amiss. Nothing writes to them."""

    zeros: Floats  # (steps, channels)
    nan: Floats
    unflagged: Flags
    codes: Ints  # (steps, measured)
    never: Flags  # (steps,)
    no_columns: Floats

    @classmethod
    def of(cls, steps: int, measured: int, channels: int) -> Self:
        """Make them for so many steps."""
        zeros, codes = np.zeros((steps, channels)), np.zeros((steps, measured), np.int64)
        return cls(zeros, zeros + np.nan, zeros != 0, codes, np.zeros(steps, bool), np.empty((steps, 0)))
