"""Each duty's contributions by input and by kind of link, as in the LOCGNN paper's Figure 11."""

from collections.abc import Sequence
from typing import Any

from lablag.evaluation.backtest import Backtest
from lablag.flowsheet.description import Flowsheet
from lablag.flowsheet.parts import Stream

LINK_KINDS = {"own": "Own input", "shared": "Shared variable", "recycle": "Recycle", "upstream": "Upstream duty"}


def link_kind(stream: Stream, block: str) -> str:
    """Name the kind of link by which a stream's tags reach one of its blocks. Its sender has them as own inputs."""
    if stream.to != block or stream.source is None:
        return "own"
    return "recycle" if stream.recycle else "shared"


def describe_duties(sheet: Flowsheet, backtests: Sequence[Backtest]) -> dict[str, Any]:
    """Give each duty's shares by input, largest first, and by kind of link, and what became of its block's LSTM."""
    networks = [learned for backtest in backtests for learned in backtest.diagnostics.values()]  # one for each duty
    lstms, described = networks[0].get("lstms", {}), {}
    for (duty, block), learned in zip(sheet.block_of.items(), networks, strict=True):
        inputs: dict[str, dict[str, Any]] = {
            name: {"kind": _input_kind(sheet, block, name), "share": share}
            for name, share in sorted(learned["shares"].items(), key=lambda pair: -pair[1])
        }
        kinds = {
            kind: sum((one["share"] for one in inputs.values() if one["kind"] == kind), 0.0) for kind in LINK_KINDS
        }
        lstm = dict(lstms[block]) if block in lstms else None
        described[duty] = {"block": block, "inputs": inputs, "kinds": kinds, "lstm": lstm}
    return described


def _input_kind(sheet: Flowsheet, block: str, name: str) -> str:
    """Name the kind of one input. A meter that serves several streams counts once, by the way that it arrives."""
    if name in sheet.duties:
        return "upstream"
    kinds = {link_kind(stream, block) for stream in sheet.streams_of(block).values() if name in stream.tags}
    return next((kind for kind in ("recycle", "shared") if kind in kinds), "own")
