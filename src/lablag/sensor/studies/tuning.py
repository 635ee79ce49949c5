"""`lablag tune`: search a method's settings on the older results, and judge the winner on the newest."""

import math
import os
import statistics
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict
from datetime import timedelta
from pathlib import Path
from typing import Any

from lablag._utils.errors import InputError, suggest
from lablag.evaluation.held_out import check_on_held_out
from lablag.evaluation.study import fingerprint, opened_study
from lablag.evaluation.trials import TuningData, with_choices
from lablag.evaluation.tuning import SAMPLERS, SettingsSearch, distributions, free_space
from lablag.models.registry import SearchRange, method_name
from lablag.options.settings import Settings
from lablag.preprocessing.preparation import TrainingData, prepare
from lablag.preprocessing.sources import read_sources
from lablag.readers import Source
from lablag.results import TuningResult
from lablag.results.display import displayed
from lablag.sensor.parameters import checked_settings
from lablag.timeline.clock import format_time, parse_duration
from lablag.timeline.splits import FEWEST_RESULTS, count_after, cuts_between_batches, nearest_cut
from lablag.training.lab_strategy import choose_cuts
from lablag.training.walk_forward import Progress

_BUDGET = "5min"
_HELD_OUT = 0.25  # of the results
_FEWEST_HELD_OUT = 8
_MOST_RESERVED = 1 / 3  # of the budget, for the held-out check


def tune(
    process: Source,
    lab: Source | None = None,
    *,
    target: str | Sequence[str] | None = None,
    lab_delay: str | timedelta | None = None,
    method: str = "auto",
    budget: str | timedelta | None = None,
    trials: int | None = None,
    sampler: str = "tpe",
    study: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> TuningResult:
    """Search a method's settings on the older results, and judge the best on the newest quarter.

    Parameters
    ----------
    process : DataFrame, path or list of these
        The process readings: tables with times in the index or a column, exports, or folders of exports.
    lab : DataFrame, Series, path or list of these, optional
        The lab results, by sample time. Without them, the target is a column of `process`.
    target : str or list of str
        The qualities to estimate.
    lab_delay : str or timedelta, optional
        The time from sample to report, such as "2h". It is needed unless the lab's table has report times.
    method : str, default "auto"
        The method whose settings are searched.
    budget : str or timedelta, optional
        The time for this call. The default is 5 minutes, or no limit if `trials` is given.
    trials : int, optional
        Stop when the search has so many trials, counting those of earlier calls.
    sampler : {"tpe", "ei"}, default "tpe"
        How trials are chosen: by Parzen estimators, or by expected improvement on a Gaussian process.
    study : str or path-like, optional
        A file that keeps the search, so that a later call carries on.
    progress : callable, optional
        It is called before each stage with the number of stages done, their total, and the stage's name.
    **options
        Any other options of `SoftSensor`. Those given, and the entries of `model`, are fixed and not searched.

    Returns
    -------
    TuningResult
        The dictionary that `lablag tune --json` prints. Its `options` are those given, with the best found.

    Examples
    --------
    >>> import lablag
    >>> from lablag.plants import simulate_column
    >>> plant = simulate_column(days=12, faults=False)
    >>> options = {"target": "C4", "lab_delay": "2h", "method": "pls", "select": False, "folds": 1}
    >>> found = lablag.tune(plant.process, plant.lab, trials=2, **options)
    >>> tuned = lablag.SoftSensor(**found["options"])
    >>> len(found["trials"]), tuned.method
    (2, 'pls')
    """
    start, progress = time.monotonic(), progress or (lambda *_: None)
    seconds = _budget_in_seconds(budget, trials, sampler)
    given = {"target": target, "lab_delay": lab_delay, "method": method, **options}
    given = {name: value for name, value in given.items() if value is not None}
    settings = checked_settings(given)
    space = free_space(settings)
    sources = read_sources(process, lab, settings)
    data = prepare(sources, settings)
    split = _held_out_split(data, settings.batch)
    # Prepared anew, so that not even the choice of tags or of a period rests on the held-out part.
    older = prepare(sources.known_by(split), settings)
    tuning_data = _tuning_data(
        older, choose_cuts(older.steps, older.sampling, older.results, older.now, settings), settings
    )
    whole = _tuning_data(data, [tuning_data.cuts[-1], split], settings)

    with opened_study(Path(study) if study else None, fingerprint(whole, space, sampler)) as (record, has_others):
        search = SettingsSearch(record, tuning_data, distributions(space), sampler)
        resumed = len(search.trials)
        stopped = _run_trials(search, trials, start, seconds, progress)
        tried, best = search.trials, search.best
    progress(len(tried), len(tried) + 1, "Checking on the held-out results")
    notes = list(data.notes)
    if resumed:
        notes.append(f"Carried on from the {resumed} trial(s) in {study}.")
    elif has_others:
        notes.append(f"{study} holds a search with other data or options, so this one started afresh.")
    if failed := [one["error"] for one in tried if one["error"]]:
        notes.append(f"{len(failed)} trial(s) failed. The first: {failed[0]}")
    found = {
        "targets": check_on_held_out(whole, best["settings"]),
        "method": method_name(settings.method),
        "best": best["settings"],
        "best_trial": tried.index(best) + 1,
        "options": with_choices(given | ({"grades": settings.grades} if settings.grades else {}), best["settings"]),
        "held_out_after": format_time(split, data.steps.zone),
        "sampler": sampler,
        "space": {
            name: asdict(kind) if isinstance(kind, SearchRange) else {"choices": kind} for name, kind in space.items()
        },
        "folds": len(tried[0]["losses"]),
        "trials": [
            {"number": number, "folds": len(one["losses"])} | {key: one[key] for key in one if key != "losses"}
            for number, one in enumerate(tried, 1)
        ],
        "resumed": resumed,
        "stopped": stopped,
        "seconds": time.monotonic() - start,
        "dropped": data.dropped,
        "notes": notes,
    }
    return displayed("tuning", found)


def _budget_in_seconds(budget: str | timedelta | None, trials: int | None, sampler: str) -> float:
    """Check the options of the search, and give its time budget in seconds."""
    if sampler not in SAMPLERS:
        raise InputError(f"There is no sampler {sampler!r}. {suggest(str(sampler), SAMPLERS)}")
    if trials is not None and not (isinstance(trials, int) and trials >= 2):
        raise InputError("Option 'trials': give a whole number of 2 or more, since the first trial is the defaults.")
    if budget is None and trials:
        return math.inf
    try:
        seconds = parse_duration(_BUDGET if budget is None else budget).total_seconds()
    except ValueError as error:
        raise InputError(f"Option 'budget': {error}.") from None
    if not seconds:
        raise InputError("Option 'budget': must be longer than zero. Write, for example, 5min.")
    return seconds


def _held_out_split(data: TrainingData, batch: str | None) -> int:
    """Find the last time that the search may see. Later results are held out."""
    usable = data.usable_results
    moment = min(one.reported[math.ceil((1 - _HELD_OUT) * len(one)) - 1] for one in usable.values())
    split = int(data.steps.times[min(data.steps.times.searchsorted(moment), len(data.steps) - 1)])
    if batch:
        allowed = cuts_between_batches(data.steps, batch)[1:]  # the search needs two batches of its own
        for one in usable.values():
            allowed = allowed[count_after(one.sampled, allowed) >= _FEWEST_HELD_OUT]
        if not len(allowed):
            raise InputError(
                f"Too few batches to tune: it takes two to search on, and later ones with {_FEWEST_HELD_OUT} results "
                "to check on. Export more batches, or fit with the defaults."
            )
        split = nearest_cut(allowed, split)
    for name, one in usable.items():
        before, after = one.count_by(split), int((one.sampled > split).sum())
        if before < FEWEST_RESULTS or after < _FEWEST_HELD_OUT:
            raise InputError(
                f"Too few results of {name!r} to tune: {before} to search on and {after} to check on, where "
                f"{FEWEST_RESULTS} and {_FEWEST_HELD_OUT} are needed. Export a longer period, or fit with the defaults."
            )
    return split


def _tuning_data(data: TrainingData, cuts: list[int], settings: Settings) -> TuningData:
    """Gather what trials need, with folds that start at `cuts`."""
    # A target in the process table has results that are sampled by the last step but reported after it.
    results = {name: one[: one.count_by(data.now)] for name, one in data.results.items()}
    return TuningData(data.steps, results, data.now, cuts, settings, data.parallel)


def _run_trials(search: SettingsSearch, most: int | None, start: float, seconds: float, progress: Progress) -> str:
    """Run trials until something stops them, and say what did."""
    with closing(search.run(most)) as outcomes:
        while True:
            done = search.trials
            untried = search.untried([one["settings"] for one in done])
            if untried == []:
                return "exhausted"
            if most and len(done) >= most:
                return "trials"
            expected, stage = most or len(done) + 2, "the defaults"
            if done:
                # The check trains the defaults and the best twice each, on more data than a fold has.
                check = 3 * (done[0]["seconds"] + search.best["seconds"]) / len(search.tuning_data.cuts)
                search.deadline = start + seconds - min(check, _MOST_RESERVED * seconds)
                usual, left = statistics.median(one["seconds"] for one in done), search.deadline - time.monotonic()
                # The defaults' time includes imports and compiling, so it says little of the next trial's.
                if left <= min((one["seconds"] for one in done[1:]), default=0):
                    return "budget"
                remaining = min(left / usual, len(untried or ()) or math.inf, (most or math.inf) - len(done))
                expected = len(done) + math.ceil(remaining)
                stage = f"the best so far has {search.best['score']:.3f} of the defaults' error"
            progress(len(done), expected + 1, f"Trial {len(done) + 1}: {stage}")
            if next(outcomes, None) is None:
                return "budget"
