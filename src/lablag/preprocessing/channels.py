"""From checked readings to what models see: scaled channels, with failed tags rebuilt from the others."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from lablag._utils.arrays import Flags, Floats, Ints, evenly, has_any, robust_std
from lablag.preprocessing.checks import CheckedReadings
from lablag.preprocessing.faults import has_failed
from lablag.storage.stored import Stored
from lablag.timeline.readings import Tag
lazy from lablag.preprocessing.compiled.scaling import fade_to_stand_ins, scale_channels

KNEE = 6.0  # standard deviations; the scale is linear up to here, and never passes twice this
_MOST_TO_LEARN_FROM = 20_000
_SHRINKAGE = 0.02


@dataclass(frozen=True)
class Channels(Stored, type_id="channels"):
    """The scaling and covariance of what models see. A number is one channel, and a category has one for each level."""

    tag: Ints
    level: Floats  # NaN for a number
    centre: Floats
    scale: Floats
    mean: Floats  # after scaling
    precision: Floats  # (channels, channels)
    memory: Floats  # nanoseconds for which the last good reading still says something
    holds: bool = False  # a failed channel stays at that reading, and no others stand in for it
    _solved: dict[bytes, tuple[Floats, Ints, Floats, Floats]] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    @classmethod
    def learn(
        cls, tags: tuple[Tag, ...], checked: CheckedReadings, running: Flags, period: int, apart: Ints, *, holds: bool
    ) -> Self:
        """Learn scales and covariance from the steps at which the plant was `running`. Tags `apart` imply no others."""
        rows = np.flatnonzero(running[1:]) + 1
        rows = rows[evenly(len(rows), _MOST_TO_LEARN_FROM)]
        layout = [(place, level) for place, tag in enumerate(tags) for level in range(len(tag.levels)) or [np.nan]]
        tag, level = np.array([place for place, _ in layout]), np.array([level for _, level in layout], float)
        readings = np.where(has_failed(checked.faults[rows]), np.nan, checked.last_good[rows])
        raw = _scaled(readings, tag, level, np.zeros(len(tag)), np.ones(len(tag)), np.inf)
        centre, scale = np.array([_centre_and_scale(column) for column in raw.T]).T.copy()
        scaled, scaled_earlier = (
            _scaled(values, tag, level, centre, scale) for values in (readings, checked.last_good[rows - 1])
        )

        counts = np.maximum((~np.isnan(scaled)).sum(axis=0), 1)
        mean = np.nansum(scaled, axis=0) / counts
        departures = np.nan_to_num(scaled - mean)
        covariance = departures.T @ departures / np.sqrt(np.outer(counts, counts))
        is_linked = ~np.isin(tag, apart) & (not holds)
        covariance *= np.outer(is_linked, is_linked) | np.eye(len(tag), dtype=bool)
        variance = covariance.diagonal() + 1e-3
        precision = np.linalg.inv(covariance + np.diag(variance * (_SHRINKAGE + len(tag) / len(rows))))
        # One minus the autocorrelation at one step.
        forgetting = np.nansum((scaled - scaled_earlier) ** 2, axis=0) / counts / (2 * variance)
        memory = period / forgetting.clip(1e-3, 1)
        return cls(tag, level, centre, scale, mean, precision, memory, holds)

    def __len__(self) -> int:
        return len(self.tag)

    def scaled(self, readings: Floats) -> Floats:
        """Turn readings (steps, tags) into scaled channels (steps, channels)."""
        return _scaled(readings, self.tag, self.level, self.centre, self.scale)

    def unscaled(self, values: Floats) -> Floats:
        """Give scaled values (steps, channels) in their own units again, as far as the squashing has left them."""
        inside = values.clip(-KNEE, KNEE).astype(float)
        return (
            inside + KNEE * np.arctanh(((values - inside) / KNEE).clip(-0.99999, 0.99999))
        ) * self.scale + self.centre

    def scaled_channel(self, readings: Floats, channel: int) -> Floats:
        """Turn a numeric tag's readings into its scaled channel."""
        own = self.level[[channel]], self.centre[[channel]], self.scale[[channel]]
        return _scaled(readings[:, None], np.zeros(1, np.int64), *own)[:, 0]

    def impute(self, checked: CheckedReadings) -> tuple[Floats, Floats, Floats]:
        """Give each channel's value, its imputation variance, and what that will grow to. All are (steps, channels).

        A failed channel starts from its last good reading and fades to what the working ones imply.
        """
        values = self.scaled(checked.last_good)
        variances, lasting = np.zeros(values.shape), np.zeros(values.shape)
        failed, model = has_failed(checked.faults.take(self.tag, 1)), (self.tag, self.memory, self.holds)
        for rows in rows_by_pattern(failed):
            implied, covariance = self.implied(values.take(rows, 0), lost := failed[rows[0]])
            stand_ins = lost.nonzero()[0], implied, covariance
            fade_to_stand_ins(rows, checked.age, stand_ins, model, (values, variances, lasting))
        return values, variances, lasting

    def implied(self, values: Floats, lost: Flags) -> tuple[Floats, Floats]:
        """Give what the other channels imply for those `lost` at each step, and the covariance of its error."""
        # A dead meter stays dead for many steps, so the last pattern's solution is kept.
        if (known := self._solved.get(pattern := lost.tobytes())) is None:
            covariance = np.linalg.inv(self.precision[np.ix_(lost, lost)])
            gains: Floats = (covariance @ self.precision[np.ix_(lost, ~lost)]).T
            known = covariance, np.flatnonzero(~lost), gains, self.mean[lost] + self.mean[~lost] @ gains
            self._solved.clear()
            self._solved[pattern] = known
        covariance, others, gains, intercepts = known
        return intercepts - values.take(others, 1).dot(gains), covariance


def rows_by_pattern(cells: Flags | Ints) -> list[Ints]:
    """Group the rows that are not all zero into sets of equal rows."""
    if not has_any(cells):
        return []
    rows = np.flatnonzero(cells.any(axis=1)) if len(cells) > 1 else np.zeros(1, np.int64)
    if len(rows) == 1:
        return [rows]
    packed = np.ascontiguousarray(cells[rows])
    pattern = np.unique(packed.view(f"V{packed[0].nbytes}").ravel(), return_inverse=True)[1]
    order = np.argsort(pattern, kind="stable")
    return np.split(rows[order], np.flatnonzero(np.diff(pattern[order])) + 1)


def _scaled(readings: Floats, tag: Ints, level: Floats, centre: Floats, scale: Floats, knee: float = KNEE) -> Floats:
    """Give each channel's reading, scaled as it is up to the `knee` and squashed beyond it."""
    scale_channels(
        readings.astype(float, "C"), tag, level, centre, scale, knee, out := np.empty((len(readings), len(tag)))
    )
    return out


def _centre_and_scale(column: Floats) -> tuple[float, float]:
    """Give a channel's median and robust standard deviation."""
    values = column[~np.isnan(column)]
    if not len(values):
        return 0.0, 1.0
    # A tag that mostly rests has a narrow middle, which would squash its real moves.
    low, high = np.quantile(values, [0.02, 0.98])
    return float(np.median(values)), max(robust_std(values), (high - low) / 8)
