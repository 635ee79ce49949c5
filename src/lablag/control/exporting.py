"""`lablag export`: the compact sensor nearest to a fitted one, and the accuracy that it gives up, from a backtest."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from lablag.arrays import Floats, Ints, Times
from lablag.control.compact import Compact, Samples, Term
from lablag.control.search import Search
from lablag.engine.checks import Checks
from lablag.engine.knowledge import Knowledge
from lablag.errors import InputError, suggest
from lablag.evaluation.metrics import scores
from lablag.evaluation.verdict import compare_errors, trusted_rows
from lablag.readers import Source
from lablag.sensor import SoftSensor
from lablag.sensor.preparation import prepare
from lablag.timeline.clock import SECOND
from lablag.timeline.results import LabResults
from lablag.timeline.splits import FEWEST_RESULTS

MOST_TERMS = 12
_LONGEST_DEAD_TIME = 128  # steps
_MOST_RESULTS = 1500
_LONGEST_HOLD = 12  # steps
_MOST_ERROR = 4.0  # spreads
_REAL = 1e30  # stands for no limit, and fits a controller's single precision


@dataclass(frozen=True)
class Record:
    """The process at one row a period with its gaps cut short, and the trusted results in report order."""

    times: Times
    inputs: Floats  # (rows, channels) in their own units, NaN where the sensor's checks failed them
    sampled: Times
    samples: Samples

    @classmethod
    def of(cls, times: Times, inputs: Floats, results: LabResults, period: int, gap: int) -> Self:
        widths = np.rint(np.diff(times, append=times[-1] + period) / period).astype(int).clip(0, gap // period)
        rows = np.arange(len(times)).repeat(widths)
        grid = times[rows] + period * (np.arange(len(rows)) - (widths.cumsum() - widths)[rows])
        grid = np.maximum.accumulate(grid)
        taken = np.searchsorted(grid, results.sampled, "right") - 1
        kept = (taken >= 0) & (results.sampled - grid[taken] <= gap) & (results.reported <= grid[-1])
        known = np.maximum(np.searchsorted(grid, results.reported), taken + 1)
        return cls(grid, inputs[rows], results.sampled[kept], Samples(taken[kept], known[kept], results.values[kept]))


def export(
    sensor: SoftSensor,
    process: "Source | None" = None,
    lab: "Source | None" = None,
    *,
    target: str | None = None,
    max_tags: int = 6,
) -> tuple[Compact, dict[str, Any]]:
    """The compact sensor, and what `lablag export --json` prints.

    It is fitted to the steps that the sensor has kept or, for a longer record, to the tables of its fit.
    """
    names, fitted = sensor.settings.target, sensor.fitted
    if target not in names and (target is not None or len(names) > 1):
        raise InputError(f"Name one of this sensor's targets to export. {suggest(target or '', names)}")
    if not 1 <= max_tags <= MOST_TERMS:
        raise InputError(f"Option 'max_tags': give a number from 1 to {MOST_TERMS}.")
    place = names.index(target or names[0])
    if sensor.settings.flowsheet or names[place] in sensor.settings.grades:
        raise InputError("Only a sensor of a numeric lab result can be exported, and not one of grades or duties.")
    record, backtest = _record(sensor, place, process, lab), fitted.backtests[place]
    samples, estimates = record.samples, np.full(len(backtest.sampled), np.nan)
    if len(samples.values) < FEWEST_RESULTS:
        raise InputError(
            f"Only {len(samples.values)} result(s) lie in the steps at hand. Give the files of the fit too."
        )
    # The sensor's own cuts, wherever enough results come before them; and no later than half way.
    cuts = np.searchsorted(record.times, backtest.cuts, "right")
    cuts = cuts[np.searchsorted(samples.known, cuts) >= FEWEST_RESULTS / 2]
    if not len(cuts) or cuts[0] > samples.known[len(samples.known) // 2]:
        cuts = np.append(samples.known[len(samples.known) // 2], cuts)
    for cut, end in zip(cuts.tolist(), [*cuts[1:].tolist(), len(record.times)], strict=True):
        compact, columns = _fit(sensor, place, record, cut, max_tags)
        run = compact.run(record.inputs[:end, columns], samples)[0]
        ahead = (cut <= samples.taken) & (samples.taken < end)
        _, own, theirs = np.intersect1d(record.sampled[ahead], backtest.sampled, return_indices=True)
        estimates[theirs] = run[samples.taken[ahead][own]]
    compact, columns = _fit(sensor, place, record, len(record.times), max_tags)
    compact = replace(compact, bias=compact.run(record.inputs[:, columns], samples)[2])

    if (rows := trusted_rows(backtest)[1] & ~np.isnan(estimates)).sum() < 5:
        raise InputError("Too few of the sensor's backtest results lie in these steps. Give the files of its fit.")
    measured, at = backtest.measured[rows], backtest.at_samples
    runs = {
        "compact": estimates[rows],
        "sensor": at["estimate"][rows],
        "last_result": at["last_result"][rows],
        "pls": at["pls"][rows],
    }
    against = {name: compare_errors(measured, runs["compact"], runs[name], graded=False) for name in list(runs)[1:]}
    return compact, {
        "target": compact.target,
        "verdict": _in_words(against),
        "results_scored": len(measured),
        "scores": {name: scores(measured, run) for name, run in runs.items()},
        "against": against,
        "conditions": list(sensor.settings.keep_when),
    }


def _record(sensor: SoftSensor, place: int, process: "Source | None", lab: "Source | None") -> Record:
    engine, backtest, name = sensor.fitted.engine, sensor.fitted.backtests[place], sensor.settings.target[place]
    inputs, history = engine.inputs, engine.history
    count = int((inputs.channels.tag < len(inputs.measured)).sum())  # a controller gets no derived tags
    if process is None:
        times, results = history.times, engine.trackers[place].inbox.heard
        scaled = np.where(history.steps["working"][:, None], history.steps["values"][:, :count], np.nan)
        values = scaled * inputs.channels.scale[:count] + inputs.channels.centre[:count]
    else:
        data = prepare(sensor.read(process, lab), sensor.settings)
        times, results, tag, level = (
            data.steps.times,
            data.results[name],
            inputs.channels.tag[:count],
            inputs.channels.level[:count],
        )
        checked = Checks.start(inputs.checks[0].limits, inputs.pace.gap).push(
            times, data.steps.as_tags(inputs.measured)
        )
        values = np.where(np.isnan(level), checked.last_good[:, tag], checked.last_good[:, tag] == level)
        values[checked.faults[:, tag] > 0] = np.nan
    results = results.standing_at(int(times[-1]))
    trusted = results[~np.isin(results.sampled, backtest.sampled[backtest.wild])]
    return Record.of(times, values, trusted, inputs.pace.period, inputs.pace.gap)


def _fit(sensor: SoftSensor, place: int, record: Record, cut: int, most: int) -> tuple[Compact, Ints]:
    """To what was known before the step `cut`. Also gives each term's column in the record."""
    inputs, target, period = (
        sensor.fitted.engine.inputs,
        sensor.fitted.engine.trackers[place].target,
        sensor.fitted.engine.inputs.pace.period,
    )
    knowledge, limits = Knowledge.of(inputs.measured, period, sensor.settings), inputs.checks[0].limits
    table = pd.DataFrame(record.inputs[:cut])
    usable = np.flatnonzero((knowledge.longest >= 0) & (table.std() > 0))
    centres = table.mean().to_numpy()[usable]
    count = int(np.searchsorted(record.samples.known, cut))
    samples = Samples(*(column[max(count - _MOST_RESULTS, 0) : count] for column in record.samples))
    longest = np.where(knowledge.is_bounded, knowledge.longest, min(_LONGEST_DEAD_TIME, cut // 5))
    lags = list(zip(knowledge.earliest[usable].tolist(), longest[usable].tolist(), strict=True))
    search = Search(np.nan_to_num(table[usable].ffill().to_numpy() - centres), samples, lags, knowledge.signs[usable])
    found, terms = search.best(most), []
    for choice, gain in zip(found.choices, found.gains.tolist(), strict=True):
        channel = usable[choice.column]
        at, level = inputs.channels.tag[channel], inputs.channels.level[channel]
        tag, checks = (
            inputs.measured[at],
            np.clip([limits.floor[at], limits.ceiling[at], limits.jump[at]], -_REAL, _REAL),
        )
        # A tag that may rest on some value, or is read less often than each step, is never called frozen.
        rests = bool(tag.levels) or not np.isnan(limits.rests_on[:, at]).all() or limits.stale_after[at] > 0
        frozen_after = 0 if rests or limits.frozen_after[at] > 30_000 else int(limits.frozen_after[at])
        low, high, jump = (-0.5, 1.5, _REAL) if tag.levels else checks.tolist()
        word, centre = tag.levels[int(level)] if tag.levels else None, float(centres[choice.column])
        terms.append(Term(tag.name, word, *choice[1:], gain, centre, low, high, jump, frozen_after, tag.unit))
    effects = sum(gain * search.values(choice) for choice, gain in zip(found.choices, found.gains, strict=True))
    ends = np.array([samples.values.min(), samples.values.max()])
    low, high = (ends + np.ptp(ends) * np.array([-0.5, 0.5])).clip(*target.limits).tolist()
    memory = int(np.clip(3 * (samples.known - samples.taken).max(), 2 * target.interval // period, 10_000)) + 2
    intercept, most_error = float(np.median(samples.values - effects)), _MOST_ERROR * found.error
    compact = Compact(
        target.name,
        period / SECOND,
        tuple(terms),
        intercept,
        found.bias_share,
        most_error,
        low,
        high,
        _LONGEST_HOLD,
        memory,
    )
    return compact, usable[[choice.column for choice in found.choices]]


def _in_words(against: dict[str, dict[str, Any]]) -> str:
    def size(name: str) -> str:
        return f"{abs(against[name]['ratio'] - 1):.0%} {'above' if against[name]['ratio'] > 1 else 'below'}"

    useless = "It does not beat holding the last lab result. " * (
        against["last_result"]["outcome"] in ("worse", "same")
    )
    return (
        f"{useless}The compact sensor's error is {size('sensor')} that of the full one, {size('last_result')} that of "
        f"holding the last lab result, and {size('pls')} that of PLS with a bias update."
    )
