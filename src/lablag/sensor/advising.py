"""`lablag optimize`: from a fitted plant and its latest readings to advice. It never writes to a plant."""

from dataclasses import replace
from typing import Any

import numpy as np

from lablag._utils.errors import InputError, listed
from lablag._utils.threads import one_blas_thread
from lablag.energy.advice import advise
from lablag.energy.plant import NEVER_MOVED
from lablag.energy.steady import SteadyState
from lablag.flowsheet.description import Flowsheet
from lablag.options.settings import Settings
from lablag.preprocessing.sources import Sources
from lablag.sensor.fitted import FittedSensor
from lablag.sensor.replay import check_clock
from lablag.timeline.clock import format_time
from lablag.timeline.steps import Resampler


def advise_from(
    fitted: FittedSensor, sources: Sources, settings: Settings, objective: str, at: int | None, flowsheet: Any
) -> dict[str, Any]:
    """Advise set points from the plant's state at the time `at`, or else at the last reading."""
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
    assert sources.readings is not None
    steps = sources.readings.between(None, at)
    if len(steps) and (resampler := fitted.engine.resampler):
        times, values = Resampler.start(resampler.period, steps).push(steps.times, steps.values, int(steps.times[-1]))
        steps = replace(steps, times=times, values=values)
    if not len(steps) or (at is not None and at - steps.times[-1] > plant.sampling.gap):
        when = "" if at is None else f" at {format_time(at, steps.zone)}"
        raise InputError(f"{steps.source}: there is no step{when} to advise from. Choose another time or file.")
    with one_blas_thread(), np.errstate(divide="ignore", invalid="ignore"):
        present = plant.present(steps, sheet)
        advice = advise(SteadyState(sheet, plant, fitted.engine, present), objective, settings.coverage)
    return {"time": format_time(present.time, steps.zone)} | advice


def _check_same_plant(fitted: Flowsheet, given: Flowsheet) -> Flowsheet:
    """Check that a flowsheet differs from that of the fit only in limits, steps, prices and factors, and give it."""
    for entry in ("blocks", "streams", "links", "production", "disturbances"):
        if getattr(given, entry) != getattr(fitted, entry) or list(given.duties) != list(fitted.duties):
            raise InputError(f"The flowsheet's {entry} differ from those of the fit. Fit again with this flowsheet.")
    if changed := (given.handles.keys() ^ fitted.handles.keys()) | (given.constraints.keys() - fitted.mentions.keys()):
        raise InputError(f"The fit's flowsheet differs in {listed(sorted(changed))}. Fit again with this one.")
    return given
