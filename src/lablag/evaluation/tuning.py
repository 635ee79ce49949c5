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
    """Give the settings to search: the method's own, without those that the user has fixed."""
    fixed = {*settings.model, *settings.model_dump(exclude_unset=True, exclude_none=True)}
    whole = find_method(settings.method).search
    if not (space := {name: kind for name, kind in whole.items() if name not in fixed}):
        remedy = f"Leave one of {', '.join(whole)} unset." if whole else "Choose another with --method."
        raise InputError(f"The method {method_name(settings.method)!r} has nothing left to search. {remedy}")
    return space


def distributions(space: Space) -> dict[str, BaseDistribution]:
    """Turn a search space into Optuna's distributions."""

    def distribution(kind: SearchRange | tuple[bool | int, ...]) -> BaseDistribution:
        if not isinstance(kind, SearchRange):
            return CategoricalDistribution(kind)
        if isinstance(kind.low, int) and isinstance(kind.high, int):
            return IntDistribution(kind.low, kind.high, kind.log)
        return FloatDistribution(kind.low, kind.high, kind.log)

    return {name: distribution(kind) for name, kind in space.items()}


def batch_of(number: int) -> range:
    """Find a trial's batch: the defaults, then the random trials, then batches that grow with what is known."""
    batch = range(1) if not number else range(1, _STARTUP + 1)
    while number not in batch:
        batch = range(batch.stop, batch.stop + min(max(batch.stop // 4, _SMALLEST_BATCH), _LARGEST_BATCH))
    return batch


@dataclass(frozen=True)
class Trial:
    """One choice of settings to try, with what it is compared to and how long it may take."""

    choices: dict[str, Any]
    defaults: Losses  # empty if these are the defaults
    medians: list[float]  # of the complete trials' scores after each fold; empty while there are too few
    seconds: float  # that it may take; not a deadline, since a worker's clock is its own

    def outcome(self, state: str, losses: Losses, score: float | None = None, error: str | None = None) -> Outcome:
        """Describe how this trial ended."""
        return {"settings": self.choices, "state": state, "score": score, "losses": losses, "error": error}


def run_trial(tuning_data: TuningData, trial: Trial) -> Outcome:
    """Run a trial through the folds until it ends, is pruned or is late. The defaults always run to the end."""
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
    """Give the outcome of a trial whose workers kept dying."""
    return trial.outcome("failed", [], error="one worker after another died on it") | {"seconds": 0.0}


@dataclass
class SettingsSearch:
    """A search of a method's settings, whose whole state is in an Optuna study.

    A trial counts once it has an outcome, so one that was cut short is simply run again.
    """

    study: optuna.Study
    tuning_data: TuningData
    space: dict[str, BaseDistribution]
    sampler: str
    deadline: float = math.inf  # by time.monotonic; read as each trial starts

    @property
    def trials(self) -> list[Outcome]:
        """The outcomes of the trials that have ended, of which the first is the defaults."""
        ended = (one for one in self.study.get_trials(deepcopy=False) if one.state.is_finished())
        return [one.user_attrs["outcome"] for one in ended if "outcome" in one.user_attrs]

    @property
    def best(self) -> Outcome:
        """The complete trial with the lowest score. The earliest of equals wins, so a tie keeps the defaults."""
        return min((one for one in self.trials if one["state"] == "complete"), key=lambda one: one["score"])

    def untried(self, chosen: list[dict[str, Any]]) -> list[dict[str, Any]] | None:
        """List the points of a finite space that are not among `chosen`. Any other space gives None."""
        axes: list[Any] = []
        for kind in self.space.values():
            if not isinstance(kind, CategoricalDistribution | IntDistribution):
                return None
            axes.append(kind.choices if isinstance(kind, CategoricalDistribution) else range(kind.low, kind.high + 1))
        if math.prod(map(len, axes)) > _MOST_LISTED:
            return None
        tried = {tuple(map(one.get, self.space)) for one in chosen}
        return [dict(zip(self.space, point, strict=True)) for point in itertools.product(*axes) if point not in tried]

    def run(self, most: int | None) -> Generator[Outcome]:
        """Run further trials in order, and give each once the study has it. It ends at `most`, or at a late trial."""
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
        """Choose the settings of a batch of trials, from the outcomes that were known as it began."""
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
        """Give the complete trials' median score after each fold, which a trial must reach or be pruned."""
        if len(complete := [one["losses"] for one in known if one["state"] == "complete"]) < _STARTUP:
            return []
        score = partial(relative_error, defaults=complete[0], settings=self.tuning_data.settings)
        return [float(np.median([score(one[: fold + 1]) for one in complete])) for fold in range(len(complete[0]))]

    def _frozen(self, outcome: Outcome) -> FrozenTrial:
        """Turn an outcome into Optuna's record of a finished trial."""
        return optuna.trial.create_trial(
            state=_STATES[outcome["state"]],
            value=outcome["score"],
            params=outcome["settings"],
            distributions=self.space if outcome["settings"] else {},
            user_attrs={"outcome": outcome},
            intermediate_values={len(outcome["losses"]): outcome["score"]} if outcome["losses"] else {},
        )

    def _sampler(self, seed: int) -> optuna.samplers.BaseSampler:
        """Make the sampler that proposes one trial."""
        if self.sampler == "ei":
            return ExpectedImprovementSampler(self.space, seed, _STARTUP)
        with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
            # Without groups, the defaults' lack of choices would make it model each setting alone. The constant liar
            # keeps the trials of a batch apart.
            return optuna.samplers.TPESampler(
                seed=seed, n_startup_trials=_STARTUP + 1, multivariate=True, group=True, constant_liar=True
            )
