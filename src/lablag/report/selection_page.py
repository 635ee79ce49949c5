"""The page that `lablag select` writes."""

import os
from collections.abc import Mapping
from html import escape
from typing import Any

import numpy as np

from lablag.report import figures
from lablag.report.figures import BLUE, GREY, INK, ORANGE, RED, SMALL_MARGIN, Figure, figure, line, numbers
from lablag.report.networks import NetworkEdge, NetworkNode, network
from lablag.report.page import write_page
from lablag.results.display import EVIDENCE_TITLES, chance_in_words, evidence_cells
from lablag.selection.classes import CLASSES
from lablag.sensor.studies.tag_selection import TagSelection
from lablag.timeline.clock import SECOND, unit_for

_COLOURS = dict(zip(CLASSES, (BLUE, ORANGE, GREY, "#d5d9de"), strict=True))
_MOST_CURVES = 12
_MOST_STOOD_IN_FOR = 3  # in the network, for each chosen tag


def write_selection(selections: Mapping[str, TagSelection], path: str | os.PathLike[str]) -> None:
    """Write a page that shows the selected tags, their dead times, and why the others were left out.

    The page is one HTML file that works offline.

    Parameters
    ----------
    selections : mapping of str to TagSelection
        The result of `lablag.select`.
    path : str or path-like
        The file to write. One that exists is replaced only once the new one is whole.

    Raises
    ------
    InputError
        If the file cannot be written.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import lablag
    >>> from lablag.plants import simulate_column
    >>> plant = simulate_column(days=10)
    >>> selections = lablag.select(plant.process[["steam_flow", "tray_temp"]], plant.lab, target="C4")
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     page = pathlib.Path(folder, "tags.html")
    ...     lablag.write_selection(selections, page)
    ...     print("Tags that matter to C4" in page.read_text(encoding="utf-8"))
    True
    """
    targets = [_section(selection) for selection in selections.values()]
    first = next(iter(selections.values()))
    write_page(
        path,
        "selection.html",
        targets=targets,
        worths=_worths_by_tag(targets),
        network=_network(targets),
        dropped=first.dropped,
        notes=first.notes,
    )


def _section(selection: TagSelection) -> dict[str, Any]:
    """Gather the tables and lag curves that the page shows for one target."""
    table, samples = selection.table(), selection.found.samples
    table = table.astype(object).where(table.notna(), None)
    rows: list[dict[Any, Any]] = [{"tag": tag} | row for tag, row in table.to_dict("index").items()]
    listed: list[dict[str, Any]] = [row | {"cells": evidence_cells(row)} for row in rows if row["worth"] is not None]
    selected = [row for row in listed if row["selected"]]
    others = sorted(rows[len(listed) :], key=lambda row: (CLASSES.index(row["class"]), -row["information"]))
    return {
        "name": selection.target,
        "selected": selected,
        "candidates": listed[len(selected) :],
        "evidence_titles": EVIDENCE_TITLES,
        "chance": chance_in_words(len(selection.summary()["classes"])),
        "largest_worth": max((row["worth"] for row in listed), default=0) or 1.0,
        "units": {name: tag.unit for name, tag in selection.tags.items()},
        "descriptions": {name: tag.description for name, tag in selection.tags.items()},
        "others": others,
        "counts": {kind: sum(row["class"] == kind for row in selected + others) for kind in CLASSES},
        "results": len(samples),
        "longest_s": float(samples.latest.max() * selection.period_s),
        "curves": [(row["tag"], _lag_curve(selection, row["tag"])) for row in listed[:_MOST_CURVES]],
    }


def _worths_by_tag(targets: list[dict[str, Any]]) -> dict[str, dict[str, float]]:
    """Give each selected tag's worth to each target that selects it, with the tags that affect most targets first."""
    worths: dict[str, dict[str, float]] = {}
    for target in targets:
        for row in target["selected"]:
            worths.setdefault(row["tag"], {})[target["name"]] = row["worth"]
    return dict(sorted(worths.items(), key=lambda item: (-len(item[1]), -sum(item[1].values()))))


def _lag_curve(selection: TagSelection, tag: str) -> Figure:
    """Plot a tag's mutual information with the target by lag, with a line at its dead time."""
    channel, found = selection.channels[tag], selection.found
    lags, information = found.lag_curve(channel)
    unit, size = unit_for(lags[-1] * selection.period_s * SECOND / 2)
    step = selection.period_s * SECOND / size
    x, dead_time = lags * step, (found.evidence | found.candidates)[channel].lagged.lag * step
    ends = [x[0] - 0.02 * (np.ptp(x) or 1), x[-1] + 0.02 * (np.ptp(x) or 1)]
    layout: dict[str, Any] = {"xaxis": {"range": ends, "zeroline": False}, "yaxis": {"rangemode": "tozero"}}
    layout |= {"margin": SMALL_MARGIN, "shapes": [figures.vertical_line(dead_time, RED)]}
    return figure([line(numbers(x), information, BLUE)], f"Lag, {unit}", "Information, nats", 210, **layout)


def _network(targets: list[dict[str, Any]]) -> Figure | None:
    """Draw the association network: targets on the right, then selected tags, then those that they stand in for."""
    strongest = max((row["worth"] for target in targets for row in target["selected"]), default=0) or 1.0
    nodes: dict[tuple[int, str], NetworkNode] = {}
    links = []
    chosen = {row["tag"] for target in targets for row in target["selected"]}

    def node(column: int, name: str, colour: str) -> NetworkNode:
        """Give the node of this name in this column, adding it if it is new."""
        return nodes.setdefault((column, name), NetworkNode(name, column, colour))

    for target in targets:
        end = node(2, target["name"], INK)
        for row in target["selected"]:
            own = node(1, row["tag"], _COLOURS[row["class"]])
            note = f"Worth {row['worth']:.1%}, and {row['information']:.3f} nats alone"
            links.append(NetworkEdge(own, end, 1 + 7 * row["worth"] / strongest, _COLOURS[row["class"]], note))
            copies = [one for one in target["others"] if one["stand_in"] == row["tag"] and one["tag"] not in chosen]
            for copy in copies[:_MOST_STOOD_IN_FOR]:
                start = node(0, copy["tag"], _COLOURS[copy["class"]])
                links.append(NetworkEdge(start, own, 1, _COLOURS["irrelevant"], f"{escape(row['tag'])} stands in"))
    return network(list(nodes.values()), links) if links else None
