"""`lablag select`: which tags matter to each target, how late they act, and why the others were left out."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd

from lablag._utils.errors import InputError
from lablag.options.settings import Settings
from lablag.preprocessing.inputs import InputPipeline
from lablag.preprocessing.preparation import prepare
from lablag.preprocessing.sources import read_sources
from lablag.readers import Source
from lablag.results import CandidateTag, SelectionSummary
from lablag.results.display import displayed, render_view
from lablag.selection.classes import CLASSES
from lablag.selection.gief import Selection, TagEvidence
from lablag.timeline.clock import SECOND
from lablag.timeline.readings import CONSTANT, EMPTY, Tag
from lablag.training.knowledge import ProcessKnowledge
from lablag.training.selecting import select_far_back
from lablag.training.shortlist import is_large, shortlist

_MOST_CLASSED = 100  # tags of a large table


@dataclass(frozen=True)
class TagSelection:
    """The tags selected for one target, and the class of every other tag.

    A category counts as one tag, through whichever of its levels matters most.

    Attributes
    ----------
    target : str
        The target's name.
    period_s : float
        The time between steps, in seconds.
    dropped : dict
        Why each such tag was not searched.
    notes : list of str
        Notes on the data.
    """

    target: str
    period_s: float
    channel_names: list[str]
    found: Selection
    dropped: dict[str, str]  # tag: why it was not searched
    notes: list[str]
    tags: dict[str, Tag] = field(default_factory=dict)  # for their units and descriptions

    def _repr_html_(self) -> str:
        return render_view("selection", self.summary(), self.target)

    @property
    def channels(self) -> dict[str, int]:
        """The input channel that stands for each tag: selected tags and candidates by worth, then others by class."""
        associations = self.found.associations
        others = sorted(associations, key=lambda channel: CLASSES.index(associations[channel].kind))
        channels: dict[str, int] = {}
        for channel in (*self.found.evidence, *self.found.candidates, *others):
            channels.setdefault(self.channel_names[channel], channel)
        return channels

    def _described(self, evidence: dict[int, TagEvidence]) -> list[CandidateTag]:
        """Describe the tags that these channels stand for, in order of worth. A category has that of all its levels."""
        described: list[CandidateTag] = [
            {
                "tag": name,
                "dead_time_s": evidence[channel].lagged.lag * self.period_s,
                "time_constant_s": round(evidence[channel].lagged.time_constant * self.period_s, 3),
                "worth": sum(one.worth for level, one in evidence.items() if self.channel_names[level] == name),
                "p_value": evidence[channel].p_value,
            }
            for name, channel in self.channels.items()
            if channel in evidence
        ]
        return sorted(described, key=lambda one: -one["worth"])

    def summary(self) -> SelectionSummary:
        """Give the selected tags and the candidates, with their dead times and worth, and every tag's class.

        Returns
        -------
        SelectionSummary
            The dictionary that `lablag select --json` prints.
        """
        found, channels = self.found, self.channels
        known = {name: found.associations[channel] for name, channel in channels.items()}
        summary = {
            "selected": [
                {**one, "score": found.scores[channels[one["tag"]]]} for one in self._described(found.evidence)
            ],
            "candidates": self._described(found.candidates),
            "classes": {name: one.kind for name, one in known.items()}
            | {name: "irrelevant" for name, why in self.dropped.items() if why in (CONSTANT, EMPTY)},
            "stand_ins": {
                name: self.channel_names[one.stand_in] for name, one in known.items() if one.stand_in is not None
            },
        }
        return displayed("selection", summary)

    def table(self) -> pd.DataFrame:
        """Give the selection as a table.

        Returns
        -------
        DataFrame
            A row for each tag searched, with the selected ones and then the candidates first. `worth` is a share of the
            target's variance, and `information` is what the tag tells of the target alone, in nats.
        """
        summary, channels = self.summary(), self.channels
        listed = [*summary["selected"], *summary["candidates"]]
        table = pd.DataFrame(listed, columns=["tag", "dead_time_s", "time_constant_s", "score", "worth", "p_value"])
        table = table.set_index("tag").reindex(list(dict.fromkeys([*table["tag"], *channels]))).astype(float)
        table.insert(0, "selected", table["score"].notna())
        table.insert(1, "class", pd.Series(summary["classes"]))
        return table.assign(
            information=[self.found.information(channels[tag]) for tag in table.index],
            stand_in=pd.Series(summary["stand_ins"], dtype="str"),
            candidate=table["worth"].notna() & ~table["selected"],
        )


def select(
    process: Source,
    lab: Source | None = None,
    *,
    target: str | Sequence[str],
    lab_delay: str | timedelta | None = None,
    **options: Any,
) -> dict[str, TagSelection]:
    """Find the few tags that matter to each target, and their dead times, from all the data.

    Parameters
    ----------
    process : DataFrame, path or list of these
        The process readings: tables with times in the index or a column, exports, or folders of exports.
    lab : DataFrame, Series, path or list of these, optional
        The lab results, by sample time. Without them, the target is a column of `process`.
    target : str or list of str
        The qualities to estimate.
    lab_delay : str or timedelta, optional
        The time from sample to report, such as "2h". It is needed only where results are stamped at their report.
    **options
        Any other options of `SoftSensor`, such as `max_tags`, `max_dead_time` and `false_discovery_rate`.

    Returns
    -------
    dict of str to TagSelection
        Each target's selection, whose `summary` and `table` give the findings.

    Examples
    --------
    >>> import lablag
    >>> from lablag.plants import simulate_column
    >>> plant = simulate_column(days=12, faults=False)
    >>> found = lablag.select(plant.process, plant.lab, target="C4", max_dead_time="1h", include="steam_flow")
    >>> "steam_flow" in [one["tag"] for one in found["C4"].summary()["selected"]]
    True
    """
    # Only sample times matter here, so results need no report time.
    settings = Settings.checked({"target": target, "lab_delay": lab_delay or "0s", **options})
    if settings.batch:
        raise InputError(
            "Selection goes by dead times, and knows nothing of a batch's age or totals. Fit with --batch, and read "
            "in the report what the estimate depends on."
        )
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
    inputs, history, _ = InputPipeline.learn(
        data.steps, data.sampling, settings, sampled, [*data.usable_results.values()]
    )
    knowledge = ProcessKnowledge.of(inputs.tags, data.sampling.period, settings)
    selections, tags = {}, {tag.name: tag for tag in inputs.tags}
    for name, events in standing.items():
        results = events[history.covers(events.sampled)]
        found = select_far_back(history, knowledge, results, settings).looking_ahead()
        is_full = len(found.chosen) >= settings.most_tags
        notes = data.notes + [f"{name}: selection stopped at --max-tags, so more tags may matter."] * is_full
        selections[name] = TagSelection(
            name, data.sampling.period / SECOND, knowledge.names, found, data.dropped, notes, tags
        )
    return displayed("selections", selections)
