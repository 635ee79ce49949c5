"""For a very large table: the few dozen tags that an engine is built on, and the dead times of those that matter.

Checking and windowing every tag at every step would take most of a fit's time and memory, to no use.
"""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from lablag._utils.arrays import Floats, Ints, Times, evenly, held
from lablag._utils.threads import thread_map
from lablag._utils.workers import cluster_map
from lablag.models.registry import MOST_TAGS
from lablag.options.settings import Settings
from lablag.timeline.readings import Readings, Tag
from lablag.timeline.results import LabResults
from lablag.timeline.steps import Sampling, covered
from lablag.training.features.lag_screen import LagScreen, longest_dead_time
from lablag.training.knowledge import ProcessKnowledge
lazy from lablag.selection.samples import standard_series, winsorize
lazy from lablag.selection.tag_scores import tag_score

MOST_CELLS = 4_000_000  # steps x tags; a table up to this size is used whole
_ROUNDS, _NEW_IN_A_ROUND = 3, 20
_MOST_SAMPLES, _MOST_LAGS = 1500, 256
_MOST_SCREENED_STEPS, _MOST_FAR = 8192, 6  # for long dead times; and tags
_FEWEST_SPREAD_SAMPLES, _MOST_SPREAD_SAMPLES = 30, 600
_SPREAD_MUST_REACH = 0.85  # of the error variance. The shortlist has seen all results, which flatters it
_MOST_CELLS_IF_SPREAD = 50_000_000
_TAGS_IN_A_TASK = 64
_EARLY = 2  # steps; a tag's window starts so much before its dead time, which may be off by that


@dataclass(frozen=True)
class Shortlist:
    """The tags of a large table that an engine is built on, and the dead times of those that were selected."""

    tags: list[str]
    dead_times: dict[str, int] = field(default_factory=dict)  # in steps, of the tags that selection picked


def is_large(steps: Readings) -> bool:
    """Tell whether a table has too many cells to check and window every tag."""
    return steps.values.size > MOST_CELLS


def shortlist(
    steps: Readings, sampling: Sampling, results: LabResults, settings: Settings, most: int = MOST_TAGS
) -> Shortlist:
    """Shortlist tags in rounds: score each against what is still unexplained, then select among the best so far."""
    from lablag.training.selecting import longest_lag, select_channels

    results = results[covered(results.sampled, steps.times, sampling)].in_sample_order()
    results, names = results[evenly(len(results), _MOST_SAMPLES)], steps.names
    # Tags that the user named stay, and so do those that only formulas and conditions read.
    named = {*settings.signs, *settings.gains, *settings.dead_times, *settings.include, *settings.condition_tags}
    named |= {name for formula in settings.formulas for name in formula.tags}
    lags = evenly(longest_lag(sampling, settings) + 1, _MOST_LAGS)
    rows = (np.searchsorted(steps.times, results.sampled[:, None] - lags * sampling.period, "right") - 1).clip(0)
    tasks = [steps.values[:, start : start + _TAGS_IN_A_TASK] for start in range(0, len(names), _TAGS_IN_A_TASK)]
    rankings: list[list[str]] = []
    dead_times: dict[str, int] = {}
    left = results.values
    for _ in range(_ROUNDS if len(results) > 2 else 0):
        score = partial(_scores, rows=rows[-len(left) :], left=winsorize(left, float(np.median(left)), 3))
        scores = np.concatenate(list(cluster_map(score, tasks)))
        rankings.append([names[at] for at in np.argsort(-scores, kind="stable")])
        # The best of so many tries reaches this by chance.
        if dead_times and scores.max() * len(left) < 2 * np.log(len(names) * len(lags)):
            break
        new = [name for name in rankings[-1] if name not in dead_times][:_NEW_IN_A_ROUND]
        tried = [name for name in names if name in {*named, *dead_times, *new}]
        series = standard_series(np.array([held(steps.values[:, names.index(name)]) for name in tried]).T)
        knowledge = ProcessKnowledge.of([Tag(name) for name in tried], sampling.period, settings)
        found = select_channels(steps.times, series, sampling, knowledge, results.sampled, results.values, settings)
        earlier, dead_times = dead_times, {tried[at]: max(lag - _EARLY, 0) for at, lag in found.first_lags.items()}
        if dead_times.keys() <= earlier.keys():
            break
        left = found.unexplained
    far = _with_long_dead_times(steps, sampling, results.sampled[-len(left) :], left, settings)
    # The places left go to the next best of each round. The first round's can stand in for a tag that fails.
    order = dict.fromkeys([*dead_times, *far, *(name for row in zip(*rankings, strict=True) for name in row), *names])
    named |= {*settings.analyzer.values(), *steps.spectrum}
    kept = named.union(list(order)[: max(most, len(dead_times) + len(far))])
    if settings.spectrum or (not settings.select and _is_spread(steps, results, kept, list(dead_times))):
        kept, dead_times = kept.union(list(order)[: _MOST_CELLS_IF_SPREAD // len(steps)]), {}
    return Shortlist([name for name in names if name in kept], dead_times)


def _with_long_dead_times(
    steps: Readings, sampling: Sampling, sampled: Times, left: Floats, settings: Settings
) -> list[str]:
    """Name the tags that explain some of what is `left` from far back, judging by a thinned record."""
    every = len(steps) // _MOST_SCREENED_STEPS + 1
    longest = longest_dead_time(sampling.period, settings) // every
    if not (screen := LagScreen.of(steps.times[::every], every * sampling.period, sampled, left)):
        return []
    shares = np.array(thread_map(lambda column: screen.peak(column, 1, longest).share, list(steps.values[::every].T)))
    return [steps.names[at] for at in np.argsort(-shares)[:_MOST_FAR] if screen.is_significant(shares[at], len(shares))]


def _is_spread(steps: Readings, results: LabResults, kept: set[str], selected: list[str]) -> bool:
    """Tell whether ridge on every tag's present reading clearly beats ridge on the `kept` or the `selected` ones."""
    from sklearn.linear_model import RidgeCV

    results = results[-_MOST_SPREAD_SAMPLES:]
    if len(results) < _FEWEST_SPREAD_SAMPLES or len(kept) == len(steps.tags):
        return False
    table = np.array(
        [held(column) for column in steps.values[steps.times.searchsorted(results.sampled, "right") - 1].T]
    ).T
    table, values, half = (
        standard_series(table),
        winsorize(results.values, float(np.median(results.values)), 3),
        len(results) // 2,
    )

    def error(columns: Any) -> float:
        model = RidgeCV(np.geomspace(0.1, 1e5, 13)).fit(table[:half, columns], values[:half])
        return float((values[half:] - model.predict(table[half:, columns])).var())

    rivals = (error(np.isin(steps.names, list(names))) for names in (kept, selected) if names)
    return error(slice(None)) < _SPREAD_MUST_REACH * min(rivals)


def _scores(table: Floats, rows: Ints, left: Floats) -> list[float]:
    """Score some columns against what is still unexplained."""
    return thread_map(lambda column: tag_score(column, rows, left), list(table.T))
