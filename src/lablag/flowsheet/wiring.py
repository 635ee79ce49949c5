"""The LOCGNN paper's six construction steps: from a flowsheet to what each block of the network sees."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import product

from lablag.flowsheet.description import Flowsheet
from lablag.storage.stored import Stored

CONNECTIONS = ("links", "recycles", "shared")


@dataclass(frozen=True)
class BlockWiring(Stored, type_id="block-wiring"):
    name: str
    inputs: tuple[int, ...]  # places among the tags and, for a recycle, among the same tags one step late
    enthalpies: tuple[tuple[int, int], ...]  # each flow with each temperature, likewise
    upstream: tuple[int, ...]  # places among the duties
    duties: tuple[int, ...]


@dataclass(frozen=True)
class Wiring(Stored, type_id="wiring"):
    tags: tuple[str, ...]
    duties: tuple[str, ...]
    blocks: tuple[BlockWiring, ...]  # each after those that feed it


def wire(sheet: Flowsheet, tags: Sequence[str], without: Collection[str] = ()) -> Wiring:
    """An input that is not among `tags` is left out, as are the kinds of `CONNECTIONS` named in `without`."""
    duties = list(sheet.duties)
    # Step 1: a block for each unit with a duty. Step 6: all of them, in the order in which they feed each other.
    return Wiring(tuple(tags), tuple(duties), tuple(_block(sheet, name, tags, duties, without) for name in sheet.order))


def _block(
    sheet: Flowsheet, name: str, tags: Sequence[str], duties: list[str], without: Collection[str]
) -> BlockWiring:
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
        for places, meter in ((flows, stream.flow), (temperatures, stream.temperature)):
            if meter and meter.tag in tags:
                places += [tags.index(meter.tag) + lag * len(tags) for lag in lags]
    # Step 5: upstream duties feed downstream blocks.
    owners = sheet.owners
    linked = {duties.index(link.source) for link in sheet.links if owners[link.to] == name and "links" not in without}
    return BlockWiring(
        name,
        tuple(sorted({*own, *flows, *temperatures})),
        tuple(sorted(set(product(flows, temperatures)))),
        tuple(sorted(linked)),
        tuple(duties.index(duty.tag) for duty in sheet.blocks[name].duties),
    )
