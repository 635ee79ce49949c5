"""What `fit` learns of a plant for the sake of advice, and the plant's present state."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from lablag._utils.arrays import Floats, Times, evenly, varies
from lablag._utils.errors import InputError
from lablag.energy.present_values import estimate_disturbance, estimate_manipulated
from lablag.energy.responses import ResponseModel
from lablag.energy.support import Support, moved_independently
from lablag.flowsheet.accounts import mass_balances
from lablag.flowsheet.description import Flowsheet
from lablag.options.settings import Settings
from lablag.preprocessing.checks import CheckedReadings, InputChecks
from lablag.preprocessing.faults import Fault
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


class ResponseExamples(NamedTuple):
    """Steps as the response model sees them."""

    times: Times
    windows: Floats  # (rows, bands, drivers), standardised
    dependents: Floats  # (rows, dependents), NaN where a reading is bad


@dataclass(frozen=True)
class PresentState:
    """The plant's state at the time of advice: its drivers' values, the model's bias, and their uncertainties."""

    time: int
    drivers: Floats  # standardised
    driver_stds: Floats  # (drivers,): the uncertainty of each, from its meter's noise or a move under way
    offsets: Floats  # the response model's present bias for each dependent variable, on the model's scale
    offset_stds: Floats  # the standard deviations of the offsets
    notes: list[str]
    moved_constants: dict[str, float]  # tags that never moved in the fit and now stand elsewhere
    recent: ResponseExamples


@dataclass(frozen=True)
class PlantModel(Stored, type_id="plant-model"):
    """The model of a whole plant that advice rests on: its responses, its operating region and its mass balances.

    Drivers are the manipulated variables and then the disturbances. Dependents are all other tags that vary, duties
    included.
    """

    drivers: tuple[str, ...]
    dependents: tuple[str, ...]
    constants: dict[str, float]
    held: dict[str, str]  # each manipulated variable that advice will not move, and why
    sampling: Sampling
    lag_spec: LagSpec
    limits: TagLimits  # of the drivers and then the dependent variables
    centre: Floats  # (drivers,)
    scale: Floats
    responses: ResponseModel
    support: Support
    balances: dict[str, dict[str, float]]  # those that close in the data
    validation: dict[str, dict[str, Any]]  # for each dependent variable

    @classmethod
    def learn(cls, steps: Readings, sampling: Sampling, settings: Settings, edges: tuple[int, ...]) -> Self | None:
        """Fit the model to the training steps, or give None if no manipulated variable varies."""
        sheet = settings.flowsheet
        assert sheet is not None
        columns = dict(zip(steps.names, steps.values.T, strict=True))
        constants = {name: float(np.nanmedian(column)) for name, column in columns.items() if not varies(column)}
        drivers = tuple(name for name in (*sheet.handles, *sheet.all_disturbances) if name not in constants)
        if not sheet.handles.keys() - constants.keys():
            return None
        dependents = tuple(name for name in columns if name not in (*drivers, *constants))
        steps = steps.only([*drivers, *dependents])
        checks = InputChecks.learn(steps, sampling, settings, stepped=True)
        checked, limits = checks.push(steps.times, steps.values), checks.limits
        good = checked.last_good[:, : len(drivers)]
        edges = (*edges, *(round(edges[-1] * factor) for factor in _SETTLING))
        lag_spec = LagSpec(edges, tuple(range(len(drivers))))
        centre, scale = np.nanmean(good, axis=0), np.nanstd(good, axis=0)
        scale[scale == 0] = 1
        _, windows, values = _examples(steps, checked, sampling, lag_spec, (centre, scale), MOST_ROWS)
        for name, count in zip(dependents, (~np.isnan(values)).sum(axis=0), strict=True):
            if count < _FEWEST_READINGS:
                raise InputError(
                    f"{steps.source}: {name!r} has {count} good reading(s) while the manipulated variables were on "
                    f"record, and needs {_FEWEST_READINGS}. Export a longer period, or take it out of the flowsheet."
                )
        held = {
            name: NEVER_MOVED
            for name, variable in sheet.handles.items()
            if name in constants
            or not moved_independently(windows, at := drivers.index(name), float(np.ptp(variable.limits) / scale[at]))
        }
        closing = {name: terms for name, terms in mass_balances(sheet).items() if _balance_closes(terms, columns)}
        scores = dict(zip(dependents, _validate(windows, values, edges[-1] // 2), strict=True))
        models = ResponseModel.learn(windows, values), Support.learn(windows[:, -1])
        return cls(
            drivers, dependents, constants, held, sampling, lag_spec, limits, centre, scale, *models, closing, scores
        )

    def present(self, steps: Readings, sheet: Flowsheet) -> PresentState:
        """Estimate the plant's state at the last of `steps`."""
        tags, count = tuple(map(Tag, (*self.drivers, *self.dependents))), len(self.drivers)
        steps = steps.between(int(steps.times[-1]) - (_RECENT_STEPS + self.lag_spec.reach) * self.sampling.period, None)
        moved_constants = self._moved_constants(steps)
        steps = replace(steps, values=steps.as_tags(tags), tags=tags)
        checked = InputChecks.start(self.limits, self.sampling.gap).push(steps.times, steps.values)
        time = int(steps.times[-1])
        drivers, notes, now = checked.last_good[-1, :count].copy(), [], format_time(time, steps.zone)
        driver_stds, scaling = np.zeros(count), (self.centre, self.scale)
        for place, name in enumerate(self.drivers):
            if fault := Fault(checked.faults[-1, place]):
                raise InputError(
                    f"{steps.source}: {name!r} is {fault.words} at {now}, so the plant's present state is not known. "
                    "Ask again later, or give an earlier time with --at."
                )
            if name in sheet.handles:
                drivers[place], driver_stds[place], moving = estimate_manipulated(checked.last_good[:, place])
                if moving:
                    notes.append(f"{name} has just moved, so its value is uncertain. Ask again once it has settled.")
            else:
                drivers[place], driver_stds[place] = estimate_disturbance(checked.last_good[:, place])
        recent = _examples(steps, checked, self.sampling, self.lag_spec, scaling, _RECENT_STEPS * 2)
        _, windows, values = recent
        for name in sheet.constraints.keys() & set(self.dependents):
            if np.isnan(values[:, self.dependents.index(name)]).all():
                notes.append(f"{name} has no recent reading, so its present value is the model's and less certain.")
        for name, value in moved_constants.items():
            notes.append(f"{name} stood at {self.constants[name]:g} throughout the fit, and is now {value:g}.")
        standardised = (drivers - self.centre) / self.scale
        offsets = self.responses.offsets(windows, values, standardised)
        return PresentState(time, standardised, driver_stds / self.scale, *offsets, notes, moved_constants, recent)

    def _moved_constants(self, steps: Readings) -> dict[str, float]:
        """Find the tags that were constant in training and now differ, by the median of their last three readings."""
        moved_constants = {}
        for name in filter(steps.names.__contains__, self.constants):
            column, usual = steps.as_tags([Tag(name)])[:, 0], self.constants[name]
            latest = column[~np.isnan(column)][-3:]
            if len(latest) and abs((value := float(np.median(latest))) - usual) > _DEPARTURE * abs(usual):
                moved_constants[name] = value
        return moved_constants


def _examples(
    steps: Readings, checked: CheckedReadings, sampling: Sampling, lags: LagSpec, scaling: Sequence[Floats], most: int
) -> ResponseExamples:
    """Build up to about `most` examples: windows of the drivers, and the dependent variables' good readings.

    Steps just after a gap or a driver's fault are left out. `scaling` is the drivers' centre and scale.
    """
    centre, scale = scaling
    count = len(centre)
    history = History.of(sampling, steps.times, np.nan_to_num((checked.last_good[:, :count] - centre) / scale))
    disturbed = checked.faults[:, :count].any(axis=1) | (np.diff(steps.times, prepend=0) > sampling.gap)
    rows = np.flatnonzero(np.convolve(disturbed, np.ones(3))[: len(disturbed)] == 0)
    values = np.where(checked.faults > 0, np.nan, steps.values)[:, count:]
    # A quality from the lab stands on few rows, and none of those may be passed over.
    sparse = ~np.isnan(values[rows][:, (~np.isnan(values)).sum(axis=0) < most / 2]).all(axis=1)
    rows = np.union1d(rows[evenly(len(rows), most)], rows[sparse])
    return ResponseExamples(steps.times[rows], history.windows(rows, lags).astype(float), values[rows])


def _balance_closes(terms: dict[str, float], columns: dict[str, Floats]) -> bool:
    """Tell whether a block's median inflows and outflows agree to within the accuracy of meters."""
    flows = np.array([size * np.nanmedian(columns[tag]) for tag, size in terms.items()])
    return bool(abs(flows.sum()) <= _CLOSES * np.abs(flows).sum() / 2)


def _validate(windows: Floats, values: Floats, reach: int) -> list[dict[str, Any]]:
    """Score each dependent variable in forward folds, by the R² of its level and of its changes over `reach` rows."""
    cuts, estimates = [round(share * len(values)) for share in _VALIDATED_FROM], np.full(values.shape, np.nan)
    for cut, end in zip(cuts, [*cuts[1:], None], strict=True):
        if (known := (~np.isnan(values[:cut])).sum(axis=0) >= _FEWEST_READINGS / 2).any():
            earlier = ResponseModel.learn(windows[:cut], values[:cut, known])
            estimates[cut:end, known] = earlier.inverse_transform(earlier.dynamic(windows[cut:end]))

    def r_squared(measured: Floats, estimate: Floats) -> float | None:
        return float(1 - np.mean((measured - estimate) ** 2) / measured.var()) if varies(measured) else None

    scores = []
    for measured, estimate in zip(values.T, estimates.T, strict=True):
        rows = np.flatnonzero(~np.isnan(measured + estimate))
        later = np.searchsorted(rows, rows + min(reach, len(values) // 20 + 1))
        start, stop = rows[later < len(rows)], rows[later[later < len(rows)]]
        changes = (series[stop] - series[start] for series in (measured, estimate))
        scores.append({"r2": r_squared(measured[rows], estimate[rows]), "r2_of_changes": r_squared(*changes)})
    return scores
