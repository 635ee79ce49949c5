"""Which tags a sensor leans on over its latest training results, and how its estimate depends on the strongest."""

from dataclasses import dataclass

import numpy as np

from lablag._utils.arrays import Floats, evenly
from lablag.inspection.reference import ReferenceModel

_ROWS, _EVALUATIONS = 72, 64
_MOST_CELLS = 8000  # rows x tags
_MOST_TAGS, _MOST_CURVES = 12, 6
_INDIVIDUALS, _LEVELS = 16, 11


@dataclass(frozen=True)
class Influence:
    """One tag's Shapley values at recent training results, and the estimate's partial dependence on it."""

    tag: str
    contributions: Floats  # (results,), in the target's units
    readings: Floats  # (results,): at the lag that matters most, on the internal scale; NaN for a category
    levels: Floats  # in the tag's units; empty if no curves were drawn
    curves: Floats  # (individuals, levels): the estimate with the tag steady at each level


def influences(reference: ReferenceModel, now: int) -> list[Influence]:
    """Give the influence of each tag that has any, strongest first."""
    game, channels, lag_specs = reference.game(now), reference.inputs.channels, reference.estimator.lag_specs
    rows = min(_ROWS, max(_MOST_CELLS // game.players, _INDIVIDUALS))
    windows = [one[evenly(len(one), rows)] for one in reference.windows]
    shares = game.shapley(windows, _EVALUATIONS)[0]
    individuals = [one[evenly(len(one), _INDIVIDUALS)] for one in windows]
    sizes, found = np.abs(shares).mean(axis=0), []
    for rank, tag in enumerate(np.argsort(-sizes, kind="stable")[: min(_MOST_TAGS, np.count_nonzero(sizes))].tolist()):
        readings, levels = np.full(len(shares), np.nan), np.empty(0)
        curves: Floats = np.empty((0, 0))
        if not reference.inputs.tags[tag].levels:
            parts = list(zip(windows, lag_specs, game.owners, strict=True))
            seen = np.hstack([one[:, lag_spec.visible & (owners == tag)] for one, lag_spec, owners in parts])
            departures = seen - seen.mean(axis=0)
            likeness = np.abs(shares[:, tag] @ departures) / (np.linalg.norm(departures, axis=0) + 1e-9)
            readings, channel = seen[:, likeness.argmax()], int(np.flatnonzero(channels.tag == tag)[0])
            if rank < _MOST_CURVES:
                low, high = np.quantile(seen, [0.02, 0.98]).tolist()
                steady = np.linspace(low, high, _LEVELS, dtype=np.float32)
                settings = ([level * lag_spec.visible for lag_spec in lag_specs] for level in steady)
                curves = np.array([game.with_player_at(individuals, tag, one) for one in settings]).T
                levels = steady * channels.scale[channel] + channels.centre[channel]
        found.append(Influence(reference.inputs.tags[tag].name, shares[:, tag], readings, levels, curves))
    return found
