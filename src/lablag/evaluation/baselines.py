"""What a user could have without lablag: the lab's own results, and ordinary PLS with a bias update.

Each baseline is spared the distrusted results, and has its few choices made in hindsight on the very results that score
it. So it is at least as strong as one that a user would tune.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from lablag._utils.arrays import Flags, Floats, Ints, Times, evenly, held, nearest_grade, robust_std, runs_of
from lablag.engine.trust.outliers import CONFIRMING_RESULTS, OUTLIER_DEVIATIONS
from lablag.evaluation.scoresheet import Scoresheet
from lablag.models.registry import MOST_TAGS
from lablag.timeline.clock import LONG_AGO, SECOND
from lablag.timeline.readings import Readings
from lablag.timeline.results import LabResults

_HALF_LIVES = (0.5, 1, 2, 4, 8, 16, 32, 64, 256, 1e9)  # in results; the last gives the plain mean of all so far
_OFFSET_SHARES = (1, 0.75, 0.5, 0.25, 0)
_AGES = 100  # at which a batch's course is kept
_LAGS = (0, 2, 4, 8, 16, 32)  # in steps
_MOST_FITTED = 2000  # results
_FEWEST_FITTED = 5
_CLIP = 6.0  # robust standard deviations of a tag


@dataclass(frozen=True)
class Baselines:
    """Works out one target's baselines, each as its estimate at every sample, or NaN where it has none."""

    results: LabResults  # as last corrected, in order of sampling
    distrusted: Flags
    scored: Flags
    grades: int = 0  # how many, if the target is graded
    batches: Times | None = None  # the start of each result's batch

    def from_lab(self) -> dict[str, Floats]:
        """Give the two baselines that need no tag: the last result, and the best running mean or usual course."""
        values = self.results.values
        trusted = replace(self.results, reported=self._reported)[self._trusted]
        last = np.where(self.scored, trusted.held_before(self.results.sampled), np.nan)
        if self.batches is not None:
            return {"last_result": last, "usual_course": self._usual_course(self.batches, last)}
        if self.grades:  # the commonest recent grade is wrong less often than the mean grade
            votes = self._running_means(np.eye(self.grades + 1)[values.astype(int)])
            means = [np.where(np.isnan(one[:, 0]), np.nan, np.nan_to_num(one).argmax(axis=1)) for one in votes]
        else:
            means = [one[:, 0] for one in self._running_means(values[:, None])]
        return {"last_result": last, "running_mean": self._best(means)}

    def _usual_course(self, batches: Times, last: Floats) -> Floats:
        """Give the mean course by age of the batches that were wholly reported, plus a share of the last offset."""
        results, trusted = self.results, self._trusted
        if not len(trusted := trusted[batches[trusted] > LONG_AGO]):
            return last
        ages = results.sampled - batches.astype(float)
        grid = np.unique(np.append(np.quantile(ages[trusted], np.linspace(0, 1, _AGES)), ages[trusted].max() + SECOND))
        members = [np.sort(trusted[rows]) for rows in pd.Series(trusted).groupby(batches[trusted]).indices.values()]
        members.sort(key=lambda rows: self._reported[rows].max())
        courses = pd.DataFrame([np.interp(grid, ages[rows], results.values[rows]) for rows in members])
        known = np.searchsorted([self._reported[rows].max() for rows in members], results.sampled, "right")
        reports = self._reported[trusted].searchsorted(results.sampled, "right")
        newest = np.append(-1, np.maximum.accumulate(trusted))[reports]
        has_offset = (newest >= 0) & (batches[newest] == batches)
        places = np.interp(ages[[np.arange(len(ages)), newest]], grid, np.arange(len(grid)))
        cells = places.astype(int).clip(max=len(grid) - 2)
        candidates = []
        for life in _HALF_LIVES:
            means = courses.ewm(halflife=life).mean().to_numpy()
            left, right = means[known - 1, cells], means[known - 1, cells + 1]
            now, then = left + (places - cells) * (right - left)
            offset = np.where(has_offset, results.values[newest] - then, 0)
            candidates += [np.where(known > 0, now + share * offset, last) for share in _OFFSET_SHARES]
        return self._best(candidates)

    def pls(self, steps: Readings, cuts: Sequence[int], on_strongest_tags: Floats) -> Floats:
        """Give the best of PLS on all tags, refitted at each cut, and of the engine's PLS on its strongest tags."""
        numbers = [column for tag, column in zip(steps.tags, steps.values.T, strict=True) if not tag.levels]
        folds = (np.searchsorted(cuts, self.results.sampled) - 1).clip(0)
        at = np.arange(len(folds)), folds
        candidates = [on_strongest_tags]
        # The engine's PLS already has the past of every tag, unless there are too many.
        for lags in [(0,), _LAGS][: bool(numbers) + (len(numbers) > MOST_TAGS)]:
            rows = (np.searchsorted(steps.times, self.results.sampled, "right")[:, None] - 1 - np.array(lags)).clip(0)
            predicted = self._predicted_by_pls(numbers, rows, cuts)
            biases = self._running_means(self.results.values[:, None] - predicted)
            candidates += [(predicted + bias)[at] for bias in biases]
        if self.grades:
            candidates = [
                np.where(np.isnan(one), one, nearest_grade(np.nan_to_num(one), self.grades)) for one in candidates
            ]
        return self._best(candidates)

    def _predicted_by_pls(self, columns: list[Floats], rows: Ints, cuts: Sequence[int]) -> Floats:
        """Give each cut's PLS prediction at every sample, reading one tag at a time so that memory stays small."""
        from lablag.models import PartialLeastSquares

        fitted = self._trusted[evenly(len(self._trusted), _MOST_FITTED)]
        windows = np.stack([_standardised(column, rows)[fitted] for column in columns], axis=2)
        gains, predicted = np.zeros((len(cuts), *windows.shape[1:])), np.full((len(rows), len(cuts)), np.nan)
        for fold, cut in enumerate(cuts):
            if (known := self._reported[fitted] <= cut).sum() >= _FEWEST_FITTED:
                model = PartialLeastSquares().fit(windows[known], self.results.values[fitted][known])
                gains[fold], predicted[:, fold] = model.coef_.reshape(windows.shape[1:]), model.intercept_
        for place, column in enumerate(columns):
            predicted += _standardised(column, rows) @ gains[:, :, place].T
        return predicted

    @cached_property
    def _reported(self) -> Times:
        """When each result became known, which is never at the very moment of its sampling."""
        return self.results.known_after_sampling().reported

    @cached_property
    def _trusted(self) -> Ints:
        """The places of the trusted results, in report order."""
        order = np.argsort(self._reported, kind="stable")
        return order[~self.distrusted[order]]

    def _running_means(self, table: Floats) -> Iterable[Floats]:
        """Give, for each half-life, every column's mean over the trusted results reported by each sample."""
        known = np.searchsorted(self._reported[self._trusted], self.results.sampled, "right")
        frame, nothing = pd.DataFrame(table[self._trusted]), np.full((1, table.shape[1]), np.nan)
        return (np.vstack([nothing, frame.ewm(halflife=life).mean()])[known] for life in _HALF_LIVES)

    def _best(self, candidates: list[Floats]) -> Floats:
        """Pick the candidate with the least error, of those that estimate every result that the first does."""
        first, *others = (np.where(self.scored, one, np.nan) for one in candidates)
        whole = [first, *(one for one in others if not (np.isnan(one) & ~np.isnan(first)).any())]
        runs = {str(place): one for place, one in enumerate(whole)}
        sheet = Scoresheet(self.results.values, self.distrusted, runs, bool(self.grades))
        return runs[min(runs, key=sheet.error)] if sheet.rows.any() else first


def _standardised(column: Floats, rows: Ints) -> Floats:
    """Standardise a tag's readings at `rows`, with a missing one held and an outlier cut down."""
    values = held(column)[rows].astype(float)
    if not len(present := values[~np.isnan(values)]):
        return np.zeros(rows.shape)
    return np.nan_to_num((values - np.median(present)) / robust_std(present)).clip(-_CLIP, _CLIP)


def brief_outliers(errors: Floats, deviations: Floats) -> Flags:
    """Flag the results that lie far from the estimate in a run too short to confirm a shift.

    The engine cannot say which these are, since it has not yet seen the newest result, or any while frozen.
    """
    far = np.abs(errors) > OUTLIER_DEVIATIONS * deviations
    for run in runs_of(far):
        far[run] = run.stop - run.start < CONFIRMING_RESULTS
    return far
