"""SCINet's autoencoder as a scikit-learn transformer."""

import math
from dataclasses import dataclass
from numbers import Integral
from typing import Self

from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_random_state, check_scalar

from lablag._utils.arrays import Floats, evenly
from lablag.models.base import WindowEstimator, as_windows
from lablag.models.inference import input_scaling, named_weights, network_input
from lablag.models.predictors import flat
from lablag.models.scinet.network import SCINet, reconstruction_error
from lablag.models.scinet.predictor import Encoding
from lablag.models.training import Schedule, train


@dataclass(eq=False, repr=False)
class SCINetEncoder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, WindowEstimator):
    """Learns dynamic features of windows (samples, steps, tags), given in time order, without labels.

    A window is padded at its old end to a multiple of 2**levels steps. Its code has that many steps for each tag,
    and `transform` returns it flat: (samples, steps * tags). After `fit`, `encoding_` is the trained network and
    `curves_` its training and validation loss by epoch.

    Parameters
    ----------
    levels : Depth of the tree of even/odd splits.
    expansion : Hidden channels of a convolution module, for each tag.
    kernel : Width of a module's first convolution, in steps.
    epochs : The most passes over the windows; 0 leaves the network untrained.
    batch_size, learning_rate : Of Adam. The rate is halved on a plateau.
    max_windows : Above this many, an evenly spaced sample is trained on.
    random_state : Seeds the first weights and the order of the batches.
    """

    levels: int = 3
    expansion: int = 3
    kernel: int = 3
    epochs: int = 100
    batch_size: int = 32
    learning_rate: float = 0.01
    max_windows: int = 20_000
    random_state: int | None = 0

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        for name in ("levels", "expansion", "kernel", "max_windows"):
            check_scalar(getattr(self, name), name, Integral, min_val=1)
        schedule = Schedule(self.epochs, self.batch_size, self.learning_rate)
        windows = as_windows(self, X, reset=True)
        given_steps, tags = windows.shape[1:]
        steps = math.ceil(given_steps / 2**self.levels) * 2**self.levels
        windows = windows[evenly(len(windows), self.max_windows)]

        mean, scale = input_scaling(windows)
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        build = {"steps": steps, "tags": tags, "seed": seed}
        build |= {"levels": self.levels, "expansion": self.expansion, "kernel": self.kernel}
        rows = (network_input(windows, mean, scale, steps),)
        trained = train(SCINet.initial(**build), reconstruction_error, rows, schedule, seed)

        self.encoding_ = Encoding(mean, scale, build, named_weights(trained.network))
        self.curves_ = trained.curves
        self._n_features_out = steps * tags
        self.n_steps_ = given_steps
        return self

    def transform(self, X: ArrayLike) -> Floats:
        windows = self._windows(X)
        return flat(self.encoding_(windows))
