"""Train one target's estimator on its lab results, and that of its analyzer."""

from dataclasses import replace

import numpy as np

from lablag._utils.arrays import Flags, Ints, robust_std
from lablag._utils.errors import InputError
from lablag.engine import new_levels
from lablag.engine.compact.admission import Admission, longest_age, lookback
from lablag.engine.estimator import TargetEstimator
from lablag.engine.feedback import FeedbackState
from lablag.engine.fusion.analyzer import Analyzer, AnalyzerReadings
from lablag.engine.inbox import Inbox
from lablag.engine.online_process import OnlineGaussianProcess
from lablag.engine.target import Target, normal_multiple
from lablag.models.registry import find_method
from lablag.options.settings import Settings, nanoseconds
from lablag.preprocessing.inputs import InputPipeline
from lablag.preprocessing.spectrum import SpectrumModel
from lablag.timeline.results import LabResults
from lablag.timeline.windows import History
from lablag.training.engine_strategy import Diagnostics
from lablag.training.examples import MOST_LABELLED, Examples
from lablag.training.features.long_dead_times import with_long_dead_times
from lablag.training.knowledge import ProcessKnowledge
from lablag.training.lab.analyzer import calibrate
from lablag.training.lab.head_start import HeadStart
from lablag.training.lab.transform import NONE, on_best_scale, with_formula
from lablag.training.member_tags import MemberTags
from lablag.training.members import fit_members
from lablag.training.sensitivity import campaigns_of, earlier_faults, sensitivity
lazy from lablag.training.batches.members import fit_batch_members
lazy from lablag.training.compact.fitting import fit_compact

FEWEST_TO_FIT = 5  # results
_FEWEST_READINGS, _MOST_READINGS = 30, 3000  # of an analyzer
_MOST_READINGS_PER_RESULT = 48
_MOST_FOR_COMPACT = 3000  # results
_FEWEST_KEPT_IN_A_FOLD = 768  # results, which also set the weights and the interval
_LEAST_JUMP = 2.0  # times the scatter of results about the analyzer


def gather_examples(
    history: History, knowledge: ProcessKnowledge, name: str, results: LabResults, settings: Settings
) -> Examples:
    """Set a target's results beside the process, on the scale that suits them and with any long dead times."""
    if len(results := results[history.covers(results.sampled)]) < FEWEST_TO_FIT:
        raise InputError(
            f"Most tags were missing or had failed when the first results of {name!r} were sampled, so there is "
            "too little to learn from. Leave those tags out with --exclude, or start the files later."
        )
    target, transform = _learn_target(name, results, settings), settings.target_transform.get(name)
    if transform not in (None, NONE):
        target = with_formula(target, transform, results.values)
    examples = Examples.gather(history, target, knowledge, results)
    if settings.batch:  # its course is no skew, and a window that stops at its start has no long dead time
        return examples
    if transform is None and not (target.grades or settings.gains):
        examples = on_best_scale(examples)
    return examples if find_method(settings.method).feedback == "lab only" else with_long_dead_times(examples, settings)


def train_estimator(
    member_tags: MemberTags,
    inbox: Inbox,
    settings: Settings,
    checked: tuple[InputPipeline, Ints] | None,
    head_start: HeadStart,
    *,
    final: bool,
) -> tuple[TargetEstimator, Diagnostics]:
    """Fit a target's members, and run its results through the feedback.

    `checked` is the input pipeline and the faults that it found in training. Without it, there will be no status.
    """
    examples = member_tags.examples
    inputs, faults = checked or (None, np.empty(0, np.int8))
    if settings.is_compact:
        examples, (lag_specs, members, diagnostics) = fit_compact(examples, settings, final=final)
    elif settings.batch:
        lag_specs, members, diagnostics = fit_batch_members(examples, settings, final=final)
    else:
        lag_specs, members, diagnostics = fit_members(member_tags, settings, head_start, final=final)
    history, target, spectrum = examples.history, examples.target, None
    if examples.signed or examples.censored_fit:
        lag_specs.append(examples.shared_lag_spec)
    states = [one.first_state() for one in members]
    feedback = FeedbackState.start(lag_specs, states, normal_multiple(target.coverage), history.channels)
    if inputs and inputs.spectrum is not None:
        channels = np.flatnonzero(np.isin(inputs.channels.tag, inputs.spectrum))
        spectrum, feedback.familiar_spectrum = SpectrumModel.learn(history, channels), np.zeros((1, 2))
    estimator = TargetEstimator(
        target,
        lag_specs,
        members,
        feedback,
        inbox,
        np.empty(0),
        examples.signed,
        examples.censored_fit,
        spectrum=spectrum,
    )
    kept = slice(-3 * MOST_LABELLED, None)
    if settings.is_compact:
        estimator.admission = Admission(longest_age(target, history.sampling), int(examples.results.sampled.max()))
        feedback.lookback, kept = lookback(target), slice(-_MOST_FOR_COMPACT, None)
    elif inputs and not (final or settings.batch) and any(isinstance(one, OnlineGaussianProcess) for one in members):
        # A process would factorise its memory again and again for older results, only to forget them.
        kept = slice(-max(estimator.memory, _FEWEST_KEPT_IN_A_FOLD), None)
    rows = estimator.enter(history, examples.results[kept])
    feedback.in_training[rows] = True
    feedback.outlier[rows] = examples.outlier[kept]
    feedback.member_means[rows] = np.nan
    estimator.recompute(rows.start)
    estimator.schedule_relearning()
    if inputs:
        distant = examples.knowledge.distant
        estimator.sensitivity, delayed = sensitivity(estimator, history.channels, len(distant))
        if distant:
            estimator.earlier_faults = earlier_faults(history, distant, delayed, faults[:, inputs.channels.tag])
        if inputs.new_levels is not None:
            estimator.campaigns = campaigns_of(estimator, inputs)
            feedback.add_columns(new_levels=new_levels.first_state(estimator.campaigns))
    return estimator, diagnostics


def train_analyzer(
    examples: Examples,
    inputs: InputPipeline,
    is_sound: Flags,
    settings: Settings,
    head_start: HeadStart,
    *,
    final: bool,
) -> Analyzer | None:
    """Calibrate a target's analyzer, and train an estimator on its readings. An early fold may have too few."""
    history, target, channels = examples.history, examples.target, inputs.channels
    name, period, given = (
        settings.analyzer[target.name],
        history.sampling.period,
        settings.analyzer_delay.get(target.name),
    )
    if name not in (names := [one.name for one in inputs.tags]):
        return None  # it had not yet begun to read
    tag = names.index(name)
    channel = int(channels.tag.searchsorted(tag))
    readings = AnalyzerReadings(tag, channel, max(period, target.interval // _MOST_READINGS_PER_RESULT))
    times, scaled = readings.push(history.times, history.steps.values[:, channel], is_sound[:, tag])
    results, scale, centre = examples.results[~examples.outlier], channels.scale[channel], channels.centre[channel]
    found = None
    if len(times) >= _FEWEST_READINGS:
        found = calibrate(
            times, scaled * scale + centre, results, target, period, None if given is None else given.value
        )
    if found is None:
        if not final:
            return None
        raise InputError(
            f"The analyzer {name!r} gave {len(times):,} new reading(s), and they are too few or do not follow the "
            f"results of {target.name!r}. Check the tag's name{' and --analyzer-delay' * (given is not None)}."
        )
    gain, intercept = float(scale / found.span), float((centre - found.intercept) / found.span)
    cycle, long_pause = np.quantile(np.diff(times), [0.5, 0.98], method="lower").tolist()
    rhythm = {"interval": cycle, "delay": found.delay, "overdue_after": max(3 * cycle, 2 * long_pause)}
    own_target = replace(target, sample_window=0, sample_time_error=0, **rhythm)
    own = LabResults(times - found.delay, times, gain * scaled + intercept)
    own = own[history.covers(own.sampled)][-_MOST_READINGS:]
    plain = settings.model_copy(update={"method": "analyzer", "model": {}, "relearn": False, "select": False})
    own_tags = MemberTags(Examples.gather(history, own_target, examples.knowledge, own), plain)
    model = train_estimator(own_tags, Inbox.after(LabResults.none(), 0), plain, None, head_start, final=False)[0]
    model.horizon_steps = 0  # no reading is ever corrected
    scatter = found.scatter
    return Analyzer(
        readings, gain, intercept, found.span, found.intercept, model, _LEAST_JUMP * scatter, 2 * scatter**2
    )


def _learn_target(name: str, results: LabResults, settings: Settings) -> Target:
    """Learn a target's internal scale, and how often and how late its lab reports."""
    interval, long_pause = np.quantile(np.diff(np.sort(results.sampled)), [0.5, 0.95], method="lower").tolist()
    delay = int(np.quantile(results.reported - results.sampled, 0.95, method="lower"))
    # A batch is estimated long before its first sample, where a rising course would extrapolate below nothing.
    lowest = 0.0 if settings.batch and results.values.min() >= 0 else -np.inf
    return Target(
        name,
        float(np.median(results.values)),
        robust_std(results.values),
        settings.limits.get(name, (lowest, np.inf)),
        settings.coverage,
        nanoseconds(settings.sample_window),
        interval,
        delay,
        delay + max(5 * interval, 2 * long_pause),
        tuple(settings.grades.get(name, ())),
        sample_time_error=nanoseconds(settings.sample_time_error),
    )
