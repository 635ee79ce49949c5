"""Tests of whether a tag knows the lab's measurement error, which no instrument can."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from lablag._utils.arrays import Floats, Ints, Times, evenly, held, robust_std
from lablag.preprocessing.leaks.lab_cycle import FEW_VALUES, FEWEST, MOST_ROWS, NOTHING_ELSE, LabCycle
from lablag.preprocessing.leaks.robust import robust_correlation, robust_scores, trimmed_fit
from lablag.readers.interpolation import flat_or_straight, last_digit
from lablag.readers.lab.analyzers import new_values

_PAST_RESULTS, _PAST_ROWS = 8, 6  # that are enough to undo a filter


class CopyTests(LabCycle):
    """Finds the tags that repeat the results, or are only the results redrawn. Each test gives its evidence."""

    @cached_property
    def _rows_before_report(self) -> Ints:
        """Some rows (moments, results) from a lab interval before each sample to the last before its report."""
        sampled, reported = self.results.sampled[self.places], self.results.reported[self.places]
        last = np.maximum(self.row_at(reported - 1 - self.period // 2), self.rows)
        after = np.where(self.times[(self.rows + 1).clip(max=len(self.times) - 1)] < reported, self.rows + 1, self.rows)
        earlier = [self.row_at(sampled - self.interval * share // 4) for share in (1, 2, 4)]
        return np.stack([self.rows, after.clip(max=len(self.times) - 1), last, *earlier])

    def exact_copy(self, values: Floats) -> str | None:
        """Test whether a tag equals the results before their reports, in any units, to within rounding."""
        results, previous = self.results.values[self.places], self.results.values[self.places - 1]
        # An exact cause with a dead time is no copy, so earlier rows count only where samples are rare.
        moments = self._rows_before_report[: 6 if self.interval > 3 * self.period else 3]
        for shown in values[moments].astype(float):
            tested = ~np.isnan(shown) & (results != previous)
            tested[1:] &= (shown[1:] != shown[:-1]) | (np.diff(results) == 0)
            if tested.sum() < FEWEST or abs(robust_correlation(shown[tested], results[tested])) < 0.8:
                continue
            tag, result = shown[tested], results[tested]
            errors, (gain, _) = trimmed_fit(tag[:, None], result, keep=0.6)
            change = float(np.median(np.abs(results - previous)[tested]))
            if abs(gain - 1) > 0.01 and np.abs(errors).max() < 1e-9 * change and self._moves_freely(values):
                return None  # no lab reports every digit: these results were worked out from the tag
            rounding = 0.55 * (last_digit(result) + abs(gain) * last_digit(tag))
            exactly = np.abs(errors) <= min(max(rounding, 1e-3 * change), 5e-3 * change)
            rounded = np.abs(errors) <= min(rounding, 0.3 * (robust_std(result) if self._is_dense else change))
            many_values = len(np.unique(result)) > FEW_VALUES
            if (share := exactly.mean()) >= (0.6 if many_values else 0.98) or (share := rounded.mean()) >= 0.98:
                return f"before the report, it repeats {share:.0%} of the results of {self.target} to within rounding"
        return None

    @property
    def _is_dense(self) -> bool:
        """Whether there are too few rows between samples to see how a tag moves there."""
        return self.interval < 3 * self.period

    def filtered_copy(self, values: Floats) -> str | None:
        """Test whether a tag gives away a dense target's own noise, as a duplicate does even if it is smoothed."""
        places = self.places[self.places >= _PAST_RESULTS]
        if not self._is_dense or len(places) < 10 * FEWEST:
            return None
        results = self.results.values[places[:, None] - np.arange(_PAST_RESULTS + 1)]
        shown = values[(self.row_at(self.results.sampled[places])[:, None] - np.arange(_PAST_ROWS)).clip(0)]
        known = ~np.isnan(shown).any(axis=1) & (results[:, 0] != results[:, 1])
        results, shown = results[known], shown[known].astype(float)
        if len(results) < 10 * FEWEST or abs(robust_correlation(shown[:, 0], results[:, 0])) < 0.5:
            return None
        surprise, left = (
            robust_std(trimmed_fit(table, results[:, 0], keep=0.8)[0])
            for table in (results[:, 1:], np.hstack([results[:, 1:], shown]))
        )
        if left < max(0.01 * surprise, 0.3 * self._measurement_noise):
            return f"it knows even the noise in the results of {self.target}, before they are reported"
        return None

    @cached_property
    def _measurement_noise(self) -> float:
        """The standard deviation of white noise on an otherwise smooth target, or 0 if it shows none."""
        values = self.results.values
        one_step, two_steps = (robust_std(values[lag:] - values[:-lag]) ** 2 / 2 for lag in (1, 2))
        nugget = 2 * one_step - two_steps  # the variogram, drawn back to a lag of zero
        is_clear = nugget > max(0.4, 8 / len(values) ** 0.5) * one_step
        return nugget**0.5 if is_clear and nugget < 0.25 * robust_std(values) ** 2 else 0.0

    def _moves_freely(self, values: Floats) -> bool:
        """Tell whether there are rows between samples, and the tag is neither held nor interpolated on most."""
        rows = slice(self.rows[0], self.rows[0] + MOST_ROWS)
        still = flat_or_straight(self.times[rows], np.nan_to_num(values[rows]).astype(float))
        return bool(not self._is_dense and still.mean() < 0.1)

    def products(self, at_samples: Floats, names: list[str]) -> Iterator[tuple[str, str]]:
        """Find the tags that are the result times another tag, such as a component's flow."""
        results = self.results.values[self.places]
        usable = (results != 0) & (np.isnan(at_samples).mean(axis=1) < 0.5)
        if usable.sum() < 2 * FEWEST or len(np.unique(results)) <= FEW_VALUES:
            return
        results, tags = results[usable], at_samples[usable]
        scores = [np.apply_along_axis(robust_scores, 0, table) for table in (tags / results[:, None], tags)]
        sizes = [np.linalg.norm(one, axis=0) + 1e-100 for one in scores]
        likeness = np.abs(scores[0].T @ scores[1]) / np.outer(*sizes)
        np.fill_diagonal(likeness, 0)
        for place, other in enumerate(likeness.argmax(axis=1).tolist()):
            known = ~np.isnan(tags[:, place] + tags[:, other])
            if likeness[place, other] > 0.8 and known.sum() >= 2 * FEWEST:
                factor = tags[known, place] / results[known]
                errors = trimmed_fit(tags[known, other, None], factor, keep=0.6)[0] * results[known]
                limit = 5e-3 * np.median(np.abs(np.diff(results))) * np.abs(factor)
                if (np.abs(errors) < limit).mean() > 0.6:
                    yield names[place], f"at each sample it is the result of {self.target} times {names[other]}"

    def redrawn(self, column: Floats) -> str | None:
        """Test whether a tag, between samples too, is only the results held or joined by lines, shifted or smoothed."""
        if self._is_dense:
            return None
        rows, stamps = self._rows_between, None
        span = column[rows[0] : rows[-1] + 1]
        if new_values(span[: 10 * MOST_ROWS]).mean() < 0.5:  # judge a coarse grid at its own stamps
            stamps = rows[0] + np.flatnonzero(new_values(span))
            rows = stamps[evenly(len(stamps), MOST_ROWS)]
        values = held(column)
        if len(rows) < 4 * FEWEST:
            return None
        # Differences over a lab interval leave out the slow swings, which any good tag shares with the results.
        trio = np.stack([rows, *(self.row_at(self.times[rows] + way * self.interval) for way in (-1, 1))])
        if stamps is not None:
            trio = stamps[(np.searchsorted(stamps, trio, "right") - 1).clip(0)]
        moves = _second_difference(values[trio].astype(float))
        trio, moves = trio[:, ~np.isnan(moves)], moves[~np.isnan(moves)]
        if len(moves) < 4 * FEWEST or not moves.any():
            return None
        on_lines = (np.interp(self.times[trio] - lag, self.results.sampled, self.results.values) for lag in self._lags)
        if max(abs(robust_correlation(_second_difference(one), moves)) for one in on_lines) < 0.7:
            return None
        honest, early = (_second_difference(one) for one in self._drawings(self.times[trio]))
        if len(moves) < 3 * (honest.shape[1] + early.shape[1]):
            honest, early = honest[:, :2], early[:, :4]
        left, without = (
            robust_std(trimmed_fit(one, moves, keep=0.8)[0]) for one in (np.hstack([honest, early]), honest)
        )
        if left < NOTHING_ELSE * robust_std(moves) and without > max(3 * left, NOTHING_ELSE * robust_std(moves)):
            share = 1 - (left / robust_std(moves)) ** 2
            return f"the results of {self.target}, drawn in before their reports, explain {share:.1%} of its moves"
        return None

    @cached_property
    def _rows_between(self) -> Ints:
        """Evenly spaced rows from the second sample to the last but one."""
        first, last = self.row_at(self.results.sampled[[1, -2]]).tolist()
        return first + evenly(last - first + 1, MOST_ROWS)

    @cached_property
    def _lags(self) -> list[int]:
        """The shifts in time at which a quick look compares a tag with the results."""
        return [0, self.delay, -self.interval // 2, self.interval // 2]

    def _drawings(self, times: Times) -> tuple[Floats, Floats]:
        """Draw the results at `times` in many ways, along a last axis: those that wait for reports, and the others."""
        sampled, values, by_report = self.results.sampled, self.results.values, self.results.in_report_order()
        steps = np.linspace(0, self.interval, 13).astype(np.int64) // self.period
        shifts = self.period * np.union1d(steps, np.arange(min(steps[-1], 8)))

        def hold(stamps: Times, series: Floats, at: Times, ahead: int = 0) -> Floats:
            places = np.searchsorted(stamps, at, "left" if ahead else "right") - 1 + ahead
            return series[places.clip(0, len(series) - 1)]

        honest = [hold(by_report.reported, by_report.values, times - shift) for shift in (*shifts, 2 * shifts[-1])]
        early = [np.interp(times, by_report.reported, by_report.values), hold(sampled, values, times, ahead=1)]
        for shift in (0, *shifts[1:], *-shifts[1:]):
            early += [np.interp(times + shift, sampled, values), hold(sampled, values, times + shift)]
        return np.stack(honest, axis=-1), np.stack(early, axis=-1)


def _second_difference(trio: Floats) -> Floats:
    """Give twice the value at a time, less the values one lab interval before and after it."""
    return 2 * trio[0] - trio[1] - trio[2]
