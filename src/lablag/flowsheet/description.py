"""A whole flowsheet: the checks that its entries fit together, and the role of each tag."""

import os
from collections.abc import Collection, Iterator
from functools import partial
from graphlib import CycleError, TopologicalSorter
from itertools import chain, pairwise
from typing import Annotated, Any, Self

from pydantic import Field, ValidationError

from lablag._utils.errors import InputError, first_fault, suggest
from lablag._utils.files import read_toml
from lablag.flowsheet import units
from lablag.flowsheet.parts import (
    FUELS,
    NO_UTILITY,
    WARMING,
    Block,
    Constraint,
    Duty,
    FlowsheetEntry,
    Fuel,
    Link,
    ManipulatedVariable,
    Stream,
    Utility,
)

MOST_BLOCKS, MOST_BLOCK_TAGS, MOST_MANIPULATED = 60, 40, 20
_SINGULAR = {"blocks": "block", "streams": "stream", "constraints": "constraint", "links": "link"}
_SINGULAR |= {"utilities": "utility", "fuels": "fuel", "handles": "manipulated variable"}


class Flowsheet(FlowsheetEntry):
    """A plant's blocks and streams, with its manipulated variables (`handles`), constraints and utilities."""

    name: str = "the plant"
    production: str
    disturbances: list[str] = []
    blocks: Annotated[dict[str, Block], Field(min_length=1, max_length=MOST_BLOCKS)]
    streams: dict[str, Stream]
    links: list[Link] = []
    handles: Annotated[dict[str, ManipulatedVariable], Field(max_length=MOST_MANIPULATED)] = {}
    constraints: dict[str, Constraint] = {}
    utilities: dict[str, Utility] = {}
    fuels: dict[str, Fuel] = {}
    warming: dict[str, Annotated[float, Field(ge=0, allow_inf_nan=False)]] = {}

    @classmethod
    def of(cls, given: Self | str | os.PathLike[str] | dict[str, Any]) -> Self:
        """Read and check a flowsheet, from a TOML file's path or from its content as a dict."""
        if isinstance(given, str | os.PathLike):
            return cls._checked(read_toml(given), str(given))
        return given if isinstance(given, cls) else cls._checked(given, "The flowsheet")

    @classmethod
    def _checked(cls, table: object, source: str) -> Self:
        """Validate a flowsheet's table, and raise an `InputError` that names the first entry at fault."""
        try:
            sheet = cls.model_validate(table)
        except ValidationError as error:
            first, cause = first_fault(error, "entry")
            path = [str(part + 1) if isinstance(part, int) else part for part in first["loc"]]
            if len(path) > 1 and path[0] in _SINGULAR:
                path[:2] = [f"{_SINGULAR[path[0]]} {path[1]!r}"]
            raise InputError(f"{source}, {', '.join(path)}: {cause}.") from None
        for fault in chain(sheet._ambiguous_units(), sheet._faults()):
            raise InputError(f"{source}, {fault}")
        return sheet

    @property
    def duties(self) -> dict[str, Duty]:
        """Give every block's duties, by tag."""
        return {duty.tag: duty for block in self.blocks.values() for duty in block.duties}

    @property
    def block_of(self) -> dict[str, str]:
        """Give the name of each duty's block, by the duty's tag."""
        return {duty.tag: name for name, block in self.blocks.items() for duty in block.duties}

    def streams_of(self, block: str) -> dict[str, Stream]:
        """Give the streams that enter or leave a block, by name."""
        return {name: stream for name, stream in self.streams.items() if block in (stream.source, stream.to)}

    @property
    def inputs(self) -> list[str]:
        """List the tags that duties are estimated from."""
        own: tuple[Stream | Block, ...] = (*self.streams.values(), *self.blocks.values())
        return list(dict.fromkeys(tag for part in own for tag in part.tags))

    @property
    def all_disturbances(self) -> list[str]:
        """List the tags that operators cannot move: declared disturbances, and feed temperatures with no other role."""
        fed = [tag for stream in self.streams.values() if not stream.source for tag in stream.tags]
        made = {tag for stream in self.streams.values() if stream.source for tag in stream.tags}
        # A feed's flow may well be in ratio to a manipulated variable, or on level control.
        flows = {stream.flow.tag for stream in self.streams.values() if stream.flow}
        inferred = [tag for tag in fed if tag not in {*made, *flows, *self.handles, *self.constraints}]
        return list(dict.fromkeys([*self.disturbances, *inferred]))

    @property
    def product(self) -> str:
        """Give the tag that measures production."""
        return self.streams[self.production].tags[0]

    @property
    def mentions(self) -> dict[str, str]:
        """Map every tag to the first entry that names it, for use in messages."""
        entries = [(f"stream {name!r}", stream.tags) for name, stream in self.streams.items()]
        for name, block in self.blocks.items():
            entries.append((f"block {name!r}", [*block.tags, *(duty.tag for duty in block.duties)]))
        entries += [(f"manipulated variable {tag!r}", [tag]) for tag in self.handles]
        entries += [(f"constraint {tag!r}", [tag]) for tag in self.constraints]
        entries += [("disturbances", self.disturbances)]
        return {tag: entry for entry, tags in entries[::-1] for tag in tags}

    def check_tags(self, numeric: Collection[str], source: str) -> None:
        """Check that every tag of the flowsheet is among the `numeric` columns of the table called `source`."""
        for tag, entry in self.mentions.items():
            if tag not in numeric:
                raise InputError(
                    f"The flowsheet's {entry} names the tag {tag!r}, but {source} has no such column of numbers. "
                    + suggest(tag, numeric)
                )

    @property
    def order(self) -> list[str]:
        """Sort the blocks so that each comes after those that feed it, other than by a recycle."""
        block_of, graph = self.block_of, TopologicalSorter[str](dict.fromkeys(self.blocks, ()))
        for stream in self.streams.values():
            if stream.source and stream.to and not stream.recycle:
                graph.add(stream.to, stream.source)
        for link in self.links:
            graph.add(block_of[link.to], block_of[link.source])
        return list(graph.static_order())

    def _faults(self) -> Iterator[str]:
        """Yield a message for each inconsistency. Only the first is used, so each check may rely on earlier ones."""
        yield from self._utility_faults()
        yield from self._stream_faults()
        yield from self._price_faults()
        yield from self._block_faults()
        yield from self._role_faults()
        try:
            _ = self.order
        except CycleError as error:
            yield self._loop_fault(error.args[1])

    def _loop_fault(self, loop: list[str]) -> str:
        """Describe a loop of blocks in which no stream is marked as a recycle."""
        pairs, block_of = set(pairwise(loop)), self.block_of
        streams = [name for name, one in self.streams.items() if (one.source, one.to) in pairs and not one.recycle]
        links = [one for one in self.links if (block_of[one.source], block_of[one.to]) in pairs]
        names = [f"stream {name!r}" for name in streams]
        names += [f"the link from {one.source!r} to {one.to!r}" for one in links]
        remedy = "A link must run downstream" if links else "Mark the stream that returns with recycle = true"
        return f"{' and '.join(names)}: the loop {' -> '.join(loop)} is not marked as a recycle. {remedy}."

    def _ambiguous_units(self) -> Iterator[str]:
        """Yield a message for each unit, price or emission factor that is ambiguous."""
        texts = [(f"utility {name!r}", utility.price) for name, utility in self.utilities.items()]
        texts += [(f"fuel {name!r}", getattr(fuel, gas)) for name, fuel in self.fuels.items() for gas in WARMING]
        texts += [(f"stream {name!r}", stream.flow.unit) for name, stream in self.streams.items() if stream.flow]
        texts += [(f"stream {name!r}", one.price.removeprefix("-")) for name, one in self.streams.items() if one.price]
        texts += [(f"block {name!r}", duty.unit) for name, block in self.blocks.items() for duty in block.duties]
        return (f"{entry}: {text!r} {why}." for entry, text in texts if (why := units.ambiguity(text)))

    def _utility_faults(self) -> Iterator[str]:
        """Yield a message for each mistake in the utilities, fuels and warming potentials."""
        for gas in self.warming.keys() - WARMING.keys():
            yield f"warming: there is no gas {gas!r}. {suggest(gas, WARMING)}"
        for name, fuel in self.fuels.items():
            try:
                _ = fuel.gases
            except ValueError as error:
                yield f"fuel {name!r}: {error}."
        for name, utility in self.utilities.items():
            if name == NO_UTILITY:
                yield f"utility {name!r}: that name marks a duty that is not bought. Give it another."
            if utility.fuel not in FUELS | self.fuels:
                yield (
                    f"utility {name!r}: the fuel {utility.fuel!r} has no emission factors. Give them under "
                    f'[fuels."{utility.fuel}"], or use one of {", ".join(FUELS)}.'
                )

    def _price_faults(self) -> Iterator[str]:
        """Yield a message for each mistake in the prices of utilities, feeds and products."""
        parsers = {f"utility {name!r}": partial(units.price, one.price) for name, one in self.utilities.items()}
        for name, stream in self.streams.items():
            if stream.price is None:
                continue
            if stream.source and stream.to:
                yield f"stream {name!r}: it stays in the plant, and only a feed or a product can have a price."
            elif not stream.flow:
                yield f"stream {name!r}: it has a price but no flow meter. Give it a flow, or take the price out."
            else:
                parsers[f"stream {name!r}"] = partial(units.flow_price, stream.price, stream.flow.unit)
        currencies: dict[str, None] = {}
        for entry, parse in parsers.items():
            try:
                currencies[parse()[1]] = None
            except ValueError as error:
                yield f"{entry}: {error}."
            if len(currencies) > 1:
                yield f"{entry}: prices are in {' and '.join(currencies)}. Use one currency."

    def _stream_faults(self) -> Iterator[str]:
        """Yield a message for each mistake in the streams and in the choice of the production stream."""
        unit_of: dict[str, str] = {}
        for name, stream in self.streams.items():
            for block in {stream.source, stream.to} - {None, *self.blocks}:
                yield f"stream {name!r}: there is no block {block!r}. {suggest(str(block), self.blocks)}"
            if not (stream.source or stream.to):
                yield f"stream {name!r}: it touches no block. Give it 'from', 'to' or both."
            if stream.recycle and not (stream.source and stream.to):
                yield f"stream {name!r}: a recycle needs both 'from' and 'to'."
            if stream.flow and not (stream.tonnes_an_hour or units.size_in(stream.flow.unit, units.VOLUME_FLOW)):
                yield f"stream {name!r}: {stream.flow.unit!r} is not a unit of flow. Write, for example, kg/h or m3/h."
            if stream.temperature and not units.size_in(stream.temperature.unit, units.TEMPERATURE):
                unit = stream.temperature.unit
                yield f"stream {name!r}: {unit!r} is not a unit of temperature. Write degC, degF or K."
            for meter in filter(None, (stream.flow, stream.temperature)):
                if unit_of.setdefault(meter.tag, meter.unit) != meter.unit:
                    yield f"stream {name!r}: {meter.tag!r} is in {meter.unit}, but in {unit_of[meter.tag]} elsewhere."
        if self.production not in self.streams:
            yield f"production: there is no stream {self.production!r}. {suggest(self.production, self.streams)}"
        if not self.streams[self.production].tonnes_an_hour:
            yield f"stream {self.production!r}: it is the production, so it needs a flow by mass, such as in kg/h."

    def _block_faults(self) -> Iterator[str]:
        """Yield a message for each mistake in the blocks and their duties."""
        seen: set[str] = set()
        for name, block in self.blocks.items():
            if not block.duties:
                yield f"block {name!r}: it has no duty. Give it one, or merge it with a neighbour."
            count = len({*block.tags, *(tag for stream in self.streams_of(name).values() for tag in stream.tags)})
            if not 0 < count <= MOST_BLOCK_TAGS:
                yield f"block {name!r}: it sees {count} tag(s), and must see from 1 to {MOST_BLOCK_TAGS}."
            for duty in block.duties:
                if duty.tag in seen:
                    yield f"block {name!r}: the duty {duty.tag!r} is given twice. Keep one."
                seen.add(duty.tag)
                if not units.size_in(duty.unit, units.DUTY):
                    yield f"block {name!r}: {duty.unit!r} is not a unit of duty. Write, for example, kW or MJ/h."
                if duty.utility not in (*self.utilities, NO_UTILITY):
                    hint = suggest(duty.utility, [*self.utilities, NO_UTILITY])
                    yield f"block {name!r}: there is no utility {duty.utility!r}. {hint}"

    def _role_faults(self) -> Iterator[str]:
        """Yield a message for each link to an unknown duty, and for each tag with two roles that conflict."""
        duties = self.duties
        for link in self.links:
            for tag in {link.source, link.to} - duties.keys():
                yield f"link from {link.source!r} to {link.to!r}: there is no duty {tag!r}. {suggest(tag, duties)}"
        for tag in duties.keys() & {*self.inputs, *self.handles, *self.disturbances}:
            yield f"block {self.block_of[tag]!r}: {tag!r} is a duty, so it cannot also be an input or be manipulated."
        for tag in set(self.disturbances) & {*self.handles, *self.constraints, self.product}:
            yield f"disturbances: {tag!r} is manipulated, constrained or the production, so it cannot be one."
        for tag in self.constraints.keys() & self.handles.keys():
            yield f"constraint {tag!r}: it is a manipulated variable. Narrow its limits under [handles] instead."
