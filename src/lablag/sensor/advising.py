"""`lablag optimize`: from a fitted plant and its latest readings to advice. It never writes to a plant."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lablag._utils.errors import InputError, listed
from lablag._utils.threads import one_blas_thread
from lablag.energy.advice import advise
from lablag.energy.plant import NEVER_MOVED, PresentState
from lablag.energy.stages import StagedMove
from lablag.energy.steady import SteadyState
from lablag.flowsheet.description import Flowsheet
from lablag.options.settings import Settings
from lablag.preprocessing.sources import Sources
from lablag.sensor.fitted import FittedSensor
from lablag.sensor.replay import check_clock
from lablag.timeline.clock import format_time
from lablag.timeline.steps import Resampler


def advise_from(
    fitted: FittedSensor,
    sources: Sources,
    settings: Settings,
    objective: str,
    at: int | None,
    after: Sequence[int],
    flowsheet: Any,
) -> dict[str, Any]:
    """Advise set points from the plant's state at the time `at`, or else at the last reading.

    `after` holds the times of the earlier stages of the same move.
    """
    sheet, plant = settings.flowsheet, fitted.plant
    if sheet is None:
        raise InputError("This sensor has no flowsheet, so it cannot advise. Fit one with --flowsheet.")
    if plant is None:
        raise InputError(
            f"There is nothing to advise on. {listed(sheet.handles)}: {NEVER_MOVED}. Fit on a period with moves."
            if sheet.handles
            else "The flowsheet has no manipulated variables to advise on. Add some under [handles], and fit again."
        )
    if flowsheet is not None:
        sheet = _check_same_plant(sheet, Flowsheet.of(flowsheet))
    check_clock(fitted, sources)

    def state_at(time: int | None, remedy: str) -> PresentState:
        """Estimate the plant's state from the readings up to a time."""
        assert sources.readings is not None
        steps = sources.readings.between(None, time)
        if len(steps) and (resampler := fitted.engine.resampler):
            steps = Resampler.gathered(resampler.period, steps)
        if not len(steps) or (time is not None and time - steps.times[-1] > plant.sampling.gap):
            when = "" if time is None else f" at {format_time(time, steps.zone)}"
            raise InputError(f"{steps.source}: there is no step{when} to advise from. {remedy}.")
        return plant.present(steps, sheet)

    assert sources.readings is not None
    zone, earlier = sources.readings.zone, sorted(set(after))
    with one_blas_thread(), np.errstate(divide="ignore", invalid="ignore"):
        steady = SteadyState(sheet, plant, fitted.engine, state_at(at, "Choose another time or file"))
        if not earlier:
            return advise(StagedMove.begin(steady), objective, settings.coverage, zone)
        if earlier[-1] >= steady.present.time:
            raise InputError(
                f"There are no readings after the stage of {format_time(earlier[-1], zone)}. "
                "Export newer ones, or leave that time out of --after."
            )
        origin = state_at(earlier[0], "A later stage needs the readings from before the first, so export those too")
        return advise(StagedMove.resume(steady, origin, earlier), objective, settings.coverage, zone)


def _check_same_plant(fitted: Flowsheet, given: Flowsheet) -> Flowsheet:
    """Check that a flowsheet differs from that of the fit only in limits, steps, prices and factors, and give it."""
    ours, theirs = (one.model_dump(exclude={"streams": {"__all__": {"price"}}}) for one in (fitted, given))
    for entry in ("blocks", "streams", "links", "production", "disturbances"):
        if ours[entry] != theirs[entry] or list(given.duties) != list(fitted.duties):
            raise InputError(f"The flowsheet's {entry} differ from those of the fit. Fit again with this flowsheet.")
    if changed := (given.handles.keys() ^ fitted.handles.keys()) | (given.constraints.keys() - fitted.mentions.keys()):
        raise InputError(f"The fit's flowsheet differs in {listed(sorted(changed))}. Fit again with this one.")
    return given
