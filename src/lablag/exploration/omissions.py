"""Say what the options leave out of a fit, and refuse those that a fit would."""

from functools import partial

import numpy as np

from lablag._utils.arrays import Flags, Times
from lablag._utils.errors import InputError
from lablag.exploration.moments import MILLISECOND
from lablag.exploration.usage import DataUsage, WhyLeftOut
from lablag.preprocessing.exclusions import without_skipped_readings
from lablag.preprocessing.tag_choice import check_formulas, check_names
from lablag.results.exploration import LeftOut, SkippedSpan
from lablag.timeline.batches import batch_starts
from lablag.timeline.clock import LONG_AGO
from lablag.timeline.conditions import period_ends, split_skip
from lablag.timeline.splits import FEWEST_RESULTS

_MOST_SPANS = 2000
_BY_THE_USER = [WhyLeftOut.REJECTED, WhyLeftOut.SKIPPED_PERIOD, WhyLeftOut.RUN_CONDITION]


def describe_left_out(usage: DataUsage) -> LeftOut:
    """Check the options, count the steps and results that they leave out, and say where those lie."""
    _check_options(usage)
    source, kept, results, left_out = usage.known.source, int(usage.kept.sum()), 0, 0
    if kept < min(FEWEST_RESULTS, len(usage.kept)):
        raise InputError(f"{source}: --skip and --keep-when leave only {kept} step(s). Loosen them.")
    for target in reversed(usage.targets[:1] if usage.settings.flowsheet else usage.targets):
        sampled, _, reasons = usage.judged(target)
        counted = (reasons != WhyLeftOut.FINAL_PERIOD) & (usage.until is None or sampled <= usage.until)
        results, left_out = int(counted.sum()), int(np.count_nonzero(reasons[counted]))
        if (used := results - left_out) < FEWEST_RESULTS <= used + np.isin(reasons, _BY_THE_USER).sum():
            raise InputError(
                f"--skip and --keep-when leave only {used} result(s) of {target!r}, and a sensor needs at least "
                f"{FEWEST_RESULTS}. Loosen them."
            )
    return {
        "steps": len(usage.kept),
        "steps_left_out": len(usage.kept) - kept,
        "results": results,
        "results_left_out": left_out,
        "by_conditions": _spans(usage.steps, ~usage.conditions_hold),
        "by_skip": [_skipped_span(entry, usage.known.zone) for entry in usage.settings.skip],
        "final_from_ms": None if usage.until is None else usage.until // MILLISECOND,
        "batch_starts_ms": _batch_starts(usage),
    }


def _batch_starts(usage: DataUsage) -> list[int]:
    """Give when each of the latest batches began. A continuous process has none."""
    if not (steps := usage.batch_steps):
        return []
    starts: list[int] = (batch_starts(steps, steps.names[0], usage.sampling.period) // MILLISECOND).tolist()
    return starts[-_MOST_SPANS:]


def _check_options(usage: DataUsage) -> None:
    """Put the options through a fit's checks of names and formulas. A formula's is slow, so it is made only once."""
    known, settings = usage.known, usage.settings
    without_skipped_readings(known.between(None, LONG_AGO), settings)
    check_names(known, settings)
    for name, text in settings.derived.items():
        check = partial(check_formulas, known, settings.model_copy(update={"derived": {name: text}}))
        usage.recent.get(("formula", name, text, usage.until, *settings.target), check)
    if not set(usage.inputs) - set(settings.analyzer.values()):
        raise InputError(f"{known.source}: no tag is left to estimate from. Keep at least one that varies.")


def _skipped_span(entry: str, zone: str | None) -> SkippedSpan:
    """Give the name and the times of one entry of `skip`."""
    name, period = split_skip(entry)
    start, end = period_ends(period, zone)
    return {"entry": entry, "name": name, "start_ms": start // MILLISECOND, "end_ms": end // MILLISECOND}


def _spans(steps: Times, flags: Flags) -> list[list[int]]:
    """Give each run of flagged steps, up to the step that ends it. If there are too many, join the nearest."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    times = steps[edges.clip(max=len(steps) - 1)] // MILLISECOND
    if len(times) > 2 * _MOST_SPANS:
        pauses = times[1:-1].reshape(-1, 2)
        longest = np.argpartition(pauses[:, 0] - pauses[:, 1], _MOST_SPANS - 1)[: _MOST_SPANS - 1]
        times = np.concatenate([times[:1], pauses[np.sort(longest)].ravel(), times[-1:]])
    spans: list[list[int]] = times.reshape(-1, 2).tolist()
    return spans
