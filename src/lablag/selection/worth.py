"""A tag's worth: its Shapley share of the target's variance, as in Lindeman, Merenda and Gold's split of R²."""

from collections.abc import Sequence

import numpy as np

from lablag._utils.arrays import Floats
from lablag._utils.shapley import Game
from lablag.selection.effects import AdditiveModel

_COALITIONS = 2048  # all of them for up to 11 tags
_RIDGE = 1e-8  # lets two copies of a tag share one effect


def variance_shares(model: AdditiveModel, tags: Sequence[int]) -> dict[int, float]:
    """Give each tag's gain in adjusted R², averaged over the orders in which `tags` could join the model's others.

    Each effect keeps its fitted shape, and only its size is fitted again. A product needs both of its tags.
    """
    count = len(model.y)
    if not tags:
        return {}
    columns = np.column_stack([*model.contributions(), model.y])
    columns = (columns - columns.mean(axis=0)) / (columns.std(axis=0) + 1e-12)
    correlations = columns.T @ columns / count
    needs = np.array([[tag in effect.tags for effect in model.effects] for tag in tags], float)
    # A lag, and any smoothing, were fitted too.
    parameters = [
        effect.size + sum(1 + bool(one.time_constant or one.half_width) for one in effect.inputs)
        for effect in model.effects
    ]

    def explained(coalitions: list[Floats]) -> Floats:
        """Give the adjusted R² of each row of tags, in which 1 marks those that are present."""
        used = (1 - coalitions[0]) @ needs == 0
        gram = correlations[:-1, :-1] * used[:, None] * used[:, :, None] + _RIDGE * np.eye(len(parameters))
        with_target = correlations[-1, :-1] * used
        fitted = (np.linalg.solve(gram, with_target[..., None])[..., 0] * with_target).sum(axis=1)
        return 1 - (1 - fitted) * (count - 1) / np.maximum(count - 1 - used @ parameters, 1)

    game = Game(explained, [np.zeros(len(tags))], [np.arange(len(tags))], len(tags))
    shares = game.shapley([np.ones((1, len(tags)))], _COALITIONS)[0][0]
    return dict(zip(tags, shares.clip(0, 1).tolist(), strict=True))
