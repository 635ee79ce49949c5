"""Give the lab's results the times of the batches that they name."""

import numpy as np

from lablag._utils.errors import InputError, listed
from lablag.readers.series.segments import Segment
from lablag.readers.timestamps.dates import BLANK
from lablag.timeline.batch_log import BatchLog, RunningBatchError, UnknownBatchError

UNKNOWN_BATCHES = "that have no readings by the time of the sample"


def place_results(segment: Segment, log: BatchLog) -> tuple[list[str], list[str]]:
    """Move each of a segment's results into its batch, and blank the rest.

    Gives the names of the batches that are unknown, and of those that have not ended.
    """
    assert segment.batches is not None
    blank, unknown, running = np.full(len(segment), BLANK), list[str](), list[str]()
    if segment.only_reported:
        segment.times, segment.reported, segment.only_reported = blank, segment.times, False
    segment.stamped, segment.times = segment.times, segment.times.copy()
    reports = blank if segment.reported is None else segment.reported.copy()
    for row, name in enumerate(segment.batches):
        sampled, reported = (None if one[row] == BLANK else int(one[row]) for one in (segment.stamped, reports))
        if not name:
            if sampled is None and segment.has_value(row):
                raise InputError(f"{segment.place(row)}: the result has no sample time and no batch. Give it one.")
            segment.times[row] = sampled or 0
            continue
        try:
            segment.times[row] = log.sample_time(name, sampled, reported)
        except (UnknownBatchError, RunningBatchError) as error:
            (unknown if isinstance(error, UnknownBatchError) else running).extend([name] * segment.has_value(row))
            segment.blank_row(row)
            segment.times[row] = 0
        except InputError as error:
            raise InputError(f"{segment.place(row)}: {error}") from None
        if reported is not None and (sampled is None or sampled <= reported):
            reports[row] = max(reported, segment.times[row])
    segment.reported = None if segment.reported is None else reports
    return unknown, running


def unplaced_notes(source: str, unknown: list[str], running: list[str]) -> list[str]:
    """Say which results are not used, by the names of their batches."""
    reasons = {UNKNOWN_BATCHES: unknown, "that have not ended": running}
    return [
        f"{source}: {len(names):,} result(s) are not used, since they name batches {why}: "
        f"{listed(dict.fromkeys(names))}."
        for why, names in reasons.items()
        if names
    ]
