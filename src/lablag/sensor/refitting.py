"""`lablag refit`: train a challenger on newer data, and judge it beside the present sensor on data neither saw."""

import math
import os
from pathlib import Path
from typing import Any

import numpy as np

from lablag._utils.errors import InputError
from lablag._utils.files import replacing
from lablag.evaluation.backtest import published_at
from lablag.evaluation.scoresheet import Scoresheet
from lablag.evaluation.verdict import ratio_in_words
from lablag.preprocessing.preparation import prepare
from lablag.readers import Source
from lablag.sensor.replay import estimates_through
from lablag.sensor.soft_sensor import SoftSensor
from lablag.timeline.clock import format_time
from lablag.timeline.results import LabResults
from lablag.training.walk_forward import Progress

_HELD_OUT = 0.4  # of the results that are new to the sensor in service
_FEWEST_HELD_OUT = 12


def refit(
    sensor: SoftSensor, process: Source, lab: "Source | None" = None, *, progress: Progress | None = None
) -> tuple[SoftSensor, dict[str, Any]]:
    """The challenger, moved on to the end of the tables; and what `lablag refit --json` prints. `sensor` is unchanged.

    It has the same options, and learns from the tables up to their newest results, on which both are then scored.
    """
    sources, settings = sensor.read(process, lab), sensor.settings
    data, seen = prepare(sources, settings), sensor.fitted.engine.clock
    final = data.usable_results
    split = min(_split(name, one, seen) for name, one in final.items())
    challenger = SoftSensor(**settings.model_dump()).fit_to(sources.known_by(split), progress)
    runs = [estimates_through(one, sources, settings) for one in (sensor.fitted.moving_copy(), challenger.fitted)]

    targets = {}
    for place, (name, results) in enumerate(final.items()):
        feedback = challenger.fitted.engine.estimators[place].feedback
        results = results[np.argsort(results.sampled)]
        results = results[results.sampled > split]
        # A moment earlier, so that with no lab delay neither is scored on a result that it has just been told.
        sampled = results.sampled - (results.reported == results.sampled)
        old, new = (published_at(name, settings, sampled, run[place].times, run[place].estimate) for run in runs)
        distrusted = np.isin(results.sampled, feedback.outlier_samples)
        sheet = Scoresheet(results.values, distrusted, {"challenger": new, "present": old}, name in settings.grades)
        targets[name] = _judge(sheet)
    outcomes = {one["outcome"] for one in targets.values()}
    better = "better" in outcomes and "worse" not in outcomes
    return challenger, {"better": better, "held_out_after": format_time(split, data.steps.zone), "targets": targets}


def _split(name: str, results: LabResults, seen: int) -> int:
    new = np.sort(results.sampled[results.sampled > seen])
    if len(new) < 2 * _FEWEST_HELD_OUT:
        raise InputError(
            f"Only {len(new)} result(s) of {name!r} are newer than the sensor, and a refit needs "
            f"{2 * _FEWEST_HELD_OUT}: some to learn from, and some to be judged on. Wait for more."
        )
    return int(new[-max(math.ceil(_HELD_OUT * len(new)), _FEWEST_HELD_OUT)]) - 1


def _judge(sheet: Scoresheet) -> dict[str, Any]:
    if sheet.rows.sum() < _FEWEST_HELD_OUT / 2:
        raise InputError("Too few of the newest results have an estimate from both sensors. Check the tables' end.")
    judged = sheet.judge("challenger")
    found = judged["against"]["present"]
    opening = {"better": "is better", "unclear": "is not clearly better"}.get(found["outcome"], "is not better")
    verdict = f"The challenger {opening}: its error is {ratio_in_words(found['ratio'])} that of the present sensor."
    return judged | found | {"verdict": verdict}


def previous_file(path: Path) -> Path:
    return path.with_name(f"{path.stem}.previous{path.suffix}")


def promote(challenger: SoftSensor, path: str | os.PathLike[str]) -> None:
    """Put it in the place of the file, which is kept beside it. A service that runs that file then takes it over."""
    with replacing(previous_file(Path(path))) as file:
        file.write(Path(path).read_bytes())
    challenger.save(path)


def undo_promotion(path: str | os.PathLike[str]) -> None:
    """Swap the file and the one kept beside it. Neither is ever missing."""
    present, previous = Path(path), previous_file(Path(path))
    if not (present.is_file() and previous.is_file()):
        raise InputError(f"{previous}: there is no such file beside the sensor, so there is nothing to go back to.")
    with replacing(previous) as kept, replacing(present) as restored:
        kept.write(present.read_bytes())
        restored.write(previous.read_bytes())
