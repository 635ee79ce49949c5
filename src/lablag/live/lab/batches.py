"""Find, in service, when the batch that a lab result names was running."""

import math
from dataclasses import replace

from lablag._utils.errors import InputError
from lablag.engine.core import HORIZON_STEPS
from lablag.journal.store import Journal
from lablag.live.lab.results import NewResult, check_text
from lablag.live.runner import Runner
from lablag.readers.text.values import read_number
from lablag.readers.timestamps.dates import BLANK
from lablag.timeline.batch_log import BatchLog
from lablag.timeline.readings import label
from lablag.timeline.stray_names import without_stray_names


def batch_log(runner: Runner, journal: Journal) -> BatchLog | None:
    """Give a sensor's latest batches in UTC, from its fit and its journal. Give None if it has no named batches."""
    if not (column := runner.sensor.settings.batch_column):
        return None
    log = BatchLog.from_plain(runner.sensor.fitted.conventions.get("batches", {}))
    seen = log.times <= runner.engine.clock
    log = replace(log, times=log.times[seen] - runner.shift, codes=log.codes[seen])
    starts = runner.engine.inputs.batch_starts
    longest = starts.stray_names.most * runner.engine.period if starts and starts.stray_names else 0
    for table in journal.steps(runner.name, most=HORIZON_STEPS):
        if column in table.names:
            log = log.extended(
                table.times, without_stray_names(table.times, table.only([column]).values[:, 0], longest)
            )
    return log


def in_its_batch(new: NewResult, log: BatchLog | None) -> NewResult:
    """Give a result that names its batch the time that it describes."""
    if new.batch is None:
        return new
    if log is None:
        raise InputError("This sensor knows no batches by name. Give the result its sample time, and no batch.")
    check_text(new.batch)
    name = new.batch.strip()
    if not math.isnan(number := read_number(name)):  # as in a file, 007 is the batch 7
        name = label(number)
    sampled = log.sample_time(name, None if new.sampled == BLANK else new.sampled, new.reported)
    is_in_order = new.reported is not None and new.reported >= new.sampled
    return new._replace(sampled=sampled, reported=max(new.reported or 0, sampled) if is_in_order else new.reported)
