"""Fitting a compact sensor to a record, with the full sensor's input checks, limits, signs and dead times."""

from dataclasses import replace

import numpy as np
import pandas as pd

from lablag._utils.arrays import Ints
from lablag.control.compact import Compact, Samples, Term
from lablag.control.record import ControllerRecord
from lablag.control.search import TermChoice, TermSearch
from lablag.preprocessing.inputs import InputPipeline
from lablag.sensor import SoftSensor
from lablag.timeline.clock import SECOND
from lablag.training.knowledge import ProcessKnowledge

_LONGEST_DEAD_TIME = 128  # steps
_MOST_RESULTS = 1500
_LONGEST_HOLD = 12  # steps
_MOST_ERROR = 4.0  # robust standard deviations
_REAL = 1e30  # stands for no limit, and fits a controller's single precision
_LOG_MUST_GAIN = 10.0  # in twice the log likelihood


def fit_compact(sensor: SoftSensor, place: int, record: ControllerRecord, cut: int, most: int) -> tuple[Compact, Ints]:
    """Fit a compact sensor of up to `most` terms to what was known before the step `cut`.

    `place` is the index of the target. Each term's column in the record is given too.
    """
    inputs, target = sensor.fitted.engine.inputs, sensor.fitted.engine.estimators[place].target
    period, table = inputs.sampling.period, pd.DataFrame(record.inputs[:cut])
    settings = sensor.settings
    if all(settings.leaves_out(tag.name) for tag in inputs.measured):
        # A controller gets no derived tags, so the tags that their formulas read stand in for them.
        settings = settings.model_copy(update={"tags": [], "exclude": []})
    knowledge = ProcessKnowledge.of(inputs.measured, period, settings)
    usable = np.flatnonzero((knowledge.longest >= 0) & (table.std() > 0))
    centres, count = table.mean().to_numpy()[usable], int(np.searchsorted(record.samples.known, cut))
    rows, (taken, known, values) = slice(max(count - _MOST_RESULTS, 0), count), record.samples
    taken, known, values = taken[rows], known[rows], values[rows]
    longest = np.where(knowledge.is_bounded, knowledge.longest, min(_LONGEST_DEAD_TIME, cut // 5))
    lags = list(zip(knowledge.earliest[usable].tolist(), longest[usable].tolist(), strict=True))
    series = np.nan_to_num(table[usable].ffill().to_numpy() - centres)
    search = TermSearch(series, Samples(taken, known, values), lags, knowledge.signs[usable])
    found, logged = search.best(most), False
    low, high = values.min() - np.ptp(values) / 2, values.max() + np.ptp(values) / 2
    if 0 < 1.5 * values.min() < values.max():
        other = replace(search, samples=Samples(taken, known, np.log(values))).best(most)
        if logged := bool(other.loss + 2 * np.log(values).sum() < found.loss - _LOG_MUST_GAIN):
            found, low = other, values.min() / 2
    terms = tuple(
        _term(inputs, int(usable[choice.column]), choice, gain, float(centres[choice.column]))
        for choice, gain in zip(found.choices, found.gains.tolist(), strict=True)
    )
    memory = int(np.clip(3 * (known - taken).max(), min(2 * target.interval // period, 10_000), 10_000)) + 2
    low, high = np.clip([low, high], *target.limits).tolist()
    update = found.intercept, found.bias_share, _MOST_ERROR * found.error
    compact = Compact(target.name, period / SECOND, terms, *update, low, high, _LONGEST_HOLD, memory, logged)
    return compact, usable[[choice.column for choice in found.choices]]


def _term(inputs: InputPipeline, channel: int, choice: TermChoice, gain: float, centre: float) -> Term:
    """Make a term from a fitted response and the full sensor's checks on its tag."""
    at, limits = inputs.channels.tag[channel], inputs.checks[0].limits
    tag, response = inputs.measured[at], (choice.dead_time, choice.time_constant, gain, centre)
    if tag.levels:
        return Term(tag.name, tag.levels[int(inputs.channels.level[channel])], *response, -0.5, 1.5, _REAL, 0)
    low, high, jump = np.clip([*inputs.checks[0].valid_range[:, at], limits.jump[at]], -_REAL, _REAL).tolist()
    # A tag that may rest on some value, or is read less often than each step, is never called frozen.
    rests = not np.isnan(limits.rests_on[:, at]).all() or limits.stale_after[at] > 0 or limits.frozen_after[at] > 30_000
    return Term(tag.name, None, *response, low, high, jump, 0 if rests else int(limits.frozen_after[at]), tag.unit)
