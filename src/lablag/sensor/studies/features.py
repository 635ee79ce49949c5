"""The lag features that a sensor's models see, as a table for a data scientist's own work."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any, Literal

import numpy as np
import pandas as pd

from lablag._utils.errors import InputError
from lablag.models.registry import BANDS
from lablag.options.settings import Settings
from lablag.preprocessing.inputs import InputPipeline
from lablag.preprocessing.preparation import prepare
from lablag.preprocessing.sources import read_sources
from lablag.readers import Source
from lablag.timeline.clock import to_index
from lablag.training.examples import widened
from lablag.training.knowledge import ProcessKnowledge

_MOST_CELLS = 500_000_000


def lag_features(
    process: Source,
    lab: Source | None = None,
    *,
    target: str | Sequence[str],
    lab_delay: str | timedelta | None = None,
    at: Literal["samples", "steps"] = "samples",
    **options: Any,
) -> pd.DataFrame:
    """Give each lab result beside the lag features of the process at its sample time.

    Tags are read, screened for leaks, validated and imputed as `SoftSensor.fit` does it. A feature uses only readings
    stamped by its row's time. The checks' limits are learned from the whole record.

    Parameters
    ----------
    process : table, path or list of them
        The process readings.
    lab : table, path or list of them, optional
        The lab results. Without it, the target is a column of `process`.
    target : str
        The quality whose results give the rows.
    lab_delay : str or timedelta, optional
        The time from sample to report, such as "2h". It is needed unless the lab table has report times.
    at : {"samples", "steps"}, default "samples"
        With "steps", there is a row for every step of the process, and no result.
    **options
        Any other options of `SoftSensor`.

    Returns
    -------
    pandas.DataFrame
        It is indexed by time. The column `steam_lag_4_5` is the mean of `steam` from 4 to 5 steps back, in the tag's
        own unit. At samples, the target and its `reported` time come first. To validate a model honestly, train it
        only on rows that were reported before the first row that it is tested on.

    Examples
    --------
    >>> import lablag
    >>> from lablag.plants import simulate_column
    >>> plant = simulate_column(days=10)
    >>> table = lablag.lag_features(plant.process, plant.lab, target="C4", lab_delay="2h", tags=["steam_flow"])
    >>> list(table.columns[:4])
    ['C4', 'reported', 'steam_flow_lag_0', 'steam_flow_lag_1']
    """
    if at not in ("samples", "steps"):
        raise InputError(f"Option 'at': give 'samples' or 'steps', not {at!r}.")
    settings = Settings.checked({"target": target, "lab_delay": lab_delay, **options})
    name, data = settings.one_target(None, "tabulate"), prepare(read_sources(process, lab, settings), settings)
    results, zone = data.results[name].standing_at(np.iinfo(np.int64).max), data.steps.zone
    inputs, history, _ = InputPipeline.learn(data.steps, data.sampling, settings, results.sampled, [results])
    results = results[history.covers(results.sampled)].in_sample_order()

    knowledge = ProcessKnowledge.of(inputs.tags, data.sampling.period, settings)
    edges = widened(BANDS, int(np.median(np.diff(results.sampled))) // data.sampling.period)
    spec = knowledge.lag_spec(edges, tuple(range(history.channels)), signed_too=True)
    times = results.sampled if at == "samples" else history.times
    if len(times) * spec.visible.size > _MOST_CELLS:
        raise InputError(f"That table would have over {_MOST_CELLS:,} cells. Choose fewer tags or a longer period.")
    windows = history.sample_windows(times, settings.sample_span * (at == "samples"), spec)

    columns: dict[str, Any] = {}
    if at == "samples":
        grades = settings.grades.get(name)
        columns[name] = np.array(grades)[results.values.astype(int) - 1] if grades else results.values
        columns["reported"] = to_index(results.reported, zone)
    for channel, (label, delay) in enumerate(zip(knowledge.labels, spec.delays or [0] * history.channels, strict=True)):
        values = windows[:, ::-1, channel] * inputs.channels.scale[channel] + inputs.channels.centre[channel]
        for band in np.flatnonzero(spec.visible[::-1, channel]).tolist():
            lags = dict.fromkeys((delay + edges[band], delay + edges[band + 1] - 1))
            columns["_".join([label, "lag", *map(str, lags)])] = values[:, band]
    return pd.DataFrame(columns, to_index(times, zone))
