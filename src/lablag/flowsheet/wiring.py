"""The LOCGNN paper's six construction steps: from a flowsheet to what each block of the network sees."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import product

from lablag.flowsheet.description import Flowsheet
from lablag.storage.stored import Stored

CONNECTIONS = ("links", "recycles", "shared")


@dataclass(frozen=True)
class BlockWiring(Stored, type_id="block-wiring"):
    """The inputs, upstream duties and own duties of one block of the LOCGNN network, as indices."""

    name: str
    inputs: tuple[int, ...]  # indices among the tags and, for a recycle, among the same tags one step late
    enthalpies: tuple[tuple[int, int], ...]  # each flow with each temperature, likewise
    upstream: tuple[int, ...]  # indices among the duties
    duties: tuple[int, ...]


@dataclass(frozen=True)
class Wiring(Stored, type_id="wiring"):
    """The structure of a LOCGNN network: its input tags, its duties, and what each block sees."""

    tags: tuple[str, ...]
    duties: tuple[str, ...]
    blocks: tuple[BlockWiring, ...]  # each after those that feed it


def wire(sheet: Flowsheet, tags: Sequence[str], without: Collection[str] = ()) -> Wiring:
    """Derive a LOCGNN network's wiring from a flowsheet.

    An input that is not among `tags` is left out, as are the kinds of `CONNECTIONS` named in `without`.
    """
    duties = list(sheet.duties)
    # Step 1: a block for each unit with a duty. Step 6: all of them, in the order in which they feed each other.
    return Wiring(
        tuple(tags), tuple(duties), tuple(_wire_block(sheet, name, tags, duties, without) for name in sheet.order)
    )


def _wire_block(
    sheet: Flowsheet, name: str, tags: Sequence[str], duties: list[str], without: Collection[str]
) -> BlockWiring:
    """Find what the block `name` sees: its own tags, its streams and the duties linked to it."""
    own = [tags.index(tag) for tag in sheet.blocks[name].tags if tag in tags]
    flows: list[int] = []
    temperatures: list[int] = []
    # Step 2: the terms of its energy balance are its own streams.
    for stream in sheet.streams_of(name).values():
        arrives = stream.to == name and stream.source is not None
        # Step 3: a recycle arrives one step late. Step 4: a stream between two blocks feeds both.
        if arrives and ("recycles" if stream.recycle else "shared") in without:
            continue
        lags = [0] * (stream.source == name or not stream.recycle) + [1] * (arrives and stream.recycle)
        for indices, meter in ((flows, stream.flow), (temperatures, stream.temperature)):
            if meter and meter.tag in tags:
                indices += [tags.index(meter.tag) + lag * len(tags) for lag in lags]
    # Step 5: upstream duties feed downstream blocks.
    block_of = sheet.block_of
    linked = {duties.index(link.source) for link in sheet.links if block_of[link.to] == name and "links" not in without}
    return BlockWiring(
        name,
        tuple(sorted({*own, *flows, *temperatures})),
        tuple(sorted(set(product(flows, temperatures)))),
        tuple(sorted(linked)),
        tuple(duties.index(duty.tag) for duty in sheet.blocks[name].duties),
    )
