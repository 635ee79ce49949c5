"""What a saved sensor keeps of SCINet and SSCI-XGBoost. It needs neither scikit-learn nor Optax."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lablag._utils.arrays import Floats
from lablag.models.inference import InBlocks, network_input, with_weights
from lablag.models.predictors import Predictor, TreePredictor
from lablag.models.scinet.network import SCINet
from lablag.storage.stored import Stored


@dataclass
class Encoding(Stored, type_id="scinet-encoding"):
    """A trained dynamic feature extractor, with the scaling of its inputs."""

    mean: Floats  # (tags,)
    scale: Floats  # (tags,)
    build: dict[str, int]  # the arguments of `SCINet.initial`
    weights: dict[str, Floats]

    @cached_property
    def network(self) -> SCINet:
        return with_weights(SCINet.initial(**self.build), self.weights)

    @cached_property
    def _encode(self) -> InBlocks:
        return InBlocks(SCINet.encode, self.network)

    def __call__(self, windows: Floats) -> Floats:
        """(samples, steps, tags) -> the code, (samples, the network's steps, tags)."""
        return self._encode(network_input(windows, self.mean, self.scale, self.build["steps"])).astype(np.float64)

    def beside(self, windows: Floats) -> Floats:
        """What the trees see: the steps of the code, then those of the raw window."""
        return np.concatenate([self(windows), windows], axis=1)


@dataclass
class EncodedTreePredictor(Predictor, type_id="encoded-tree-predictor"):
    encoding: Encoding
    trees: TreePredictor

    def predict(self, windows: Floats) -> Floats:
        return self.trees.predict(self.encoding.beside(windows))
