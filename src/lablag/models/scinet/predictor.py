"""What a saved sensor keeps of SCINet and SSCI-XGBoost. It needs neither scikit-learn nor Optax."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lablag._utils.arrays import Floats
from lablag.models.inference import FixedBatchRunner, network_input, with_weights
from lablag.models.predictors import Predictor, TreePredictor
from lablag.models.scinet.network import SCINet
from lablag.storage.stored import Stored


@dataclass
class Encoding(Stored, type_id="scinet-encoding"):
    """A trained SCINet encoder, with the scaling of its inputs."""

    mean: Floats  # (tags,)
    scale: Floats  # (tags,)
    architecture: dict[str, int]  # the arguments of `SCINet.initial`
    weights: dict[str, Floats]

    @cached_property
    def _encode(self) -> FixedBatchRunner:
        """Give the callable that runs the encoder in batches of one size."""
        return FixedBatchRunner(SCINet.encode, with_weights(SCINet.initial(**self.architecture), self.weights))

    def __call__(self, windows: Floats) -> Floats:
        """Give the code of each window, in the shape (samples, the network's steps, tags)."""
        standardised = network_input(windows, self.mean, self.scale, self.architecture["steps"])
        return self._encode(standardised).astype(np.float64)

    def code_and_window(self, windows: Floats) -> Floats:
        """Give the trees' features: the steps of the code, followed by those of the raw window."""
        return np.concatenate([self(windows), windows], axis=1)


@dataclass
class EncodedTreePredictor(Predictor, type_id="encoded-tree-predictor"):
    """A trained SSCI-XGBoost: the encoder, and trees that take its code together with the raw window."""

    encoding: Encoding
    trees: TreePredictor

    def predict(self, windows: Floats) -> Floats:
        return self.trees.predict(self.encoding.code_and_window(windows))
