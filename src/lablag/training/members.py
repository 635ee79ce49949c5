"""Fit the members that a method names."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, cast

import numpy as np

from lablag._utils.errors import InputError
from lablag._utils.second_process import call_where_ready
from lablag._utils.threads import thread_map
from lablag.engine.members import BiasCorrectedModel, FilteredLab, Member, MultiModeModel
from lablag.engine.online_process import OnlineGaussianProcess
from lablag.models.gp.posterior import ProcessPredictor
from lablag.models.gp.relearning import Relearner
from lablag.models.registry import METHODS, Method, find_method, method_name
from lablag.options.settings import Settings
from lablag.timeline.windows import LagSpec
from lablag.training.engine_strategy import Diagnostics
from lablag.training.lab.head_start import HeadStart
from lablag.training.member_tags import MemberTags

_LAB_INPUTS_MUST_REACH = 0.8  # of the mean square error without them: they make a model lean on timely results
_BRIEF_PRUNING = 3  # rounds, in a fold of the backtest
_MODES_MUST_REACH = 0.6  # of the mean square error with one; a blend already copes with mild curvature


def methods_of(settings: Settings) -> dict[str, Method]:
    """Give the methods that a sensor's members may have, by name. Any challengers come last."""
    chosen = find_method(settings.method)
    if not chosen.members:
        return {method_name(settings.method): chosen}
    challengers = filter(None, (METHODS[name].challenger for name in chosen.members))
    methods = {name: METHODS[name] for name in (*chosen.members, *challengers)}
    # The first member keeps the strongest tags, in case they are all that matter.
    return methods | {chosen.members[0]: replace(methods[chosen.members[0]], compresses=0)}


def fit_members(
    member_tags: MemberTags, settings: Settings, head_start: HeadStart, *, final: bool
) -> tuple[list[LagSpec], list[Member], Diagnostics]:
    """Fit the members of a method, and give their lag specifications, the members and their diagnostics.

    `head_start` has what the fold before learned, and is left with what this one does.
    """
    chosen, examples, methods = find_method(settings.method), member_tags.examples, methods_of(settings)
    names = list(chosen.members or methods)
    challengers = {name: METHODS[name].challenger for name in chosen.members if METHODS[name].challenger}
    seen = {name: member_tags.of(method) for name, method in methods.items()}
    processes = [name for name in names if methods[name].feedback == "conditioning"]

    def fit(name: str) -> tuple[Member, dict[str, Any]]:
        """Fit one member, or its challenger if the plant has modes, and give what its training found."""
        if name in challengers and (final or not head_start.sits_out(challengers[name])):
            rival = fit(challengers[name])
            head_start.keep_trial(challengers[name], rival[1]["forward_ratio"])
            if rival[1]["forward_ratio"] < _MODES_MUST_REACH:
                return rival
        method, (lag_spec, selected), target = methods[name], seen[name], examples.target
        if method.feedback == "lab only":
            return FilteredLab(name, 0, 0), {}
        lab_inputs = settings.lab_inputs if method.lab_inputs is None else method.lab_inputs
        if lab_inputs is None:
            with_them, without = (examples.ridge_trial(lag_spec, lab_inputs=flag)[1] for flag in (True, False))
            lab_inputs = with_them < _LAB_INPUTS_MUST_REACH * without
        gather = examples.with_unlabelled if method.uses_unlabelled else examples.labelled
        data: Any = gather(lag_spec, lab_inputs=lab_inputs)
        compression, inputs = examples.compressions.get(lag_spec), examples.knowledge.column_labels(lag_spec)
        if compression is not None:
            inputs = [f"component {place + 1}" for place in range(compression.shape[1])]
        inputs += ["(latest results)"] * lab_inputs
        setting = lag_spec.edges, target.link is None
        if name in processes:  # components are made anew in each fold, so what was learned of them does not carry over
            start = head_start.hyperparameters(name, setting, inputs) if compression is None else None
            data = (*data, examples.times, start)
        forced = np.flatnonzero(examples.knowledge.included[list(lag_spec.channels)]).tolist()
        if name in challengers.values():  # its many small steps would hold up the other members' threads
            estimator, stages = call_where_ready(trained_model, method, data, forced, settings, final=final)
        else:
            estimator, stages = trained_model(method, data, forced, settings, final=final)
        if name in processes:
            head_start.keep_hyperparameters(name, setting, inputs, estimator.hyperparameters_)
            process, turn = cast(ProcessPredictor, estimator.predictor_), processes.index(name) / len(processes)
            relearner = Relearner(estimator.learning_settings) if settings.relearn else None
            clock = examples.origin, target.interval
            member: Member = OnlineGaussianProcess(
                name, 0, 0, process.kernel, process.warp, process.memory, turn, *clock, relearner
            )
        else:
            kind: Any = MultiModeModel if method.feedback == "by mode" else BiasCorrectedModel
            bias = examples.ridge_trial(lag_spec, lab_inputs=lab_inputs)[0]
            member = kind(name, 0, 0, estimator.predictor_, lab_inputs, bias, target.interval + target.delay)
        member.compression = compression
        return member, {
            "lab_inputs": lab_inputs,
            "selected": selected,
            "inputs": inputs,
            "stages": stages,
            **estimator.diagnostics_,
        }

    with expected_warnings():
        fitted = thread_map(fit, names)
    lag_specs = list(dict.fromkeys(seen[member.name][0] for member, _ in fitted))
    for place, (member, _) in enumerate(fitted):
        member.place, member.lag_spec = place, lag_specs.index(seen[member.name][0])
    return lag_specs, [member for member, _ in fitted], {member.name: learned for member, learned in fitted}


def trained_model(method: Method, data: Any, forced: list[int], settings: Settings, *, final: bool) -> tuple[Any, Any]:
    """Fit a method's model, and give it with the stages of any pruning. `forced` channels are never pruned."""
    shortened = not final and (method.brief_alone or find_method(settings.method).members)
    chosen = {**(method.brief if shortened else {}), **settings.model}
    estimator = method.build(
        {name: chosen[name] for name in chosen if final or name not in method.final_only}, settings.seed
    )
    with blaming_model_settings(settings):
        if method.selects != "by pruning" or settings.select is not None:
            return estimator.fit(*data), None
        from lablag.selection.pruning import ShapPruner

        rounds = {} if final else {"rounds": _BRIEF_PRUNING}
        pruner = ShapPruner(estimator, include=forced, noise=estimator.shap_noise, **rounds).fit(*data)
        return pruner.estimator_, pruner.stages_


@contextmanager
def expected_warnings() -> Iterator[None]:
    """Silence the warnings that training expects.

    Threads share one list of filters, and undo each other's changes to it. So this must enclose all that train at once.
    """
    with warnings.catch_warnings():
        # The notes and the report tell of a poor chain. The others are the lasso's and PLS's, and change nothing.
        for message in ("The chain is poor", "Objective did not converge", "y residual is constant"):
            warnings.filterwarnings("ignore", message)
        yield


@contextmanager
def blaming_model_settings(settings: Settings) -> Iterator[None]:
    """Turn the failure of a model into bad input, if the user gave its settings."""
    try:
        yield
    except (ValueError, TypeError, ArithmeticError, LookupError) as error:
        if not settings.model:
            raise
        cause = str(error).partition("\n")[0]
        raise InputError(f"The model settings {settings.model} do not work: {cause}") from error
