"""The coarse search: every tag at every lag, or at evenly spaced ones, against what a model leaves unexplained."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numba import uint64

from lablag._utils.arrays import Floats, Ints, evenly
from lablag._utils.compiled import kernel
from lablag._utils.threads import thread_map
from lablag.selection.effects import ORDER_WEIGHTS, ORDERS, AdditiveModel, inverse_root
from lablag.selection.samples import POWERS, SLOW_WEIGHT, LaggedTag, SelectionData, powers
from lablag.selection.whitening import past_terms

_MOST_LAGS = 256
_TIME_CONSTANT_SHARES = np.array([0.05, 0.15, 0.45])  # time constants tried, as shares of the range of lags
_GRAM_SHRINKAGE = 0.2
_TAGS_AT_ONCE = 16
_WORK_PER_THREAD = 5_000_000  # samples x lags x tags
_PAIR_FEATURES = 1500  # tags times stretches of lag, in the search for pairs
_ORDER_PENALTIES = 2 * (ORDERS - 1) * 1.3 - 2 * np.log(ORDER_WEIGHTS)  # what each order must gain to be as significant


class LagScanner:
    """A search of all tags and lags at once for those that correlate with a model's residuals."""

    def __init__(self, samples: SelectionData) -> None:
        self.samples, tags = samples, np.arange(samples.series.shape[1])
        first, last = samples.earliest[samples.tags].min(), samples.latest.max()
        self.stride = int(last - first) // _MOST_LAGS + 1
        self.lags = np.union1d(np.arange(first, last + 1, self.stride), samples.earliest[samples.tags])
        lags = self.lags[:, None]
        self._prior = np.where(
            (samples.earliest <= lags) & (lags <= samples.latest), samples.log_prior(tags, lags), -np.inf
        )
        self._time_constants = [0.0, *(float(span) for span in (last - first) * _TIME_CONSTANT_SHARES if span >= 1)]
        # A slow response's sum is a weighted one of the sums at later lags.
        later = np.where(lags <= lags.T, lags.T - lags, np.inf)
        widths = np.diff(self.lags, append=last + 1)
        self._filters = [np.exp(-later / span) * -np.expm1(-widths / span) for span in self._time_constants[1:]]
        # With these, the size of a tag's whitened features is known for any whitening without another pass.
        self._grams = np.array(
            list(map(self._past_gram, tags.tolist(), self._lags_of_most_variance().tolist(), strict=True))
        )
        rows = samples.series[evenly(len(samples.series), 10_000)]
        usual = np.array([np.cov(powers(column).T) for column in rows.T])
        self._usual_grams = usual / (usual[:, :1, :1] + 1e-12)

    def _power_sums(self, weights: Floats) -> Floats:
        """Give the weighted sum over samples of each power of each tag at each lag, as (lags, powers, tags)."""
        samples = self.samples
        parts = np.array_split(self.lags, 1 + len(samples) * self._prior.size // _WORK_PER_THREAD)
        return np.concatenate(
            thread_map(partial(_sum_powers, samples.series, samples.steps, weights.astype(np.float32)), parts)
        )

    def _lags_of_most_variance(self) -> Ints:
        """Find the lag at which each tag varies most, since at another sparse samples may miss its few moves."""
        means = self._power_sums(np.full(len(self.samples), 1 / len(self.samples)))
        return self.lags[(means[:, 1] - means[:, 0] ** 2 + means[:, 5] - means[:, 2] ** 2).argmax(axis=0)]

    def _past_gram(self, tag: int, lag: int) -> Floats:
        """Give the Gram matrix of a tag's features and their past terms, from which any whitened one follows."""
        plain, *slow = (self.samples.values(LaggedTag(tag, lag, span)) for span in self._time_constants)
        series = past_terms(np.column_stack([powers(plain), *(powers(one)[:, 0] for one in slow)])).transpose(0, 2, 1)
        flat = (series - series.mean(axis=2, keepdims=True)).reshape(-1, len(plain))
        return (flat @ flat.T).reshape(series.shape[:2] * 2)

    def scan(self, model: AdditiveModel) -> tuple[list[LaggedTag], Floats]:
        """Give each tag's best lag and time constant, and a rough log p-value for it.

        The p-value understates a tag that the model partly has already.
        """
        samples, weights = self.samples, model.whitening.weights
        sums = self._power_sums(
            model.whitening.transposed(model.robust_residuals) * np.sqrt(len(samples) / model.robust_sum_of_squares)
        )
        gram = np.einsum("tiajb,i,j->tab", self._grams, weights, weights)
        sizes = gram.diagonal(axis1=1, axis2=2) + 1e-3
        # Another lag may meet a rare reading that the one measured did not.
        gram[:, :POWERS, :POWERS] = gram[:, :POWERS, :POWERS] + _GRAM_SHRINKAGE * sizes[:, :1, None] * self._usual_grams
        root = inverse_root(gram[:, :POWERS, :POWERS], 1e-5 * sizes[:, :POWERS])
        gains = ((root @ sums.transpose(2, 1, 0)) ** 2).cumsum(axis=1)[:, ORDERS - 1]
        slow = [
            (one @ sums[:, 0]) ** 2 / size - _ORDER_PENALTIES[0] + 2 * np.log(SLOW_WEIGHT)
            for one, size in zip(self._filters, sizes.T[POWERS:], strict=True)
        ]
        evidence = np.array([(gains - _ORDER_PENALTIES[:, None]).max(axis=1).T, *slow]) / 2 + self._prior
        evidence = evidence.reshape(-1, len(sizes))
        shapes, places = np.divmod(evidence.argmax(axis=0), len(self.lags))
        spans = np.take(self._time_constants, shapes).tolist()
        inputs = list(map(LaggedTag, range(len(sizes)), self.lags[places].tolist(), spans, strict=True))
        return inputs, -evidence.max(axis=0)

    def test(self, model: AdditiveModel, inputs: Sequence[LaggedTag]) -> Floats:
        """Give each lagged tag's exact log p-value, allowing for the search that found it."""
        parts = [inputs[start : start + _TAGS_AT_ONCE] for start in range(0, len(inputs), _TAGS_AT_ONCE)]
        logs = [model.log_p(powers(np.column_stack(list(map(self.samples.values, part))))) for part in parts]
        return np.concatenate([[], *logs]) + list(map(self.samples.search_penalty, inputs))

    def best_pair(
        self, model: AdditiveModel, known: Sequence[LaggedTag], *, new_tags: bool
    ) -> tuple[tuple[LaggedTag, LaggedTag], int] | None:
        """Find the two lagged tags whose product best fits the residuals, and their lags' precision in steps."""
        samples, tags = self.samples, self.samples.tags[: len(self.samples.tags) * new_tags]
        inputs, columns, width = list(known), [samples.values(one)[:, None] for one in known], 1
        if len(tags):
            stretches = np.array_split(self.lags, min(len(self.lags), max(_PAIR_FEATURES // len(tags), 2)))
            width = len(stretches[0]) * self.stride
            # Tags very often act at once, so the first lag is also tried alone.
            for lags in [self.lags[:1], *stretches][width == 1 :]:
                own = [lag.clip(samples.earliest[tags], samples.latest[tags]) for lag in lags[:: len(lags) // 8 + 1]]
                columns.append(np.sum([samples.at(tags, lag) for lag in own], axis=0))
                inputs += map(LaggedTag, tags.tolist(), own[len(own) // 2].tolist(), strict=True)
        if len(inputs) < 2:
            return None
        values = np.hstack(columns, dtype=np.float32)
        values -= values.mean(axis=0)
        values /= values.std(axis=0) + 1e-9
        robust_residuals = model.whitening.transposed(model.robust_residuals).astype(np.float32)
        # A product's whitened size is about the root of the sum of its factors' squared ones.
        roughness = model.whitening(values).var(axis=0).astype(np.float32)
        evidence = ((values * robust_residuals[:, None]).T @ values) ** 2 / (roughness[:, None] + roughness + 1e-9)
        owner = np.array([one.tag for one in inputs])
        evidence[owner[:, None] == owner] = -1
        one, other = np.unravel_index(evidence.argmax(), evidence.shape)
        return ((inputs[one], inputs[other]), width) if evidence[one, other] > 0 else None


@kernel
def _sum_powers(series: Floats, steps: Ints, weights: Floats, lags: Ints) -> Floats:
    """Give `weights @ powers(tag at lag)` for every lag and tag, as (lags, POWERS, tags), in vectorised loops."""
    sums = np.zeros((len(lags), POWERS, series.shape[1]), np.float32)
    for place in range(len(lags)):
        one, two, three = sums[place, 0], sums[place, 1], sums[place, 2]
        four, five, six = sums[place, 3], sums[place, 4], sums[place, 5]
        for sample in range(len(steps)):
            step, weight = uint64(max(steps[sample] - lags[place], 0)), weights[sample]
            for tag in range(series.shape[1]):
                value = series[step, tag]
                squashed = value / np.sqrt(np.float32(4) + value * value)
                square = squashed * squashed
                term = weight * square
                one[tag] += weight * squashed
                two[tag] += term
                three[tag] += term * squashed
                four[tag] += term * square
                five[tag] += term * square * squashed
                six[tag] += term * square * square
    return sums
