"""What a saved sensor keeps of LOCGNN."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from lablag._utils.arrays import Floats
from lablag.flowsheet.wiring import BlockWiring, Wiring
from lablag.models.inference import FixedBatchRunner, network_input, with_weights
from lablag.models.locgnn.network import BlockNetwork, with_delayed
from lablag.models.predictors import Predictor
from lablag.storage.stored import Stored


def balance_terms(block: BlockWiring, series: Floats, duties: Floats) -> Floats:
    """Give the terms of a block's energy balance: its readings, flows times temperatures, and linked duties.

    The result has the shape (samples, steps, terms).
    """
    flows, temperatures = np.array(block.enthalpies, int).reshape(-1, 2).T
    enthalpies = series[..., flows] * series[..., temperatures]
    return np.concatenate([series[..., list(block.inputs)], enthalpies, duties[..., list(block.upstream)]], axis=2)


def apply_lagged_gains(terms: Floats, gains: Floats) -> Floats:
    """Apply gains of shape (steps, terms) at every step of each window, as a causal convolution.

    The oldest step stands for those before it.
    """
    steps = np.arange(len(gains))
    return (terms @ gains.T)[:, (steps[:, None] + steps - steps[-1]).clip(0), steps].sum(axis=2)


@dataclass
class PlantPredictor(Stored, type_id="plant-predictor", shared=True):
    """A trained LOCGNN, which estimates all of a plant's duties at once.

    The network corrects each block's linear energy balance, which is 0 without `linear_start`.
    """

    wiring: Wiring
    mean: Floats  # (tags,)
    scale: Floats
    duty_mean: Floats  # (duties,)
    duty_scale: Floats
    gains: list[Floats]  # for each duty: (steps, its block's terms)
    intercepts: Floats
    output_scale: Floats  # of the network's correction to each standardised duty; 0 if its LSTM is switched off
    hidden: int
    weights: dict[str, Floats]
    _last: tuple[Floats, Floats] | None = field(default=None, init=False, repr=False, compare=False)

    @cached_property
    def _run(self) -> FixedBatchRunner:
        """Give the callable that runs the network in batches of one size."""
        network = with_weights(BlockNetwork.initial(self.wiring, self.hidden, 0), self.weights)
        return FixedBatchRunner(BlockNetwork.__call__, network)

    def network_inputs(self, windows: Floats, delta: Floats | float = 0.0) -> tuple[Floats, Floats, Floats]:
        """Give the network's arguments: standardised windows, linear estimates of the duties, and their units.

        `delta` is added to each standardised duty before the blocks downstream see it.
        """
        x = network_input(windows, self.mean, self.scale, len(self.gains[0]))
        series = np.asarray(with_delayed(x))
        start = np.zeros((*x.shape[:2], len(self.gains))) + self.intercepts + delta
        for block in self.wiring.blocks:
            terms = balance_terms(block, series, start)
            for duty in block.duties:
                start[..., duty] += apply_lagged_gains(terms, self.gains[duty])
        return x, start, np.tile(self.output_scale, (len(x), 1))

    def predict(self, windows: Floats) -> Floats:
        """Give the duties (samples, duties) for windows (samples, steps, tags).

        The last answer is kept, because each duty's estimator asks in turn about the same windows.
        """
        last = self._last
        if last is None or not np.array_equal(last[0], windows):
            duties = self._run(*self.network_inputs(windows)) * self.duty_scale + self.duty_mean
            last = self._last = windows.copy(), duties
        return last[1].copy()

    def direct_effects(self, windows: Floats) -> Floats:
        """Give how far each duty usually moves for a standard deviation of one input, with the others held.

        The result has the shape (duties, tags + duties).
        """
        count, delta = len(self.gains), 0.1
        base = self._run(*self.network_inputs(windows))
        moved = [self.network_inputs(windows + delta * tag) for tag in np.diag(np.nan_to_num(self.scale, posinf=0))]
        moved += [self.network_inputs(windows, delta * duty) for duty in np.eye(count)]
        total = np.stack([self._run(*inputs) - base for inputs in moved], axis=2) / delta
        # What passes through the links is taken out of each total effect.
        inverse = np.linalg.inv(total[..., -count:])
        direct = np.concatenate([inverse @ total[..., :-count], np.eye(count) - inverse], axis=2)
        return np.sqrt((direct**2).mean(axis=0))


@dataclass
class DutyPredictor(Predictor, type_id="duty-predictor"):
    """A predictor of one duty, which takes it from a shared `PlantPredictor` and puts it on the target's scale."""

    plant: PlantPredictor
    duty: int
    centre: float
    scale: float

    def predict(self, windows: Floats) -> Floats:
        return (self.plant.predict(windows)[:, self.duty] - self.centre) / self.scale
