"""Follow edge nodes through their births, deaths and numbered messages, and say what becomes of each tag."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from lablag._utils.errors import InputError, suggest
from lablag.live.mqtt.client import Delivery
from lablag.live.mqtt.gateways import TagValue
from lablag.live.mqtt.settings import MOST_SUBSCRIPTIONS
from lablag.live.mqtt.sparkplug.payloads import (
    BD_SEQ,
    MILLISECOND,
    NAMESPACE,
    SEQUENCE_LENGTH,
    decode,
    find_metric,
    is_good,
    members,
    node_topic,
    read_value,
)
from lablag.live.mqtt.sparkplug_settings import SparkplugSection

_NODE = ""  # in place of a device, for the node's own metrics
_KINDS = {"NBIRTH": False, "NDATA": False, "NDEATH": False, "DBIRTH": True, "DDATA": True, "DDEATH": True}


class MetricChange(NamedTuple):
    """A tag's value, from a node or a device."""

    sender: str
    value: TagValue
    is_historical: bool = False


class SenderLoss(NamedTuple):
    """The values of a node or a device stand no longer."""

    sender: str
    fault: str


type Event = MetricChange | SenderLoss


class _Numbered(NamedTuple):
    """A message that has its place in a node's sequence."""

    kind: str
    device: str
    payload: Any
    arrived: float
    digest: int


@dataclass
class _Birth:
    """What a birth said of its metrics."""

    names: dict[int, str] = field(default_factory=dict)  # by alias
    datatypes: dict[str, int] = field(default_factory=dict)  # by name


class NodeFollower:
    """The state of one edge node and its devices, as one connection has seen it. Times are monotonic seconds.

    Without a birth, or after a gap that may have hidden one, no alias can be trusted. Metrics that are sent with their
    names still count.
    """

    def __init__(self, group: str, node: str, reorder_s: float) -> None:
        self.group, self.node, self._reorder_s = group, node, reorder_s
        self.tags: dict[str, dict[str, str]] = {}  # by device, and then by metric
        self.needs_birth = True
        self._births: dict[str, _Birth] = {}
        self._dead: set[str] = set()
        self._bd_seq: int | None = None
        self._born_at = 0  # by the node's clock
        self._stragglers_until = 0.0
        self._expected: int | None = None
        self._waiting: dict[int, _Numbered] = {}
        self._digests: dict[int, int] = {}  # of the last message of each number
        self._due_again: dict[str, float] = {}  # the devices that have yet to follow the node's rebirth

    def sender(self, device: str) -> str:
        """Name the node, or one of its devices, among the service's connections."""
        return f"sparkplug {self.group}/{self.node}/{device}".removesuffix("/")

    @property
    def is_waiting(self) -> bool:
        """Whether a message is missing that may yet come."""
        return bool(self._waiting)

    def take(self, kind: str, device: str, message: Delivery, now: float) -> Iterator[Event]:
        """Take one of the node's messages, and any that have waited for it."""
        try:
            payload = decode(message)
            if not kind.startswith(("NBIRTH", "NDEATH")) and not payload.HasField("seq"):
                raise InputError("It has no sequence number.")
        except InputError:
            yield from self._lose_track("a message could not be read")
            raise
        number, one = payload.seq % SEQUENCE_LENGTH, _Numbered(kind, device, payload, now, hash(message.payload))
        if kind == "NDEATH":
            yield from self._die(find_metric(payload.metrics, BD_SEQ))
        elif kind == "NBIRTH":
            yield from self._begin(one)
            self._expected, self._waiting[number] = number, one
        elif number == self._expected or not self._is_spent(number, one):
            self._waiting[number] = one
        yield from self._advance()
        if len(self._waiting) >= SEQUENCE_LENGTH // 2:  # before the numbers come round again
            yield from self._skip_gap()

    def expire(self, now: float) -> Iterator[Event]:
        """Give up on the messages that have been awaited for too long."""
        while any(now - one.arrived >= self._reorder_s for one in self._waiting.values()):
            yield from self._skip_gap()
        for device in [device for device, due in self._due_again.items() if now >= due]:
            del self._due_again[device]
            yield SenderLoss(self.sender(device), "the device has sent no birth since its node did")

    def _is_spent(self, number: int, one: _Numbered) -> bool:
        """Tell whether a message that is out of turn is a duplicate, or a straggler from before the last birth."""
        is_straggler = one.arrived <= self._stragglers_until and 0 < one.payload.timestamp < self._born_at
        return is_straggler or self._digests.get(number) == one.digest

    def _begin(self, birth: _Numbered) -> Iterator[Event]:
        """Start afresh at the node's birth. One that only answers a request leaves the values standing meanwhile."""
        bd_seq, self._born_at = find_metric(birth.payload.metrics, BD_SEQ), birth.payload.timestamp
        self._stragglers_until = birth.arrived + self._reorder_s
        if bd_seq != self._bd_seq:
            yield from self._lose_all("it has not finished its birth")
        self._due_again = {device: birth.arrived + max(self._reorder_s, 1) for device in self.tags if device}
        ahead = {number: one for number, one in self._waiting.items() if one.payload.timestamp >= self._born_at > 0}
        self._bd_seq, self._births, self._waiting, self.needs_birth = bd_seq, {}, ahead, False
        self._dead = set(self._due_again)

    def _die(self, bd_seq: int | None) -> Iterator[Event]:
        """End the node's life, unless the death is that of an earlier connection, which the broker sent late."""
        if None in (bd_seq, self._bd_seq) or bd_seq == self._bd_seq:
            self._births, self._waiting, self._due_again, self._dead = {}, {}, {}, {_NODE, *self.tags}
            self._expected, self.needs_birth = None, False
            yield from self._lose_all("the edge node is offline")

    def _skip_gap(self) -> Iterator[Event]:
        """Go on from the first message that waits."""
        start = next(iter(self._waiting)) if self._expected is None else self._expected
        if self._expected is not None:
            yield from self._lose_track("a message was lost")
        self._expected = min(self._waiting, key=lambda number: (number - start) % SEQUENCE_LENGTH)
        self.needs_birth = True
        yield from self._advance()

    def _lose_track(self, fault: str) -> Iterator[Event]:
        """Distrust all that a missed message may have changed: any value, and by a birth any alias, and bdSeq."""
        self._births, self._bd_seq, self.needs_birth = {}, None, True
        if _NODE not in self._dead:
            yield from self._lose_all(f"{fault}, so its values are not known")

    def _lose_all(self, fault: str) -> Iterator[Event]:
        """Give the loss of the node's values and those of its devices."""
        return (SenderLoss(self.sender(device), fault) for device in self.tags)

    def _advance(self) -> Iterator[Event]:
        """Apply the messages whose turn it is."""
        while self._expected is not None and (one := self._waiting.pop(self._expected, None)):
            self._digests[self._expected] = one.digest
            self._expected = (self._expected + 1) % SEQUENCE_LENGTH
            if one.device not in self.tags or _NODE in self._dead:
                continue
            if one.kind == "DDEATH":
                self._dead.add(one.device)
                self._due_again.pop(one.device, None)
                yield SenderLoss(self.sender(one.device), "the device is offline")
            elif one.kind.endswith("BIRTH"):
                yield from self._read_birth(one.device, one.payload)
            elif one.device in self._dead:
                self.needs_birth = True
            else:
                yield from self._read_data(one.device, one.payload)

    def _read_birth(self, device: str, payload: Any) -> Iterator[Event]:
        """Learn the aliases and data types in a birth, and give every tag's value."""
        self._dead.discard(device)
        self._due_again.pop(device, None)
        names = {one.alias: one.name for one in payload.metrics if one.HasField("alias")}
        datatypes = {name: one.datatype for metric in payload.metrics for name, one in members(metric.name, metric)}
        self._births[device] = _Birth(names, datatypes)
        changes = list(self._read_data(device, payload))
        yield from changes
        present = {one.value.tag for one in changes if not one.is_historical}
        for name, tag in self.tags[device].items():
            if tag not in present:
                trouble = f"the birth has no metric {name!r}. {suggest(name, map(str, datatypes))}".strip()
                value = TagValue(tag, None, payload.timestamp * MILLISECOND or None, trouble)
                yield MetricChange(self.sender(device), value._replace(trouble=None) if name in datatypes else value)

    def _read_data(self, device: str, payload: Any) -> Iterator[MetricChange]:
        """Give the values of the tags among a payload's metrics."""
        birth = self._births.get(device, _Birth())
        for metric in payload.metrics:
            title = metric.name or (birth.names.get(metric.alias) if metric.HasField("alias") else None)
            if not title:
                self.needs_birth = True
                continue
            for name, one in members(title, metric):
                self.needs_birth |= name not in birth.datatypes
                if (tag := self.tags[device].get(name)) is None or (is_good(one) and not one.WhichOneof("value")):
                    continue
                stamp = (one.timestamp or metric.timestamp or payload.timestamp) * MILLISECOND or None
                try:
                    datatype = birth.datatypes.get(name) or one.datatype
                    value = TagValue(tag, read_value(one, datatype) if is_good(one) else None, stamp)
                except InputError as error:
                    value = TagValue(tag, None, stamp, f"its metric {name!r} cannot be used. {error}")
                yield MetricChange(self.sender(device), value, one.is_historical or metric.is_historical)


class NetworkFollower:
    """Follows every edge node that tags are read from, for the length of one connection."""

    def __init__(self, settings: SparkplugSection) -> None:
        self.nodes: dict[tuple[str, str], NodeFollower] = {}
        self.senders: dict[str, list[str]] = {}  # the tags of each node and device
        for tag, address in settings.tags.items():
            new = NodeFollower(address.group, address.node, settings.reorder_timeout.total_seconds())
            node = self.nodes.setdefault((address.group, address.node), new)
            node.tags.setdefault(address.device or _NODE, {})[address.metric] = tag
            self.senders.setdefault(node.sender(address.device or _NODE), []).append(tag)

    def topics(self) -> dict[str, int]:
        """Give the filters that cover the nodes. All of a node's devices are needed, since they share its sequence."""
        own = [node_topic(group, "+", node) + devices for group, node in self.nodes for devices in ("", "/+")]
        groups = [f"{NAMESPACE}/{group}/#" for group, _ in self.nodes]
        return dict.fromkeys(own if len(own) < MOST_SUBSCRIPTIONS else groups, 1)

    def take(self, message: Delivery, now: float) -> Iterator[Event]:
        """Take a message. A retained one is ignored, since its node may have died long ago."""
        match message.topic.split("/"):
            case [_, group, kind, node, *device] if (group, node) in self.nodes and not message.is_retained:
                if _KINDS.get(kind) == len(device):
                    yield from self.nodes[group, node].take(kind, "".join(device), message, now)

    def expire(self, now: float) -> Iterator[Event]:
        """Give up on the messages that have been awaited for too long."""
        return (event for node in self.nodes.values() for event in node.expire(now))
