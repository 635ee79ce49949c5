"""`lablag refit`: train a challenger on newer data, and judge it beside the present sensor on data neither saw."""

import math
import os
from pathlib import Path
from typing import Any

import numpy as np

from lablag._utils.arrays import Times
from lablag._utils.errors import InputError
from lablag._utils.files import replacing
from lablag.evaluation.backtest import published_at
from lablag.evaluation.scoresheet import Scoresheet, batches_of
from lablag.evaluation.verdict import batches_in_words, ratio_in_words
from lablag.preprocessing.preparation import prepare
from lablag.readers import Source
from lablag.results import RefitResult
from lablag.results.display import displayed
from lablag.sensor.replay import estimates_through
from lablag.sensor.soft_sensor import SoftSensor
from lablag.timeline.clock import format_time
from lablag.timeline.results import LabResults
from lablag.timeline.splits import count_after, cuts_between_batches, nearest_cut
from lablag.training.walk_forward import Progress

_HELD_OUT = 0.4  # of the results that are new to the sensor in service
_FEWEST_HELD_OUT = 12


def refit(
    sensor: SoftSensor, process: Source, lab: Source | None = None, *, progress: Progress | None = None
) -> tuple[SoftSensor, RefitResult]:
    """Train a challenger with a sensor's options on newer data, and score both on results that neither learned from.

    Parameters
    ----------
    sensor : SoftSensor
        The fitted sensor in service. It does not change.
    process : DataFrame, path or list of these
        The process readings: tables with times in the index or a column, exports, or folders of exports.
    lab : DataFrame, Series, path or list of these, optional
        The lab results, by sample time. Without them, the target is a column of `process`.
        At least 24 results must be newer than the sensor. The newest 40% of those, and at least 12, are held out.
    progress : callable, optional
        It is called before each stage with the number of stages done, their total, and the stage's name.

    Returns
    -------
    challenger : SoftSensor
        The new sensor, moved on to the end of the tables.
    found : RefitResult
        The dictionary that `lablag refit --json` prints. `better` says whether the challenger should take over.

    Examples
    --------
    >>> import lablag
    >>> from lablag.plants import simulate_column
    >>> plant = simulate_column(days=16, faults=False)
    >>> sensor = lablag.SoftSensor("C4", "2h", "pls", select=False, folds=1)
    >>> sensor = sensor.fit(plant.process[:"2026-01-10"], plant.lab)
    >>> challenger, found = lablag.refit(sensor, plant.process, plant.lab)
    >>> list(found["targets"]["C4"]["scores"])
    ['challenger', 'present']
    """
    sources = sensor.read(process, lab, parallel=True)
    settings = sensor.settings.model_copy(update={"train_until": None})
    data, seen = prepare(sources, settings), sensor.fitted.engine.clock
    final = data.usable_results
    split = min(_held_out_split(name, one, seen) for name, one in final.items())
    if settings.batch:
        split = _before_a_batch(split, cuts_between_batches(data.steps, settings.batch), final, seen)
    challenger = SoftSensor(**dict(settings)).fit_to(sources.known_by(split), progress)
    runs = [estimates_through(one, sources, settings) for one in (sensor.fitted.moving_copy(), challenger.fitted)]

    targets = {}
    for place, (name, results) in enumerate(final.items()):
        feedback = challenger.fitted.engine.estimators[place].feedback
        results = results[results.sampled > split].in_sample_order()
        # A moment earlier, so that with no lab delay neither is scored on a result that it has just been told.
        sampled = results.sampled - (results.reported == results.sampled)
        old, new = (published_at(name, settings, sampled, run[place].times, run[place].estimate) for run in runs)
        distrusted = np.isin(results.sampled, feedback.outlier_samples)
        batches = batches_of(challenger.fitted.engine.history.starts, results.sampled)
        both = {"challenger": new, "present": old}
        sheet = Scoresheet(results.values, distrusted, both, name in settings.grades, batches)
        targets[name] = _judge_challenger(sheet)
    outcomes = {one["outcome"] for one in targets.values()}
    better = "better" in outcomes and "worse" not in outcomes
    found = {"better": better, "held_out_after": format_time(split, data.steps.zone), "targets": targets}
    return challenger, displayed("refit", found)


def _held_out_split(name: str, results: LabResults, seen: int) -> int:
    """Find the last time that the challenger may learn from, for a sensor that has run until `seen`."""
    new = np.sort(results.sampled[results.sampled > seen])
    if len(new) < 2 * _FEWEST_HELD_OUT:
        raise InputError(
            f"Only {len(new)} result(s) of {name!r} are newer than the sensor, and a refit needs "
            f"{2 * _FEWEST_HELD_OUT}: some to learn from, and some to be judged on. Wait for more."
        )
    return int(new[-max(math.ceil(_HELD_OUT * len(new)), _FEWEST_HELD_OUT)]) - 1


def _before_a_batch(split: int, allowed: Times, results: dict[str, LabResults], seen: int) -> int:
    """Move the split to just before a batch, with new results on both sides of it."""
    for one in results.values():
        held_out = count_after(one.sampled, allowed)
        allowed = allowed[(held_out >= _FEWEST_HELD_OUT) & (held_out < (one.sampled > seen).sum())]
    if not len(allowed):
        raise InputError(
            f"A refit needs a new batch to learn from, and later ones with {_FEWEST_HELD_OUT} results to be judged on. "
            "Wait for more batches."
        )
    return nearest_cut(allowed, split)


def _judge_challenger(sheet: Scoresheet) -> dict[str, Any]:
    """Score the challenger against the present sensor, and put the outcome in words."""
    if sheet.rows.sum() < _FEWEST_HELD_OUT / 2:
        raise InputError("Too few of the newest results have an estimate from both sensors. Check the tables' end.")
    judged = sheet.judge("challenger")
    found = judged["against"]["present"]
    opening = {"better": "is better", "unclear": "is not clearly better"}.get(found["outcome"], "is not better")
    verdict = f"The challenger {opening}: its error is {ratio_in_words(found['ratio'])} that of the present sensor."
    return judged | found | {"verdict": " ".join([verdict, *batches_in_words(judged.get("batches"))])}


def previous_file(path: Path) -> Path:
    """Give the path at which a promotion keeps the sensor that it replaced."""
    return path.with_name(f"{path.stem}.previous{path.suffix}")


def promote(challenger: SoftSensor, path: str | os.PathLike[str]) -> None:
    """Save the challenger over a sensor's file, and keep the old one beside it. A running service takes it over."""
    with replacing(previous_file(Path(path))) as file:
        file.write(Path(path).read_bytes())
    challenger.save(path)


def undo_promotion(path: str | os.PathLike[str]) -> None:
    """Swap a sensor's file with the one that its last promotion replaced. Neither is ever missing."""
    present, previous = Path(path), previous_file(Path(path))
    if not (present.is_file() and previous.is_file()):
        raise InputError(f"{previous}: there is no such file beside the sensor, so there is nothing to go back to.")
    with replacing(previous) as kept, replacing(present) as restored:
        kept.write(present.read_bytes())
        restored.write(previous.read_bytes())
