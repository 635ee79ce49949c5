"""Sort tags into the GIEF paper's four classes of association, and find a stand-in for each redundant one."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from lablag._utils.arrays import Floats, Ints, evenly
from lablag.selection.effects import AdditiveModel, Effect
from lablag.selection.samples import LaggedTag, powers
from lablag.selection.search import StepwiseSearch, main_inputs

type AssociationClass = Literal["strong", "interactive", "redundant", "irrelevant"]
CLASSES: tuple[AssociationClass, ...] = ("strong", "interactive", "redundant", "irrelevant")
_SCREENING_LOG_P = 0.0  # a rough log p-value above this is not worth an exact test
_MARGINAL_RATE_FACTOR = 0.1  # a chosen tag was picked for looking strong, so it must pass a stricter test
_UNRELATED = 4.0  # standard errors of a correlation


@dataclass(frozen=True)
class Association:
    """A tag's class of association with the target, with its lag and the chosen tag that stands in for it."""

    kind: AssociationClass
    lag: int
    stand_in: int | None = None


def differentiate_variables(search: StepwiseSearch, model: AdditiveModel) -> dict[int, Association]:
    """Give every tag its class of association, as the paper's DifferentiateVariables does.

    A tag that the target depends on marginally is strong if it is chosen, and otherwise redundant. Any other is
    interactive if the target depends on it given the chosen tags, and otherwise irrelevant.
    """
    chosen, empty = main_inputs(model), model.with_effects([]).reweighted()
    without = {tag: model.without_tag(tag) for tag in chosen}
    found: dict[int, Association] = {}
    for tag, own in chosen.items():
        if tag not in search.forced or search.is_significant(without[tag], Effect((own,))):
            alone = len(chosen) == 1 or _is_informative_alone(search, model, empty, own)
            found[tag] = Association("strong" if alone else "interactive", own.lag)
    needed = {tag: chosen[tag] for tag in found}

    # Taking out the other chosen tags' effects shows a copy of a weak tag, which their noise would hide.
    others = np.setdiff1d(search.samples.tags, list(needed))
    tests = [_test_tags(search, without[tag], others, 2 * len(needed)) for tag in needed]
    tests.append(_test_tags(search, empty, others, 2))
    logs = np.array([logs for _, logs in tests])
    ordered = np.sort(logs.min(axis=0))
    passes = [log <= search.limit(len(needed) + rank + 1) for rank, log in enumerate(ordered)]
    limit = ordered[passes].max(initial=-np.inf) if chosen else -np.inf
    # Where the search ran out of room, a tag left out may have no stand-in.
    spare, beyond = _test_tags(search, model, others, 1) if search.is_full(model) else ([], np.zeros(len(others)))
    for place, tag in enumerate(others.tolist()):
        best, alone = int(logs[:, place].argmin()), logs[-1, place] <= limit
        # It lines up with a chosen tag at that tag's own lag, or at the one that it takes when that tag is gone.
        pairs = [(own._replace(tag=tag), own) for own in (needed or chosen).values() if own.tag != tag]
        pairs += [(inputs[tag], own) for (inputs, _), own in zip(tests, needed.values(), strict=False)]
        if beyond[place] <= search.limit(len(chosen) + 1):
            found[tag] = Association("strong" if alone else "interactive", spare[tag].lag)
        elif logs[best, place] > limit or not pairs:
            found[tag] = Association("irrelevant", chosen.get(tag, tests[best][0][tag]).lag)
        else:
            own, stand_in = _most_correlated(search, pairs)
            alone |= stand_in.tag not in needed or found[stand_in.tag].kind != "interactive"
            found[tag] = Association("redundant" if alone else "interactive", own.lag, stand_in.tag)
    return found


def _test_tags(search: StepwiseSearch, model: AdditiveModel, tags: Ints, tests: int) -> tuple[list[LaggedTag], Floats]:
    """Give every tag's best lag, and the log p-values of `tags`, with Bonferroni's correction for `tests` tests."""
    inputs, rough = search.scanner.scan(model)
    logs, screened = np.zeros(len(tags)), rough[tags] < _SCREENING_LOG_P
    logs[screened] = search.scanner.test(model, [inputs[tag] for tag in tags[screened]]) + np.log(tests)
    return inputs, logs


def _is_informative_alone(search: StepwiseSearch, model: AdditiveModel, empty: AdditiveModel, own: LaggedTag) -> bool:
    """Tell whether the target depends on a chosen tag alone.

    The effects of unrelated tags are only noise to this question, so it is also asked with them taken out.
    """
    if not any(effect.tags == {own.tag} for effect in model.effects):
        return False
    changes = np.diff(Effect((own,), 2).columns(search.samples), axis=0)
    changes /= np.linalg.norm(changes, axis=0) + 1e-12
    unrelated = []
    for effect, contribution in zip(model.effects, model.contributions(), strict=True):
        other = np.diff(contribution)
        related = np.abs(other @ changes).max() * np.sqrt(len(other)) > _UNRELATED * np.linalg.norm(other)
        unrelated += [] if related or own.tag in effect.tags else [effect]
    return any(
        one.log_p_of(Effect((own,))) <= np.log(search.rate * _MARGINAL_RATE_FACTOR)
        for one in (empty, model.with_effects(unrelated).reweighted())
    )


def _most_correlated(search: StepwiseSearch, pairs: list[tuple[LaggedTag, LaggedTag]]) -> tuple[LaggedTag, LaggedTag]:
    """Give the pair of lagged tags that correlate most, in their values or, at less weight, their squares."""

    rows = evenly(len(search.samples), 1000)
    sides = np.array([[search.samples.values(one)[rows] for one in side] for side in zip(*pairs, strict=True)])
    features = powers(sides, 2).transpose(0, 1, 3, 2).copy()
    features -= features.mean(axis=3, keepdims=True)
    features /= np.linalg.norm(features, axis=3, keepdims=True) + 1e-12
    squares = (features[0] @ features[1].transpose(0, 2, 1)) ** 2
    return pairs[(squares * [[1, 0.5], [0.5, 0.25]]).max(axis=(1, 2)).argmax()]
