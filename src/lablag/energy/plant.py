"""What `fit` learns of a plant for the sake of advice, and the plant's present state."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from lablag._utils.arrays import Floats, evenly, varies
from lablag._utils.errors import InputError
from lablag.energy.latest import disturbance_now, handle_now
from lablag.energy.responses import Responses
from lablag.energy.support import Support, moved_alone
from lablag.flowsheet.accounts import mass_balances
from lablag.flowsheet.description import Flowsheet
from lablag.options.settings import Settings
from lablag.preprocessing.checks import CheckedReadings, Fault, InputChecks
from lablag.preprocessing.limits import TagLimits
from lablag.storage.stored import Stored
from lablag.timeline.clock import format_time
from lablag.timeline.readings import Readings, Tag
from lablag.timeline.steps import Sampling
from lablag.timeline.windows import History, LagSpec
from lablag.training.duty_strategy import MOST_ROWS

NEVER_MOVED = "it never moved independently in the data"
_FEWEST_READINGS = 20
_VALIDATED_FROM = (0.6, 0.8)  # of the record
_CLOSES = 0.03  # of a block's throughput; meters are seldom better
_SETTLING = (1.5, 2.25, 3.5)  # further bands: a whole plant, with its recycles, settles later than one block
_RECENT_STEPS = 300
_DEPARTURE = 0.01  # of a value that was constant


@dataclass(frozen=True)
class Present:
    time: int
    drivers: Floats  # standardised
    unsure: Floats  # (drivers,): the deviation of each, which its meter's noise or a move under way leaves
    offsets: Floats  # what the responses miss of each follower now, inward
    doubts: Floats  # the deviations of those
    notes: list[str]
    departed: dict[str, float]  # tags that never moved in the fit and now stand elsewhere


@dataclass(frozen=True)
class PlantModel(Stored, type_id="plant-model"):
    """Drivers are the handles and then the disturbances. Followers are all other tags that vary, duties included."""

    drivers: tuple[str, ...]
    dependents: tuple[str, ...]
    constants: dict[str, float]
    held: dict[str, str]  # handle: why
    sampling: Sampling
    lag_spec: LagSpec
    limits: TagLimits  # of the drivers and then the followers
    centre: Floats  # (drivers,)
    scale: Floats
    responses: Responses
    support: Support
    balances: dict[str, dict[str, float]]  # those that close in the data
    validation: dict[str, dict[str, Any]]  # for each follower

    @classmethod
    def learn(cls, steps: Readings, sampling: Sampling, settings: Settings, edges: tuple[int, ...]) -> Self | None:
        """None if no handle varies."""
        sheet = settings.flowsheet
        assert sheet is not None
        columns = dict(zip(steps.names, steps.values.T, strict=True))
        constants = {name: float(np.nanmedian(column)) for name, column in columns.items() if not varies(column)}
        drivers = [name for name in (*sheet.handles, *sheet.outside) if name not in constants]
        if not sheet.handles.keys() - constants.keys():
            return None
        dependents = [name for name in columns if name not in (*drivers, *constants)]
        steps = steps.only([*drivers, *dependents])
        checks = InputChecks.learn(steps, sampling, settings, stepped=True)
        checked = checks.push(steps.times, steps.values)
        good = checked.last_good[:, : len(drivers)]
        edges = (*edges, *(round(edges[-1] * factor) for factor in _SETTLING))
        centre, scale, lag_spec = (
            np.nanmean(good, axis=0),
            np.nanstd(good, axis=0),
            LagSpec(edges, tuple(range(len(drivers)))),
        )
        scale[scale == 0] = 1
        windows, values = _examples(steps, checked, sampling, lag_spec, centre, scale, MOST_ROWS)
        for name, count in zip(dependents, (~np.isnan(values)).sum(axis=0), strict=True):
            if count < _FEWEST_READINGS:
                raise InputError(
                    f"{steps.source}: {name!r} has {count} good reading(s) while the handles were on record, and needs "
                    f"{_FEWEST_READINGS}. Export a longer period, or take it out of the flowsheet."
                )
        held = {
            name: NEVER_MOVED
            for name, handle in sheet.handles.items()
            if name in constants
            or not moved_alone(windows, at := drivers.index(name), float(np.ptp(handle.limits) / scale[at]))
        }
        closing = {name: terms for name, terms in mass_balances(sheet).items() if _closes(terms, columns)}
        scores = dict(zip(dependents, _validate(windows, values, edges[-1] // 2), strict=True))
        models = Responses.learn(windows, values), Support.learn(windows[:, -1])
        return cls(
            tuple(drivers),
            tuple(dependents),
            constants,
            held,
            sampling,
            lag_spec,
            checks.limits,
            centre,
            scale,
            *models,
            closing,
            scores,
        )

    def present(self, steps: Readings, sheet: Flowsheet) -> Present:
        """The state at the last of `steps`."""
        tags, count = tuple(map(Tag, (*self.drivers, *self.dependents))), len(self.drivers)
        steps = steps.between(int(steps.times[-1]) - (_RECENT_STEPS + self.lag_spec.reach) * self.sampling.period, None)
        departed = self._departed(steps)
        steps = replace(steps, values=steps.as_tags(tags), tags=tags)
        checked, time = (
            InputChecks.start(self.limits, self.sampling.gap).push(steps.times, steps.values),
            int(steps.times[-1]),
        )
        drivers, notes, now = checked.last_good[-1, :count].copy(), [], format_time(time, steps.zone)
        unsure = np.zeros(count)
        for place, name in enumerate(self.drivers):
            if fault := Fault(checked.faults[-1, place]):
                raise InputError(
                    f"{steps.source}: {name!r} is {fault.words} at {now}, so the plant's present state is not known. "
                    "Ask again later, or give an earlier time with --at."
                )
            if name in sheet.handles:
                drivers[place], unsure[place], moving = handle_now(checked.last_good[:, place])
                notes += [
                    f"{name} has just moved, so its present value is unsure. Ask again once it has settled."
                ] * moving
            else:
                drivers[place], unsure[place] = disturbance_now(checked.last_good[:, place])
        windows, values = _examples(
            steps, checked, self.sampling, self.lag_spec, self.centre, self.scale, _RECENT_STEPS * 2
        )
        for name in sheet.constraints.keys() & set(self.dependents):
            if np.isnan(values[:, self.dependents.index(name)]).all():
                notes.append(f"{name} has no recent reading, so its present value is the model's and less certain.")
        notes += [
            f"{name} stood at {self.constants[name]:g} throughout the fit, and is now {value:g}."
            for name, value in departed.items()
        ]
        return Present(
            time,
            (drivers - self.centre) / self.scale,
            unsure / self.scale,
            *self.responses.offsets(windows, values),
            notes,
            departed,
        )

    def _departed(self, steps: Readings) -> dict[str, float]:
        """By the middle of the last three readings, which one spike cannot move."""
        departed = {}
        for name in filter(steps.names.__contains__, self.constants):
            column, usual = steps.as_tags([Tag(name)])[:, 0], self.constants[name]
            latest = column[~np.isnan(column)][-3:]
            if len(latest) and abs((value := float(np.median(latest))) - usual) > _DEPARTURE * abs(usual):
                departed[name] = value
        return departed


def _examples(
    steps: Readings,
    checked: CheckedReadings,
    sampling: Sampling,
    lag_spec: LagSpec,
    centre: Floats,
    scale: Floats,
    most: int,
) -> tuple[Floats, Floats]:
    """Windows of the drivers, and the followers' good readings, at steps whose drivers were lately all working."""
    count = len(centre)
    history = History.of(sampling, steps.times, np.nan_to_num((checked.last_good[:, :count] - centre) / scale))
    upset = checked.faults[:, :count].any(axis=1) | (np.diff(steps.times, prepend=0) > sampling.gap)
    rows = np.flatnonzero(np.convolve(upset, np.ones(3))[: len(upset)] == 0)
    values = np.where(checked.faults > 0, np.nan, steps.values)[:, count:]
    # A quality from the lab stands on few rows, and none of those may be passed over.
    sparse = ~np.isnan(values[rows][:, (~np.isnan(values)).sum(axis=0) < most / 2]).all(axis=1)
    rows = np.union1d(rows[evenly(len(rows), most)], rows[sparse])
    return history.windows(rows, lag_spec).astype(float), values[rows]


def _closes(terms: dict[str, float], columns: dict[str, Floats]) -> bool:
    flows = np.array([size * np.nanmedian(columns[tag]) for tag, size in terms.items()])
    return bool(abs(flows.sum()) <= _CLOSES * np.abs(flows).sum() / 2)


def _validate(windows: Floats, values: Floats, reach: int) -> list[dict[str, Any]]:
    """Forward: R² of each follower's level, and of its changes over a window, which are what advice rests on."""
    cuts, estimates = [round(share * len(values)) for share in _VALIDATED_FROM], np.full(values.shape, np.nan)
    for cut, end in zip(cuts, [*cuts[1:], None], strict=True):
        if (known := (~np.isnan(values[:cut])).sum(axis=0) >= _FEWEST_READINGS / 2).any():
            earlier = Responses.learn(windows[:cut], values[:cut, known])
            estimates[cut:end, known] = earlier.inverse_transform(earlier.dynamic(windows[cut:end]))

    def explained(measured: Floats, estimate: Floats) -> float | None:
        return float(1 - np.mean((measured - estimate) ** 2) / measured.var()) if varies(measured) else None

    scores = []
    for measured, estimate in zip(values.T, estimates.T, strict=True):
        rows = np.flatnonzero(~np.isnan(measured + estimate))
        later = np.searchsorted(rows, rows + min(reach, len(values) // 20 + 1))
        start, stop = rows[later < len(rows)], rows[later[later < len(rows)]]
        changes = (series[stop] - series[start] for series in (measured, estimate))
        scores.append({"r2": explained(measured[rows], estimate[rows]), "r2_of_changes": explained(*changes)})
    return scores
