"""CMIM-GIEF: the compact set of tags for a target, their dead times, and why the other tags were left out."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from lablag._utils.arrays import Floats, Ints, evenly
from lablag._utils.threads import one_blas_thread
from lablag.selection.classes import Association, differentiate_variables
from lablag.selection.cmim import CMIM
from lablag.selection.effects import AdditiveModel
from lablag.selection.samples import LaggedTag, SelectionData
from lablag.selection.search import StepwiseSearch, main_inputs

_FEWEST_SAMPLES = 10
_LAGS_DRAWN = 64
_CURVE_NEIGHBOURS = 20  # neighbours; a curve wants less noise, and minds bias less, than a score


@dataclass(frozen=True)
class Selection:
    """The result of CMIM-GIEF for one target: the chosen tags, their lags, and the classes of the others.

    Tags are column numbers, and times are in steps. All but `chosen` is worked out only when asked for.
    """

    samples: SelectionData
    chosen: dict[int, LaggedTag]
    _found: tuple[StepwiseSearch, AdditiveModel] | None = field(default=None, repr=False)

    @classmethod
    def of(cls, samples: SelectionData, forced: Sequence[int], false_discovery_rate: float, most: int) -> "Selection":
        """Select at most `most` tags, the `forced` ones among them. With too few samples, only those are chosen."""
        if len(samples) < _FEWEST_SAMPLES or not (len(samples.tags) and samples.y.any()):
            return cls(samples, {tag: LaggedTag(tag, int(samples.earliest[tag])) for tag in forced})
        with one_blas_thread():
            search = StepwiseSearch(samples, false_discovery_rate, most, forced)
            model = search.run()
        return cls(samples, main_inputs(model), (search, model))

    def padded_to(self, count: int) -> list[int]:
        """List `count` tags: the chosen ones, and then those that CMIM ranks next at their least lags, untested."""
        samples, chosen = self.samples, list(self.chosen.values())
        rest = [LaggedTag(tag, int(samples.earliest[tag])) for tag in samples.tags.tolist() if tag not in self.chosen]
        return [one.tag for one in (*chosen, *self._cmim.ranking(rest, count - len(chosen), after=chosen))]

    @cached_property
    def _cmim(self) -> CMIM[LaggedTag]:
        """Give the search's CMIM ranking, or a new one if no search was run."""
        return self._found[0].cmim if self._found else CMIM(self.samples.values, self.samples.y)

    @property
    def first_lags(self) -> dict[int, int]:
        """Give the earliest lag at which each chosen tag acts."""
        inputs = [one for effect in self._found[1].effects for one in effect.inputs] if self._found else []
        return {
            tag: min(one.lag - one.half_width for one in (own, *inputs) if one.tag == tag)
            for tag, own in self.chosen.items()
        }

    @property
    def unexplained(self) -> Floats:
        """Give each sample's residual, once the chosen tags' effects are taken out."""
        return self.samples.y - sum(self._found[1].contributions() if self._found else [], np.zeros(len(self.samples)))

    @cached_property
    def scores(self) -> dict[int, float]:
        """Give the chosen tags in CMIM's order, each with its score in nats."""
        ranking = self._cmim.ranking(list(self.chosen.values()), len(self.chosen))
        return {one.tag: max(score, 0.0) for one, score in ranking.items()}

    @cached_property
    def associations(self) -> dict[int, Association]:
        """Give the class of association of every tag that was not excluded."""
        if not self._found:
            return {
                tag: Association("irrelevant", int(self.samples.earliest[tag])) for tag in self.samples.tags.tolist()
            }
        with one_blas_thread():
            return differentiate_variables(*self._found)

    def information(self, tag: int) -> float:
        """Give a tag's mutual information with the target at its own lag, in nats."""
        one = self.chosen.get(tag) or LaggedTag(tag, self.associations[tag].lag)
        return max(self._found[0].cmim.information(one), 0.0) if self._found else 0.0

    def lag_curve(self, tag: int) -> tuple[Ints, Floats]:
        """Give lags, and a chosen tag's mutual information at each with the target less the other tags' effects."""
        first, last, partial_residuals = self.samples.earliest[tag], self.samples.latest[tag], self.samples.y
        if self._found:
            model = self._found[1]
            parts = zip(model.effects, model.contributions(), strict=True)
            partial_residuals = model.y - sum(contribution for effect, contribution in parts if tag not in effect.tags)
        lags = np.union1d(first + evenly(last - first + 1, _LAGS_DRAWN), self.chosen[tag].lag)
        cmim = CMIM(self.samples.values, partial_residuals, min(_CURVE_NEIGHBOURS, len(partial_residuals) // 4 + 1))
        return lags, np.array([cmim.information(LaggedTag(tag, lag)) for lag in lags.tolist()]).clip(0)
