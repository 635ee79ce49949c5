"""CMIM-GIEF: the compact set of tags for a target, their dead times, and why the other tags were left out."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from lablag._utils.arrays import Floats, Ints, evenly
from lablag._utils.threads import one_blas_thread
from lablag.selection.classes import Association, differentiate
from lablag.selection.cmim import CMIM
from lablag.selection.effects import Model
from lablag.selection.samples import Input, Samples
from lablag.selection.search import Search, main_inputs

_FEWEST_SAMPLES = 10
_LAGS_DRAWN = 64
_SMOOTH = 20  # neighbours; a curve wants less noise, and minds bias less, than a score


@dataclass(frozen=True)
class Selection:
    """Tags are column numbers and times are steps. All but `chosen` is worked out only when asked for."""

    samples: Samples
    chosen: dict[int, Input]
    _found: tuple[Search, Model] | None = field(default=None, repr=False)

    @classmethod
    def of(cls, samples: Samples, forced: Sequence[int], false_discovery_rate: float, most: int) -> "Selection":
        if len(samples) < _FEWEST_SAMPLES or not (len(samples.tags) and samples.y.any()):
            return cls(samples, {tag: Input(tag, int(samples.earliest[tag])) for tag in forced})
        with one_blas_thread():
            search = Search(samples, false_discovery_rate, most, forced)
            model = search.run()
        return cls(samples, main_inputs(model), (search, model))

    def padded_to(self, count: int) -> list[int]:
        """The chosen tags, and then those that CMIM ranks next at their least lags, with no test."""
        samples, chosen = self.samples, list(self.chosen.values())
        rest = [Input(tag, int(samples.earliest[tag])) for tag in samples.tags.tolist() if tag not in self.chosen]
        return [one.tag for one in (*chosen, *self._cmim.ranking(rest, count - len(chosen), after=chosen))]

    @cached_property
    def _cmim(self) -> CMIM[Input]:
        return self._found[0].cmim if self._found else CMIM(self.samples.values, self.samples.y)

    @property
    def first_lags(self) -> dict[int, int]:
        """The earliest lag at which each chosen tag acts."""
        inputs = [one for effect in self._found[1].effects for one in effect.inputs] if self._found else []
        return {
            tag: min(one.lag - one.blur for one in (own, *inputs) if one.tag == tag) for tag, own in self.chosen.items()
        }

    @property
    def unexplained(self) -> Floats:
        """Of each of the samples, once the chosen tags' effects are taken out."""
        return self.samples.y - sum(self._found[1].contributions() if self._found else [], np.zeros(len(self.samples)))

    @cached_property
    def scores(self) -> dict[int, float]:
        """The chosen tags in CMIM's order, each with its score in nats."""
        ranking = self._cmim.ranking(list(self.chosen.values()), len(self.chosen))
        return {one.tag: max(score, 0.0) for one, score in ranking.items()}

    @cached_property
    def associations(self) -> dict[int, Association]:
        if not self._found:
            return {
                tag: Association("irrelevant", int(self.samples.earliest[tag])) for tag in self.samples.tags.tolist()
            }
        with one_blas_thread():
            return differentiate(*self._found)

    def information(self, tag: int) -> float:
        """What the tag alone tells of the target at its own lag, in nats."""
        one = self.chosen.get(tag) or Input(tag, self.associations[tag].lag)
        return max(self._found[0].cmim.information(one), 0.0) if self._found else 0.0

    def lag_curve(self, tag: int) -> tuple[Ints, Floats]:
        """What a chosen tag tells at each lag, in nats, of the target less the other tags' effects."""
        first, last, left = self.samples.earliest[tag], self.samples.latest[tag], self.samples.y
        if self._found:
            model = self._found[1]
            parts = zip(model.effects, model.contributions(), strict=True)
            left = model.y - sum(contribution for effect, contribution in parts if tag not in effect.tags)
        lags = np.union1d(first + evenly(last - first + 1, _LAGS_DRAWN), self.chosen[tag].lag)
        cmim = CMIM(self.samples.values, left, min(_SMOOTH, len(left) // 4 + 1))
        return lags, np.array([cmim.information(Input(tag, lag)) for lag in lags.tolist()]).clip(0)
