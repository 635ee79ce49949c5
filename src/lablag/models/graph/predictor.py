"""What a saved sensor keeps of VSL-STGCN."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lablag._utils.arrays import Floats
from lablag.models.graph.network import GraphNetwork
from lablag.models.inference import FixedBatchRunner, network_input, with_weights
from lablag.models.predictors import LinearPredictor, Predictor


@dataclass
class GraphPredictor(Predictor, type_id="graph-predictor"):
    """A trained VSL-STGCN: a linear fit, and the network that corrects it."""

    start: LinearPredictor
    mean: Floats  # (tags,)
    scale: Floats
    output_scale: float  # of the network's output
    architecture: dict[str, int]  # the arguments of `GraphNetwork.initial`
    weights: dict[str, Floats]

    @cached_property
    def network(self) -> GraphNetwork:
        """Build the network from its saved weights, on first use."""
        return with_weights(GraphNetwork.initial(**self.architecture), self.weights)

    @cached_property
    def _run(self) -> FixedBatchRunner:
        """Give the callable that runs the network in batches of one size."""
        return FixedBatchRunner(GraphNetwork.__call__, self.network)

    def predict(self, windows: Floats) -> Floats:
        correction = self._run(network_input(windows, self.mean, self.scale, self.architecture["steps"]))
        return self.start.predict(windows) + self.output_scale * correction.astype(np.float64)
