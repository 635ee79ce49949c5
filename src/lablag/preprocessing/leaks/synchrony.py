"""Tests of whether a tag changes or bends in step with the samples, of which the process knows nothing."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from lablag._utils.arrays import Flags, Floats, Ints, Times, evenly, held, robust_std, runs_of
from lablag.preprocessing.leaks.lab_cycle import FEW_VALUES, FEWEST, MOST_RESULTS, MOST_ROWS, NOTHING_ELSE, LabCycle
from lablag.preprocessing.leaks.robust import robust_correlation, trimmed_fit
from lablag.readers.interpolation import flat_or_straight
from lablag.readers.lab.analyzers import new_values
from lablag.timeline.clock import SECOND, format_duration
from lablag.timeline.readings import Readings

_MOST_OFFSETS = 48
_MOST_SUSPECTS = 3  # tags
_STANDS_OUT = 1.2  # times the size of a tag's moves at all other times
_LEAD, _CHANCE = 3.3, 5.0  # standard errors: of that lead, and of what the moves tell of a result
_COULD_BE_A_CAUSE = 0.9  # of a result's variance; a move before the sample that explains less may have caused it


class SynchronyTests(LabCycle):
    """Finds the tags whose moves keep time with the lab. Each test gives its evidence."""

    @cached_property
    def _cycles(self) -> list[tuple[Times, Ints]]:
        """The times and rows (results, offsets) that span a lab interval about each sample, and about each report."""
        stride = self.period * -(-self.interval // (self.period * _MOST_OFFSETS))
        count = self.interval // stride
        offsets = stride * (np.arange(-2, count + 1) - count // 2)
        anchors = [self.results.sampled[self.places]]
        if np.ptp(self.results.reported - self.results.sampled) > self.period:
            anchors.append(self.results.reported[self.places])
        # A copy stands on the first row at or after its stamp.
        last = len(self.times) - 1
        return [
            (anchor[:, None] + offsets, np.searchsorted(self.times, anchor[:, None] + offsets).clip(max=last))
            for anchor in anchors
            if count >= 3
        ]

    def moves_in_step(self, values: Floats, whole_tag: Floats | None = None) -> str | None:
        """Test whether a tag jumps or bends at one moment of the lab's cycle, and so tells a result early.

        If `values` is only a part of a tag, `whole_tag` is all of it.
        """
        tag = values if whole_tag is None else whole_tag
        for moments, rows in self._cycles:
            if len(whole := np.flatnonzero(~np.isnan(values[rows]).any(axis=1))) < FEWEST:
                continue
            paths = values[rows[whole]].astype(float)
            for order, verb in ((1, "jumps"), (2, "bends")):
                moves = np.diff(paths, order, axis=1)[:, 2 - order :][:, : rows.shape[1] - 3]
                if (peak := _peak(np.abs(moves))) is None:
                    continue
                before = tag[rows[whole, peak + 2 - order : peak + 2]].astype(float)
                moment = moments[whole, peak + 2]
                if (told := self._result_told(tag, self.places[whole], before, moves[:, peak], moment)) is not None:
                    lead = int(np.median(self.results.reported[told] - moment))
                    early = f"{format_duration(lead)} early" if lead >= SECOND else "as it is sampled"
                    return f"it {verb} in step with the samples, and so gives each result of {self.target} {early}"
                if order == 2 and self._turns_on_results(paths[:, peak + 1], self.places[whole], moment):
                    return f"it bends at each sample of {self.target}, on the result itself"
        return None

    def backdated_inferential(self, tags: dict[str, Floats], suspects: list[str]) -> dict[str, str]:
        """Find the first of the `suspects` that is computed from other `tags`, if its bias moves in step with samples.

        The noise of its inputs can hide those moves, so what the other tags explain is taken off first.
        """
        if not (self._cycles and suspects and len(tags) > 1):
            return {}
        rows, names = 1 + evenly(len(self.times) - 1, MOST_ROWS), list(tags)
        moves = np.column_stack([values[rows] - values[rows - 1] for values in tags.values()]).astype(float)
        moves = moves[~np.isnan(moves).any(axis=1)]
        for name in suspects[: _MOST_SUSPECTS * (len(moves) > FEWEST * len(names))]:
            place = names.index(name)
            left, gains = trimmed_fit(np.delete(moves, place, axis=1), moves[:, place], keep=0.8)
            if robust_std(left) < 0.5 * robust_std(moves[:, place]):
                others = zip(gains, (tags[other] for other in names if other != name), strict=False)
                bias = tags[name] - sum(gain * values for gain, values in others)
                # Its inputs would show the same moves, so no later suspect is tried.
                evidence = self.moves_in_step(bias, tags[name])
                return {name: f"apart from what the other tags explain, {evidence}"} if evidence else {}
        return {}

    def _turns_on_results(self, corners: Floats, places: Ints, moments: Times) -> bool:
        """Tell whether corners lie on the results, as those of lines that also join unknown samples still do."""
        results = self.results[places]
        if abs(np.median(moments - results.sampled)) > 2 * self.period or self.delay <= 2 * self.period:
            return False
        errors = trimmed_fit(corners[:, None], results.values, keep=0.9)[0]
        return robust_std(errors) < NOTHING_ELSE * robust_std(np.diff(self.results.values))

    def _result_told(self, values: Floats, places: Ints, before: Floats, moves: Floats, moments: Times) -> Ints | None:
        """Find the results that these moves tell most about, if they come before those results' reports."""
        results, best, told = self.results, 0.0, places
        nearby = (places + shift for shift in range(-min(self.delay // self.interval + 1, 8), 3))
        for at in (one.clip(1, len(results) - 1) for one in (self._last_reported(moments), *nearby)):
            known = [*before.T, results.values[at - 1]]
            if np.median(moments - results.sampled[at]) > self.period:  # a bias update is the result less the tag then
                known.append(np.nan_to_num(values[(self.row_at(results.sampled[at]) - 1).clip(0)]))
            table = np.column_stack(known)
            without, with_moves = (
                robust_std(trimmed_fit(one, results.values[at], keep=0.9)[0])
                for one in (table, np.column_stack([table, moves]))
            )
            # A result that the tag already showed is not news, however well the move explains what rounding left.
            if (
                without > 0.1 * robust_std(np.diff(results.values))
                and (explained := 1 - (with_moves / without) ** 2) > best
            ):
                best, told = explained, at
        could_be_cause = np.median(moments - results.sampled[told]) < 0
        needed = _COULD_BE_A_CAUSE if could_be_cause else min(max(0.1, _CHANCE**2 / len(places)), _COULD_BE_A_CAUSE)
        grace = np.minimum(self.period, results.reported[told] - results.sampled[told])
        return told if best > needed and np.median(results.reported[told] - grace - moments) >= 0 else None

    def changes_only_at_samples(self, column: Floats) -> str | None:
        """Test whether a tag changes or bends only at samples, as another analysis of them does."""
        results = self.results
        near_samples, near_reports = (
            np.union1d(np.searchsorted(self.times, stamps), self.row_at(stamps))
            for stamps in (results.sampled, results.reported)
        )
        if len(near_samples) >= len(self.times) / 2:  # samples are so dense that every row is near one
            return None
        first, stop = near_samples[0], near_samples[:MOST_RESULTS][-1] + 1
        part, samples = column[first:stop], int((self.row_at(results.sampled) < stop).sum())
        head = part[: 12 * samples].astype(float)  # enough to clear most tags without a pass over the whole column
        bent = ~flat_or_straight(self.times[first:][: len(head)], np.nan_to_num(head))
        if (bent & new_values(head)).sum() > 6 * samples:
            return None
        present = np.flatnonzero(~np.isnan(part))
        bends = present[~flat_or_straight(self.times[first + present], part[present].astype(float))][1:-1]
        for verb, rows in (("changes", first + np.flatnonzero(new_values(part))), ("bends", first + bends)):
            if max(FEWEST, samples / 4) <= len(rows) <= 3 * samples:
                at_samples, at_reports = (np.isin(rows, near).mean() > 0.9 for near in (near_samples, near_reports))
                if verb == "changes" and at_reports and self._came_with_reports(column, rows):
                    return None
                if verb == "changes" and self._follows_the_clock(column, rows):
                    return None
                if at_samples:
                    return f"it {verb} only when a sample of {self.target} is taken"
        return None

    def _follows_the_clock(self, column: Floats, rows: Ints) -> bool:
        """Tell whether changes keep a slower timetable of their own and tell no result, as those of the crew do."""
        gaps = np.diff(self.times[rows])
        if np.median(gaps) < 1.5 * self.interval or (gaps == np.median(gaps)).mean() < 0.9:
            return False
        taken = (np.searchsorted(self.results.sampled, self.times[rows] + self.period, "right") - 1).clip(0)
        return abs(robust_correlation(np.diff(column[rows].astype(float)), np.diff(self.results.values[taken]))) < 0.5

    def graded_copy(self, codes: Floats) -> str | None:
        """Test whether a category changes in step with the samples, and sorts their results before the reports."""
        changes = np.flatnonzero(new_values(codes))
        changes = changes[(self.rows[0] < changes) & (changes < self.rows[-1])]
        if len(changes) < FEWEST or self.interval < 4 * self.period:
            return None
        since = changes - self.row_at(
            self.results.sampled[np.searchsorted(self.results.sampled, self.times[changes]) - 1]
        )
        until = self.row_at(self.results.sampled[np.searchsorted(self.results.sampled, self.times[changes])]) - changes
        if max((np.abs(rows - np.median(rows)) <= 1).mean() for rows in (since, until)) < 0.6:
            return None
        results = self.results[self.places]
        for rows in (self.rows, self.row_at(results.reported - self.period - 1)):
            if _sorts_exactly(codes[rows], results.values):
                return f"it changes in step with the samples, and grades each result of {self.target} before its report"
        return None

    def _came_with_reports(self, column: Floats, rows: Ints) -> bool:
        """Tell whether changes on rows that are near both samples and reports belong to the reports."""
        if np.isin(rows, self.row_at(self.results.sampled)).mean() <= 0.5:  # the delay is under a row
            return True
        reported, shown = self._last_reported(self.times[rows]), column[rows].astype(float)
        is_earlier = np.median(self.times[rows] - self.results.sampled[reported]) > 0
        likeness = robust_correlation(np.diff(shown), np.diff(self.results.values[reported]))
        return bool(is_earlier and abs(likeness) > 0.7)

    def _last_reported(self, times: Times) -> Ints:
        """Find the result that was reported last by each time."""
        order = np.argsort(self.results.reported, kind="stable")
        return order[(np.searchsorted(self.results.reported[order], times, "right") - 1).clip(0)]

    def sister_results(self, readings: Readings, names: list[str]) -> Iterator[tuple[str, str]]:
        """Find the tags that are held or interpolated just where a dense target is, while most other tags move on."""
        if self.target in readings.names:
            rows = np.flatnonzero(~np.isnan(column := readings.only([self.target]).values[:, 0]))
            series = column[rows].astype(float)
            if not np.isin(self.results.sampled, self.times).all() or self._stamped_at_report(rows, series):
                return
        else:
            rows, series = self.row_at(self.results.sampled).astype(np.intp), self.results.values
        rows, series = rows[: 10 * MOST_ROWS], series[: 10 * MOST_ROWS]
        filled = flat_or_straight(self.times[rows], series)
        if len(runs_of(filled)) < 3 or len(np.unique(series)) <= FEW_VALUES or len(names) < 2:
            return
        tags = [held(column)[rows].astype(float) for column in readings.only(names).values.T]
        still = np.array([flat_or_straight(self.times[rows], np.nan_to_num(tag)) for tag in tags])
        for name, tag, own in zip(names, tags, still, strict=True):
            # An outage of the historian fills in every tag, and a shutdown stops a flow at the same zero each time.
            others_move = 2 * (still.sum(axis=0) - own) < len(names) - 1 + (len(names) > 2)
            if _coincide(own[others_move], filled[others_move]) and len(np.unique(tag[own & filled & others_move])) > 2:
                yield name, f"it is held or interpolated in the same stretches as {self.target}"

    def _stamped_at_report(self, rows: Ints, series: Floats) -> bool:
        """Tell whether a target's column changes at its report times rather than at its sample times."""
        changes = self.times[rows[new_values(series)]]
        return bool(np.isin(changes, self.results.sampled).mean() < np.isin(changes, self.results.reported).mean())


def _sorts_exactly(codes: Floats, values: Floats) -> bool:
    """Tell whether categories are ranges of the results. A recipe's ranges overlap, or have few results between."""
    order = np.flatnonzero(~np.isnan(codes))
    order = order[np.argsort(values[order], kind="stable")]
    codes, values = codes[order], values[order]
    cuts, levels = np.flatnonzero(np.diff(codes)), len(np.unique(codes))
    slips = 2 * (1 + len(values) // 100)  # a mistyped result adds two cuts
    if not 1 < levels < len(values) / FEWEST or len(cuts) >= levels + slips:
        return False
    if len(np.unique(values)) <= FEW_VALUES:
        return True
    spans = values[FEWEST:] - values[:-FEWEST]
    return bool(np.median(spans[(cuts - FEWEST // 2).clip(0, len(spans) - 1)]) <= 2 * np.median(spans))


def _coincide(own: Flags, filled: Flags) -> bool:
    """Tell whether a tag is still on most of the target's filled rows, and on few of the others."""
    if filled.sum() < FEWEST or (~filled).sum() < FEWEST:
        return False
    return bool(own[filled].mean() > 0.6 and own[~filled].mean() < 0.25 * own[filled].mean())


def _peak(sizes: Floats) -> int | None:
    """Find the offset at which moves (results, offsets) are clearly the largest, if there is one."""
    sizes = np.minimum(sizes, 2 * np.quantile(sizes.max(axis=1), 0.8))
    usual = sizes.mean(axis=0)
    peak = int(usual.argmax())
    apart = np.abs((np.arange(len(usual)) - peak + len(usual) // 2) % len(usual) - len(usual) // 2)
    others = np.flatnonzero(apart > min(1, len(usual) // 5))
    # An analyzer's own cycle gives a peak at every update, so the rival is the largest other offset. Each half of the
    # results picks it for the other half, so that it is not the largest merely by chance.
    rival = np.empty(len(sizes))
    for half in (0, 1):
        rival[half::2] = sizes[half::2, others[sizes[1 - half :: 2, others].mean(axis=0).argmax()]]
    lead = sizes[:, peak] - rival
    stands_out = usual[peak] > _STANDS_OUT * rival.mean() and lead.mean() > _LEAD * lead.std() / len(lead) ** 0.5
    return peak if stands_out else None
