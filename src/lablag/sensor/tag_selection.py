"""`lablag select`: which tags matter to each target, how late they act, and why the others were left out."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd

from lablag.options.settings import Settings
from lablag.preprocessing.inputs import InputPipeline
from lablag.preprocessing.preparation import prepare
from lablag.preprocessing.sources import read_sources
from lablag.readers import Source
from lablag.selection.classes import CLASSES
from lablag.selection.gief import Selection
from lablag.timeline.clock import SECOND
from lablag.timeline.readings import CONSTANT, EMPTY, Tag
from lablag.training.knowledge import ProcessKnowledge
from lablag.training.selecting import select_channels
from lablag.training.shortlist import is_large, shortlist

_MOST_CLASSED = 100  # tags of a large table


@dataclass(frozen=True)
class TagSelection:
    """One target's selection. A category counts as one tag, through whichever of its levels matters most."""

    target: str
    period_s: float
    channel_names: list[str]
    found: Selection
    dropped: dict[str, str]  # tag: why it was not searched
    notes: list[str]
    tags: dict[str, Tag] = field(default_factory=dict)  # for their units and descriptions

    @property
    def channels(self) -> dict[str, int]:
        """The chosen tags in order, and then the others by class."""
        associations = self.found.associations
        others = sorted(associations, key=lambda channel: CLASSES.index(associations[channel].kind))
        channels: dict[str, int] = {}
        for channel in (*self.found.scores, *others):
            channels.setdefault(self.channel_names[channel], channel)
        return channels

    def summary(self) -> dict[str, Any]:
        """What `lablag select --json` prints."""
        found, channels = self.found, self.channels
        known = {name: found.associations[channel] for name, channel in channels.items()}
        return {
            "selected": [
                {
                    "tag": name,
                    "dead_time_s": known[name].lag * self.period_s,
                    "time_constant_s": round(found.chosen[channel].time_constant * self.period_s, 3),
                    "score": found.scores[channel],
                }
                for name, channel in channels.items()
                if channel in found.chosen
            ],
            "classes": {name: one.kind for name, one in known.items()}
            | {name: "irrelevant" for name, why in self.dropped.items() if why in (CONSTANT, EMPTY)},
            "stand_ins": {
                name: self.channel_names[one.stand_in] for name, one in known.items() if one.stand_in is not None
            },
        }

    def table(self) -> pd.DataFrame:
        """A row for each tag searched. `information` is what it tells alone, in nats."""
        summary, channels = self.summary(), self.channels
        table = pd.DataFrame(summary["selected"], columns=["tag", "dead_time_s", "time_constant_s", "score"])
        table = table.set_index("tag").reindex(list(channels)).astype(float)
        table.insert(0, "selected", table["score"].notna())
        table.insert(1, "class", pd.Series(summary["classes"]))
        return table.assign(
            information=list(map(self.found.information, channels.values())),
            stand_in=pd.Series(summary["stand_ins"], dtype="str"),
        )


def select(
    process: Source,
    lab: "Source | None" = None,
    *,
    target: str | Sequence[str],
    lab_delay: str | timedelta | None = None,
    **options: Any,
) -> dict[str, TagSelection]:
    """Each target's selection, from all the data. Tables and `options` are as for `SoftSensor`."""
    # Only sample times matter here, so results need no report time.
    settings = Settings.checked({"target": target, "lab_delay": lab_delay or "0s", **options})
    data = prepare(read_sources(process, lab, settings), settings)
    standing = {name: events.standing_at(np.iinfo(np.int64).max) for name, events in data.results.items()}
    if is_large(data.steps) and len(data.steps.tags) > _MOST_CLASSED:
        lists = (shortlist(data.steps, data.sampling, one, settings, _MOST_CLASSED).tags for one in standing.values())
        kept, names = set().union(*lists), data.steps.names
        data.steps = data.steps.only([name for name in names if name in kept])
        data.notes.append(
            f"The table is large, so only the {len(kept)} most telling of its {len(names):,} tags are given a class."
        )
    sampled = np.concatenate([one.sampled for one in data.usable_results.values()])
    inputs, history, _ = InputPipeline.learn(data.steps, data.sampling, settings, sampled)
    knowledge = ProcessKnowledge.of(inputs.tags, data.sampling.period, settings)
    selections, tags = {}, {tag.name: tag for tag in inputs.tags}
    for name, events in standing.items():
        results = events[history.covers(events.sampled)]
        found = select_channels(
            history.times, history.steps.values, data.sampling, knowledge, results.sampled, results.values, settings
        )
        notes = data.notes + [f"{name}: selection stopped at --max-tags, so more tags may matter."] * (
            len(found.chosen) >= settings.max_tags
        )
        selections[name] = TagSelection(
            name, data.sampling.period / SECOND, knowledge.names, found, data.dropped, notes, tags
        )
    return selections
