"""Find the compact set: CMIM picks among the tags that still add something significant, until none does."""

from collections.abc import Sequence
from copy import copy
from itertools import compress
from typing import Self

import numpy as np

from lablag._utils.arrays import Floats
from lablag.selection.cmim import CMIM
from lablag.selection.dead_times import refine_effect
from lablag.selection.effects import AdditiveModel, Effect
from lablag.selection.samples import LaggedTag, SelectionData
from lablag.selection.scan import LagScanner

_SHORTLIST = 32
_RIVALS = 6
_PASSES = 4
_FEW = 8  # effects
_RETEST_MARGIN = 8.0  # in log p, beyond the limit
_TRIALS = 3  # in each pass
_MOST_EFFECTS = 3  # of one tag alone
_SAMPLES_PER_COEFFICIENT = 4  # at the least
_LOOK_AHEAD = 3  # tags tried at once; with more, unrelated ones begin to prop each other up
_LOOK_AHEAD_SHORTLIST = 8
_CHANCE_CANDIDATES = 2  # a candidate's p-value is at most this over the number of tags
_LARGEST_P_VALUE = 0.2  # of a candidate


class StepwiseSearch:
    """A stepwise search for the compact set of tags, which adds, reviews and drops effects of a model."""

    def __init__(self, samples: SelectionData, false_discovery_rate: float, most: int, forced: Sequence[int]) -> None:
        self.samples, self.rate, self.most, self.forced = samples, false_discovery_rate, most, set(forced)
        self.scanner, self.cmim = LagScanner(samples), CMIM(samples.values, samples.y)
        self._unbeaten: set[Effect] = set()  # in a large model, each effect meets its rivals once
        self._fixed_limit: float | None = None

    def relaxed(self, p_value: float, forced: Sequence[int]) -> Self:
        """Give a search that keeps the `forced` tags, and asks only this p-value of any other."""
        search = copy(self)
        search.forced, search._fixed_limit, search._unbeaten = set(forced), float(np.log(p_value)), set(self._unbeaten)
        return search

    def run(self) -> AdditiveModel:
        """Add, drop and review effects until the model stops changing, and give that model.

        CMIM conditions on one tag at a time, so a tag that several others replace together is dropped afterwards.
        """
        model = AdditiveModel.empty(self.samples)
        for tag in sorted(self.forced):
            model = self.add_refined(model, Effect((self.scanner.scan(model)[0][tag],)))
        seen: set[frozenset[Effect]] = {frozenset()}
        for _ in range(_PASSES):
            model = self.drop_effects(self._add_effects(model))
            if frozenset(model.effects) in seen:
                break
            seen.add(frozenset(model.effects))
            model = self.review_effects(model)
            seen.add(frozenset(model.effects))
        return model

    def _add_effects(self, model: AdditiveModel) -> AdditiveModel:
        """Add effects while any is significant and the samples allow more.

        Tags that pull against each other each look weak alone, so a few weak ones are taken on trial.
        """
        trials = _TRIALS
        while self.has_room(model):
            effect, on_trial = self._next_effect(model, trying=trials > 0)
            if not effect or (grown := self.add_refined(model, effect)) is model:
                break
            model, trials = grown, trials - on_trial
        return model

    def has_room(self, model: AdditiveModel) -> bool:
        """Tell whether the samples allow the model another effect."""
        has_samples = _SAMPLES_PER_COEFFICIENT * model.basis.shape[1] < len(self.samples)
        return has_samples and len(model.effects) < 2 * self.most + len(self.forced)

    def shortlist(self, model: AdditiveModel, inputs: Sequence[LaggedTag], rough: Floats) -> list[LaggedTag]:
        """List the tags that a scan found most promising, best first, less those of the model and their duplicates."""
        others, chosen = np.setdiff1d(self.samples.tags, model.tags), model.tags
        others = others[np.argsort(rough[others])][:_SHORTLIST]
        return [inputs[tag] for tag in others if not any(self.samples.are_duplicates(tag, one) for one in chosen)]

    def is_full(self, model: AdditiveModel) -> bool:
        """Tell whether the model has as many tags as may be chosen."""
        return len(model.tags) >= self.most

    def limit(self, discoveries: int) -> float:
        """Give Benjamini and Hochberg's threshold for this many discoveries, as a log p-value."""
        return self._fixed_limit or float(np.log(self.rate * min(max(discoveries, 1) / len(self.samples.tags), 1)))

    def is_significant(self, model: AdditiveModel, effect: Effect) -> bool:
        """Tell whether an effect adds to a model without it, allowing for every tag and lag that was searched."""
        return self._margin(model, effect) >= 0

    def _margin(self, model: AdditiveModel, effect: Effect) -> float:
        """Give how far an effect's corrected log p-value lies below the threshold."""
        return self.limit(len({*model.tags, *effect.tags})) - self.log_p(model, effect)

    def log_p(self, model: AdditiveModel, effect: Effect) -> float:
        """Give the log p-value that an effect adds nothing to a model, allowing for the lags and partners searched."""
        searched = sum(map(self.samples.search_penalty, effect.inputs))
        if len(effect.inputs) == 2:
            searched += np.log(len(model.tags) if effect.tags & set(model.tags) else len(self.samples.tags))
        return model.log_p_of(effect) + searched

    def p_value(self, model: AdditiveModel, tag: int, *, selected: bool) -> float:
        """Give the p-value that one of a model's tags adds nothing to the rest, as `drop_effects` tests a selected one.

        A candidate came in untested, so it is always tested under the whitening of the rest. Under its own, one step
        that it shares with a drifting target would look certain.
        """
        rests = {effect: model.without(effect) for effect in model.effects if tag in effect.tags}
        logs = [
            self.log_p(rest if selected and self._margin(rest, effect) >= _RETEST_MARGIN else rest.reweighted(), effect)
            for effect, rest in rests.items()
        ]
        return float(np.exp(min(*logs, 0.0)))

    def add_refined(self, model: AdditiveModel, effect: Effect) -> AdditiveModel:
        """Refine an effect's lag and shape, and give the model with it, or the same model if it has it already."""
        effect = refine_effect(model, effect, self.scanner.stride)[0]
        return model if effect in model.effects else model.with_effects([*model.effects, effect]).reweighted()

    def _next_effect(self, model: AdditiveModel, *, trying: bool) -> tuple[Effect | None, bool]:
        """Choose the effect to add next, if any, and tell whether it is only on trial.

        More from the chosen tags comes first, so that a copy of one is never chosen only to mend its curve.
        """
        inputs, rough = self.scanner.scan(model)
        chosen, room = main_inputs(model), self.most - len(model.tags)
        alone = [effect.inputs[0].tag for effect in model.effects if len(effect.inputs) == 1]
        again = [inputs[tag] for tag in chosen if alone.count(tag) < _MOST_EFFECTS]
        limit = self.limit(len(chosen) + 1)
        if (logs := self.scanner.test(model, again)).min(initial=0) <= limit:
            own: Effect | None = Effect((again[logs.argmin()],))
        else:
            own = self._best_product(model, new_tags=False)
        shortlist = self.shortlist(model, inputs, rough) if room > 0 else []
        logs = self.scanner.test(model, shortlist)
        candidates = list(compress(shortlist, logs <= limit))
        if len(candidates) > 1:
            candidates = [self.cmim.best(candidates, list(chosen.values()))[0]]
        new = Effect((candidates[0],)) if candidates else None
        if own and (not new or 2 * model.log_p_of(own) < model.log_p_of(new)):
            return own, False
        if not new and trying and logs.min(initial=0) < -np.log(len(self.samples.tags)):
            return Effect((shortlist[logs.argmin()],)), True
        return new or (self._best_product(model, new_tags=True) if room > 1 else None), False

    def _best_product(self, model: AdditiveModel, *, new_tags: bool) -> Effect | None:
        """Find a significant product of two tags, which may tell together what neither tells alone."""
        if not (found := self.scanner.best_pair(model, list(main_inputs(model).values()), new_tags=new_tags)):
            return None
        effect = Effect(found[0])
        effect = refine_effect(model, effect, found[1])[0] if new_tags else effect
        return effect if self.is_significant(model, effect) else None

    def review_effects(self, model: AdditiveModel) -> AdditiveModel:
        """Refine each effect, newest first, or replace it by a better tag, and then drop the needless ones."""
        for place in reversed(range(len(model.effects))):
            effect, earlier, later = model.effects[place], model.effects[:place], model.effects[place + 1 :]
            without = model.with_effects(earlier + later)
            alone = len(effect.inputs) == 1 and not self._is_forced(without, effect) and effect not in self._unbeaten
            options = [effect, *(self._best_rival(without, effect) if alone else [])]
            best = min((refine_effect(without, one, 1) for one in options), key=lambda option: option[1])[0]
            self._unbeaten |= {best} if best.tags == effect.tags and len(model.effects) > _FEW else set()
            model = model if best == effect else model.with_effects([*earlier, best, *later])
        return self.drop_effects(model.reweighted())

    def drop_effects(self, model: AdditiveModel) -> AdditiveModel:
        """Drop the least significant effect until all are significant."""
        to_test = model.effects
        while True:
            rests = {one: model.without(one) for one in to_test}
            margins = {one: self._margin(rest, one) for one, rest in rests.items() if not self._is_forced(rest, one)}
            # Under this model's whitening a weak effect can look stronger than it does under the right one.
            margins = {
                one: self._margin(rests[one].reweighted(), one) for one in margins if margins[one] < _RETEST_MARGIN
            }
            if min(margins.values(), default=0) >= 0:
                return model
            weakest = min(margins, key=margins.__getitem__)
            model, to_test = rests[weakest].reweighted(), tuple(one for one in margins if one != weakest)

    def _is_forced(self, without: AdditiveModel, effect: Effect) -> bool:
        """Tell whether the effect must stay, because the model `without` it lacks a forced tag."""
        return bool(effect.tags & self.forced - set(without.tags))

    def _best_rival(self, without: AdditiveModel, effect: Effect) -> list[Effect]:
        """List the best other tag or lag to take an effect's place, or nothing if none is strong enough."""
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
            if tag != own.tag and samples.earliest[tag] + own.half_width <= own.lag <= samples.latest[tag]
        ]
        rivals = [Effect((one,), effect.size) for one in inputs]
        best = sorted(rivals, key=without.loss_with)[:1]
        return [one for one in best if 2 * without.log_p_of(one) < without.log_p_of(effect)]


def look_ahead(search: StepwiseSearch, model: AdditiveModel) -> tuple[AdditiveModel, AdditiveModel]:
    """Give the model with any tags that are significant as a group, and then that model with the candidates too.

    With few results, one cause's effect is noise that hides the next, so the stepwise search may stop before either.
    """
    for _ in range(search.most):
        wide = _with_candidates(search, model)
        kept = search.drop_effects(wide)
        if len(kept.tags) <= len(model.tags) or not _is_significant_group(search, kept, set(model.tags)):
            return model, wide
        model = kept
    return model, model


def _with_candidates(search: StepwiseSearch, model: AdditiveModel) -> AdditiveModel:
    """Add the next best few tags untested, and then review them together and drop the unlikely ones."""
    wide = model
    for _ in range(min(_LOOK_AHEAD, search.most - len(model.tags))):
        others = search.shortlist(wide, *search.scanner.scan(wide))[:_LOOK_AHEAD_SHORTLIST]
        if not (others and search.has_room(wide)):
            break
        wide = search.add_refined(wide, Effect((others[search.scanner.test(wide, others).argmin()],)))
    if wide is model:
        return model
    limit = min(_CHANCE_CANDIDATES / len(search.samples.tags), _LARGEST_P_VALUE)
    wide = search.relaxed(limit, model.tags).review_effects(wide)
    # A lenient review retests few effects under their own whitening, so a tag can pass it and yet be unlikely.
    while p_values := {tag: search.p_value(wide, tag, selected=False) for tag in wide.tags if tag not in model.tags}:
        weakest = max(p_values, key=p_values.__getitem__)
        if p_values[weakest] <= limit:
            break
        wide = wide.without_tag(weakest)
    return wide


def _is_significant_group(search: StepwiseSearch, model: AdditiveModel, known: set[int]) -> bool:
    """Tell whether a model's new tags together beat the best group that chance would offer.

    Each is tested given only those before it, so that two unrelated tags cannot vouch for each other.
    """
    effects = [effect for effect in model.effects if effect.tags <= known]
    log_p = 0.0
    for effect in (effect for effect in model.effects if not effect.tags <= known):
        log_p += search.log_p(model.with_effects(effects).reweighted(), effect) + np.log(len(search.samples.tags))
        effects.append(effect)
    return bool(log_p <= np.log(search.rate))


def main_inputs(model: AdditiveModel) -> dict[int, LaggedTag]:
    """Give for each chosen tag the lagged form that it has in its largest effect."""
    sizes = [contribution.std() for contribution in model.contributions()]
    inputs = {one.tag: one for place in np.argsort(sizes, kind="stable") for one in model.effects[place].inputs}
    return {tag: inputs[tag] for tag in model.tags}
