"""Validate each tag against its own past and against the other tags, after the checks on single readings."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from lablag._utils.arrays import Flags, Floats, Ints, evenly, quantiles, robust_std
from lablag.preprocessing.checks import CheckedReadings
from lablag.preprocessing.faults import Fault
from lablag.preprocessing.limits import TagLimits
from lablag.preprocessing.monitoring.witnesses import Witnesses
from lablag.storage.stored import STATE, Stored
from lablag.timeline.readings import Readings
lazy from lablag.preprocessing.monitoring.diagnosis import CLOSE, FARTHEST, TAG_LIMITS, TAG_STATE, diagnose
lazy from lablag.preprocessing.monitoring.noise import NOISE_STATE_ROWS, noise_levels, usual_levels

_OFF = 1e30
_FEWEST_READINGS = 100
LEARNED_CELLS, _PARTS = 2_000_000, 20  # a longer record is learned from in so many stretches
_CELLS_AT_ONCE = 100_000
_QUIET, _ROUGH = np.log(6), np.log(3)  # the least change in noise that is a fault
_LEAST_STEP, _LEAST_SPREAD = 1.0, 0.02  # of the tag's standard deviation
_NOISE_MARGIN, _MARGIN = 0.25, 1.3  # over what the tag has done by habit; added, and then as a factor
_RESIDUAL_DEVIATIONS = 5.0
_LEAST_RESIDUAL, _LEAST_IF_CLOSE = 1.0, 0.4  # of the tag's standard deviation; the latter if both sets imply it closely
_REDUNDANT = 0.35  # the largest spread of the residual, over the tag's own, at which its witnesses can judge it
_PILED_UP = 0.05  # standard deviations
_ON_EVERY_ROW = 0.9
_HABIT = 3  # episodes; fewer may be faults themselves
_PATIENCE = 4, 24  # readings
LONGEST_REPAIR = 2000  # steps


@dataclass(frozen=True)
class Repair:
    """A fault that was found late, so that the steps since it began must be mended."""

    row: int  # of the block, at which it was found
    tag: int
    steps: int  # before that row


@dataclass
class InstrumentMonitor(Stored, type_id="instrument-monitor"):
    """Finds tags that are stuck, noisy, offset, drifting or inconsistent with the others, and corrects what it can."""

    columns: Ints  # the numeric tags, among all that are measured
    centre: Floats
    scale: Floats
    usual_noise: Floats
    witnesses: Witnesses
    limits: Floats  # a record of `TAG_LIMITS` for each, as plain numbers
    noise_state: Floats = field(metadata=STATE)
    state: Floats = field(metadata=STATE)  # a record of `TAG_STATE` for each

    @classmethod
    def learn(
        cls, readings: Floats, checked: CheckedReadings, limits: TagLimits, is_number: Flags, running: Flags
    ) -> Self:
        """Learn what is normal from the `readings` (steps, tags) that passed their checks while the plant ran."""
        columns = np.flatnonzero(is_number)
        rows = stretches(np.flatnonzero(running), LEARNED_CELLS // max(len(columns), 1))
        cells = np.ix_(rows, columns)
        held, is_sound = checked.last_good[cells], checked.faults[cells] == 0
        sound = [column[own] if own.any() else np.zeros(1) for column, own in zip(held.T, is_sound.T, strict=True)]
        centre, scale = (np.array([measure(column) for column in sound]) for measure in (np.median, robust_std))
        values, is_fresh = _scaled(held, centre, scale), np.ascontiguousarray(is_sound & ~np.isnan(readings[cells]))

        usual = usual_levels(values, is_fresh)
        levels = noise_levels(values, is_fresh, usual, np.zeros((NOISE_STATE_ROWS, len(columns))))
        values = values.clip(-8, 8)
        is_whole = is_sound.sum(axis=1) >= np.quantile(is_sound.sum(axis=1), 0.3)
        witnesses = Witnesses.learn(values[is_whole])
        table, changes = np.zeros(len(columns), TAG_LIMITS), np.abs(np.diff(values, axis=0)) * is_fresh[1:]
        for tag, own in enumerate(table):
            residuals = [witnesses.residuals(values, is_sound, place, tag) for place in range(len(witnesses.tags))]
            _learn_limits(own, levels[:, :, tag], changes[:, tag], residuals)
        table["free"], table["zero"], table["scale"] = _free_range(values), -centre / scale, scale
        table["is_held"] = is_fresh.sum(axis=0) < _ON_EVERY_ROW * is_sound.sum(axis=0)
        # A tag that rests, such as a set point, has no noise, and its steps are meant.
        is_exempt = np.isinf(limits.jump[columns]) | (np.count_nonzero(changes, axis=0) < _FEWEST_READINGS)
        table["noise"][is_exempt] = table["step"][is_exempt] = table["residual"][is_exempt] = _OFF
        state = np.zeros(len(columns), TAG_STATE)
        state["value"] = values[0]
        noise_state = np.zeros((NOISE_STATE_ROWS, len(columns)))
        return cls(columns, centre, scale, usual, witnesses, table.view(float), noise_state, state.view(float))

    @classmethod
    def watching(
        cls,
        steps: Readings,
        checked: CheckedReadings,
        limits: TagLimits,
        running: Flags,
        *,
        stepped: bool,
        apart: Flags | bool = False,
    ) -> tuple[Self, list[Repair]]:
        """Learn a monitor from a record, and add to `checked` what it finds there. Give it with its repairs.

        Where tags are `stepped` on purpose, none is judged by the others: no lab could overrule a wrong correction.
        Tags that stand `apart` are not watched.
        """
        is_number = np.array([not tag.levels for tag in steps.tags]) & np.logical_not(apart)
        monitor, repairs = cls.learn(steps.values, checked, limits, is_number, running), []
        if stepped:
            monitor.allow_moves(monitor.columns)
        size = _CELLS_AT_ONCE // len(is_number) + 1
        for rows in (slice(start, start + size) for start in range(0, len(steps), size)):
            found = monitor.push(steps.values[rows], checked[rows], np.zeros(steps.values[rows].shape))
            repairs += [replace(repair, row=rows.start + repair.row) for repair in found]
        return monitor, repairs

    @property
    def offsets(self) -> dict[int, float]:
        """What is now taken off each tag that is corrected, in its own unit, by the tag's place."""
        state = self.state.view(TAG_STATE)
        corrected = np.isin(state["fault"], [Fault.OFFSET, Fault.DRIFTING]) & (state["offset"] != 0)
        return dict(
            zip(self.columns[corrected].tolist(), (state["offset"] * self.scale)[corrected].tolist(), strict=True)
        )

    def allow_moves(self, places: Ints) -> None:
        """Stop judging these tags by their witnesses, since they truly move on their own."""
        own, state = np.isin(self.columns, places), self.state.view(TAG_STATE)
        self.limits.view(TAG_LIMITS)["residual"][own] = _OFF
        state["fault"][own & np.isin(state["fault"], [Fault.OFFSET, Fault.DRIFTING, Fault.INCONSISTENT])] = 0

    def forget(self, place: int) -> None:
        """Clear what has been found of a tag, as after work on its instrument."""
        own = self.columns == place
        self.state.view(TAG_STATE)[own], self.noise_state[:, own] = 0, 0

    @cached_property
    def _for_diagnosis(self) -> tuple[Any, Any]:
        """Its own arrays as the compiled diagnosis takes them, and room for that to work in."""
        witnesses, count = self.witnesses, len(self.columns)
        model = (
            self.columns, self.centre, self.scale, self.usual_noise, self.noise_state,
            self.limits.view(TAG_LIMITS), self.state.view(TAG_STATE),
            (witnesses.tags, witnesses.gains, witnesses.intercepts),
        )  # fmt: skip
        return model, (np.empty((7, count)), np.empty((2, count), bool), np.empty((2, count), np.float32))

    def push(self, readings: Floats, checked: CheckedReadings, departures: Floats) -> list[Repair]:
        """Add its findings and corrections to `checked`, and each suspect's departure in its unit to `departures`."""
        columns, late_by = self.columns, np.zeros((len(readings), len(self.columns)), np.int32)
        found = checked.last_good, checked.age, checked.faults
        if not diagnose(readings.astype(float, "C"), found, departures, late_by, *self._for_diagnosis):
            return []
        late = np.argwhere(late_by > 0).tolist()
        return [Repair(row, int(columns[tag]), min(int(late_by[row, tag]), LONGEST_REPAIR)) for row, tag in late]


def _scaled(readings: Floats, centre: Floats, scale: Floats) -> Floats:
    """Scale readings for the kernels, which must see no NaN."""
    return np.ascontiguousarray(np.nan_to_num((readings - centre) / scale).clip(-FARTHEST, FARTHEST))


def stretches(rows: Ints, most: int) -> Ints:
    """Take up to `most` of the rows, in a few unbroken stretches that are spread over them all."""
    if len(rows) <= most:
        return rows
    length = max(most // _PARTS, 50)
    return rows[np.unique(evenly(len(rows) - length + 1, _PARTS)[:, None] + np.arange(length))]


def _learn_limits(limits: Any, levels: Floats, changes: Floats, residuals: list[Floats]) -> None:
    """Fill in one tag's record of limits, from its levels of noise, its changes, and its residuals for each set."""
    for kind, least in enumerate((_QUIET, _ROUGH)):
        limits["noise"][kind] = max(least, _habitual_peak(levels[kind], least) + _NOISE_MARGIN)
    limits["step"] = max(_LEAST_STEP, _MARGIN * _habitual_peak(changes, _LEAST_STEP))
    limits["residual"], limits["patience"] = _OFF, _PATIENCE[1]
    limits["spread"] = [max(robust_std(one), _LEAST_SPREAD) if len(one) >= _FEWEST_READINGS else 1 for one in residuals]
    floor = _LEAST_IF_CLOSE if limits["spread"].max() < CLOSE else _LEAST_RESIDUAL
    for place, series in enumerate(residuals):
        if (spread := limits["spread"][place]) < _REDUNDANT:
            least = max(_RESIDUAL_DEVIATIONS * spread, floor)
            lasting = np.minimum(np.abs(series[1:]), np.abs(series[:-1]))
            limits["residual"][place] = max(least, _MARGIN * _habitual_peak(lasting, least))
            if not place:
                memory = 2 * spread**2 / robust_std(np.diff(series)) ** 2  # one over one minus the autocorrelation
                limits["patience"] = np.clip(3 * memory, *_PATIENCE)


def _free_range(values: Floats) -> Floats:
    """Give each tag's range (tags, 2), less an end against which its readings pile up, as at a limit."""
    low, nearly_low, nearly_high, high = np.reshape(
        [quantiles(one, 0.01, 0.06, 0.94, 0.99) for one in values.T], (-1, 4)
    ).T
    lowest = np.where(nearly_low - low < _PILED_UP, nearly_low + _PILED_UP, -_OFF)
    return np.column_stack([lowest, np.where(high - nearly_high < _PILED_UP, nearly_high - _PILED_UP, _OFF)])


def _habitual_peak(series: Floats, least: float) -> float:
    """Give the height that a series has reached in several separate episodes, or 0 if it has seldom neared `least`."""
    is_high = series > least / 2
    begins = np.diff(is_high, prepend=False)[is_high]
    peaks = np.sort(np.maximum.reduceat(series[is_high], np.flatnonzero(begins)))
    return float(peaks[-_HABIT]) if len(peaks) >= _HABIT else 0.0
