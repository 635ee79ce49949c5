"""Sparkplug B's topics, and those fields of its payload that lablag uses, described to protobuf by their numbers."""

import math
import time
from collections.abc import Iterable, Iterator
from enum import IntEnum
from typing import Any

from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from lablag._utils.errors import InputError
from lablag.journal.entries import Value
from lablag.live.lab.results import check_text
from lablag.live.mqtt.client import Delivery
from lablag.live.mqtt.tag_payloads import CLASSIC_GOOD

NAMESPACE = "spBv1.0"
REBIRTH, BD_SEQ = "Node Control/Rebirth", "bdSeq"
SEQUENCE_LENGTH = 256
MILLISECOND = 10**6


class DataType(IntEnum):
    """The codes of the data types that need to be told apart."""

    INT8 = 1
    INT16 = 2
    INT32 = 3
    INT64 = 4
    DOUBLE = 10
    BOOLEAN = 11
    STRING = 12


_SIGNED_BITS: dict[int, int] = {DataType.INT8: 8, DataType.INT16: 16, DataType.INT32: 32, DataType.INT64: 64}
_SCALARS = {"int": "uint32", "long": "uint64", "float": "float", "double": "double", "boolean": "bool"}
_SCALARS |= {"string": "string"}
_WRITTEN_IN = {DataType.INT32: "int_value", DataType.INT64: "long_value", DataType.DOUBLE: "double_value"}
_WRITTEN_IN |= {DataType.BOOLEAN: "boolean_value", DataType.STRING: "string_value"}


def _values(first: int) -> dict[str, tuple[int, str]]:
    """Give the fields of which one holds a value, numbered from `first`."""
    return {f"{name}_value": (number, kind) for number, (name, kind) in enumerate(_SCALARS.items(), first)}


# Each field's number and type. A type in brackets is repeated.
_MESSAGES = {
    "Payload": {"timestamp": (1, "uint64"), "metrics": (2, "[Metric]"), "seq": (3, "uint64"), "uuid": (4, "string")},
    "Metric": {
        "name": (1, "string"),
        "alias": (2, "uint64"),
        "timestamp": (3, "uint64"),
        "datatype": (4, "uint32"),
        "is_historical": (5, "bool"),
        "is_null": (7, "bool"),
        "properties": (9, "PropertySet"),
        **_values(10),
        "bytes_value": (16, "bytes"),
        "dataset_value": (17, "bytes"),
        "template_value": (18, "Template"),
    },
    "Template": {"metrics": (2, "[Metric]"), "is_definition": (5, "bool")},
    "PropertySet": {"keys": (1, "[string]"), "values": (2, "[PropertyValue]")},
    "PropertyValue": {"type": (1, "uint32"), **_values(3)},
}


def _payload_class() -> Any:
    """Build the class of a payload, in a pool of its own so that it clashes with no other library's."""
    file = FileDescriptorProto(name="sparkplug.proto", package="sparkplug", syntax="proto2")
    for title, fields in _MESSAGES.items():
        message = file.message_type.add(name=title)
        if "int_value" in fields:
            message.oneof_decl.add(name="value")
        for name, (number, written) in fields.items():
            kind = written.strip("[]")
            field = message.field.add(name=name, number=number)
            field.label = field.LABEL_OPTIONAL if kind == written else field.LABEL_REPEATED
            if kind in _MESSAGES:
                field.type, field.type_name = field.TYPE_MESSAGE, f".sparkplug.{kind}"
            else:
                field.type = FieldDescriptorProto.Type.Value(f"TYPE_{kind.upper()}")
            if name.endswith("_value"):
                field.oneof_index = 0
    pool = DescriptorPool()
    pool.Add(file)
    return GetMessageClass(pool.FindMessageTypeByName("sparkplug.Payload"))


Payload = _payload_class()


def node_topic(group: str, kind: str, node: str) -> str:
    """Give the topic of one kind of an edge node's messages, such as NBIRTH."""
    return f"{NAMESPACE}/{group}/{kind}/{node}"


def state_topic(host: str) -> str:
    """Give the topic on which a host application says whether it is online."""
    return f"{NAMESPACE}/STATE/{host}"


def milliseconds_now() -> int:
    """Give this machine's time as Sparkplug counts it."""
    return time.time_ns() // MILLISECOND


def decode(message: Delivery) -> Any:
    """Decode a message's payload."""
    try:
        payload = Payload.FromString(message.content())
    except DecodeError:
        raise InputError("It is not a Sparkplug B payload.") from None
    if payload.uuid == "SPBV1.0_COMPRESSED":
        raise InputError("It is compressed. Turn compression off at the edge node.")
    return payload


def members(name: str, metric: Any) -> Iterator[tuple[str, Any]]:
    """Give a metric with its name or, for an instance of a template, each member as `instance/member`."""
    if not metric.HasField("template_value"):
        yield name, metric
    elif not metric.template_value.is_definition:
        for member in metric.template_value.metrics:
            yield from members(f"{name}/{member.name}", member)


def find_metric(metrics: Iterable[Any], name: str) -> Any:
    """Give what the metric of this name holds, as it was sent, or None."""
    return next((_held(one) for one in metrics if one.name == name), None)


def _held(holder: Any) -> Any:
    """Give what a metric or a property holds, as it was sent, or None."""
    return getattr(holder, field) if (field := holder.WhichOneof("value")) else None


def is_good(metric: Any) -> bool:
    """Tell whether a metric has a value of good quality. One that states no quality is good."""
    properties = zip(metric.properties.keys, metric.properties.values, strict=False)
    return not metric.is_null and all(_held(one) in CLASSIC_GOOD for key, one in properties if key.lower() == "quality")


def read_value(metric: Any, datatype: int) -> Value:
    """Give a metric's value as a number or a word, or None if it has none. `datatype` is 0 if it is not known."""
    value = _held(metric)
    if isinstance(value, str):
        check_text(value)
        return value
    if isinstance(value, int) and (bits := _SIGNED_BITS.get(datatype)):
        # It is a two's complement in an unsigned field, which some encoders extend to the field's width.
        value = (value + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)
    elif isinstance(value, int) and not datatype and value >= 2**7:
        raise InputError("Its sign cannot be known without a birth.")
    if isinstance(value, int | float):
        return float(value) if math.isfinite(value) else None
    if value is not None:
        raise InputError("It is neither a number nor a word.")
    return None


def add_metric(payload: Any, datatype: DataType, value: Any, quality: int | None = None, **fields: Any) -> None:
    """Add a metric to a payload. A value of None makes it null."""
    holding = {"is_null": True} if value is None else {_WRITTEN_IN[datatype]: value}
    metric = payload.metrics.add(datatype=datatype, **holding, **fields)
    if quality is not None:
        metric.properties.keys.append("Quality")
        metric.properties.values.add(type=DataType.INT32, int_value=quality % 2**32)
