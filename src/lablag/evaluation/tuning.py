"""The search: ask for settings, score them on forward folds, and tell the study.

Trials are chosen and pruned in batches, each on what was known when it began. So they can run side by side, and the
search is the same on any number of workers.
"""

import itertools
import math
import time
import warnings
from collections.abc import Generator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState

from lablag._utils.errors import InputError
from lablag._utils.workers import cluster_map
from lablag.evaluation.expected_improvement import ExpectedImprovementSampler
from lablag.evaluation.trials import Losses, TuningData, relative_error, score_trial, varied
from lablag.models.registry import SearchRange, Space, find_method, method_name
from lablag.options.settings import Settings

SAMPLERS = ("tpe", "ei")
_MOST_LISTED = 10_000  # a finite space with more points than this is never exhausted
_STARTUP = 5  # trials that finish before the sampler or the pruner acts on them
_SMALLEST_BATCH, _LARGEST_BATCH = 4, 32
_STATES = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "failed": TrialState.FAIL}

Outcome = dict[str, Any]
"""A trial's settings, state, score, losses, seconds and error."""


def free_space(settings: Settings) -> Space:
    """The method's space, without what the user has fixed."""
    fixed = {*settings.model, *settings.model_dump(exclude_unset=True, exclude_none=True)}
    whole = find_method(settings.method).search
    if not (space := {name: kind for name, kind in whole.items() if name not in fixed}):
        remedy = f"Leave one of {', '.join(whole)} unset." if whole else "Choose another with --method."
        raise InputError(f"The method {method_name(settings.method)!r} has nothing left to search. {remedy}")
    return space


def distributions(space: Space) -> dict[str, BaseDistribution]:
    def distribution(kind: SearchRange | tuple[bool | int, ...]) -> BaseDistribution:
        if not isinstance(kind, SearchRange):
            return CategoricalDistribution(kind)
        if isinstance(kind.low, int) and isinstance(kind.high, int):
            return IntDistribution(kind.low, kind.high, kind.log)
        return FloatDistribution(kind.low, kind.high, kind.log)

    return {name: distribution(kind) for name, kind in space.items()}


def batch_of(number: int) -> range:
    """The defaults, then the random trials, then batches that grow with what is known."""
    batch = range(1) if not number else range(1, _STARTUP + 1)
    while number not in batch:
        batch = range(batch.stop, batch.stop + min(max(batch.stop // 4, _SMALLEST_BATCH), _LARGEST_BATCH))
    return batch


@dataclass(frozen=True)
class Trial:
    """All that a trial needs besides the course."""

    choices: dict[str, Any]
    defaults: Losses  # empty if these are the defaults
    medians: list[float]  # of the complete trials' scores after each fold; empty while there are too few
    seconds: float  # that it may take; not a deadline, since a worker's clock is its own

    def outcome(self, state: str, losses: Losses, score: float | None = None, error: str | None = None) -> Outcome:
        return {"settings": self.choices, "state": state, "score": score, "losses": losses, "error": error}


def run_trial(tuning_data: TuningData, trial: Trial) -> Outcome:
    """Its state is "late" if time ran out first. The defaults always run to the end."""
    start, state, best = time.monotonic(), "complete", math.inf

    def score(losses: Losses) -> float:
        return relative_error(losses, trial.defaults or losses, tuning_data.settings)

    def carry_on(losses: Losses) -> bool:
        nonlocal state, best
        best = min(best, score(losses))
        if trial.medians and best > trial.medians[len(losses) - 1]:
            state = "pruned"
        elif trial.defaults and time.monotonic() - start > trial.seconds:
            state = "late"
        return state == "complete"

    try:
        losses = score_trial(tuning_data, varied(tuning_data.settings, trial.choices), carry_on)
        outcome = trial.outcome(state, losses, score(losses))
    except Exception as error:
        if not trial.defaults:  # the fault is in the data or the options, and there would be nothing to compare with
            raise
        outcome = trial.outcome("failed", [], error=str(error).partition("\n")[0] or type(error).__name__)
    return outcome | {"seconds": time.monotonic() - start}


def _lost(trial: Trial) -> Outcome:
    return trial.outcome("failed", [], error="one worker after another died on it") | {"seconds": 0.0}


@dataclass
class SettingsSearch:
    """All its state is in the study. A trial counts once it has an outcome, so one cut short is simply run again."""

    study: optuna.Study
    tuning_data: TuningData
    space: dict[str, BaseDistribution]
    sampler: str
    deadline: float = math.inf  # by time.monotonic; read as each trial starts

    @property
    def trials(self) -> list[Outcome]:
        """The first is the defaults."""
        ended = (one for one in self.study.get_trials(deepcopy=False) if one.state.is_finished())
        return [one.user_attrs["outcome"] for one in ended if "outcome" in one.user_attrs]

    @property
    def best(self) -> Outcome:
        """Of equals the earliest, so the defaults stand unless beaten."""
        return min((one for one in self.trials if one["state"] == "complete"), key=lambda one: one["score"])

    def untried(self, chosen: list[dict[str, Any]]) -> list[dict[str, Any]] | None:
        """What is left of a finite space besides those choices; None of any other."""
        axes: list[Any] = []
        for kind in self.space.values():
            if not isinstance(kind, CategoricalDistribution | IntDistribution):
                return None
            axes.append(kind.choices if isinstance(kind, CategoricalDistribution) else range(kind.low, kind.high + 1))
        if math.prod(map(len, axes)) > _MOST_LISTED:
            return None
        tried = {tuple(map(one.get, self.space)) for one in chosen}
        return [dict(zip(self.space, point, strict=True)) for point in itertools.product(*axes) if point not in tried]

    def run(self, most: int | None) -> Generator[Outcome, None, None]:
        """Each further trial in order, once the study has it. It ends at `most`, or at a trial that is late."""
        while True:
            done = self.trials
            batch = batch_of(len(done))
            known = done[: batch.start]
            defaults, medians = known[0]["losses"] if known else [], self._medians(known)
            # A resumed search chooses its whole batch again, and so goes on as an unbroken one would.
            if not (chosen := self._choose(known, batch[: most and most - batch.start])[len(done) - batch.start :]):
                return
            trials = (Trial(one, defaults, medians, self.deadline - time.monotonic()) for one in chosen)
            for outcome in cluster_map(partial(run_trial, self.tuning_data), trials, _lost if known else None):
                if outcome["state"] == "late":
                    return
                self.study.add_trial(self._frozen(outcome))
                yield outcome

    def _choose(self, known: list[Outcome], numbers: range) -> list[dict[str, Any]]:
        if not known:
            return [{}]  # no choices: the defaults
        study, chosen = optuna.create_study(), [one["settings"] for one in known]
        study.add_trials(map(self._frozen, known))
        for number in numbers:
            if (untried := self.untried(chosen)) == []:
                break
            seed = int(np.random.SeedSequence([self.tuning_data.settings.seed, number]).generate_state(1)[0])
            study.sampler = self._sampler(seed)
            trial = study.ask(self.space)
            if untried and trial.params not in untried:
                study.tell(trial, state=TrialState.FAIL)
                study.enqueue_trial(untried[seed % len(untried)])
                trial = study.ask(self.space)
            chosen.append(trial.params)
        return chosen[len(known) :]

    def _medians(self, known: list[Outcome]) -> list[float]:
        if len(complete := [one["losses"] for one in known if one["state"] == "complete"]) < _STARTUP:
            return []
        return [
            float(
                np.median([relative_error(one[: fold + 1], complete[0], self.tuning_data.settings) for one in complete])
            )
            for fold in range(len(complete[0]))
        ]

    def _frozen(self, outcome: Outcome) -> FrozenTrial:
        return optuna.trial.create_trial(
            state=_STATES[outcome["state"]],
            value=outcome["score"],
            params=outcome["settings"],
            distributions=self.space if outcome["settings"] else {},
            user_attrs={"outcome": outcome},
            intermediate_values={len(outcome["losses"]): outcome["score"]} if outcome["losses"] else {},
        )

    def _sampler(self, seed: int) -> optuna.samplers.BaseSampler:
        if self.sampler == "ei":
            return ExpectedImprovementSampler(self.space, seed, _STARTUP)
        with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
            # Without groups, the defaults' lack of choices would make it model each setting alone. The constant liar
            # keeps the trials of a batch apart.
            return optuna.samplers.TPESampler(
                seed=seed, n_startup_trials=_STARTUP + 1, multivariate=True, group=True, constant_liar=True
            )
