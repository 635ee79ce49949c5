"""The fine search: an effect's dead time to the step, how slowly it then builds up, and how curved it is."""

from functools import cache

import numpy as np

from lablag.selection.effects import AdditiveModel, Effect
from lablag.selection.samples import LaggedTag

_CURVE_SIZES, _PRODUCT_SIZES = (1, 2, 4, 8, 14), (1, 2, 4)
_HALF_WIDTHS = (1, 2, 4, 8)
_FIRST_TIME_CONSTANT = 0.8  # steps
_TIME_CONSTANT_RATIO = 1.45  # of each that is tried to the one before


def refine_effect(model: AdditiveModel, effect: Effect, stride: int) -> tuple[Effect, float]:
    """Find the effect near this one that best improves a model without it, and give it with its loss.

    The search varies the lag, in steps that start at `stride`, the smoothing, and the number of coefficients.
    """
    samples, loss = model.samples, cache(model.loss_with)

    def moved(effect: Effect, place: int, one: LaggedTag) -> Effect:
        """Replace one of an effect's inputs, keeping its lag within bounds."""
        lag = min(max(one.lag, samples.earliest[one.tag] + one.half_width), samples.latest[one.tag])
        one = one._replace(lag=int(lag))
        return effect._replace(inputs=(*effect.inputs[:place], one, *effect.inputs[place + 1 :]))

    def best_lag(effect: Effect, place: int, step: int) -> Effect:
        """Find one input's best lag by a pattern search that halves its step."""
        while step:
            one = effect.inputs[place]
            near = [moved(effect, place, one._replace(lag=one.lag + way * step)) for way in (-1, 1)]
            best = min([effect, *near], key=loss)
            effect, step = best, step // 2 if best == effect else step
        return effect

    def best_size(effect: Effect) -> Effect:
        """Find the best number of coefficients that the samples allow."""
        sizes = _CURVE_SIZES if len(effect.inputs) == 1 else _PRODUCT_SIZES
        return min((effect._replace(size=size) for size in sizes if size <= max(model.freedom // 10, 1)), key=loss)

    effect = best_size(effect)
    if len(effect.inputs) == 2:
        for place in (0, 1, 0):
            one = effect.inputs[place]
            lags = range(one.lag - stride, one.lag + stride + 1, stride // 16 + 1) if stride > 1 else [one.lag]
            effect = min([effect, *(moved(effect, place, one._replace(lag=lag)) for lag in lags)], key=loss)
            effect = best_lag(effect, place, stride // 16 + 1)
    else:
        tag, lag, time_constant, _ = effect.inputs[0]
        plain = best_lag(moved(effect, 0, LaggedTag(tag, lag + round(time_constant / 2))), 0, max(stride, 2))
        best = min(plain, best_lag(effect, 0, stride), key=loss)
        slow = plain
        for half_width in _HALF_WIDTHS:
            if samples.earliest[tag] + half_width > plain.inputs[0].lag:
                break
            if loss(averaged := moved(plain, 0, plain.inputs[0]._replace(half_width=half_width))) > loss(plain):
                break
            best = min(best, best_lag(averaged, 0, 1), key=loss)
        # A slower response starts sooner, so each search begins a little before where the last one ended.
        time_constant, setbacks = _FIRST_TIME_CONSTANT, 0
        while setbacks < 2 and time_constant <= samples.latest[tag] - samples.earliest[tag]:
            start = LaggedTag(tag, slow.inputs[0].lag - round(time_constant / 5), time_constant)
            last, slow = slow, best_lag(moved(plain, 0, start), 0, 1 + int(time_constant / 8))
            setbacks += bool(last.inputs[0].time_constant) and loss(slow) > loss(last)
            best, time_constant = min(best, slow, key=loss), time_constant * _TIME_CONSTANT_RATIO
        effect = min(effect, best, key=loss)
        for ratio in _TIME_CONSTANT_RATIO ** (0.5 ** np.arange(1, 5)) if effect.inputs[0].time_constant else ():
            one = effect.inputs[0]
            near = (
                one._replace(time_constant=round(one.time_constant * float(factor), 3)) for factor in (ratio, 1 / ratio)
            )
            effect = min(effect, *(moved(effect, 0, other) for other in near), key=loss)
    effect = best_size(effect)
    return effect, loss(effect)
