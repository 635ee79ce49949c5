"""Find the compact set: CMIM picks among the tags that still add something significant, until none does."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from lablag.selection.cmim import CMIM
from lablag.selection.dead_times import refined
from lablag.selection.effects import Effect, Model
from lablag.selection.samples import Input, Samples
from lablag.selection.scan import Scanner

_SHORTLIST = 32
_RIVALS = 6
_PASSES = 4
_FEW = 8  # effects
_DOUBTFUL = 8.0  # in log p, beyond the limit
_TRIALS = 3  # in each pass
_MOST_EFFECTS = 3  # of one tag alone
_SAMPLES_A_NUMBER = 4  # the fewest for each free number


class Search:
    def __init__(self, samples: Samples, false_discovery_rate: float, most: int, forced: Sequence[int]) -> None:
        self.samples, self.rate, self.most, self.forced = samples, false_discovery_rate, most, set(forced)
        self.scanner, self.cmim = Scanner(samples), CMIM(samples.values, samples.y)
        self._unbeaten: set[Effect] = set()  # in a large model, each effect meets its rivals once

    def run(self) -> Model:
        """CMIM conditions on one tag at a time, so a tag that several others replace together is weeded out after."""
        model = Model.empty(self.samples)
        for tag in sorted(self.forced):
            model = self._with(model, Effect((self.scanner.scan(model)[0][tag],)))
        seen: set[frozenset[Effect]] = {frozenset()}
        for _ in range(_PASSES):
            model = self._pruned(self._grown(model))
            if frozenset(model.effects) in seen:
                break
            seen.add(frozenset(model.effects))
            model = self._reviewed(model)
            seen.add(frozenset(model.effects))
        return model

    def _grown(self, model: Model) -> Model:
        """Tags that pull against each other each look weak alone, so a few weak ones are taken on trial."""
        trials, most_effects = _TRIALS, 2 * self.most + len(self.forced)
        while _SAMPLES_A_NUMBER * model.basis.shape[1] < len(self.samples) and len(model.effects) < most_effects:
            effect, on_trial = self._next(model, trying=trials > 0)
            if not effect or (grown := self._with(model, effect)) is model:
                break
            model, trials = grown, trials - on_trial
        return model

    def is_full(self, model: Model) -> bool:
        return len(model.tags) >= self.most

    def limit(self, discoveries: int) -> float:
        """Benjamini and Hochberg's, as a log p-value."""
        return float(np.log(self.rate * min(max(discoveries, 1) / len(self.samples.tags), 1)))

    def is_significant(self, model: Model, effect: Effect) -> bool:
        """Whether it adds to a model without it, allowing for every tag and lag that might have stood in its place."""
        return self._margin(model, effect) >= 0

    def _margin(self, model: Model, effect: Effect) -> float:
        searched = sum(map(self.samples.search_cost, effect.inputs))
        if len(effect.inputs) == 2:
            searched += np.log(len(model.tags) if effect.tags & set(model.tags) else len(self.samples.tags))
        return self.limit(len({*model.tags, *effect.tags})) - model.log_p_of(effect) - searched

    def _with(self, model: Model, effect: Effect) -> Model:
        effect = refined(model, effect, self.scanner.stride)[0]
        return model if effect in model.effects else model.having([*model.effects, effect]).settled()

    def _next(self, model: Model, *, trying: bool) -> tuple[Effect | None, bool]:
        """More from the chosen tags comes first, so that a copy of one is never chosen only to mend its curve."""
        inputs, rough = self.scanner.scan(model)
        chosen, room = main_inputs(model), self.most - len(model.tags)
        alone = [effect.inputs[0].tag for effect in model.effects if len(effect.inputs) == 1]
        again = [inputs[tag] for tag in chosen if alone.count(tag) < _MOST_EFFECTS]
        others = np.setdiff1d(self.samples.tags, model.tags)
        others = others[np.argsort(rough[others])][: _SHORTLIST * (room > 0)]
        limit = self.limit(len(chosen) + 1)
        if (logs := self.scanner.test(model, again)).min(initial=0) <= limit:
            own: Effect | None = Effect((again[logs.argmin()],))
        else:
            own = self._product(model, new_tags=False)
        shortlist = [inputs[tag] for tag in others if not any(self.samples.are_copies(tag, one) for one in chosen)]
        logs = self.scanner.test(model, shortlist)
        candidates = list(compress(shortlist, logs <= limit))
        if len(candidates) > 1:
            candidates = [self.cmim.best(candidates, list(chosen.values()))[0]]
        new = Effect((candidates[0],)) if candidates else None
        if own and (not new or 2 * model.log_p_of(own) < model.log_p_of(new)):
            return own, False
        if not new and trying and logs.min(initial=0) < -np.log(len(self.samples.tags)):
            return Effect((shortlist[logs.argmin()],)), True
        return new or (self._product(model, new_tags=True) if room > 1 else None), False

    def _product(self, model: Model, *, new_tags: bool) -> Effect | None:
        """Two tags may tell together what neither tells alone."""
        if not (found := self.scanner.best_pair(model, list(main_inputs(model).values()), new_tags=new_tags)):
            return None
        effect = Effect(found[0])
        effect = refined(model, effect, found[1])[0] if new_tags else effect
        return effect if self.is_significant(model, effect) else None

    def _reviewed(self, model: Model) -> Model:
        """Each effect, newest first, is refined or replaced by a better tag. Then needless ones are dropped."""
        for place in reversed(range(len(model.effects))):
            effect, earlier, later = model.effects[place], model.effects[:place], model.effects[place + 1 :]
            without = model.having(earlier + later)
            alone = len(effect.inputs) == 1 and not self._is_forced(without, effect) and effect not in self._unbeaten
            options = [effect, *(self._rival(without, effect) if alone else [])]
            best = min((refined(without, one, 1) for one in options), key=lambda option: option[1])[0]
            self._unbeaten |= {best} if best.tags == effect.tags and len(model.effects) > _FEW else set()
            model = model if best == effect else model.having([*earlier, best, *later])
        return self._pruned(model.settled())

    def _pruned(self, model: Model) -> Model:
        """Drop the least significant effect until all are significant."""
        doubtful = model.effects
        while True:
            rests = {one: model.having([other for other in model.effects if other != one]) for one in doubtful}
            margins = {one: self._margin(rest, one) for one, rest in rests.items() if not self._is_forced(rest, one)}
            # Under this model's whitening a weak effect can look stronger than it does under the right one.
            margins = {one: self._margin(rests[one].settled(), one) for one in margins if margins[one] < _DOUBTFUL}
            if min(margins.values(), default=0) >= 0:
                return model
            weakest = min(margins, key=margins.__getitem__)
            model, doubtful = rests[weakest].settled(), tuple(one for one in margins if one != weakest)

    def _is_forced(self, without: Model, effect: Effect) -> bool:
        return bool(effect.tags & self.forced - set(without.tags))

    def _rival(self, without: Model, effect: Effect) -> list[Effect]:
        inputs, rough = self.scanner.scan(without)
        tags = np.argsort(rough)[:_RIVALS]
        own, samples = effect.inputs[0], self.samples
        tags = tags[np.isfinite(rough[tags])]
        inputs = [
            inputs[tag] for tag in tags if tag != own.tag or abs(inputs[tag].lag - own.lag) > 2 + own.time_constant
        ]
        inputs += [
            own._replace(tag=tag)
            for tag in tags.tolist()
            if tag != own.tag and samples.earliest[tag] + own.blur <= own.lag <= samples.latest[tag]
        ]
        rivals = [Effect((one,), effect.size) for one in inputs]
        best = sorted(rivals, key=without.loss_with)[:1]
        return [one for one in best if 2 * without.log_p_of(one) < without.log_p_of(effect)]


def main_inputs(model: Model) -> dict[int, Input]:
    """For each chosen tag, the input of its largest effect."""
    sizes = [contribution.std() for contribution in model.contributions()]
    inputs = {one.tag: one for place in np.argsort(sizes, kind="stable") for one in model.effects[place].inputs}
    return {tag: inputs[tag] for tag in model.tags}
