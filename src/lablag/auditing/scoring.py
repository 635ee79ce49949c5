"""Set what was published beside each lab result and beside the baselines."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any, Self

import numpy as np

from lablag._utils.arrays import Flags, Floats, Ints, Times, evenly, held
from lablag.auditing.record import SensorRecord, TargetRecord, Words
from lablag.engine.target import normal_multiple
from lablag.evaluation.baselines import Baselines, brief_outliers
from lablag.evaluation.scoresheet import Scoresheet, batches_of, worst_outcome
from lablag.evaluation.verdict import LAB_ALONE
from lablag.models.registry import MOST_TAGS
from lablag.timeline.batches import start_of
from lablag.timeline.clock import LONG_AGO
from lablag.timeline.readings import Readings, Tag
from lablag.timeline.results import LabResults

_PLS_LAGS = ((0, 2, 4, 8, 16, 32), (0, 2, 4, 16), (0, 4, 16), (0, 8))  # in steps: the fewer tags, the more lags
_PLS_FROM = 20  # results
_PLS_GROWTH = 1.5  # it is refitted each time the results have grown by this factor
_PLS_FITS = 12


@dataclass(frozen=True)
class ScoredSamples:
    """A target's results, each with what stood as its sample was taken. Those before the period are never scored."""

    record: TargetRecord
    sheet: Scoresheet  # its runs are "sensor" and the baselines
    lower: Floats
    upper: Floats
    steps: Ints  # the place of that estimate, or -1 if none stood

    @classmethod
    def of(cls, sensor: SensorRecord, record: TargetRecord) -> Self:
        """Look up the estimate at each sample, and work out the baselines."""
        run, results, about = record.published, record.results, record.described
        series = run.estimate, run.lower, run.upper
        estimate, lower, upper = (at_samples(record, run.times, one) for one in series)
        steps = np.where(np.isnan(estimate), -1, run.times.searchsorted(_moments(record), "right") - 1)
        deviations = (upper - lower) / 2 / normal_multiple(about.coverage)
        distrusted = brief_outliers(results.values - estimate, deviations) & (not record.grades)
        batches = batches_of(sensor.starts, results.sampled)
        usual = "running_mean" if batches is None else "usual_course"
        runs = {"sensor": estimate} | dict.fromkeys(("last_result", usual, "pls"), np.full(len(results), np.nan))
        if (scored := ~np.isnan(estimate)).any():
            baselines = Baselines(results, distrusted, scored, len(record.grades))
            runs |= baselines.from_lab() if batches is None else _from_lab_in_batches(sensor, record.name, baselines)
            runs["pls"] = _pls(sensor, about.period, baselines, runs[usual])
        sheet = Scoresheet(results.values, distrusted, runs, bool(record.grades), batches)
        return cls(record, sheet, lower, upper, steps)

    @property
    def count(self) -> int:
        """How many results are scored."""
        return int(self.sheet.rows.sum())

    @property
    def in_period(self) -> Flags:
        """The results that were sampled in the period."""
        return self.record.results.sampled >= self.record.since

    @property
    def versions(self) -> Words:
        """The version that estimated each scored result."""
        return self.record.published.versions[self.steps]

    @cached_property
    def against(self) -> dict[str, dict[str, Any]]:
        """The sensor's error beside each baseline's."""
        return {name: self.sheet.compare("sensor", name) for name in self.sheet.runs if name != "sensor"}

    @property
    def against_lab(self) -> str:
        """The sensor's outcome beside the lab alone."""
        return worst_outcome(self.against[name]["outcome"] for name in LAB_ALONE if name in self.against)

    @property
    def best_lab(self) -> str:
        """The better of the two baselines that need no tag."""
        return min((name for name in LAB_ALONE if name in self.sheet.runs), key=self.sheet.error)

    @property
    def coverage(self) -> float:
        """The share of the scored results that the interval held."""
        return self.sheet.coverage(self.lower, self.upper)

    def among(self, rows: Flags) -> Self:
        """Score only those of the scored results that are flagged."""
        runs = self.sheet.runs | {"sensor": np.where(rows & self.sheet.rows, self.sheet.runs["sensor"], np.nan)}
        return replace(self, sheet=replace(self.sheet, runs=runs))


def _moments(record: TargetRecord) -> Times:
    """Give each sample's time or, if its result came at once, the moment before the sensor knew it."""
    return np.minimum(record.results.sampled, record.told - 1)


def at_samples(record: TargetRecord, times: Times, series: Floats) -> Floats:
    """Give what stood at each sample of the period, averaged over a composite's window as in a backtest, or NaN."""
    moments, about = _moments(record), record.described
    last = times.searchsorted(moments, "right") - 1
    stood = (last >= 0) & (moments - times[last] <= about.stale_after) & (record.results.sampled >= record.since)
    found = np.where(stood, series[last], np.nan)
    first = times.searchsorted(moments - about.sample_span, "right")
    for row in np.flatnonzero(~np.isnan(found) & (first < last)):
        found[row] = np.nanmean(series[first[row] : last[row] + 1])
    return found


def steps_at_samples(record: TargetRecord, times: Times) -> Flags:
    """Flag the steps that `at_samples` may look up."""
    moments, wanted = _moments(record), np.zeros(len(times), bool)
    stops, firsts = (times.searchsorted(one, "right") for one in (moments, moments - record.described.sample_span))
    for first, stop in zip(np.minimum(firsts, stops - 1).clip(0).tolist(), stops.tolist(), strict=True):
        wanted[first:stop] = True
    return wanted


def _from_lab_in_batches(sensor: SensorRecord, target: str, baselines: Baselines) -> dict[str, Floats]:
    """Give the baselines of the lab alone, whose usual course also knows the batches that the sensor learned from."""
    assert sensor.starts is not None
    results, batches = baselines.results, start_of(sensor.starts, baselines.results.sampled)
    for fitted, shift in islice(sensor.saved(), 1):
        backtest = fitted.backtests[list(fitted.engine.targets).index(target)]
        if backtest.batches is None:
            continue
        # Each result that the audit can place in a batch is its own; the backtest supplies those before.
        first = results.sampled[batches > LONG_AGO].min(initial=results.sampled[-1])
        rows, own = (backtest.results.sampled - shift < first) & ~backtest.outlier, results.sampled >= first
        earlier, count = backtest.results[rows], int(rows.sum())
        joined = LabResults(
            np.append(earlier.sampled - shift, results.sampled[own]),
            np.append(earlier.reported - shift, results.reported[own]),
            np.append(earlier.values, results.values[own]),
        )
        distrusted, scored = (np.pad(one[own], (count, 0)) for one in (baselines.distrusted, baselines.scored))
        found = Baselines(joined, distrusted, scored, 0, np.append(backtest.batches[rows] - shift, batches[own]))
        unplaced = np.full(len(own) - own.sum(), np.nan)
        return {name: np.append(unplaced, run[count:]) for name, run in found.from_lab().items()}
    return replace(baselines, batches=batches).from_lab()


def _totals(tables: list[Readings], names: list[str], starts: Times, sampled: Times) -> Floats:
    """Give each sample's age in its batch, and the totals of the named tags since that began, in steps."""
    times = np.concatenate([table.times for table in tables])
    first, stop = times.searchsorted(start_of(starts, sampled)), times.searchsorted(sampled, "right")
    sums = (np.append(0, np.nancumsum(held(_column(tables, name)), dtype=float)) for name in names)
    return np.column_stack([stop - first, *(one[stop] - one[first] for one in sums)])


def _pls(sensor: SensorRecord, period: int, baselines: Baselines, running_mean: Floats) -> Floats:
    """Give PLS with a bias update, refitted as results come. Until it has enough, it is the bias update alone."""
    tables, results = sensor.steps, baselines.results
    names = list(dict.fromkeys(tag.name for one in tables for tag in one.tags if not tag.levels))
    names = [name for name in names if name in sensor.inputs]
    if not names:
        return running_mean
    times = np.concatenate([table.times for table in tables])
    own = results.sampled >= times[0]
    reported = np.sort(results.known_after_sampling().reported[own & ~baselines.distrusted])
    counts = (_PLS_FROM * _PLS_GROWTH ** np.arange(40)).astype(np.int64)
    if not len(cuts := reported[counts[counts < len(reported)] - 1]):
        return running_mean
    if baselines.scored[own].any():  # of the fits before the period, only the last is used
        cuts = cuts[max(int(cuts.searchsorted(results.sampled[baselines.scored][0])) - 1, 0) :]
    cuts = np.unique([cuts[0], *cuts[evenly(len(cuts), _PLS_FITS)]])
    lags = np.array(next((one for one in _PLS_LAGS if len(names) * len(one) <= MOST_TAGS), (0,)))
    rows = (times.searchsorted(results.sampled[own, None] - lags * period, "right") - 1).clip(0)
    values = np.hstack([held(_column(tables, name))[rows] for name in names])
    if sensor.starts is not None:
        values = np.hstack([values, _totals(tables, names, sensor.starts, results.sampled[own])])
    lagged = Readings(results.sampled[own], values, tuple(Tag(str(place)) for place in range(values.shape[1])))
    later = baselines.scored & (results.sampled > cuts[0])
    if not later.any():
        return running_mean
    rival = Baselines(results[own], baselines.distrusted[own], later[own], baselines.grades)
    found = running_mean.copy()
    found[later] = rival.pls(lagged, cuts.tolist(), running_mean[own])[later[own]]
    return found


def _column(tables: list[Readings], name: str) -> Floats:
    """Join one tag's readings through all the tables, with NaN where a version did not read it."""
    parts = (one.only([name]).values[:, 0] if name in one.names else np.full(len(one), np.nan) for one in tables)
    return np.concatenate(list(parts))
