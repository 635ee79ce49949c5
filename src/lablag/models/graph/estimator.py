"""VSL-STGCN's network as a scikit-learn estimator. The paper's three stages are `lablag.selection.ShapPruner`."""

import copy
import math
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self

import equinox as eqx
import jax
import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state, check_scalar

from lablag._utils.arrays import Flags, Floats, evenly
from lablag.models.base import WindowRegressor, chosen_settings
from lablag.models.graph.network import GraphNetwork, squared_error
from lablag.models.graph.predictor import GraphPredictor
from lablag.models.inference import input_scaling, named_weights, network_input
from lablag.models.linear import linear_start
from lablag.models.predictors import LinearPredictor
from lablag.models.training import Schedule, Trained, train

_PAPER = {"channels": 3, "blocks": 2, "epochs": 200, "batch_size": 256, "learning_rate": 0.001, "linear_start": False}
_SMALL = {"graph_embedding": 10, "node_embedding": 6, "heads": 4, "kernel": 3}
PRESETS: dict[str, dict[str, Any]] = {
    "default": _PAPER | _SMALL | {"epochs": 60, "batch_size": 32, "learning_rate": 0.003, "linear_start": True},
    "paper-hlt": _PAPER | {"graph_embedding": 16, "node_embedding": 8, "heads": 8, "kernel": 4},  # Table 2
    "paper-pd": _PAPER | _SMALL,  # Table 5
}
_SHAPES = ("graph_embedding", "node_embedding", "heads", "channels", "kernel", "blocks")
_MOST_WINDOWS = 5000
_REFIT_SHARE = 5  # a refit starts from the last network, and gets this part of the epochs
_VALIDATION_SHARE = 0.15
_LINKS_A_TAG = 1.5  # the strongest so many count as the graph's edges


@dataclass(eq=False, repr=False)
class VSLSTGCN(WindowRegressor):
    """A graph network over tags, whose graph is learned. A setting left at None comes from the preset.

    After `fit`, `adjacency_[i, j]` is how much tag i receives from tag j. `stability_` is the share of `seeds` in which
    each link was among the strongest.

    Parameters
    ----------
    preset : "default", which copes with a few hundred labels; "paper-hlt" (Table 2) or "paper-pd" (Table 5).
    graph_embedding : Columns of the two tables that make the adjacency.
    node_embedding, heads : Of the attention.
    channels, kernel, blocks : Of the spatio-temporal blocks. A window is padded to a multiple of 2**blocks steps.
    epochs, batch_size, learning_rate : Of Adam. The epoch that does best on the newest rows is kept.
    linear_start : Learn only what a ridge fit misses.
    seeds : Above 1, further networks are trained only to measure `stability_`.
    random_state : Seeds the first weights and the order of the batches.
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

    def _train(self, windows: Floats, y: Floats) -> GraphPredictor:
        self.settings_ = chosen_settings(self, PRESETS)
        for name in (*_SHAPES, "seeds"):
            check_scalar(self.settings_[name], name, Integral, min_val=1, max_val=6 if name == "blocks" else 256)
        stride, seed = 2 ** self.settings_["blocks"], int(check_random_state(self.random_state).randint(2**30))
        build = {"steps": math.ceil(windows.shape[1] / stride) * stride, "tags": windows.shape[2], "seed": seed}
        build |= {name: self.settings_[name] for name in _SHAPES}
        start = LinearPredictor(np.zeros(windows[0].size), 0.0)
        weights = named_weights(GraphNetwork.initial(**build))
        untrained = GraphPredictor(start, *input_scaling(windows), 1.0, build, weights)
        return self._learn(untrained, windows, y, np.ones(windows.shape[2], bool), self.settings_["epochs"], last=True)

    def first_of_several(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit, but leave measuring the graph's stability to the last refit."""
        seeds = self.seeds
        return self.set_params(seeds=min(seeds, 1)).fit(X, y).set_params(seeds=seeds)

    def refitted(self, windows: Floats, y: Floats, kept: Flags, *, last: bool) -> Self:
        """A copy that sees only the tags `kept`, trained on from this one. It still takes whole windows."""
        other = copy.copy(self)
        epochs = math.ceil(self.settings_["epochs"] / _REFIT_SHARE)
        other.predictor_ = other._learn(self.graph_, windows, y, kept, epochs, last=last)
        return other

    def _learn(
        self, earlier: GraphPredictor, windows: Floats, y: Floats, kept: Flags, epochs: int, *, last: bool
    ) -> GraphPredictor:
        rows = np.flatnonzero(~np.isnan(y))
        rows = rows[evenly(len(rows), _MOST_WINDOWS)]
        windows, y, settings, build = windows[rows], y[rows], self.settings_, earlier.build
        # The rows that pick the epoch must be new to the linear fit too.
        seen = len(y) - int(len(y) * _VALIDATION_SHARE)
        left = y - self._start(windows[:seen], y[:seen], kept).predict(windows)
        unit = (earlier.unit if earlier.weights["output"].any() else float(left.std())) or 1.0
        data = network_input(windows, earlier.mean, earlier.scale, build["steps"]), left / unit
        schedule = Schedule(
            epochs, settings["batch_size"], settings["learning_rate"], validation_share=_VALIDATION_SHARE
        )

        def fitted(network: GraphNetwork, schedule: Schedule, seed: int) -> Trained[GraphNetwork]:
            masked = eqx.tree_at(lambda one: one.kept, network, jax.device_put(kept))
            return train(masked, squared_error, data, schedule, seed)

        trained = fitted(earlier.network, schedule, build["seed"])
        weights = named_weights(trained.network)
        is_compared = settings["linear_start"] and trained.validation
        helps = not is_compared or min(trained.validation) < np.mean(data[1][seen:] ** 2)
        if not helps:
            weights |= {name: 0 * weights[name] for name in ("output", "offset")}
        seeds = range(build["seed"] + 1, build["seed"] + self.seeds) if last else ()
        whole = replace(schedule, epochs=settings["epochs"])
        others = [fitted(GraphNetwork.initial(**build | {"seed": seed}), whole, seed).network for seed in seeds]
        graph = self._record_graph([trained.network, *others], kept, used=bool(helps))
        self.diagnostics_ = {"curves": trained.curves, "graph": graph}
        self.graph_ = replace(earlier, start=self._start(windows, y, kept), unit=unit, weights=weights)
        return self.graph_

    def _record_graph(self, networks: list[GraphNetwork], kept: Flags, *, used: bool) -> dict[str, Any]:
        """Set `adjacency_` from the first network and `stability_` from all, and describe them for the report."""
        graphs = [np.asarray(eqx.filter_jit(GraphNetwork.adjacency)(one), float) * kept[:, None] for one in networks]
        self.adjacency_, self.stability_ = graphs[0], np.mean([strongest_links(one) for one in graphs], axis=0)
        inside = np.ix_(kept, kept)
        return {
            "nodes": np.flatnonzero(kept).tolist(),
            "adjacency": graphs[0][inside].round(4).tolist(),
            "used": used,
            "edges": np.argwhere(strongest_links(graphs[0])[inside]).tolist(),
            "seeds": len(graphs),
            "stability": self.stability_[inside].tolist(),
        }

    def _start(self, windows: Floats, y: Floats, kept: Flags) -> LinearPredictor:
        coefficients = np.zeros(windows.shape[1:])
        linear = linear_start(windows[..., kept], y, enabled=self.settings_["linear_start"])
        coefficients[:, kept] = linear.coefficients.reshape(len(coefficients), -1)
        return LinearPredictor(coefficients.ravel(), linear.intercept)


def strongest_links(adjacency: Floats) -> Flags:
    """Between different tags."""
    links = adjacency * (1 - np.eye(len(adjacency)))
    count = math.ceil(_LINKS_A_TAG * adjacency.any(axis=1).sum())
    return (links >= np.sort(links, axis=None)[-min(count, links.size)]) & (links > 0)
