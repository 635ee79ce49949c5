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
from lablag.selection.search import StepwiseSearch, look_ahead, main_inputs
from lablag.selection.worth import variance_shares

_FEWEST_SAMPLES = 10
_FEW_SAMPLES = 500  # with more, what the search misses is worth little, and looking ahead is slow
_LAGS_DRAWN = 64
_CURVE_NEIGHBOURS = 20  # neighbours; a curve wants less noise, and minds bias less, than a score


@dataclass(frozen=True)
class TagEvidence:
    """How a tag acts on the target, its share of the target's variance, and the p-value that it adds nothing."""

    lagged: LaggedTag
    worth: float
    p_value: float


@dataclass(frozen=True)
class Selection:
    """The result of CMIM-GIEF for one target: the chosen tags, their lags, and the classes of the others.

    Tags are column numbers, and times are in steps. All but `chosen` is worked out only when asked for.
    """

    samples: SelectionData
    chosen: dict[int, LaggedTag]
    _found: tuple[StepwiseSearch, AdditiveModel] | None = field(default=None, repr=False)
    _with_candidates: AdditiveModel | None = field(default=None, repr=False)

    @classmethod
    def of(cls, samples: SelectionData, forced: Sequence[int], false_discovery_rate: float, most: int) -> Selection:
        """Select at most `most` tags, the `forced` ones among them. With too few samples, only those are chosen."""
        if len(samples) < _FEWEST_SAMPLES or not (len(samples.tags) and samples.y.any()):
            return cls(samples, {tag: LaggedTag(tag, int(samples.earliest[tag])) for tag in forced})
        with one_blas_thread():
            search = StepwiseSearch(samples, false_discovery_rate, most, forced)
            model = search.run()
        return cls(samples, main_inputs(model), (search, model))

    def looking_ahead(self) -> Selection:
        """Give the selection with its candidates, and with any tags that are significant only as a group."""
        if not self._found or (self.chosen and len(self.samples) > _FEW_SAMPLES):
            return self
        with one_blas_thread():
            model, wide = look_ahead(*self._found)
        return Selection(self.samples, main_inputs(model), (self._found[0], model), wide)

    def padded_to(self, count: int) -> list[int]:
        """List `count` tags: the chosen ones, the candidates, and then those that CMIM ranks next, untested."""
        samples, listed = self.samples, self.chosen | {tag: one.lagged for tag, one in self.candidates.items()}
        rest = [LaggedTag(tag, int(samples.earliest[tag])) for tag in samples.tags.tolist() if tag not in listed]
        ranking = self._cmim.ranking(rest, count - len(listed), after=list(listed.values()))
        return [*listed, *(one.tag for one in ranking)][: max(count, len(self.chosen))]

    @cached_property
    def evidence(self) -> dict[int, TagEvidence]:
        """Give the evidence for each chosen tag, in order of worth."""
        if not self._found:
            return {tag: TagEvidence(one, 0.0, 1.0) for tag, one in self.chosen.items()}
        return _weigh_tags(*self._found, list(self.chosen), selected=True)

    @cached_property
    def candidates(self) -> dict[int, TagEvidence]:
        """Give the evidence for each tag that is likely but not certain, in order of worth."""
        if not (self._found and (wide := self._with_candidates)):
            return {}
        return _weigh_tags(self._found[0], wide, [tag for tag in wide.tags if tag not in self.chosen], selected=False)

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
        known = self.evidence.get(tag) or self.candidates.get(tag)
        one = known.lagged if known else LaggedTag(tag, self.associations[tag].lag)
        return max(self._found[0].cmim.information(one), 0.0) if self._found else 0.0

    def lag_curve(self, tag: int) -> tuple[Ints, Floats]:
        """Give lags, and a chosen or candidate tag's information at each about the target less the others' effects."""
        first, last, partial_residuals = self.samples.earliest[tag], self.samples.latest[tag], self.samples.y
        if model := self._with_candidates if tag in self.candidates else self._found and self._found[1]:
            parts = zip(model.effects, model.contributions(), strict=True)
            partial_residuals = model.y - sum(contribution for effect, contribution in parts if tag not in effect.tags)
        own = (self.evidence | self.candidates)[tag].lagged
        lags = np.union1d(first + evenly(last - first + 1, _LAGS_DRAWN), own.lag)
        cmim = CMIM(self.samples.values, partial_residuals, min(_CURVE_NEIGHBOURS, len(partial_residuals) // 4 + 1))
        return lags, np.array([cmim.information(LaggedTag(tag, lag)) for lag in lags.tolist()]).clip(0)


def _weigh_tags(
    search: StepwiseSearch, model: AdditiveModel, tags: Sequence[int], *, selected: bool
) -> dict[int, TagEvidence]:
    """Give the evidence for some of a model's tags, in order of their worth beyond its other tags."""
    with one_blas_thread():
        inputs, shares = main_inputs(model), variance_shares(model, tags)
        order = sorted(tags, key=lambda tag: -shares[tag])
        return {
            tag: TagEvidence(inputs[tag], shares[tag], search.p_value(model, tag, selected=selected)) for tag in order
        }
