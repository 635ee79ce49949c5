"""Batches side by side by their age: the envelope of the good ones, and where a batch left it."""

from dataclasses import dataclass
from typing import NamedTuple, Self, TypedDict

import numpy as np
import pandas as pd

from lablag._utils.arrays import Flags, Floats, Ints, Times, runs_of
from lablag.engine.core import Engine
from lablag.engine.risk.specification import Specification
from lablag.preprocessing.channels import Channels
from lablag.storage.stored import Stored
from lablag.timeline.batches import AGE, start_of
from lablag.timeline.clock import SECOND
from lablag.timeline.results import LabResults
from lablag.timeline.windows import History

_DEVIATIONS = 3  # from the envelope's middle to its edge, at least
_HELD = 0.99  # of the good batches; a skewed tag needs more deviations for that
_SPANS, _MOST_TAGS, _MOST_BATCHES, _MOST_KEPT, _MOST_NAMED = 60, 40, 1000, 30, 12
_USUAL_LENGTH = 0.95  # the quantile of the batches' lengths up to which ages are shown
_LASTING = 3  # spans in a row; a briefer departure is taken for noise
_OUTLIER_DEVIATIONS, _FEWEST_FOR_OUTLIERS, _MOST_OUTLIERS = 6.0, 5, 0.25
_OUTLIERS_AMONG_MANY = 0.1, 3  # at most this share of the batches, or this number
_LEAST_SPREAD = 0.01  # of a series' range


class Departure(TypedDict):
    """The furthest that one tag, or the target, took a batch outside the envelope for some time on end."""

    tag: str
    from_age_s: float
    until_age_s: float
    value: float  # at its furthest
    usual: float  # the good batches' mean at that age
    deviations: float  # from that mean, in their standard deviations


class AgeGrid(NamedTuple):
    """Equal spans of a batch's age, in which its course is averaged."""

    width: int
    spans: int

    def course(
        self, history: History, scales: Channels, channels: Ints, start: int, until: int, results: LabResults
    ) -> Floats:
        """Give a batch's course (1 + channels, spans), with the target first. It is NaN in a span not yet run."""
        course = np.full((1 + len(channels), self.spans), np.nan)
        first, stop = history.times.searchsorted([start, min(until + 1, start + self.width * self.spans)])
        rows = first + np.flatnonzero(history.steps.working[first:stop])
        if len(rows):
            places = (history.times[rows] - start) // self.width
            sums = np.zeros((self.spans, len(channels)))
            np.add.at(sums, places, scales.unscaled(history.as_read(rows))[:, channels])
            counts = np.bincount(places, minlength=self.spans)
            counts[(history.times[rows[-1]] + history.sampling.period - start) // self.width :] = 0
            np.divide(sums.T, counts, out=course[1:], where=counts > 0)
        if len(results := results[(results.sampled >= start) & (results.sampled <= until)].in_sample_order()):
            ages = (results.sampled - start) / self.width
            spans = np.arange(int(ages[0]), min(int(ages[-1]) + 1, self.spans))
            course[0, spans] = np.interp(spans + 0.5, ages, results.values)
        return course


@dataclass(frozen=True)
class BatchEnvelope(Stored, type_id="batch-envelope"):
    """The envelope of one target's good batches, with the latest batches and those that strayed furthest."""

    series: list[str]  # the target, and then the tags
    channels: Ints  # of those tags
    width: int  # of a span of age
    middle: Floats  # (series, spans); NaN where fewer than two good batches ran
    spread: Floats
    reach: Floats  # (series, 1): the distance to its edge, in those standard deviations
    counts: dict[str, int]  # of the "good", "off specification" and "outlier" batches, and of those "outside"
    names: list[str]  # of the batches that are kept, of which the latest is last
    kinds: list[str]  # one of the first three, or "latest"
    courses: Floats  # (kept, series, spans)

    @property
    def grid(self) -> AgeGrid:
        """The spans of age."""
        return AgeGrid(self.width, self.middle.shape[1])

    @classmethod
    def learn(
        cls, engine: Engine, place: int, results: LabResults, names: list[str], limits: Specification | None
    ) -> Self:
        """Learn the envelope from an engine that still holds its training steps. Each of its batches has a name."""
        history, inputs, estimator = engine.history, engine.inputs, engine.estimators[place]
        assert history.starts is not None
        starts = history.starts[-_MOST_BATCHES:]
        names, ends = names[-len(starts) :], np.append(starts[1:] - 1, history.times[-1])
        grid = _grid(starts, history.times[history.steps.working], engine.period)
        seen = {channel for lag_spec in estimator.lag_specs for channel in lag_spec.channels}
        tags = {channel: inputs.tags[inputs.channels.tag[channel]] for channel in sorted(seen)}
        channels = np.array([one for one, tag in tags.items() if not tag.levels and tag.name != AGE][:_MOST_TAGS], int)
        spans = zip(starts, ends, strict=True)
        courses = np.array([grid.course(history, inputs.channels, channels, *span, results) for span in spans])

        kinds = np.full(len(starts), "good", object)
        kinds[:-1][_outliers(courses[:-1])] = "outlier"
        if limits:
            final = pd.Series(results.values).groupby(start_of(starts, results.sampled)).last().reindex(starts)
            kinds[((final < limits[0]) | (final > limits[1])).to_numpy()] = "off specification"
        kinds[-1] = "latest"  # it may not have ended
        middle, spread = _envelope(courses[kinds == "good"])
        distances = _lasting((courses - middle) / spread).max(axis=2)
        reach = pd.DataFrame(distances[kinds == "good"]).quantile(_HELD).fillna(0).to_numpy().clip(_DEVIATIONS)
        furthest = np.where(distances > reach, distances, 0).max(axis=1)
        strayed = [one for one in np.argsort(-furthest[:-1])[:_MOST_NAMED] if furthest[one]]
        kept = np.union1d(np.array(strayed, int), np.arange(len(starts))[-_MOST_KEPT:])
        counts = {kind: int((kinds == kind).sum()) for kind in ("good", "off specification", "outlier")}
        counts["outside"] = int(np.count_nonzero(furthest[:-1]))
        series = [estimator.target.name, *(tags[channel].name for channel in channels.tolist())]
        shown = [names[one] for one in kept], kinds[kept].tolist(), courses[kept].astype(np.float32)
        return cls(series, channels, grid.width, middle, spread, reach[:, None], counts, *shown)

    def departures(self, course: Floats) -> list[Departure]:
        """List where each series took a batch furthest outside the envelope, with the furthest first."""
        found: list[Departure] = []
        distances = (course - self.middle) / self.spread
        for row in np.flatnonzero((lasting := _lasting(distances)).max(axis=1) > self.reach[:, 0]).tolist():
            worst, sizes = int(lasting[row].argmax()), np.abs(np.nan_to_num(distances[row]))
            run = next(one for one in runs_of(sizes > self.reach[row]) if one.start <= worst < one.stop)
            at = run.start + int(sizes[run].argmax())
            found.append(
                {
                    "tag": self.series[row],
                    "from_age_s": float(run.start * self.width / SECOND),
                    "until_age_s": float(run.stop * self.width / SECOND),
                    "value": float(course[row, at]),
                    "usual": float(self.middle[row, at]),
                    "deviations": float(distances[row, at]),
                }
            )
        return sorted(found, key=lambda one: -abs(one["deviations"]))


def _grid(starts: Times, running: Times, period: int) -> AgeGrid:
    """Divide the length of all but the longest batches into spans of whole steps."""
    ages = pd.Series(running - start_of(starts, running))[running >= starts[0]]
    lengths = ages.groupby(start_of(starts, running[running >= starts[0]])).max()
    steps = int(lengths.quantile(_USUAL_LENGTH, interpolation="higher")) // period + 1
    each = -(-steps // _SPANS)
    return AgeGrid(each * period, max(-(-steps // each), _LASTING))


def _lasting(distances: Floats) -> Floats:
    """Give the least size of a distance over each few spans in a row, which is 0 if one of them is missing."""
    return np.lib.stride_tricks.sliding_window_view(np.abs(np.nan_to_num(distances)), _LASTING, axis=-1).min(axis=-1)


def _floored(spread: Floats, middle: Floats) -> Floats:
    """Keep a spread from vanishing at ages at which the batches happen to agree. One that never varies has none."""
    spreads, middles = pd.DataFrame(spread.T), pd.DataFrame(middle.T)
    least = np.fmax(np.sqrt((spreads**2).mean()) / 2, _LEAST_SPREAD * (middles.max() - middles.min()))
    spread = np.maximum(spread, np.fmax(least, 1e-4 * middles.abs().max()).to_numpy()[:, None])
    return np.where(spread > 0, spread, np.nan)


def _envelope(courses: Floats) -> tuple[Floats, Floats]:
    """Give the mean and standard deviation of some courses, wherever at least two of them ran."""
    shape = courses.shape[1:]
    table = pd.DataFrame(courses.reshape(len(courses), shape[0] * shape[1]))
    spread = table.std().to_numpy().reshape(shape)
    middle = np.where(np.isnan(spread), np.nan, table.mean().to_numpy().reshape(shape))
    return middle, _floored(spread, middle)


def _outliers(courses: Floats) -> Flags:
    """Flag the few batches that lay far from most others for some time, which would widen the envelope."""
    table, shape = pd.DataFrame(courses.reshape(len(courses), -1)), courses.shape[1:]
    table = table.where(np.broadcast_to(table.count() >= _FEWEST_FOR_OUTLIERS, table.shape))
    middle = table.median()
    # Three quarters of a normal lie within 1.15 of its standard deviations.
    spread = (table - middle).abs().quantile(1 - _MOST_OUTLIERS).to_numpy().reshape(shape) / 1.15
    usual = middle.to_numpy().reshape(shape)
    furthest = _lasting((courses - usual) / _floored(spread, usual)).max(axis=(1, 2))
    share, number = _OUTLIERS_AMONG_MANY
    most = int(min(_MOST_OUTLIERS * len(courses), max(share * len(courses), number)))
    return furthest > max(_OUTLIER_DEVIATIONS, np.sort(furthest)[-most - 1])
