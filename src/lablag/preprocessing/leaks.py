"""Find the tags that were made from the lab's results, and show a result before it was reported.

Such a tag makes a backtest look perfect, and is late in service. A true analyzer knows the quality early too,
but it does not know the lab's measurement error, and it follows the process between samples, whenever those are taken.
Each test here looks for one of those two signs, and none depends on how the copy was made.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lablag._utils.arrays import Flags, Floats, Ints, Times, evenly, robust_std, runs_of
from lablag.readers.interpolation import flat_or_straight, last_digit
from lablag.readers.lab.analyzers import new_values
from lablag.selection.tag_scores import held
from lablag.timeline.clock import format_duration
from lablag.timeline.readings import Readings
from lablag.timeline.results import LabResults

_FEWEST = 10  # results that a test needs
_MOST_RESULTS, _MOST_ROWS, _MOST_OFFSETS = 400, 3000, 48
_FEW_VALUES = 5
_TYPO = 6.0  # robust standard deviations
_STANDS_OUT = 1.5  # times the size of a tag's moves at all other times
_CHANCE = 5.0  # standard errors
_COULD_BE_A_CAUSE = 0.9  # of a result's variance; a move before the sample that explains less may have caused it
_NOTHING_ELSE = 0.1  # of a tag's moves; an analyzer differs from any redrawing of the lab's results by far more


def find_leaks(readings: Readings, names: list[str], target: str, results: LabResults) -> dict[str, str]:
    """For each of the tags `names` that leaks the target's results, the evidence in words."""
    results = results.collapsed().known_after_sampling()
    on_record = (readings.times[0] <= results.sampled) & (results.sampled <= readings.times[-1])
    results = results[on_record & ~np.isnan(results.values)]
    if len(results) < _FEWEST:
        return {}
    results = results[np.argsort(results.sampled)]
    screen = LeakScreen(readings.times, replace(results, values=_without_typos(results.values)), target)
    chosen = readings.only(names)
    numbers = [place for place, tag in enumerate(chosen.tags) if not tag.levels]
    found = {
        tag.name: evidence
        for tag, column in zip(chosen.tags, chosen.values.T, strict=True)
        if (evidence := screen.evidence(column, is_category=bool(tag.levels)))
    }
    if numbers:
        at_samples = np.column_stack([held(chosen.values[:, place])[screen.rows] for place in numbers]).astype(float)
        numeric = [names[place] for place in numbers]
        found = dict(screen.products(at_samples, numeric)) | dict(screen.sister_results(readings, numeric)) | found
    return found


@dataclass(frozen=True)
class LeakScreen:
    """The tests, for the results of one target in order of sampling."""

    times: Times
    results: LabResults
    target: str

    def evidence(self, column: Floats, *, is_category: bool) -> str | None:
        """What the first test that one tag fails has found, if it fails any."""
        if not is_category:
            values = held(column)
            if found := self._exact_copy(values) or self._moves_in_step(values) or self._redrawn(column):
                return found
        return self._changes_only_at_samples(column)

    @cached_property
    def places(self) -> Ints:
        """The results that are tested. Each has one before it and one after."""
        return 1 + evenly(len(self.results) - 2, _MOST_RESULTS)

    @cached_property
    def rows(self) -> Ints:
        """The row at which each tested result was sampled."""
        return self._row_at(self.results.sampled[self.places])

    @cached_property
    def _period(self) -> int:
        return int(np.median(np.diff(self.times[: 10 * _MOST_ROWS])))

    @cached_property
    def _interval(self) -> int:
        return int(np.median(np.diff(self.results.sampled)))

    @cached_property
    def _delay(self) -> int:
        return int(np.median(self.results.reported - self.results.sampled))

    def _row_at(self, times: Times) -> Ints:
        return (np.searchsorted(self.times, times, "right") - 1).clip(0)

    # Does the tag know the lab's measurement error?

    @cached_property
    def _rows_before_report(self) -> Ints:
        """(moments, results): the rows from a lab interval before each sample to the last before its report."""
        sampled, reported = self.results.sampled[self.places], self.results.reported[self.places]
        last = np.maximum(self._row_at(reported - 1 - self._period // 2), self.rows)
        after = np.where(self.times[(self.rows + 1).clip(max=len(self.times) - 1)] < reported, self.rows + 1, self.rows)
        earlier = [self._row_at(sampled - self._interval * share // 4) for share in (1, 2, 4)]
        return np.stack([self.rows, after.clip(max=len(self.times) - 1), last, *earlier])

    def _exact_copy(self, values: Floats) -> str | None:
        """Before the report the tag equals the result, in any units, more nearly than two measurements ever agree."""
        results, previous = self.results.values[self.places], self.results.values[self.places - 1]
        # An exact cause with a dead time is no copy, so earlier rows count only where samples are rare.
        moments = self._rows_before_report[: 6 if self._interval > 3 * self._period else 3]
        for shown in values[moments].astype(float):
            tested = ~np.isnan(shown) & (results != previous)
            tested[1:] &= (shown[1:] != shown[:-1]) | (np.diff(results) == 0)
            if tested.sum() < _FEWEST or abs(_robust_correlation(shown[tested], results[tested])) < 0.8:
                continue
            tag, result = shown[tested], results[tested]
            errors, (gain, _) = _robust_fit(tag[:, None], result, keep=0.6)
            change = float(np.median(np.abs(results - previous)[tested]))
            if abs(gain - 1) > 0.01 and np.abs(errors).max() < 1e-9 * change and self._moves_freely(values):
                return None  # no lab reports every digit: these results were worked out from the tag
            rounding = 0.55 * (last_digit(result) + abs(gain) * last_digit(tag))
            exactly = np.abs(errors) <= min(max(rounding, 1e-3 * change), 5e-3 * change)
            rounded = np.abs(errors) <= min(rounding, 0.3 * change)
            many_values = len(np.unique(result)) > _FEW_VALUES
            if (share := exactly.mean()) >= (0.6 if many_values else 0.98) or (share := rounded.mean()) >= 0.98:
                return f"before the report, it repeats {share:.0%} of the results of {self.target} to within rounding"
        return None

    def _moves_freely(self, values: Floats) -> bool:
        """Whether there are rows between samples, and the tag is neither held nor interpolated on most."""
        rows = slice(self.rows[0], self.rows[0] + _MOST_ROWS)
        still = flat_or_straight(self.times[rows], np.nan_to_num(values[rows]).astype(float))
        return bool(self._interval >= 3 * self._period and still.mean() < 0.1)

    def products(self, at_samples: Floats, names: list[str]) -> Iterator[tuple[str, str]]:
        """The tags that are the result times another tag, such as a component's flow."""
        results = self.results.values[self.places]
        usable = (results != 0) & (np.isnan(at_samples).mean(axis=1) < 0.5)
        if usable.sum() < 2 * _FEWEST or len(np.unique(results)) <= _FEW_VALUES:
            return
        results, tags = results[usable], at_samples[usable]
        scores = [np.apply_along_axis(_robust_scores, 0, table) for table in (tags / results[:, None], tags)]
        sizes = [np.linalg.norm(one, axis=0) + 1e-100 for one in scores]
        likeness = np.abs(scores[0].T @ scores[1]) / np.outer(*sizes)
        np.fill_diagonal(likeness, 0)
        for place, other in enumerate(likeness.argmax(axis=1).tolist()):
            known = ~np.isnan(tags[:, place] + tags[:, other]) & (tags[:, other] != 0)
            if likeness[place, other] > 0.8 and known.sum() >= 2 * _FEWEST:
                errors = _robust_fit((tags[known, place] / tags[known, other])[:, None], results[known], keep=0.6)[0]
                if np.quantile(np.abs(errors), 0.6) < 5e-3 * np.median(np.abs(np.diff(results))):
                    yield names[place], f"at each sample it is the result of {self.target} times {names[other]}"

    def _redrawn(self, column: Floats) -> str | None:
        """Between samples too, the tag is only the results held or joined by lines, and then shifted or smoothed."""
        if self._interval < 3 * self._period:
            return None
        rows = self._rows_between
        changed = new_values(column[rows[0] : rows[-1] + 1])
        if changed.mean() < 0.5:  # judge a coarse grid at its own stamps
            rows = (rows[0] + np.flatnonzero(changed))[evenly(int(changed.sum()), _MOST_ROWS)]
        values = held(column)
        if len(rows) < 4 * _FEWEST:
            return None
        # Differences over a lab interval leave out the slow swings, which any good tag shares with the results.
        trio = np.stack([rows, *(self._row_at(self.times[rows] + way * self._interval) for way in (-1, 1))])
        if changed.mean() < 0.5 and changed.any():
            stamps = self._rows_between[0] + np.flatnonzero(changed)
            trio = stamps[(np.searchsorted(stamps, trio, "right") - 1).clip(0)]
        moves = _second_difference(values[trio].astype(float))
        trio, moves = trio[:, ~np.isnan(moves)], moves[~np.isnan(moves)]
        if len(moves) < 4 * _FEWEST or not moves.any():
            return None
        on_lines = (np.interp(self.times[trio] - lag, self.results.sampled, self.results.values) for lag in self._lags)
        if max(abs(_robust_correlation(_second_difference(one), moves)) for one in on_lines) < 0.7:
            return None
        honest, early = (_second_difference(one) for one in self._drawings(self.times[trio]))
        if len(moves) < 3 * (honest.shape[1] + early.shape[1]):
            honest, early = honest[:, :2], early[:, :4]
        left, without = (
            robust_std(_robust_fit(one, moves, keep=0.8)[0]) for one in (np.hstack([honest, early]), honest)
        )
        if left < _NOTHING_ELSE * robust_std(moves) and without > max(3 * left, _NOTHING_ELSE * robust_std(moves)):
            share = 1 - (left / robust_std(moves)) ** 2
            return f"the results of {self.target}, drawn in before their reports, explain {share:.1%} of its moves"
        return None

    @cached_property
    def _rows_between(self) -> Ints:
        first, last = self._row_at(self.results.sampled[[1, -2]]).tolist()
        return first + evenly(last - first + 1, _MOST_ROWS)

    @cached_property
    def _lags(self) -> list[int]:
        return [0, self._delay, -self._interval // 2, self._interval // 2]

    def _drawings(self, times: Times) -> tuple[Floats, Floats]:
        """Ways to draw the results at `times`, in the last axis: those that wait for the report, and the others."""
        sampled, values, by_report = self.results.sampled, self.results.values, self.results.in_report_order()
        shifts = np.unique(np.linspace(0, self._interval, 13).astype(np.int64) // self._period * self._period)

        def hold(stamps: Times, series: Floats, at: Times, ahead: int = 0) -> Floats:
            return series[
                (np.searchsorted(stamps, at, "left" if ahead else "right") - 1 + ahead).clip(0, len(series) - 1)
            ]

        honest = [hold(by_report.reported, by_report.values, times - shift) for shift in (*shifts, 2 * shifts[-1])]
        early = [np.interp(times, by_report.reported, by_report.values), hold(sampled, values, times, ahead=1)]
        for shift in (0, *shifts[1:], *-shifts[1:]):
            early += [np.interp(times + shift, sampled, values), hold(sampled, values, times + shift)]
        return np.stack(honest, axis=-1), np.stack(early, axis=-1)

    # Does the tag change or bend in step with the samples?

    @cached_property
    def _cycles(self) -> list[tuple[Times, Ints]]:
        """Offsets that span a lab interval, and the rows (results, offsets) at them: about samples, then reports."""
        stride = self._period * -(-self._interval // (self._period * _MOST_OFFSETS))
        count = self._interval // stride
        offsets = stride * (np.arange(-2, count + 1) - count // 2)
        anchors = [self.results.sampled[self.places]]
        if np.ptp(self.results.reported - self.results.sampled) > self._period:
            anchors.append(self.results.reported[self.places])
        # A copy stands on the first row at or after its stamp.
        last = len(self.times) - 1
        return [
            (anchor[:, None] + offsets, np.searchsorted(self.times, anchor[:, None] + offsets).clip(max=last))
            for anchor in anchors
            if count >= 3
        ]

    def _moves_in_step(self, values: Floats) -> str | None:
        """The tag jumps or bends at one moment of the lab's cycle, by an amount that tells an unreported result."""
        for moments, rows in self._cycles:
            if len(whole := np.flatnonzero(~np.isnan(values[rows]).any(axis=1))) < _FEWEST:
                continue
            paths = values[rows[whole]].astype(float)
            for order, verb in ((1, "jumps"), (2, "bends")):
                moves = np.diff(paths, order, axis=1)[:, 2 - order :][:, : rows.shape[1] - 3]
                if (peak := _peak(np.abs(moves))) is None:
                    continue
                before, moment = paths[:, peak + 2 - order : peak + 2], moments[whole, peak + 2]
                if (told := self._result_told(values, self.places[whole], before, moves[:, peak], moment)) is not None:
                    early = format_duration(int(np.median(self.results.reported[told] - moment)))
                    return (
                        f"it {verb} in step with the samples, and so gives each result of {self.target} {early} early"
                    )
                if order == 2 and self._turns_on_results(paths[:, peak + 1], self.places[whole], moment):
                    return f"it bends at each sample of {self.target}, on the result itself"
        return None

    def _turns_on_results(self, corners: Floats, places: Ints, moments: Times) -> bool:
        """Lines that also join samples unknown to the lab file still have their corners on the known results."""
        results = self.results[places]
        if abs(np.median(moments - results.sampled)) > 2 * self._period or self._delay <= 2 * self._period:
            return False
        errors = _robust_fit(corners[:, None], results.values, keep=0.9)[0]
        return robust_std(errors) < _NOTHING_ELSE * robust_std(np.diff(self.results.values))

    def _result_told(self, values: Floats, places: Ints, before: Floats, moves: Floats, moments: Times) -> Ints | None:
        """The results that these moves tell most about, if they come before those results' reports."""
        results, best, told = self.results, 0.0, places
        for shift in range(-min(self._delay // self._interval + 1, 8), 3):
            at = (places + shift).clip(1, len(results) - 1)
            known = [*before.T, results.values[at - 1]]
            if np.median(moments - results.sampled[at]) > self._period:  # a bias update is the result less the tag then
                known.append(np.nan_to_num(values[(self._row_at(results.sampled[at]) - 1).clip(0)]))
            table = np.column_stack(known)
            without, with_moves = (
                robust_std(_robust_fit(one, results.values[at], keep=0.9)[0])
                for one in (table, np.column_stack([table, moves]))
            )
            # A result that the tag already showed is not news, however well the move explains what rounding left.
            if (
                without > 0.1 * robust_std(np.diff(results.values))
                and (explained := 1 - (with_moves / without) ** 2) > best
            ):
                best, told = explained, at
        could_be_cause = np.median(moments - results.sampled[told]) < 0
        needed = _COULD_BE_A_CAUSE if could_be_cause else min(max(0.3, _CHANCE**2 / len(places)), _COULD_BE_A_CAUSE)
        grace = np.minimum(self._period, results.reported[told] - results.sampled[told])
        return told if best > needed and np.median(results.reported[told] - grace - moments) >= 0 else None

    def _changes_only_at_samples(self, column: Floats) -> str | None:
        """Another analysis of the same samples, whether held or joined by lines, need not resemble the target."""
        results = self.results
        near_samples, near_reports = (
            np.union1d(np.searchsorted(self.times, stamps), self._row_at(stamps))
            for stamps in (results.sampled, results.reported)
        )
        if len(near_samples) >= len(self.times) / 2:  # samples are so dense that every row is near one
            return None
        first, stop = near_samples[0], near_samples[:_MOST_RESULTS][-1] + 1
        part, samples = column[first:stop], int((self._row_at(results.sampled) < stop).sum())
        present = np.flatnonzero(~np.isnan(part))
        bends = present[~flat_or_straight(self.times[first + present], part[present].astype(float))][1:-1]
        for verb, rows in (("changes", first + np.flatnonzero(new_values(part))), ("bends", first + bends)):
            if max(_FEWEST, samples / 4) <= len(rows) <= 3 * samples:
                at_samples, at_reports = (np.isin(rows, near).mean() for near in (near_samples, near_reports))
                # With a delay of under a row, a change on the row after the sample came with the report.
                if at_samples > 0.9 and (verb == "bends" or at_reports < 0.9 or self._on_sample_rows(rows)):
                    return f"it {verb} only when a sample of {self.target} is taken"
        return None

    def _on_sample_rows(self, rows: Ints) -> bool:
        return bool(np.isin(rows, self._row_at(self.results.sampled)).mean() > 0.5)

    def sister_results(self, readings: Readings, names: list[str]) -> Iterator[tuple[str, str]]:
        """The tags that are held or interpolated just where a dense target is, while most other tags move on."""
        if self.target in readings.names:
            rows = np.flatnonzero(~np.isnan(column := readings.only([self.target]).values[:, 0]))
            series = column[rows].astype(float)
            if not np.isin(self.results.sampled, self.times).all() or self._stamped_at_report(rows, series):
                return
        else:
            rows, series = self._row_at(self.results.sampled).astype(np.intp), self.results.values
        rows, series = rows[: 10 * _MOST_ROWS], series[: 10 * _MOST_ROWS]
        filled = flat_or_straight(self.times[rows], series)
        if len(runs_of(filled)) < 3 or len(np.unique(series)) <= _FEW_VALUES or len(names) < 2:
            return
        tags = [held(column)[rows].astype(float) for column in readings.only(names).values.T]
        still = np.array([flat_or_straight(self.times[rows], np.nan_to_num(tag)) for tag in tags])
        for name, tag, own in zip(names, tags, still, strict=True):
            # An outage of the historian fills in every tag, and a shutdown stops a flow at the same zero each time.
            others_move = 2 * (still.sum(axis=0) - own) < len(names) - 1 + (len(names) > 2)
            if _coincide(own[others_move], filled[others_move]) and len(np.unique(tag[own & filled & others_move])) > 2:
                yield name, f"it is held or interpolated in the same stretches as {self.target}"

    def _stamped_at_report(self, rows: Ints, series: Floats) -> bool:
        changes = self.times[rows[new_values(series)]]
        return bool(np.isin(changes, self.results.sampled).mean() < np.isin(changes, self.results.reported).mean())


def _without_typos(values: Floats) -> Floats:
    """The lab file may hold a slipped decimal point that the copy lacks."""
    usual = np.median(sliding_window_view(np.pad(values, 2, mode="reflect"), 5), axis=1)
    return np.where(np.abs(values - usual) > _TYPO * robust_std(values), usual, values)


def _coincide(own: Flags, filled: Flags) -> bool:
    """Whether a tag is still on most of the target's filled rows, and on few of the others."""
    if filled.sum() < _FEWEST or (~filled).sum() < _FEWEST:
        return False
    return bool(own[filled].mean() > 0.6 and own[~filled].mean() < 0.25 * own[filled].mean())


def _peak(sizes: Floats) -> int | None:
    """The offset at which moves (results, offsets) are clearly the largest, if there is one."""
    sizes = np.minimum(sizes, 2 * np.quantile(sizes.max(axis=1), 0.8))
    usual = sizes.mean(axis=0)
    peak = int(usual.argmax())
    apart = np.abs((np.arange(len(usual)) - peak + len(usual) // 2) % len(usual) - len(usual) // 2)
    others = np.flatnonzero(apart > min(1, len(usual) // 5))
    # An analyzer's own cycle gives a peak at every update, so the rival is one of the largest and not the typical.
    rival = others[np.argsort(usual[others])[-1 - len(others) // 24]]
    lead = sizes[:, peak] - sizes[:, rival]
    stands_out = usual[peak] > _STANDS_OUT * usual[rival] and lead.mean() > 3 * lead.std() / len(lead) ** 0.5
    return peak if stands_out else None


def _second_difference(trio: Floats) -> Floats:
    return 2 * trio[0] - trio[1] - trio[2]


def _robust_scores(values: Floats) -> Floats:
    """Centred and scaled, with outliers cut down and a missing value at the centre."""
    if not len(present := values[np.isfinite(values)]):
        return np.zeros(len(values))
    scores = np.nan_to_num((values - np.median(present)) / robust_std(present)).clip(-3, 3)
    return scores - scores.mean()


def _robust_correlation(first: Floats, second: Floats) -> float:
    first, second = _robust_scores(first), _robust_scores(second)
    return float(first @ second / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-300))


def _robust_fit(table: Floats, values: Floats, *, keep: float) -> tuple[Floats, Floats]:
    """Least trimmed squares, on the share `keep` of the rows: every row's residual, and the gains and intercept."""
    both = np.column_stack([table, values])
    low, centre, high = np.quantile(both, [0.1, 0.5, 0.9], axis=0)
    rows = (np.abs(both - centre) <= 3 * (high - low) + 1e300 * (high == low)).all(axis=1)
    rows |= rows.sum() < len(rows) / 2
    design = np.column_stack([table - centre[:-1], np.ones(len(values))])
    for _ in range(5):
        gains = np.linalg.lstsq(design[rows].T @ design[rows], design[rows].T @ values[rows], rcond=1e-12)[0]
        residuals = values - design @ gains
        rows = np.abs(residuals) <= np.quantile(np.abs(residuals), keep)
    # Trimming favours one side of a rounding error, so the last fit takes back every row that is not an outlier.
    rows = np.abs(residuals) <= 3 * np.abs(residuals[rows]).max()
    gains = np.linalg.lstsq(design[rows].T @ design[rows], design[rows].T @ values[rows], rcond=1e-12)[0]
    return values - design @ gains, gains
