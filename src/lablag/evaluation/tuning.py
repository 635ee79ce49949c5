"""The search: ask for settings, score them on forward folds, and tell the study."""

import itertools
import math
import time
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState

from lablag.errors import InputError
from lablag.evaluation.expected_improvement import ExpectedImprovementSampler
from lablag.evaluation.study import STARTUP
from lablag.evaluation.trials import Course, Losses, relative_error, score_trial, varied
from lablag.methods import Space, Span, find_method
from lablag.settings import Settings

SAMPLERS = ("tpe", "ei")
_MOST_LISTED = 10_000  # a finite space with more points than this is never exhausted


def free_space(settings: Settings) -> Space:
    """The method's space, without what the user has fixed."""
    fixed = {*settings.model, *settings.model_dump(exclude_unset=True, exclude_none=True)}
    whole = find_method(settings.method).search
    if not (space := {name: kind for name, kind in whole.items() if name not in fixed}):
        remedy = f"Leave one of {', '.join(whole)} unset." if whole else "Choose another with --method."
        raise InputError(f"The method {settings.method!r} has nothing left to search. {remedy}")
    return space


def distributions(space: Space) -> dict[str, BaseDistribution]:
    def distribution(kind: Span | tuple[bool | int, ...]) -> BaseDistribution:
        if not isinstance(kind, Span):
            return CategoricalDistribution(kind)
        if isinstance(kind.low, int) and isinstance(kind.high, int):
            return IntDistribution(kind.low, kind.high, kind.log)
        return FloatDistribution(kind.low, kind.high, kind.log)

    return {name: distribution(kind) for name, kind in space.items()}


@dataclass
class Search:
    """All its state is in the study. A trial counts once it has an outcome, so one cut short is simply run again."""

    study: optuna.Study
    course: Course
    space: dict[str, BaseDistribution]
    sampler: str

    @property
    def trials(self) -> list[dict[str, Any]]:
        """Each trial's settings, state, score, losses, seconds and error. The first is the defaults."""
        ended = (one for one in self.study.get_trials(deepcopy=False) if one.state.is_finished())
        return [one.user_attrs["outcome"] for one in ended if "outcome" in one.user_attrs]

    @property
    def best(self) -> dict[str, Any]:
        """Of equals the earliest, so the defaults stand unless beaten."""
        return min((one for one in self.trials if one["state"] == "complete"), key=lambda one: one["score"])

    def untried(self) -> list[dict[str, Any]] | None:
        """What is left of a finite space; None of any other."""
        axes: list[Any] = []
        for kind in self.space.values():
            if not isinstance(kind, CategoricalDistribution | IntDistribution):
                return None
            axes.append(kind.choices if isinstance(kind, CategoricalDistribution) else range(kind.low, kind.high + 1))
        if math.prod(map(len, axes)) > _MOST_LISTED:
            return None
        tried = {tuple(map(one["settings"].get, self.space)) for one in self.trials}
        return [dict(zip(self.space, point, strict=True)) for point in itertools.product(*axes) if point not in tried]

    def ask(self) -> optuna.Trial:
        if not (done := len(self.trials)):
            return self.study.ask()  # no choices: the defaults
        # Seeded for each trial, so that a resumed search goes on as an unbroken one would.
        seed = int(np.random.SeedSequence([self.course.settings.seed, done]).generate_state(1)[0])
        self.study.sampler = self._sampler(seed)
        trial, untried = self.study.ask(self.space), self.untried()
        if untried and trial.params not in untried:
            self.study.tell(trial, state=TrialState.FAIL)
            self.study.enqueue_trial(untried[seed % len(untried)])
            return self.study.ask(self.space)
        return trial

    def run(self, trial: optuna.Trial, deadline: float) -> bool:
        """Score a trial and tell the study. False if time ran out first; the defaults always run to the end."""
        earlier, start, state = self.trials, time.monotonic(), "complete"

        def score(losses: Losses) -> float:
            return relative_error(losses, earlier[0]["losses"] if earlier else losses, self.course.settings)

        def carry_on(losses: Losses) -> bool:
            nonlocal state
            trial.report(score(losses), len(losses))
            if earlier:
                state = "pruned" if trial.should_prune() else "late" if time.monotonic() > deadline else state
            return state == "complete"

        try:
            losses = score_trial(self.course, varied(self.course.settings, trial.params), carry_on)
            outcome = {"state": state, "score": score(losses), "losses": losses, "error": None}
        except Exception as error:
            if not earlier:  # the fault is in the data or the options, and there would be nothing to compare with
                raise
            cause = str(error).partition("\n")[0] or type(error).__name__
            outcome = {"state": "failed", "score": None, "losses": [], "error": cause}
        if state != "late":
            self.tell(trial, outcome | {"seconds": time.monotonic() - start})
        return state != "late"

    def tell(self, trial: optuna.Trial, outcome: dict[str, Any]) -> None:
        trial.set_user_attr("outcome", {"settings": trial.params} | outcome)
        if outcome["state"] == "complete":
            self.study.tell(trial, outcome["score"])
        else:
            self.study.tell(trial, state=TrialState.PRUNED if outcome["state"] == "pruned" else TrialState.FAIL)

    def _sampler(self, seed: int) -> optuna.samplers.BaseSampler:
        if self.sampler == "ei":
            return ExpectedImprovementSampler(self.space, seed, STARTUP)
        with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
            # Without groups, the defaults' lack of choices would make it model each setting alone. The constant liar
            # would steer round trials that were cut short.
            return optuna.samplers.TPESampler(
                seed=seed, n_startup_trials=STARTUP + 1, multivariate=True, group=True, constant_liar=False
            )
