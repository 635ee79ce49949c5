"""Find the tags that were made from the lab's results, and show a result before it was reported.

Such a tag makes a backtest look perfect, and is late in service. A true analyzer knows the quality early too,
but it does not know the lab's measurement error, and it follows the process between samples, whenever those are taken.
Each test here looks for one of those two signs, and none depends on how the copy was made.
"""

from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lablag._utils.arrays import Floats, held, robust_std
from lablag._utils.threads import thread_map
from lablag.preprocessing.leaks.copies import CopyTests
from lablag.preprocessing.leaks.lab_cycle import FEWEST
from lablag.preprocessing.leaks.robust import robust_correlation
from lablag.preprocessing.leaks.synchrony import SynchronyTests
from lablag.timeline.readings import Readings
from lablag.timeline.results import LabResults

_MOST_INPUTS = 60  # of an old inferential
_WORTH_THREADS = 200_000  # steps
_TYPO = 6.0  # robust standard deviations


def find_leaks(
    readings: Readings, names: list[str], target: str, results: LabResults, *, in_batches: bool = False
) -> dict[str, str]:
    """Find which of the tags `names` leak a target's results, each with the evidence in words.

    A plant that runs `in_batches` is sampled by its recipe, so that true tags move in step with the samples too.
    """
    results = results.collapsed().known_after_sampling()
    on_record = (readings.times[0] <= results.sampled) & (results.sampled <= readings.times[-1])
    results = results[on_record & ~np.isnan(results.values)].in_sample_order()
    if len(results) < FEWEST:
        return {}
    cycle = readings.times, replace(results, values=_without_typos(results.values)), target
    copies, synchrony, chosen = CopyTests(*cycle), SynchronyTests(*cycle), readings.only(names)
    at_results = copies.results.values[copies.places]

    def test(place: int) -> tuple[str | None, Floats]:
        """Give any evidence against one tag alone, and its values at the samples."""
        values = held(column := chosen.values[:, place])
        if chosen.tags[place].levels:
            evidence = synchrony.graded_copy(values)
        else:
            evidence = copies.exact_copy(values) or copies.filtered_copy(values)
            evidence = evidence or (None if in_batches else synchrony.moves_in_step(values)) or copies.redrawn(column)
        return evidence or synchrony.changes_only_at_samples(column), values[copies.rows].astype(float)

    tests = thread_map(test, range(len(chosen.tags)), worthwhile=len(chosen) > _WORTH_THREADS)
    found = {tag.name: evidence for tag, (evidence, _) in zip(chosen.tags, tests, strict=True) if evidence}
    at_samples = {tag.name: values for tag, (_, values) in zip(chosen.tags, tests, strict=True) if not tag.levels}
    if numeric := list(at_samples):
        products = copies.products(np.column_stack(list(at_samples.values())), numeric)
        found = dict(products) | dict(synchrony.sister_results(readings, numeric)) | found
    if numeric and not in_batches:
        # Only the tags that go most closely with the target are held in memory together.
        likeness = {
            name: abs(robust_correlation(at_samples[name], at_results)) for name in numeric if name not in found
        }
        closest = sorted(likeness, key=likeness.__getitem__, reverse=True)[:_MOST_INPUTS]
        columns = {name: held(readings.only([name]).values[:, 0]) for name in closest}
        found |= synchrony.backdated_inferential(columns, [name for name in closest if likeness[name] > 0.5])
    return found


def _without_typos(values: Floats) -> Floats:
    """Replace each far outlier by the median around it, since the lab file may hold a slip that the copy lacks."""
    usual = np.median(sliding_window_view(np.pad(values, 2, mode="reflect"), 5), axis=1)
    return np.where(np.abs(values - usual) > _TYPO * robust_std(values), usual, values)
