"""Lay a flowsheet out for drawing: a box for each block, a row for each thing that it sees, and lines between rows."""

from typing import Any

from lablag.flowsheet.description import Flowsheet

_ROW, _HEAD, _GAP, _LANE, _BOX = 21, 28, 18, 14, 690  # pixels
_STUB = 26


def drawing(sheet: Flowsheet, shares: dict[str, dict[str, float]]) -> dict[str, Any]:
    """Lay out a flowsheet's boxes and paths in pixels, for the plant report's SVG.

    `shares` gives each duty's share of every tag and linked duty. A block shows the mean over its duties.
    """
    boxes, top = [], 4
    ports: dict[tuple[str, str], int] = {}  # (block, stream or duty): height
    for name in sheet.order:
        block, streams = sheet.blocks[name], sheet.streams_of(name)
        duties = [duty.tag for duty in block.duties]
        linked = dict.fromkeys(link.source for link in sheet.links if link.to in duties)
        rows = [(stream, one.tags) for stream, one in streams.items() if one.to == name]
        rows += [("link", [duty]) for duty in linked] + [("reading", [tag]) for tag in block.tags]
        rows += [(stream, one.tags) for stream, one in streams.items() if one.to != name]
        uses = [tag for _, tags in rows for tag in tags]
        shown = []
        for place, (label, tags) in enumerate(rows):
            y = top + _HEAD + _ROW * place + _ROW // 2
            ports[name, tags[0] if label == "link" else label] = y
            # A tag that stands on several rows is shared out among them.
            total = sum(shares[duty].get(tag, 0) / uses.count(tag) for duty in duties for tag in tags)
            shown.append({"name": label, "tags": tags, "y": y, "share": total / len(duties)})
        ports |= dict.fromkeys(((name, duty) for duty in duties), top + _HEAD // 2)
        boxes.append({"name": name, "duties": duties, "y": top, "height": _HEAD + _ROW * len(rows) + 4, "rows": shown})
        top += _HEAD + _ROW * len(rows) + 4 + _GAP

    block_of, lines, stubs = sheet.block_of, [], []
    for name, stream in sheet.streams.items():
        if stream.source and stream.to:
            lines.append(
                ("recycle" if stream.recycle else "stream", ports[stream.source, name], ports[stream.to, name])
            )
        else:
            stubs.append((stream.to is not None, ports[stream.to or stream.source or "", name]))
    lines += [
        ("link", ports[block_of[one.source], one.source], ports[block_of[one.to], one.source]) for one in sheet.links
    ]
    forward, others = (_in_lanes([line for line in lines if (line[0] == "stream") == side]) for side in (True, False))
    left = _STUB + _LANE * (1 + max((lane for *_, lane in forward), default=0)) + 4
    right = left + _BOX
    paths = [
        (kind, f"M{left} {start}H{left - _STUB - _LANE * lane}V{end}H{left}") for kind, start, end, lane in forward
    ]
    paths += [
        (kind, f"M{right} {start}H{right + _STUB + _LANE * lane}V{end}H{right}") for kind, start, end, lane in others
    ]
    paths += [("stream", f"M{left - 18} {y}H{left}" if fed else f"M{right} {y}H{right + 18}") for fed, y in stubs]
    width = right + _STUB + _LANE * (1 + max((lane for *_, lane in others), default=0))
    return {"boxes": boxes, "paths": paths, "left": left, "right": right, "width": width, "height": top}


def _in_lanes(lines: list[tuple[str, int, int]]) -> list[tuple[str, int, int, int]]:
    """Assign each connecting line, shortest first, to the innermost lane that is free along its length."""
    placed: list[tuple[str, int, int, int]] = []
    for kind, start, end in sorted(lines, key=lambda line: abs(line[1] - line[2])):
        taken = {
            lane
            for _, one, other, lane in placed
            if min(one, other) <= max(start, end) and min(start, end) <= max(one, other)
        }
        placed.append((kind, start, end, min(set(range(len(taken) + 1)) - taken)))
    return placed
