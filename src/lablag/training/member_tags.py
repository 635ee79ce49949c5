"""Which tags each member sees: the compact set that CMIM-GIEF selects, all that fit, or all of them compressed."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import cast

from lablag.models.registry import BANDS, MOST_TAGS, Method
from lablag.options.settings import Settings
from lablag.timeline.windows import LagSpec
from lablag.training.examples import Examples
from lablag.training.features.compression import compressed_lag_spec

_MUST_REACH = 0.85  # of the mean square error with all tags, which also hedge against what training never showed
_LUCK = 2.0  # standard errors of a log ratio of two mean squares
_MUST_REACH_IF_SCREENED = 1.02  # here the rival is only a linear screen
_FEWEST_TO_TRY = 6  # channels
_FEW = (2, 5, 12)  # channels


@dataclass
class MemberTags:
    """Decides which tags each member sees, and runs each selection only once for all members."""

    examples: Examples
    settings: Settings

    def of(self, method: Method) -> tuple[LagSpec, list[str]]:
        """Give a method's lag specification, and the selected tags if it sees no others."""
        examples, select = self.examples, self.settings.select
        if not select and method.compresses and self._compressed[1] < method.compresses:
            return cast(LagSpec, self._compressed[0]), []
        screened = self._screened(method.most_tags)
        tries = method.selects == "by trial" or (method.selects == "if screened" and screened)
        if select is None and tries and self._selection_helps:
            select = True
        if select and (chosen := self._chosen[: method.most_tags]):
            names = [examples.knowledge.names[channel] for channel in chosen]
            return examples.lag_spec(method.edges, 0, chosen), list(dict.fromkeys(names))
        # A linear screen would miss a tag whose effect is even, or shows only beside another.
        leading = self._chosen[: method.most_tags] if screened and select is not False else []
        return examples.lag_spec(method.edges, method.most_tags, leading), []

    @cached_property
    def _compressed(self) -> tuple[LagSpec | None, float]:
        """The window of all tags compressed, if they are too many, and its error over that of the strongest alone."""
        examples = self.examples
        if examples.history.channels <= MOST_TAGS or not (lag_spec := compressed_lag_spec(examples)):
            return None, math.inf
        first = slice(len(examples.rows) // 2)
        rival = min(examples.quick_error(examples.lag_spec(BANDS, count, seen=first)) for count in (*_FEW, MOST_TAGS))
        return lag_spec, examples.quick_error(lag_spec) / (rival + 1e-12)

    @cached_property
    def _chosen(self) -> list[int]:
        """The channels that selection picks on all the training results."""
        return self._select(slice(None))

    @cached_property
    def _selection_helps(self) -> bool:
        """Whether tags selected on the first half of the results give a better quick fit on the second."""
        examples, first = self.examples, slice(len(self.examples.rows) // 2)
        if examples.history.channels < _FEWEST_TO_TRY:
            return False
        wide = examples.lag_spec(BANDS, MOST_TAGS, seen=first)
        rival, lab_inputs = min((examples.ridge_trial(wide, lab_inputs=flag)[1], flag) for flag in (False, True))
        share = _MUST_REACH * math.exp(-_LUCK * math.sqrt(4 / first.stop))
        if self._screened(MOST_TAGS):
            share = _MUST_REACH_IF_SCREENED
        else:
            # The fits are linear, so if no few tags of a quick linear screen get half way, the search is spared.
            few = (examples.lag_spec(BANDS, count, seen=first) for count in _FEW)
            if all(examples.ridge_trial(lag_spec, lab_inputs=lab_inputs)[1] > rival * share**0.5 for lag_spec in few):
                return False
        if not (chosen := self._select(first)):
            return False
        compact = examples.lag_spec(BANDS, 0, chosen)
        return any(
            examples.ridge_trial(compact, lab_inputs=flag)[1] < rival * share for flag in (lab_inputs, not lab_inputs)
        )

    def _screened(self, most_tags: int) -> bool:
        """Tell whether some tags must go in any case, or a shortlist has already dropped some."""
        return self.examples.history.channels > most_tags or self.examples.knowledge.selected is not None

    def _select(self, seen: slice) -> list[int]:
        """Run selection on some of the training results."""
        from lablag.training.selecting import select_channels

        examples = self.examples
        if examples.knowledge.selected is not None:
            return examples.knowledge.selected
        sampled = examples.results.sampled[examples.rows[seen]]
        history = examples.history
        process = history.times, history.steps.values, history.sampling
        return list(select_channels(*process, examples.knowledge, sampled, examples.labels[seen], self.settings).chosen)
