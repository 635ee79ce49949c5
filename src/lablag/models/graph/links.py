"""The graph that a user reads: its weights, which links count as edges, and how stable those are."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from lablag._utils.arrays import Flags, Floats
from lablag.models.graph.dependence import Dependence, conditional_dependence

_LINKS_PER_TAG = 1.5  # the strongest so many count as the graph's edges


@dataclass(frozen=True)
class TagGraph:
    """A graph of tags, as matrices in which a row is a receiver and a column is a source."""

    weights: Floats
    is_edge: Flags
    stability: Floats  # the share of repeats in which a link was an edge
    is_simultaneous: Flags | None = None  # None for a learned graph, which knows nothing of time

    @classmethod
    def of_dependence(cls, windows: Floats) -> Self:
        """Find the tags' conditional dependence, and repeat that on each half of the record."""
        whole = conditional_dependence(windows)
        halves = [conditional_dependence(half) for half in np.array_split(windows, 2) if len(half)]
        stability = np.mean([_edges(half) for half in halves], axis=0)
        return cls(whole.strength, _edges(whole), stability, whole.is_simultaneous)

    @classmethod
    def of_seeds(cls, adjacencies: list[Floats]) -> Self:
        """Take the first of several networks' learned graphs, with the stability of its links over all of them."""
        edges = [strongest_links(one, int(one.any(axis=1).sum())) for one in adjacencies]
        return cls(adjacencies[0], edges[0], np.mean(edges, axis=0))

    def describe(self, kept: Flags) -> dict[str, Any]:
        """Describe the graph for the report. A learned graph has only the tags `kept`, and the other kind has all."""
        shown = kept if self.is_simultaneous is None else np.ones_like(kept)
        inside = np.ix_(shown, shown)
        described = {
            "nodes": np.flatnonzero(shown).tolist(),
            "pruned": np.flatnonzero(~kept).tolist(),
            "adjacency": self.weights[inside].round(4).tolist(),
            "edges": np.argwhere(self.is_edge[inside]).tolist(),
            "stability": self.stability[inside].tolist(),
        }
        if self.is_simultaneous is None:
            return described
        return described | {"simultaneous": np.argwhere(self.is_simultaneous & self.is_edge).tolist()}


def _edges(dependence: Dependence) -> Flags:
    """Mark the strongest of the links that chance cannot explain."""
    return strongest_links(dependence.strength * dependence.is_significant, len(dependence.strength))


def strongest_links(weights: Floats, tags: int) -> Flags:
    """Mark the strongest links between different tags, in a graph where so many tags take part."""
    links = weights * (1 - np.eye(len(weights)))
    return (links >= np.sort(links, axis=None)[-min(math.ceil(_LINKS_PER_TAG * tags), links.size)]) & (links > 0)
