"""VSL-STGCN's network as a scikit-learn estimator. The paper's three stages are `lablag.selection.ShapPruner`."""

import copy
import math
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, Self

import equinox as eqx
import jax
import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state, check_scalar

from lablag._utils.arrays import Flags, Floats, evenly
from lablag.models.base import WindowRegressor, resolve_preset
from lablag.models.graph.links import TagGraph
from lablag.models.graph.network import GraphNetwork, squared_error
from lablag.models.graph.predictor import GraphPredictor
from lablag.models.inference import input_scaling, named_weights, network_input
from lablag.models.linear import linear_start
from lablag.models.predictors import LinearPredictor
from lablag.models.training import Schedule, TrainingResult, train

_TABLE_5 = {"graph_embedding": 10, "node_embedding": 6, "heads": 4, "kernel": 3, "channels": 3, "blocks": 2}
_PAPER = {"width": 80, "graph": "learned", "linear_start": False, "most_windows": 10_000}
_PAPER |= {"epochs": 200, "patience": 60, "batch_size": 256, "learning_rate": 0.001}
_DEFAULT = {"width": 0, "graph": "dependence", "linear_start": True, "most_windows": 5000}
_DEFAULT |= {"epochs": 60, "patience": 15, "batch_size": 32, "learning_rate": 0.003}
PRESETS: dict[str, dict[str, Any]] = {
    "default": _TABLE_5 | _DEFAULT,
    "paper-hlt": _TABLE_5 | _PAPER | {"graph_embedding": 16, "node_embedding": 8, "heads": 8, "kernel": 4},  # Table 2
    "paper-pd": _TABLE_5 | _PAPER,
}
_SHAPES = ("graph_embedding", "node_embedding", "heads", "channels", "kernel", "blocks")
_REFIT_DIVISOR = 5  # a refit starts from the last network, and gets the epochs divided by this
_VALIDATION_SHARE = 0.15


def training_schedule(settings: dict[str, Any]) -> Schedule:
    """Give the schedule that a preset's settings stand for."""
    return Schedule(
        settings["epochs"],
        settings["batch_size"],
        settings["learning_rate"],
        plateau_patience=math.ceil(settings["patience"] / 3),
        stopping_patience=settings["patience"],
        validation_share=_VALIDATION_SHARE,
    )


@dataclass(eq=False, repr=False)
class VSLSTGCN(WindowRegressor):
    """A spatio-temporal graph network over the tags, which learns its own graph.

    A parameter left at None comes from the preset, and the values below are those of the default preset. The paper's
    three stages of pruning are `lablag.selection.ShapPruner`.

    Parameters
    ----------
    preset : {"default", "paper-hlt", "paper-pd"}, default="default"
        The settings to start from. The default copes with a few hundred labels, and the others are the paper's Tables 2
        and 5, at the size of its Tables 3 and 6.
    graph : {"dependence", "learned"}, optional
        The graph of the graph convolutions ("dependence"). The first is the tags' lagged conditional dependence, which
        needs no labels. The second is the paper's, which is trained to estimate the target. Attention uses that one in
        either case.
    width : int, optional
        The number of units in the fully connected layers of the embedding and the output (0). At 0, both are linear.
    graph_embedding : int, optional
        The number of columns of the two tables whose product makes the adjacency (10).
    node_embedding : int, optional
        The size of the summary of a tag's window that attention works on (6).
    heads : int, optional
        The number of attention heads (4).
    channels : int, optional
        The number of channels for each tag (3).
    kernel : int, optional
        The width of a convolution in time, in steps (3).
    blocks : int, optional
        The number of spatio-temporal blocks (2). A window is padded to a multiple of 2**blocks steps.
    epochs : int, optional
        The most passes over the windows (60). The epoch that does best on the newest rows is kept.
    patience : int, optional
        The number of epochs without a better fit to the newest rows after which training stops (15).
    batch_size : int, optional
        The number of windows in a step of Adam (32).
    learning_rate : float, optional
        Adam's first learning rate (0.003).
    linear_start : bool, optional
        Whether the network learns only the residuals of a ridge fit (True).
    seeds : int, default=1
        The number of networks to train for a learned graph. All but the first serve only to measure `stability_`.
    shap_noise : float, default=0.0
        The `noise` with which a sensor's `ShapPruner` prunes this model.
    random_state : int or None, default=0
        The seed of the first weights and of the order of the batches.

    Attributes
    ----------
    adjacency_ : ndarray of shape (tags, tags)
        The graph, in which entry [i, j] is how much tag i receives from tag j.
    stability_ : ndarray of shape (tags, tags)
        The share of the record's two halves, or for a learned graph of the `seeds`, in which each link was an edge.
    settings_ : dict
        The settings in force.
    diagnostics_ : dict
        The loss "curves" and the "graph", as the report shows them.
    predictor_ : Predictor
        The trained model, which is all that a saved sensor keeps.

    Examples
    --------
    >>> import numpy as np
    >>> from lablag.models import VSLSTGCN
    >>> X = np.random.default_rng(0).normal(size=(200, 4, 3))
    >>> y = 2 * X[:, -1, 0] - X[:, 0, 1]
    >>> model = VSLSTGCN(epochs=1, blocks=1, heads=1, channels=1).fit(X, y)
    >>> model.adjacency_.shape
    (3, 3)
    """

    preset: str = "default"
    graph_embedding: int | None = None
    node_embedding: int | None = None
    heads: int | None = None
    channels: int | None = None
    kernel: int | None = None
    blocks: int | None = None
    epochs: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    linear_start: bool | None = None
    seeds: int = 1
    random_state: int | None = 0
    graph: str | None = None
    width: int | None = None
    patience: int | None = None
    shap_noise: float = 0.0

    def _train(self, windows: Floats, y: Floats) -> GraphPredictor:
        """Check the settings, and train a new network on every tag."""
        self.settings_ = resolve_preset(self, PRESETS)
        for name in (*_SHAPES, "seeds"):
            check_scalar(self.settings_[name], name, Integral, min_val=1, max_val=6 if name == "blocks" else 256)
        check_scalar(self.settings_["width"], "width", Integral, min_val=0, max_val=1024)
        check_scalar(self.settings_["patience"], "patience", Integral, min_val=1)
        check_scalar(self.shap_noise, "shap_noise", Real, min_val=0)
        if self.settings_["graph"] not in ("dependence", "learned"):
            raise ValueError(f"graph must be dependence or learned, not {self.settings_['graph']!r}")
        self._dependence = TagGraph.of_dependence(windows) if self.settings_["graph"] == "dependence" else None
        stride, seed = 2 ** self.settings_["blocks"], int(check_random_state(self.random_state).randint(2**30))
        build = {"steps": math.ceil(windows.shape[1] / stride) * stride, "tags": windows.shape[2], "seed": seed}
        build |= {name: self.settings_[name] for name in (*_SHAPES, "width")}
        build["has_given_graph"] = int(self._dependence is not None)
        start = LinearPredictor(np.zeros(windows[0].size), 0.0)
        weights = named_weights(GraphNetwork.initial(**build))
        if self._dependence:
            weights["given_graph"] += self._dependence.weights
        untrained = GraphPredictor(start, *input_scaling(windows[~np.isnan(y)]), 1.0, build, weights)
        every_tag = np.ones(windows.shape[2], bool)
        return self._train_network(untrained, windows, y, every_tag, self.settings_["epochs"], last=True)

    def fit_first_stage(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit as the first stage of pruning, which leaves measuring `stability_` to the last refit.

        Parameters
        ----------
        X : array-like of shape (samples, steps, tags) or (samples, tags)
            Windows of readings in time order, each with its oldest step first. A plain table is one step.
        y : array-like of shape (samples,)
            The target. NaN marks an unlabelled row.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> import numpy as np
        >>> from lablag.models import VSLSTGCN
        >>> X = np.random.default_rng(0).normal(size=(200, 4, 3))
        >>> y = 2 * X[:, -1, 0] - X[:, 0, 1]
        >>> model = VSLSTGCN(graph="learned", epochs=0, blocks=1, heads=1, channels=1, seeds=3).fit_first_stage(X, y)
        >>> model.diagnostics_["graph"]["seeds"]
        1
        """
        seeds = self.seeds
        return self.set_params(seeds=min(seeds, 1)).fit(X, y).set_params(seeds=seeds)

    def refit_masked(self, windows: Floats, y: Floats, kept: Flags, *, last: bool) -> Self:
        """Train a copy of this fitted model further, with all tags but those `kept` masked.

        Parameters
        ----------
        windows : ndarray of shape (samples, steps, tags)
            Windows of all the tags, in time order.
        y : ndarray of shape (samples,)
            The target. NaN marks an unlabelled row.
        kept : ndarray of bool of shape (tags,)
            The tags that the copy sees.
        last : bool
            Whether this is the last refit, which also measures `stability_` over the `seeds`.

        Returns
        -------
        VSLSTGCN
            The copy, which still takes windows of all the tags.

        Examples
        --------
        >>> import numpy as np
        >>> from lablag.models import VSLSTGCN
        >>> X = np.random.default_rng(0).normal(size=(200, 4, 3))
        >>> y = 2 * X[:, -1, 0] - X[:, 0, 1]
        >>> model = VSLSTGCN(epochs=0, blocks=1, heads=1, channels=1).fit(X, y)
        >>> pruned = model.refit_masked(X, y, np.array([True, True, False]), last=True)
        >>> pruned.diagnostics_["graph"]["pruned"]
        [2]
        """
        other = copy.copy(self)
        epochs = math.ceil(self.settings_["epochs"] / _REFIT_DIVISOR)
        other.predictor_ = other._train_network(self.graph_, windows, y, kept, epochs, last=last)
        return other

    def _train_network(
        self, earlier: GraphPredictor, windows: Floats, y: Floats, kept: Flags, epochs: int, *, last: bool
    ) -> GraphPredictor:
        """Train on from `earlier` with only the tags `kept`, and record the curves and the graph."""
        rows = np.flatnonzero(~np.isnan(y))
        rows = rows[evenly(len(rows), self.settings_["most_windows"])]
        windows, y, settings, build = windows[rows], y[rows], self.settings_, earlier.architecture
        # The rows that pick the epoch must be new to the linear fit too.
        cut = len(y) - int(len(y) * _VALIDATION_SHARE)
        residuals = y - self._linear_start(windows[:cut], y[:cut], kept).predict(windows)
        unit = (earlier.output_scale if earlier.weights["output"].any() else float(residuals.std())) or 1.0
        data = network_input(windows, earlier.mean, earlier.scale, build["steps"]), residuals / unit
        whole = training_schedule(settings)

        def train_masked(network: GraphNetwork, schedule: Schedule, seed: int) -> TrainingResult[GraphNetwork]:
            """Train a network with the pruned tags masked."""
            masked = eqx.tree_at(lambda one: one.kept, network, jax.device_put(kept))
            return train(masked, squared_error, data, schedule, seed)

        trained = train_masked(earlier.network, replace(whole, epochs=epochs), build["seed"])
        weights = named_weights(trained.network)
        is_compared = settings["linear_start"] and trained.validation
        beats_linear_start = not is_compared or min(trained.validation) < np.mean(data[1][cut:] ** 2)
        if not beats_linear_start:
            weights |= {name: 0 * weights[name] for name in ("output", "offset")}
        seeds = range(build["seed"] + 1, build["seed"] + self.seeds) if last and not self._dependence else ()
        others = [train_masked(GraphNetwork.initial(**build | {"seed": seed}), whole, seed).network for seed in seeds]
        run = eqx.filter_jit(GraphNetwork.adjacency)
        adjacencies = [np.asarray(run(one), float) * kept[:, None] for one in (trained.network, *others)]
        graph = self._dependence or TagGraph.of_seeds(adjacencies)
        self.adjacency_, self.stability_ = adjacencies[0], graph.stability
        described = graph.describe(kept) | {"used": bool(beats_linear_start), "seeds": len(adjacencies)}
        self.diagnostics_ = {"curves": trained.curves, "graph": described}
        self.graph_ = replace(earlier, start=self._linear_start(windows, y, kept), output_scale=unit, weights=weights)
        return self.graph_

    def _linear_start(self, windows: Floats, y: Floats, kept: Flags) -> LinearPredictor:
        """Fit the linear start on the tags `kept`, and give the other tags coefficients of 0."""
        coefficients = np.zeros(windows.shape[1:])
        linear = linear_start(windows[..., kept], y, enabled=self.settings_["linear_start"])
        coefficients[:, kept] = linear.coefficients.reshape(len(coefficients), -1)
        return LinearPredictor(coefficients.ravel(), linear.intercept)
