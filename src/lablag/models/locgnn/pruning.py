"""Keep each block's LSTM only if it improves on the block's linear energy balance."""

from dataclasses import replace
from typing import Any

import numpy as np

from lablag._utils.arrays import Floats
from lablag.flowsheet.wiring import BlockWiring
from lablag.models.locgnn.predictor import PlantPredictor

# The epoch was chosen on the same rows, so an LSTM that has learned nothing still gains a little on them.
_MUST_REACH = 0.95  # of the RMSE without it


def prune_lstms(
    plant: PlantPredictor, windows: Floats, duties: Floats, *, keep_all: bool
) -> tuple[PlantPredictor, dict[str, dict[str, Any]]]:
    """Switch off the LSTMs that do not help on these held-out rows, and give the evidence for each block.

    Blocks are judged from upstream down, so that each sees the linked estimates that it will be given in use.
    """
    verdicts = {}
    for block in plant.wiring.blocks:
        pruned = _without_lstm(plant, block)
        own = [duty for duty in block.duties if not np.isnan(duties[:, duty]).all()]
        ratio = None
        if own:
            with_it, without = (
                np.nanmean(((one.predict(windows) - duties) / plant.duty_scale)[:, own] ** 2, axis=0) + 1e-12
                for one in (plant, pruned)
            )
            ratio = float(np.exp(np.log(with_it / without).mean() / 2))
        kept = keep_all or (ratio is not None and ratio < _MUST_REACH)
        plant, verdicts[block.name] = plant if kept else pruned, {"kept": kept, "rmse_ratio": ratio}
    return replace(plant), verdicts  # a copy, which does not hold on to these rows as its last question


def _without_lstm(plant: PlantPredictor, block: BlockWiring) -> PlantPredictor:
    """Give a copy of the model in which the correction to this block's duties is 0."""
    output_scale = plant.output_scale.copy()
    output_scale[list(block.duties)] = 0
    return replace(plant, output_scale=output_scale)
