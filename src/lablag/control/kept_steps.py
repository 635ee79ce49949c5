"""Turn the scaled steps that a sensor keeps back into readings."""

import numpy as np

from lablag.engine.core import Engine
from lablag.timeline.readings import Readings


def kept_readings(engine: Engine, zone: str | None = None) -> Readings:
    """Give the measured tags at the kept steps. A reading that had failed comes back as what stood in for it."""
    channels, steps = engine.inputs.channels, engine.history.steps
    unscaled, columns = channels.unscaled(steps.values), []
    for place, tag in enumerate(engine.tags):
        own = channels.tag == place
        values = unscaled[:, own]
        # Rounding off the error of single precision makes a value that rested exact again.
        decimals = 5 - int(np.ceil(np.log10(channels.scale[own][0])))
        columns.append(values.argmax(axis=1) if tag.levels else values[:, 0].round(decimals))
    values = np.where(steps.working[:, None], np.column_stack(columns), np.nan)
    return Readings(steps.times.copy(), values, engine.tags, zone, "the steps that the sensor keeps")
