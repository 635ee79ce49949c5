"""Find the tags that are constant within each batch, and those among them that were not known at its start."""

import re

import numpy as np
import pandas as pd

from lablag._utils.arrays import varies
from lablag.options.settings import Settings
from lablag.preprocessing.batches.columns import batches_in
from lablag.timeline.batches import constant_in_batches
from lablag.timeline.readings import Readings
from lablag.timeline.results import LabResults

_OF_THE_END = re.compile(r"(?<![a-z])(final|end|yield|duration|outcome|result|harvest(ed)?|disposition)(?![a-z])")
_FEWEST, _CLOSE = 5, 0.98  # batches, and a correlation over them
_EXACT = 0.99999  # a correlation that tells even over three


def screen_initial_conditions(
    readings: Readings, names: list[str], results: dict[str, LabResults], settings: Settings
) -> tuple[list[str], dict[str, str]]:
    """List which of the tags `names` never change within a batch, and give the evidence against those that leak."""
    if not (settings.batch and names) or not (batches := batches_in(readings, settings)).is_first.any():
        return [], {}
    initial = np.array(names)[constant_in_batches(readings.only(names), batches)].tolist()
    own, rows = readings.only(initial), batches.is_running
    numbers, starts = batches.is_first.cumsum()[rows] - 1, readings.times[batches.is_first]
    conditions = pd.DataFrame(own.values[rows], columns=initial).groupby(numbers).first()
    spans = pd.Series(readings.times[rows]).groupby(numbers)
    later = {"the batch's duration": (spans.max() - spans.min())[:-1]}  # the last may still run
    for target, events in results.items():
        book = events.standing_at(np.iinfo(np.int64).max).in_sample_order()
        table = pd.DataFrame({"value": book.values, "reported": book.reported})
        last = table.groupby(starts.searchsorted(book.sampled, "right") - 1).last().reindex(conditions.index)
        later[f"the batch's last result of {target}"] = last["value"].where(last["reported"] > starts)
        before = last.shift()
        later[f"the previous batch's {target}, before its report"] = before["value"].where(before["reported"] > starts)
    leaks = {}
    for tag in own.tags:
        if _OF_THE_END.search(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", tag.name).casefold()):
            leaks[tag.name] = "it is given from each batch's start, but its name speaks of the end"
        for what, series in () if tag.levels else later.items():
            pairs = pd.concat([conditions[tag.name], series], axis=1).dropna().to_numpy(float).T
            is_telling = pairs.shape[1] >= 3 and varies(pairs[0]) and varies(pairs[1])
            if is_telling and abs(np.corrcoef(pairs)[0, 1]) > (_CLOSE if pairs.shape[1] >= _FEWEST else _EXACT):
                leaks[tag.name] = f"from each batch's start, it gives away {what}"
    return initial, leaks
