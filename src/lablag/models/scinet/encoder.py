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
    """A transformer that learns dynamic features of windows without labels, by SCINet's autoencoder.

    A window is padded at its old end to a multiple of 2**levels steps, and its code has that many steps for each tag.

    Parameters
    ----------
    levels : int, default=3
        The depth of the tree of even/odd splits.
    expansion : int, default=3
        The number of hidden channels of a convolution module, for each tag.
    kernel : int, default=3
        The width of a module's first convolution, in steps.
    epochs : int, default=100
        The most passes over the windows. With 0 the network stays untrained.
    batch_size : int, default=32
        The number of windows in a step of Adam.
    learning_rate : float, default=0.01
        Adam's first learning rate, which is halved on a plateau.
    max_windows : int, default=20000
        The most windows to train on. From more, an evenly spaced sample is taken.
    random_state : int or None, default=0
        The seed of the first weights and of the order of the batches.

    Attributes
    ----------
    encoding_ : Encoding
        The trained network, with the scaling of its inputs.
    curves_ : dict
        The "training" and "validation" losses, each a list by epoch.
    n_features_in_ : int
        The number of tags.
    n_steps_ : int
        The number of steps in a training window.

    Examples
    --------
    >>> import numpy as np
    >>> from lablag.models import SCINetEncoder
    >>> X = np.random.default_rng(0).normal(size=(40, 4, 3))
    >>> encoder = SCINetEncoder(levels=1, expansion=1, epochs=1).fit(X)
    >>> encoder.transform(X).shape
    (40, 12)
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
        """Train the autoencoder to reconstruct the windows.

        Parameters
        ----------
        X : array-like of shape (samples, steps, tags) or (samples, tags)
            Windows of readings in time order, each with its oldest step first. A plain table is one step.
        y : ignored
            Accepted so that the encoder can be a step of a pipeline.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> import numpy as np
        >>> from lablag.models import SCINetEncoder
        >>> X = np.random.default_rng(0).normal(size=(40, 4, 3))
        >>> encoder = SCINetEncoder(levels=1, expansion=1, epochs=1).fit(X)
        >>> len(encoder.curves_["training"])
        1
        """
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
        """Give the code of each window.

        Parameters
        ----------
        X : array-like of shape (samples, steps, tags) or (samples, tags)
            Windows of the tags that `fit` saw. One with too few steps is padded with its oldest step.

        Returns
        -------
        ndarray of shape (samples, padded steps * tags)
            The codes, flattened.

        Examples
        --------
        >>> import numpy as np
        >>> from lablag.models import SCINetEncoder
        >>> X = np.random.default_rng(0).normal(size=(40, 4, 3))
        >>> encoder = SCINetEncoder(levels=1, expansion=1, epochs=0).fit(X)
        >>> encoder.transform(X[:2]).shape
        (2, 12)
        """
        windows = self._windows(X)
        return flat(self.encoding_(windows))
