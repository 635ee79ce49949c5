"""Look past where the stepwise search stops: for tags that are significant only as a group, and for candidates.

With few results, one cause's effect is noise that hides the next, so none may pass the test alone.
"""

import numpy as np

from lablag.selection.effects import AdditiveModel, Effect
from lablag.selection.search import StepwiseSearch

_DEPTH = 3  # tags tried at once; with more, unrelated ones begin to prop each other up
_SHORTLIST = 8
_CHANCE_CANDIDATES = 2  # a candidate's p-value is at most this over the number of tags
_LARGEST_P_VALUE = 0.2


def look_ahead(search: StepwiseSearch, model: AdditiveModel) -> tuple[AdditiveModel, AdditiveModel]:
    """Give the model with any tags that are significant as a group, and then that model with the candidates too."""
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
    for _ in range(min(_DEPTH, search.most - len(model.tags))):
        others = search.shortlist(wide, *search.scanner.scan(wide))[:_SHORTLIST]
        if not (others and search.has_room(wide)):
            break
        wide = search.add_refined(wide, Effect((others[search.scanner.test(wide, others).argmin()],)))
    p_value = min(_CHANCE_CANDIDATES / len(search.samples.tags), _LARGEST_P_VALUE)
    return model if wide is model else search.relaxed(p_value, model.tags).review_effects(wide)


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
