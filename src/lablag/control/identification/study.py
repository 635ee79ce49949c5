"""`lablag gains`: each target's response to the manipulated and disturbance tags alone."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import numpy as np

from lablag._utils.arrays import Floats, evenly, robust_std
from lablag._utils.errors import InputError
from lablag._utils.threads import one_blas_thread
from lablag.control.identification import doubts
from lablag.control.identification.posterior import sample_posterior
from lablag.control.identification.responses import CandidateResponses, first_order, step_responses
from lablag.options.settings import Settings
from lablag.options.values import as_list
from lablag.preprocessing.inputs import InputPipeline
from lablag.preprocessing.preparation import prepare
from lablag.preprocessing.sources import read_sources
from lablag.readers import Source
from lablag.results import GainsResult
from lablag.results.display import displayed
from lablag.timeline.clock import SECOND
from lablag.timeline.results import LabResults
from lablag.timeline.windows import History, LagSpec
from lablag.training.knowledge import ProcessKnowledge
from lablag.training.outliers import training_outliers
from lablag.training.selecting import longest_lag, on_even_steps

MOST_INPUTS = 30
_MOST_RESULTS, _RESULTS_PER_INPUT = 1000, 5
_SHARE_FOR_LAGS = 5  # a dead time may be a fifth of the record
_POINTS = 60  # of a step response
_RANGE = (0.05, 0.5, 0.95)


def gains(
    process: Source,
    lab: Source | None = None,
    *,
    target: str | Sequence[str],
    manipulated: str | Sequence[str] = (),
    disturbance: str | Sequence[str] = (),
    lab_delay: str | timedelta | None = None,
    **options: Any,
) -> GainsResult:
    """Estimate each target's step response to the manipulated and disturbance tags, for the design of a controller.

    No other tag is an input, since holding a temperature downstream constant would hide the effect of its causes.

    Parameters
    ----------
    process : DataFrame, path or list of these
        The process readings: tables with times in the index or a column, exports, or folders of exports.
    lab : DataFrame, Series, path or list of these, optional
        The lab results, by sample time. Without them, the target is a column of `process`.
    target : str or list of str
        The controlled qualities.
    manipulated : str or list of str
        The tags that the controller will move.
    disturbance : str or list of str, optional
        The tags that move the targets too, and that it will only measure.
    lab_delay : str or timedelta, optional
        The time from sample to report. It is needed only if results are stamped at their report.
    **options
        Any other options of `SoftSensor` on data and reading, such as `dead_times`, `derived` and `keep_when`.

    Returns
    -------
    GainsResult
        The dictionary that `lablag gains --json` prints: each pair's gain, dead time and time constant with their 90%
        ranges, its step response, and any reason to doubt it.

    Examples
    --------
    >>> import lablag
    >>> from lablag.plants import simulate_column
    >>> plant = simulate_column(days=20, faults=False)
    >>> found = lablag.gains(plant.process, plant.lab, target="C4", manipulated="steam_flow", disturbance="feed_flow")
    >>> [(one["tag"], one["gain"] > 0) for one in found["gains"]]
    [('steam_flow', False), ('feed_flow', True)]
    """
    roles = _roles(as_list(manipulated), as_list(disturbance))
    given = {"target": target, "lab_delay": lab_delay or "0s", **options}
    settings = Settings.checked(
        given
        | {
            "tags": list(roles),
            "exclude": [],
            "include": [],
            "gains": {},
            "signs": {},
            "analyzer": {},
            "analyzer_delay": {},
            "spectrum": [],
            "spectrum_preprocessing": [],
        }
    )
    for name in roles.keys() & set(settings.target):
        raise InputError(f"{name!r} is a target, so it cannot be an input too. Leave it out of one.")
    if settings.grades:
        raise InputError("A graded target has no gain. Name a quality that is a number.")
    if settings.batch:
        raise InputError(
            "Gains and dead times describe a plant that settles, and a batch never does. "
            "Fit a sensor with --batch, and try a move with what-if."
        )
    data = prepare(read_sources(process, lab, settings), settings)
    standing = {name: one.standing_at(np.iinfo(np.int64).max) for name, one in data.results.items()}
    sampled = np.concatenate([one.sampled for one in standing.values()])
    with one_blas_thread(with_scipy=True):
        inputs, history, _ = InputPipeline.learn(data.steps, data.sampling, settings, sampled, stepped=True)
        knowledge = ProcessKnowledge.of(inputs.tags, data.sampling.period, settings)
        found = [
            {"target": name, "role": roles[knowledge.names[channel]]} | response
            for name, results in standing.items()
            for channel, response in _identify(name, results, inputs, history, knowledge, settings).items()
        ]
    used = [tag.name for tag in inputs.tags]
    dropped = {name: data.dropped.get(name, "it is constant") for name in roles if name not in used}
    order = list(roles)
    found.sort(
        key=lambda one: (
            settings.target.index(one["target"]),
            order.index(knowledge.names[knowledge.labels.index(one["tag"])]),
        )
    )
    return displayed("gains", {"gains": found, "dropped": dropped, "notes": data.notes})


def _roles(manipulated: Sequence[str], disturbance: Sequence[str]) -> dict[str, str]:
    """Check the inputs' names, and give each one's role."""
    if not manipulated:
        raise InputError("Name at least one tag that the controller will move, with --manipulated.")
    for name in set(manipulated) & set(disturbance):
        raise InputError(f"{name!r} cannot be both manipulated and a disturbance. Leave it out of one.")
    roles = dict.fromkeys(manipulated, "manipulated") | dict.fromkeys(disturbance, "disturbance")
    if len(roles) > MOST_INPUTS:
        raise InputError(f"{len(roles)} inputs are past the limit of {MOST_INPUTS}. Name only those that matter.")
    return {name.strip(): role for name, role in roles.items()}


def _identify(
    name: str,
    results: LabResults,
    inputs: InputPipeline,
    history: History,
    knowledge: ProcessKnowledge,
    settings: Settings,
) -> dict[int, dict[str, Any]]:
    """Identify one target's response to each channel. A category's first level is what the others are compared with."""
    channels = np.flatnonzero((knowledge.latest >= 0) & (inputs.channels.level != 0)).tolist()
    results = results[history.covers(results.sampled)].in_sample_order()
    results = results[evenly(len(results), _MOST_RESULTS)]
    scale = robust_std(results.values)
    values = (results.values - np.median(results.values)) / scale
    if not channels or len(values) < _RESULTS_PER_INPUT * (len(channels) + 1):
        raise InputError(
            f"{len(values)} result(s) of {name!r} cannot identify {len(channels)} moving input(s), which need "
            f"{_RESULTS_PER_INPUT * (len(channels) + 1)}. Export a longer period, or name fewer inputs."
        )
    windows = history.windows(history.step_at(results.sampled), LagSpec((0, 1, 4, 16, 64), tuple(channels)))
    trusted = ~training_outliers(values, windows)
    sampled, values = results.sampled[trusted], values[trusted]
    sampled = sampled - settings.sample_span // 2

    reach = min(longest_lag(history.sampling, settings), len(history) // _SHARE_FOR_LAGS)
    latest = np.where(knowledge.is_bounded, knowledge.longest, reach)
    table, steps = on_even_steps(
        history.times, history.steps.values[:, channels], history.sampling, sampled, int(latest.max())
    )
    series = table.T.astype(float)
    candidates = [
        CandidateResponses.of(column, steps, int(knowledge.earliest[channel]), int(latest[channel]), reach)
        for channel, column in zip(channels, series, strict=True)
    ]
    posterior = sample_posterior(
        candidates, (sampled - sampled[0]) / np.median(np.diff(sampled)), values, settings.seed
    )

    found, period = {}, history.sampling.period / SECOND
    for place, (channel, own) in enumerate(zip(channels, candidates, strict=True)):
        unit, choices = scale / float(inputs.channels.scale[channel]), posterior.choices[:, place]
        parts, widening, has_held = doubts.gain_in_parts(posterior, place)
        # A gain that wanders is less sure than its draws say.
        middle = np.median(draws := posterior.gains[:, place] * unit)
        response = _described(
            middle + widening * (draws - middle), own.dead_times[choices], own.time_constants[choices], period
        )
        reasons = []
        # Two inputs that moved alike could swap their responses, however different those are.
        lag, time_constant = (float(np.median(one[choices])) for one in (own.dead_times, own.time_constants))
        alike = np.column_stack([first_order(one, time_constant)[(steps - int(lag)).clip(0)] for one in series])
        partners = (doubts.moved_with(posterior, place, one) for one in (alike, posterior.design[:, :-1]))
        if (other := next((one for one in partners if one is not None), None)) is not None:
            reasons.append(f"it moved together with {knowledge.labels[channels[other]]}")
        if doubts.is_under_feedback(posterior, series[place], steps):
            reasons.append(f"it seems to be under feedback, since it moves after {name} is disturbed")
        if not reasons and response["gain_range"][0] < 0 < response["gain_range"][1]:
            reasons.append("its effect is too small, or it moved too little, for the sign to be known")
        verdict = {"identified": not reasons, "doubts": reasons, "held_across_folds": has_held}
        found[channel] = (
            {"tag": knowledge.labels[channel]} | response | verdict | {"fold_gains": (parts * unit).tolist()}
        )
    return found


def _described(gains: Floats, dead_times: Any, time_constants: Floats, period: float) -> dict[str, Any]:
    """Sum up one input's draws as medians and 90% ranges, with times in seconds."""
    found: dict[str, Any] = {}
    for key, unit, draws in (
        ("gain", "", gains),
        ("dead_time", "_s", dead_times * period),
        ("time_constant", "_s", time_constants * period),
    ):
        low, middle, high = np.quantile(draws, _RANGE, method="nearest").tolist()
        found |= {key + unit: middle, f"{key}_range{unit}": [low, high]}
    settled = np.quantile(dead_times + 5 * time_constants, 0.75) + 4
    lags = np.unique(np.linspace(-1, settled, _POINTS).round())
    lower, response, upper = np.quantile(
        step_responses(gains, dead_times, time_constants, lags), _RANGE, axis=0
    ).tolist()
    return found | {
        "step_response": {
            "time_s": ((lags + 1) * period).tolist(),
            "response": response,
            "lower": lower,
            "upper": upper,
        }
    }
