"""Sum up what the files hold, and suggest a final period to keep back."""

import copy

import numpy as np

from lablag._utils.arrays import Times
from lablag.exploration.targets import has_report_times, target_tag
from lablag.exploration.usage import DataUsage
from lablag.results.exploration import ExplorationSummary, ExploredTag, ExploredTarget, SuggestedCut
from lablag.timeline.clock import SECOND, format_time
from lablag.timeline.splits import count_after, cuts_between_batches, nearest_cut
from lablag.timeline.steps import Sampling

_KEPT_BACK, _FEWEST_KEPT_BACK, _FEWEST_TO_TRAIN = 0.2, 12, 48


def summarize(usage: DataUsage) -> ExplorationSummary:
    """Describe the files, their tags, the possible targets and those that have been chosen."""
    contents, settings, readings = usage.contents, usage.settings, usage.contents.readings
    sampled = {name: usage.judged(name).sampled for name in usage.targets}
    targets = {
        name: ExploredTarget(
            count=len(times), unit=target_tag(contents, name).unit, grades=list(settings.grades.get(name, []))
        )
        for name, times in sampled.items()
    }
    tags = [
        ExploredTag(
            name=tag.name,
            kind=tag.kind,
            unit=tag.unit,
            description=tag.description,
            levels=list(tag.levels),
            readings=contents.counts[tag.name],
        )
        for tag in readings.tags
    ]
    dated = [has_report_times(contents, name) for name in usage.targets or [one["name"] for one in contents.choices]]
    return {
        "start": format_time(readings.times[0], readings.zone),
        "end": format_time(readings.times[-1], readings.zone),
        "timezone": readings.zone,
        "rows": len(readings),
        "period_s": (usage.period or Sampling.of(readings.times).period) / SECOND,
        "notes": list(readings.notes),
        "files": copy.deepcopy(contents.files),
        "tags": tags,
        "target_choices": copy.deepcopy(contents.choices),
        "has_report_times": all(dated) if targets else any(dated),
        "targets": targets,
        "final_period": _cut(usage, sampled[usage.targets[0]]) if targets and not settings.flowsheet else None,
    }


def _cut(usage: DataUsage, sampled: Times) -> SuggestedCut | None:
    """Suggest the last reading before the newest results, or before their batch, if enough remain to train on."""
    readings = usage.contents.readings
    times = readings.times
    sampled = sampled[(times[0] <= sampled) & (sampled <= times[-1])]
    count = max(round(_KEPT_BACK * len(sampled)), _FEWEST_KEPT_BACK)
    if len(sampled) - count < _FEWEST_TO_TRAIN:
        return None
    until = max(times[np.searchsorted(times, sampled[-count]) - 1], sampled[-count - 1])
    if batches := usage.batch_steps:
        allowed = cuts_between_batches(batches, batches.names[0])[1:]  # a fit needs two batches
        after = count_after(sampled, allowed)
        if not len(allowed := allowed[(after >= _FEWEST_KEPT_BACK) & (len(sampled) - after >= _FEWEST_TO_TRAIN)]):
            return None
        until = nearest_cut(allowed, until)
        count = int((sampled > until).sum())
    return {"train_until": format_time(until, readings.zone), "results": count}
