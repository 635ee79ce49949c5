"""The stage after each target's blend, at which its sister results and then its analyzer refine the estimate."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from lablag._utils.arrays import Times
from lablag.engine.blend import Blend
from lablag.engine.estimator import NEVER, TargetEstimator
from lablag.engine.fusion import calibration, sisters
from lablag.engine.fusion.analyzer import Analyzer
from lablag.storage.stored import Stored


@dataclass
class Fusion(Stored, type_id="fusion"):
    """The other measurements that inform one target. Their state is in that target's feedback."""

    place: int  # of the target's estimator in the engine
    sisters: list[int]  # the places of the others whose results it heeds
    analyzer: Analyzer | None

    def with_sisters(self, estimators: Sequence[TargetEstimator], times: Times, blend: Blend) -> Blend:
        """Add what the other targets' results tell."""
        estimator = estimators[self.place]
        if not (state := estimator.feedback.sisters) or not state.gains[blend.states].any():
            return blend
        others, newest = [estimators[place] for place in self.sisters], estimator.feedback.newest[blend.states]
        told = sisters.news(estimator.target, others, times, newest)
        correction, share_left = sisters.correction(state, blend.states, told)
        return replace(blend, estimate=blend.estimate + correction, share_left=share_left)

    def with_analyzer(self, estimators: Sequence[TargetEstimator], times: Times, blend: Blend) -> Blend:
        """Add what the analyzer tells, with any fault that it has."""
        if not self.analyzer:
            return blend
        deviation = np.sqrt(blend.deviation**2 + blend.level_variance)
        verdict = calibration.judge(
            self.analyzer, estimators[self.place], times, blend.states, blend.estimate, deviation
        )
        return replace(
            blend,
            estimate=blend.estimate + verdict.correction,
            share_left=blend.share_left * verdict.share_left,
            analyzer=(self.analyzer.readings.tag, verdict.fault, verdict.is_doubtful),
        )


def catch_up(fusions: Sequence[Fusion], estimators: Sequence[TargetEstimator]) -> None:
    """Learn from every result that has come or changed since the last call."""
    for fusion in fusions:
        estimator, others = estimators[fusion.place], [estimators[place] for place in fusion.sisters]
        feedback, news_since = estimator.feedback, min((one.changed_since for one in others), default=NEVER)
        if min(estimator.changed_since, news_since) < NEVER:
            is_stale = (feedback.reported >= estimator.changed_since) | (feedback.sampled >= news_since)
            if is_stale[1:].any():
                rows = slice(1 + int(is_stale[1:].argmax()), len(feedback))
                if others:
                    sisters.absorb(estimator, others, rows)
                if fusion.analyzer:
                    calibration.absorb(fusion.analyzer, estimator, rows)
    for estimator in estimators:
        estimator.changed_since = NEVER
