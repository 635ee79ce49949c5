"""What is normal for each tag, learned from its own history."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
lazy import pandas as pd

from lablag._utils.arrays import Flags, Floats, Times, quantiles, quantiles_of_sorted, robust_std
from lablag._utils.errors import InputError
from lablag._utils.threads import thread_map
from lablag.storage.stored import Stored
from lablag.timeline.readings import Readings, Tag
from lablag.timeline.steps import Sampling

type Durations = Mapping[str, pd.Timedelta]

_RECORD = np.dtype(
    [(name, float) for name in ("stale_after", "frozen_after", "jump", "floor", "ceiling", "remote_low", "remote_high")]
)
_REST_VALUES = 4
_WORTH_THREADS = 20_000  # steps
_DROPOUT = 12.0  # robust standard deviations
_LONG_RUN = 10  # readings
_FEWEST_FOR_A_RHYTHM = 30  # readings; a tag with fewer is stored only when it changes


@dataclass(frozen=True)
class TagLimits(Stored, type_id="tag-limits"):
    """The limits that readings are validated against. Each array has one entry for each tag."""

    stale_after: Floats  # nanoseconds that a reading is held; 0 for a tag that belongs on every row
    frozen_after: Floats  # repeats of one value
    rests_on: Floats  # (_REST_VALUES, tags): values that it may keep for any time
    jump: Floats  # a larger change from one reading to the next is a spike
    low: Floats  # the range seen in training
    high: Floats
    floor: Floats  # beyond these a reading is taken for a failed instrument
    ceiling: Floats

    @cached_property
    def remote(self) -> tuple[Floats, Floats]:
        """The bounds that lie a tag's whole range beyond each end of that range."""
        return 2 * self.low - self.high, 2 * self.high - self.low

    @cached_property
    def records(self) -> tuple[Any, Floats]:
        """The limits as the compiled checks take them: a record for each tag, and its resting values."""
        columns = self.stale_after, self.frozen_after, self.jump, self.floor, self.ceiling, *self.remote
        table = np.column_stack(columns).astype(float, order="C")
        return table.view(_RECORD).ravel(), self.rests_on.astype(np.float32, order="C")

    def lifted(self, tags: Flags, *, in_range: bool = False) -> Self:
        """Give limits under which no reading of some tags is frozen or a spike or, unless `in_range`, out of range."""
        ends = {"frozen_after": np.inf, "jump": np.inf} | ({} if in_range else {"floor": -np.inf, "ceiling": np.inf})
        return replace(self, **{name: np.where(tags, end, getattr(self, name)) for name, end in ends.items()})

    @classmethod
    def learn(
        cls,
        steps: Readings,
        sampling: Sampling,
        stale_after: Durations,
        frozen_after: Durations,
        valid_range: Mapping[str, tuple[float, float]],
    ) -> Self:
        """Learn every tag's limits. The mappings hold those that the user set, by tag."""

        def learn_tag(place: int) -> dict[str, float | Floats]:
            tag, column = steps.tags[place], steps.values[:, place]
            if tag.name in valid_range:
                column = _valid_readings(tag, column, *valid_range[tag.name])
            return _learn_tag(tag, steps.times, column, sampling, stale_after.get(tag.name), frozen_after.get(tag.name))

        each = thread_map(learn_tag, range(len(steps.tags)), worthwhile=len(steps) > _WORTH_THREADS)
        return cls(**{name: np.array([limits[name] for limits in each], float).T for name in each[0]})


def _valid_readings(tag: Tag, column: Floats, low: float, high: float) -> Floats:
    """Leave out the readings beyond the range that the user set."""
    if tag.levels:
        raise InputError(f"The tag {tag.name!r} is a category, so it takes no valid range. Remove that.")
    if not (inside := (low <= column) & (column <= high)).any():
        raise InputError(f"No early reading of {tag.name!r} lies in its valid range, {low:g} to {high:g}. Check that.")
    return np.where(inside, column, np.nan)


def _learn_tag(
    tag: Tag, times: Times, column: Floats, sampling: Sampling, stale: pd.Timedelta | None, frozen: pd.Timedelta | None
) -> dict[str, float | Floats]:
    """Learn one tag's limits, by the names of the fields of `TagLimits`."""
    present = ~np.isnan(column)
    readings, pauses = column[present].astype(float), np.diff(times[present])
    starts = np.flatnonzero(np.diff(readings, prepend=np.nan) != 0)
    run_lengths = np.diff(starts, append=len(readings))
    rests = bool(tag.levels) or run_lengths[run_lengths >= _LONG_RUN].sum() > 0.4 * len(readings)

    frozen_after, rests_on = _frozen_limits(readings[starts], run_lengths, rests=rests)
    if frozen is not None:
        frozen_after = max(1.0, frozen.value / float(np.median(pauses) if len(pauses) else sampling.period))
        rests_on = np.full(_REST_VALUES, np.nan)
    stale_after: float = _stale_limit(present, pauses, sampling) if stale is None else stale.value
    shared: dict[str, float | Floats] = {"stale_after": stale_after, "frozen_after": frozen_after, "rests_on": rests_on}
    if tag.levels:
        highest = readings.max()
        return shared | {"jump": np.inf, "low": 0, "high": highest, "floor": 0, "ceiling": highest}

    believable = np.sort(readings) if rests else _without_codes(np.sort(readings))
    least, most = (-np.inf, np.inf) if rests else _dropout_limits(believable)
    believable = believable[believable.searchsorted(least) : believable.searchsorted(most, "right")]
    low, high = quantiles_of_sorted(believable, 0.002, 0.998)
    low, high = (low, high) if low < high else (float(believable[0]), float(believable[-1]))
    changes = np.abs(np.diff(readings[(believable[0] <= readings) & (readings <= believable[-1])]))
    jump: float = np.inf
    if not rests and changes.any():
        jump = max(4 * quantiles(changes[changes > 0], 0.97)[0], 2 * robust_std(believable, is_sorted=True))
    # A set point's few moves say little about how far it may go.
    margin = float(max(5 * (high - low), rests * max(abs(low), abs(high))))
    return shared | {
        "jump": float(jump),
        "low": low,
        "high": high,
        "floor": max(low - margin, least),
        "ceiling": min(high + margin, most),
    }


def _stale_limit(present: np.ndarray, pauses: Times, sampling: Sampling) -> float:
    """Find how long a tag's reading may be held, from its usual pauses."""
    if present.sum() > 1 and (present[1:] & present[:-1]).sum() > 0.9 * (present.sum() - 1):
        return 0.0
    return np.inf if present.sum() < _FEWEST_FOR_A_RHYTHM else max(3 * np.quantile(pauses, 0.98), 3 * sampling.period)


def _frozen_limits(run_values: Floats, run_lengths: np.ndarray, *, rests: bool) -> tuple[float, Floats]:
    """Find how often a tag may repeat a value, and the values that it may rest on for any time.

    A nearby zero, an end of its range or a value where it has often stayed is a closed valve or a limit.
    """
    long = run_lengths >= _LONG_RUN
    values, stays = np.unique(run_values[long], return_counts=True)
    habitual = (stays >= 3) | np.isin(values, [run_values.min(), run_values.max()])
    near_zero = min(abs(run_values.min()), abs(run_values.max())) <= np.ptp(run_values)
    rests_on = np.concatenate(
        [[0.0] if near_zero else [], values[habitual][np.argsort(-stays[habitual])], np.full(_REST_VALUES, np.nan)]
    )
    rests_on = rests_on[:_REST_VALUES]
    others = run_lengths[~np.isin(run_values, rests_on)]
    if rests and (not len(others) or others[others >= _LONG_RUN].sum() > 0.4 * others.sum()):
        return np.inf, rests_on
    # The few longest runs may be faults themselves.
    usual = np.sort(others)[int(0.995 * (len(others) - 1))] if len(others) else 1
    return max(_LONG_RUN + 2.0, 4.0 * usual), rests_on


def _dropout_limits(ordered: Floats) -> tuple[float, float]:
    """Find the bounds past which a tag that runs far from zero has died, or its unit has shut down."""
    [centre] = quantiles_of_sorted(ordered, 0.5)
    edge = min(abs(centre) / 2, abs(centre) - _DROPOUT * robust_std(ordered, is_sorted=True))
    return (-np.inf, np.inf) if edge <= 0 else (edge, np.inf) if centre > 0 else (-np.inf, -edge)


def _without_codes(ordered: Floats) -> Floats:
    """Leave out of sorted readings a marker such as -9999: one exact value, absurdly far from the rest."""
    for end in filter(None, (ordered[0], ordered[-1])):
        rest = (
            ordered[ordered.searchsorted(end, "right") :] if end == ordered[0] else ordered[: ordered.searchsorted(end)]
        )
        is_most = len(rest) > len(ordered) / 2 and rest[0] < rest[-1]
        if is_most and np.abs(rest[[0, -1]] - end).min() > 20 * robust_std(rest, is_sorted=True):
            ordered = rest
    return ordered
