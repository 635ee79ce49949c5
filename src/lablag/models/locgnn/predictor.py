"""What a saved sensor keeps of LOCGNN."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from lablag._utils.arrays import Floats
from lablag.flowsheet.wiring import BlockWiring, Wiring
from lablag.models.inference import InBlocks, network_input, with_weights
from lablag.models.locgnn.network import BlockNetwork, with_late
from lablag.models.predictors import Predictor
from lablag.storage.stored import Stored


def balance_terms(block: BlockWiring, series: Floats, duties: Floats) -> Floats:
    """(samples, steps, terms) of a block's energy balance: its readings, flow times temperature, and linked duties."""
    flows, temperatures = np.array(block.enthalpies, int).reshape(-1, 2).T
    enthalpies = series[..., flows] * series[..., temperatures]
    return np.concatenate([series[..., list(block.inputs)], enthalpies, duties[..., list(block.upstream)]], axis=2)


def at_every_step(terms: Floats, gains: Floats) -> Floats:
    """Apply (steps, terms) gains as each step would have. The oldest step stands for those before it."""
    steps = np.arange(len(gains))
    return (terms @ gains.T)[:, (steps[:, None] + steps - steps[-1]).clip(0), steps].sum(axis=2)


@dataclass
class PlantPredictor(Stored, type_id="plant-predictor", shared=True):
    """All duties at once. The network corrects each block's linear energy balance, which is 0 without a start."""

    wiring: Wiring
    mean: Floats  # (tags,)
    scale: Floats
    duty_mean: Floats  # (duties,)
    duty_scale: Floats
    gains: list[Floats]  # for each duty: (steps, its block's terms)
    intercepts: Floats
    unit: Floats  # of the network's correction to each standardised duty
    hidden: int
    weights: dict[str, Floats]
    _last: tuple[Floats, Floats] | None = field(default=None, init=False, repr=False, compare=False)

    @cached_property
    def network(self) -> BlockNetwork:
        return with_weights(BlockNetwork.initial(self.wiring, self.hidden, 0), self.weights)

    @cached_property
    def _run(self) -> InBlocks:
        return InBlocks(BlockNetwork.__call__, self.network)

    def network_inputs(self, windows: Floats, nudge: Floats | float = 0.0) -> tuple[Floats, Floats, Floats]:
        """`nudge` is added to each standardised duty, before the blocks downstream see it."""
        x = network_input(windows, self.mean, self.scale, len(self.gains[0]))
        series, start = np.asarray(with_late(x)), np.zeros((*x.shape[:2], len(self.gains))) + self.intercepts + nudge
        for block in self.wiring.blocks:
            terms = balance_terms(block, series, start)
            for duty in block.duties:
                start[..., duty] += at_every_step(terms, self.gains[duty])
        return x, start, np.tile(self.unit, (len(x), 1))

    def predict(self, windows: Floats) -> Floats:
        """(samples, steps, tags) -> (samples, duties). Each duty's tracker asks in turn about the same windows."""
        last = self._last
        if last is None or not np.array_equal(last[0], windows):
            duties = self._run(*self.network_inputs(windows)) * self.duty_scale + self.duty_mean
            last = self._last = windows.copy(), duties
        return last[1].copy()

    def direct_effects(self, windows: Floats) -> Floats:
        """(duties, tags + duties): the usual move of a duty for a deviation of one input, with the others held."""
        count, nudge = len(self.gains), 0.1
        base = self._run(*self.network_inputs(windows))
        moved = [self.network_inputs(windows + nudge * tag) for tag in np.diag(np.nan_to_num(self.scale, posinf=0))]
        moved += [self.network_inputs(windows, nudge * duty) for duty in np.eye(count)]
        total = np.stack([self._run(*inputs) - base for inputs in moved], axis=2) / nudge
        # What passes through the links is taken out of each total effect.
        undo = np.linalg.inv(total[..., -count:])
        direct = np.concatenate([undo @ total[..., :-count], np.eye(count) - undo], axis=2)
        return np.sqrt((direct**2).mean(axis=0))


@dataclass
class DutyPredictor(Predictor, type_id="duty-predictor"):
    """One of a plant's duties, on its target's internal scale."""

    plant: PlantPredictor
    duty: int
    centre: float
    scale: float

    def predict(self, windows: Floats) -> Floats:
        return (self.plant.predict(windows)[:, self.duty] - self.centre) / self.scale
