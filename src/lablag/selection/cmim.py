"""Conditional mutual information maximisation (Eq. 19 of the GIEF paper), evaluated lazily."""

import heapq
from collections.abc import Callable, Hashable, Sequence

import numpy as np

from lablag._utils.arrays import Floats
from lablag.information.kraskov import KraskovEstimator
from lablag.information.variables import Variable


class CMIM[K: Hashable]:
    """A ranking of candidates by conditional mutual information, which remembers each estimate that it makes.

    A candidate's score is the least information that it has about y given any one chosen variable, or I(f; y) if none
    is chosen.
    """

    def __init__(self, column: Callable[[K], Floats], y: Floats, k: int = 3) -> None:
        self._column, self._y, self._k = column, Variable.continuous(y), k
        self._references: dict[K | None, KraskovEstimator] = {}
        self._known: dict[tuple[K, K | None], float] = {}

    def information(self, candidate: K, given: K | None = None) -> float:
        """Give I(candidate; y | given), in nats."""
        if given not in self._references:
            parts = [] if given is None else [Variable.continuous(self._column(given))]
            self._references[given] = KraskovEstimator(self._y, Variable.joined(parts, len(self._y)), self._k)
        if (candidate, given) not in self._known:
            x = Variable.continuous(self._column(candidate))
            self._known[candidate, given] = self._references[given].information(x)
        return self._known[candidate, given]

    def best(self, candidates: Sequence[K], chosen: Sequence[K]) -> tuple[K, float]:
        """Give the candidate with the highest score given those `chosen`, and that score.

        A minimum can only fall, so only the candidate that leads is ever tried against one more chosen variable.
        """
        conditions: Sequence[K | None] = chosen or [None]
        leaders = [(-np.inf, place, 0) for place in range(len(candidates))]
        while True:
            negated, place, tried = heapq.heappop(leaders)
            if tried == len(conditions):
                return candidates[place], -negated
            negated = max(negated, -self.information(candidates[place], conditions[tried]))
            heapq.heappush(leaders, (negated, place, tried + 1))

    def ranking(self, candidates: Sequence[K], count: int, after: Sequence[K] = ()) -> dict[K, float]:
        """Give the first `count` picks in order, with their scores, taking those in `after` as already chosen."""
        picks: dict[K, float] = {}
        while len(picks) < min(count, len(candidates)):
            pick, score = self.best([one for one in candidates if one not in picks], [*after, *picks])
            picks[pick] = score
        return picks
