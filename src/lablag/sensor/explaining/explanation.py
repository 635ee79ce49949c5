"""Why an estimate is what it is, or why it moved: terms in the target's units that add up to it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from lablag._utils.arrays import Floats, Ints
from lablag._utils.errors import InputError
from lablag._utils.threads import one_blas_thread
from lablag.engine.core import HORIZON_STEPS, Engine
from lablag.engine.estimator import TargetEstimator
from lablag.inspection.envelope import Departure
from lablag.options.settings import Settings
from lablag.preprocessing.sources import Sources
from lablag.sensor.explaining.past_steps import history_around
from lablag.sensor.fitted import FittedSensor
from lablag.sensor.replay import check_clock, replay
from lablag.timeline.batches import names_batches, start_of
from lablag.timeline.clock import SECOND, format_time
from lablag.timeline.results import LabResults
from lablag.timeline.windows import History

FEEDBACK, LIMITS, BACKTEST = "(lab feedback)", "(limits)", "(backtest's model)"
SISTERS, ANALYZER, CORRECTIONS = "(sister results)", "(analyzer)", "(corrections)"
_EVALUATIONS = 1024
_USE_THE_FILES = "Explain from the sensor as fit saved it, with the files since."


@dataclass(frozen=True)
class Explanation:
    """Why one estimate is what it is: `base` and the terms add up to it. A grade's is its continuous value."""

    target: str
    time: str
    estimate: float
    base: float  # the estimate with every tag at its usual level; or the estimate at `since`
    tags: dict[str, float]
    others: dict[str, float]
    readings: dict[str, float | str]  # as the model saw them, which for a failed tag is what the others implied
    status: str | None  # as `predict` gives it. Of a step that the sensor had passed, it knows only whether it was bad
    reason: str
    since: str | None = None

    def change_from(self, earlier: Explanation) -> Explanation:
        """Explain the move from an earlier estimate. The base's drift, as old feedback fades, counts as feedback."""
        others = {name: self.others.get(name, 0) - earlier.others.get(name, 0) for name in self.others | earlier.others}
        others[FEEDBACK] = others.get(FEEDBACK, 0) + self.base - earlier.base
        tags = {name: share - earlier.tags[name] for name, share in self.tags.items()}
        return replace(self, base=earlier.estimate, tags=tags, others=others, since=earlier.time)


@dataclass(frozen=True, kw_only=True)
class BatchExplanation(Explanation):
    """An explanation within a batch, with how that batch had run by then."""

    age_s: float
    outside: list[Departure]  # what had taken it outside the envelope of good batches
    course: dict[str, list[float | None]]  # of the target and the tags, in each of the envelope's spans of age


def explain(
    fitted: FittedSensor,
    sources: Sources,
    settings: Settings,
    target: str,
    times: Sequence[int | None],
    since: int | None,
) -> list[Explanation]:
    """Explain the last step at or before each time, where None is the last of all. `fitted` does not change."""
    place, readings = settings.target.index(target), sources.readings
    end = max(fitted.engine.clock, int(readings.times[-1]) if readings else fitted.engine.clock)
    moments, moving = [end if time is None else time for time in times], fitted
    if since is not None and since > min(moments):
        raise InputError("The time given as 'since' must come before the one to explain. Swap them.")
    found: dict[int, Explanation] = {}
    start: Explanation | None = None  # of the step at `since`, as the sensor saw it when it got there
    remarks: dict[int, Any] = {}  # the status and reason of each step at which a replay stopped
    for moment in sorted({*moments, *([] if since is None else [since])}):
        if readings and (until := _last_step(moving, sources, min(moment, end))) > moving.engine.clock:
            moving = fitted.moving_copy() if moving is fitted else moving
            table = replay(moving, replace(sources, readings=readings.between(None, until)), settings, until)
            rows = table[["status", "reason"]].to_numpy()[place :: len(settings.target)]
            remarks |= {until: tuple(rows[-1])} if len(rows) else {}
        with one_blas_thread():
            explain_step = partial(
                _explain_step,
                fitted,
                moving,
                place,
                remarks,
                partial(_history_at, fitted, moving, sources, settings, place),
            )
            if moment in moments:
                _check_not_mended(fitted, moving.engine, place, moment)
            found[moment] = explain_step(moment)
            if since is None:
                found[moment] = _as_feedback(found[moment])
                continue
            start = start or found[moment]
            if _is_revised_between(moving.engine, place, since, moment):
                found[moment] = found[moment].change_from(explain_step(since))
            else:
                found[moment] = _as_feedback(found[moment].change_from(start))
    return [found[moment] for moment in moments]


def _as_feedback(found: Explanation) -> Explanation:
    """Count what later revisions have undone as lab feedback, which is what it was at the time."""
    others = dict(found.others)
    if CORRECTIONS in others:
        others[FEEDBACK] += others.pop(CORRECTIONS)
    return replace(found, others=others)


def _step_time(engine: Engine, moment: int) -> int:
    """Give the time of the last step at or before a moment."""
    return int(engine.history.times[engine.history.step_at(np.array([moment]))[0]])


def _first_explained(engine: Engine, place: int) -> int:
    """Give the time of the first step with whole windows. The oldest steps kept are there only for later ones."""
    history = engine.history
    reach = bool(history.steps.dropped) * engine.estimators[place].reach * history.sampling.period
    return int(history.times[0]) + reach


def _revised_with(engine: Engine, place: int) -> list[TargetEstimator]:
    """List the estimators whose results reach one target's estimate."""
    return engine.estimators if engine.estimators[place].feedback.sisters else [engine.estimators[place]]


def _is_revised_between(engine: Engine, place: int, since: int, until: int) -> bool:
    """Tell whether results or readings were revised between two steps, the first of which can still be explained."""
    if since < _first_explained(engine, place):
        return False
    start, end = _step_time(engine, since), _step_time(engine, until)
    began, mended = engine.estimators[place].mended.T
    if ((began <= start) & (start <= mended) & (mended < end)).any():
        return True
    for given in filter(None, (one.given for one in _revised_with(engine, place))):
        first, last = given.row_of(start), given.row_of(end)
        if first is not None and last is not None and given.revised_at[first] != given.revised_at[last]:
            return True
    return False


def _is_mended(estimator: TargetEstimator, time: int) -> bool:
    """Tell whether the readings of a step were mended after it had been estimated."""
    return bool(((estimator.mended[:, 0] <= time) & (time <= estimator.mended[:, 1])).any())


def _check_not_mended(fitted: FittedSensor, engine: Engine, place: int, moment: int) -> None:
    """Refuse a step whose readings were mended, since the tags' shares would not be those of its estimate."""
    time = _step_time(engine, moment)
    if time > fitted.trained_until and moment >= time and _is_mended(engine.estimators[place], time):
        raise InputError(
            f"A tag was later found to have been at fault at {format_time(moment, fitted.zone)}, and its readings were "
            f"mended, so this sensor can no longer tell why it said what it did then. {_USE_THE_FILES}"
        )


def _last_step(fitted: FittedSensor, sources: Sources, time: int) -> int:
    """Find the last step by `time`. Stopping there keeps out any correction that came after its estimate."""
    if resampler := fitted.engine.resampler:
        return time // resampler.period * resampler.period
    assert sources.readings is not None
    return int(sources.readings.between(None, time).times.max(initial=fitted.engine.clock))


def _history_at(
    fitted: FittedSensor, moved: FittedSensor, sources: Sources, settings: Settings, place: int, moment: int
) -> History:
    """Give steps that hold a moment's windows: those that the sensor keeps, or else ones rebuilt from the readings."""
    history, first = moved.engine.history, _first_explained(moved.engine, place)
    if not history.steps.dropped or moment >= first:
        return history
    in_training = moment <= fitted.trained_until
    if in_training and sources.readings:
        check_clock(fitted, sources)
        if moment < fitted.backtests[place].times[0]:
            raise _no_estimate(fitted, place, moment)
        return history_around(fitted, sources.readings, settings, moment)
    remedy = "give the process readings around it" if in_training else "use an earlier copy of the sensor"
    raise InputError(
        f"A sensor keeps about {HORIZON_STEPS:,} steps, so this one cannot explain {format_time(moment, fitted.zone)}. "
        f"Choose a time from {format_time(first, fitted.zone)} on, or {remedy}."
    )


def _explain_step(
    fitted: FittedSensor,
    moved: FittedSensor,
    place: int,
    remarks: dict[int, Any],
    history_at: Callable[[int], History],
    moment: int,
) -> Explanation:
    """Share one step's estimate out among the tags, the lab feedback and the limits.

    Those are as the sensor now sees that step. What revisions have since taken from its estimate is one more term.
    """
    history, estimator, inputs = history_at(moment), moved.engine.estimators[place], moved.engine.inputs
    step = history.step_at(np.array([moment]))
    time, asked = int(history.times[step[0]]), format_time(moment, fitted.zone)
    if step[0] < 0 or moment - time > history.sampling.gap:
        span = " to ".join(format_time(one, fitted.zone) for one in history.times[[0, -1]])
        raise InputError(f"There is no step at {asked}: it lies in a gap, or outside {span}. Choose another time.")
    windows = [history.windows(step, lag_spec) for lag_spec in estimator.lag_specs]
    shares, base = fitted.reference(place).game(max(time, fitted.trained_until)).shapley(windows, _EVALUATIONS)
    without = base + float(shares.sum())
    if time <= fitted.trained_until:
        estimate = _from_backtest(fitted, place, time)
        others = {BACKTEST: estimate - without}
    else:
        stages = _stages(moved.engine, place, step)
        if (given := estimator.given) and (row := given.row_of(time)) is not None:
            stages[CORRECTIONS] = float(estimator.target.inverse_transform(given.estimate[row : row + 1])[0])
        elif _is_mended(estimator, time) or time < max(one.revised_at for one in _revised_with(moved.engine, place)):
            raise InputError(
                f"A result or a reading has been corrected since {asked}, and this sensor has no record of what it "
                f"said then. {_USE_THE_FILES}"
            )
        others = dict(zip(stages, np.diff([without, *stages.values()]).tolist(), strict=True))
        unclipped = list(stages.values())[-1]
        estimate = float(np.clip(unclipped, *estimator.target.limits))
        others |= {LIMITS: estimate - unclipped} if np.isfinite(estimator.target.limits).any() else {}
    values: Floats = history.steps.values[step[0]] * inputs.channels.scale + inputs.channels.centre
    readings: dict[str, Any] = {}
    for number, tag in enumerate(inputs.tags):
        own = values[inputs.channels.tag == number]
        readings[tag.name] = tag.levels[own.argmax()] if tag.levels else float(f"{own[0]:.6g}")
    for campaigns in estimator.campaigns if time > fitted.trained_until else ():
        if campaigns.levels[campaigns.began.searchsorted(time, "right") - 1]:
            readings[inputs.tags[campaigns.tag].name] = "a new level"
    known = (
        (None, "")
        if history.steps.working[step[0]]
        else ("bad", "no batch was running, or " * bool(fitted.envelopes) + "most tags had failed")
    )
    status, reason = remarks.get(time, known)
    tags = dict(zip(readings, shares[0].tolist(), strict=True))
    found = Explanation(
        estimator.target.name, format_time(time, fitted.zone), estimate, base, tags, others, readings, status, reason
    )
    return _within_its_batch(found, moved, place, history, time) if fitted.envelopes else found


def _within_its_batch(found: Explanation, moved: FittedSensor, place: int, history: History, time: int) -> Explanation:
    """Add the course of a step's batch up to that step, and take out the column of batches, which no model reads."""
    envelope, inputs, estimator = moved.envelopes[place], moved.engine.inputs, moved.engine.estimators[place]
    assert history.starts is not None
    start, feedback = max(int(start_of(history.starts, np.array([time]))[0]), moved.trained_from), estimator.feedback
    if time <= moved.trained_until:
        results = moved.backtests[place].results[~moved.backtests[place].outlier]
    else:
        values = estimator.target.inverse_transform(feedback.measured)
        results = LabResults(feedback.sampled, feedback.reported, values)[~feedback.outlier]
    known = results[results.reported <= time]
    course = envelope.grid.course(history, inputs.channels, envelope.channels, start, time, known)
    names = [tag.name for tag in inputs.tags if not names_batches(tag)]
    own: dict[str, Any] = {part: {name: vars(found)[part][name] for name in names} for part in ("tags", "readings")}
    return BatchExplanation(
        **vars(found) | own,
        age_s=(time - start) / SECOND,
        outside=envelope.departures(course),
        course={
            name: [None if math.isnan(one) else one for one in row]
            for name, row in zip(envelope.series, course.tolist(), strict=True)
        },
    )


def _stages(engine: Engine, place: int, step: Ints) -> dict[str, float]:
    """Give a step's estimate after lab feedback, and then after any sister results and any analyzer."""
    estimator, times = engine.estimators[place], engine.history.times[step]
    blends = {FEEDBACK: (blend := estimator.blend_at(engine.history, step))}
    for fusion in (one for one in engine.fusions if one.place == place):
        if fusion.sisters:
            blends[SISTERS] = blend = fusion.with_sisters(engine.estimators, times, blend)
        if fusion.analyzer:
            blends[ANALYZER] = fusion.with_analyzer(engine.estimators, times, blend)
    return {name: float(estimator.target.inverse_transform(one.estimate)[0]) for name, one in blends.items()}


def _from_backtest(fitted: FittedSensor, place: int, time: int) -> float:
    """Look up the backtest's estimate for a step of the training period."""
    backtest = fitted.backtests[place]
    if not len(rows := np.flatnonzero(backtest.times == time)):
        raise _no_estimate(fitted, place, time)
    return float(backtest.estimate[rows[0]] if backtest.graded is None else backtest.graded[rows[0], 0])


def _no_estimate(fitted: FittedSensor, place: int, time: int) -> InputError:
    """Give the error for a time of the training period at which the backtest has no step."""
    asked, first = (format_time(one, fitted.zone) for one in (time, fitted.backtests[place].times[0]))
    return InputError(f"There is no estimate at {asked} to explain. The first is at {first}.")


def for_shap(explanations: Sequence[Explanation]) -> Any:
    """Turn explanations into one `shap.Explanation`, with a row for each."""
    import shap

    others = list({name: None for one in explanations for name in one.others})
    terms = np.array([[*one.tags.values(), *(one.others.get(name, 0.0) for name in others)] for one in explanations])
    shown = [[*one.readings.values(), *(one.others.get(name, 0.0) for name in others)] for one in explanations]
    columns = zip(*shown, strict=True)
    codes = [np.unique(one, return_inverse=True)[1] if isinstance(one[0], str) else one for one in columns]
    bases, names = np.array([one.base for one in explanations]), [*explanations[0].tags, *others]
    return shap.Explanation(terms, bases, np.array(codes, float).T, np.array(shown, object), feature_names=names)
