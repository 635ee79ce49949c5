"""Write values to the PI points that are named beforehand, and to no others."""

import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import batched
from typing import Any
from urllib.parse import quote

from lablag._utils.errors import InputError, listed, some
from lablag.historians.pi.client import Json, PiClient, RefusedRequestError
from lablag.historians.pi.points import PiPoint, PointDirectory
from lablag.historians.pi.settings import PiSettings
from lablag.historians.pi.values import time_text
from lablag.historians.source import SourceUnavailableError

_BAD = {"Name": "Bad", "Value": 307, "IsSystem": True}  # a state of PI's own SYSTEM set
_VALUES_A_WRITE = 5000  # well within the 4 MB that a server takes by default
_SECURITY_ENTRY = re.compile(r"([^|:]+):\s*A\(([^)]*)\)")  # as in "piadmin: A(r,w) | PIWorld: A(r)"


class PiWriter:
    """Writes to `points`. It blocks, one thread uses it at a time, and it connects when it is first used.

    For `check`, a point is taken to get any number, unless it is among `whole`, which get whole numbers, or `texts`,
    which gives the words that each of them may get.
    """

    def __init__(
        self,
        settings: PiSettings,
        points: Iterable[str],
        *,
        whole: Collection[str] = (),
        texts: Mapping[str, Collection[str]] | None = None,
    ) -> None:
        self.settings, self.points = settings, tuple(dict.fromkeys(points))
        self._whole, self._texts = whole, texts or {}
        self._client = PiClient(settings)
        self._directory = PointDirectory(self._client)

    def write(self, values: Sequence[tuple[str, int, float | str | None, bool]], *, questionable: bool = False) -> None:
        """Write values, each given as its point, its time in nanoseconds, the value and whether it is good.

        Each replaces any value at its stamp, so it is safe to write them all again after a `SourceUnavailableError`.
        One that is missing or not good is written as the system state Bad, and the others get the flag Questionable if
        that is asked for. If PI refuses some points, the others are written before an `InputError` names them.
        """
        names = dict.fromkeys(name for name, *_ in values)
        if strangers := [name for name in names if name not in self.points]:
            raise InputError(f"{listed(strangers)} is not among the points to write, so nothing was written.")
        points, faults = self._directory.find(names)
        known = (one for one in values if one[0] in points)
        for batch in batched(known, min(_VALUES_A_WRITE, self.settings.values_per_request), strict=False):
            streams: dict[str, dict[str, Json]] = {}
            for name, time, value, good in batch:
                item = _item(points[name], value if good else None, questionable=questionable)
                streams.setdefault(name, {})[time_text(time)] = item
            try:
                faults |= self._post(streams, points)
            except RefusedRequestError:
                if not self._directory.have_changed(points):
                    raise
                self.write(values, questionable=questionable)
                return
        if faults:
            causes = some([f"{name!r}: {fault}" for name, fault in faults.items()], 3, "; ")
            raise InputError(f"PI did not take all values. {causes}. Check each point's name, type and security.")

    def check(self) -> dict[str, str | None]:
        """Say why each point cannot be written, or give None where no reason is found. It writes nothing."""
        points, faults = self._directory.find(self.points)
        return {
            name: faults.get(name) or self._type_fault(name, points[name]) or self._security_fault(points[name])
            for name in self.points
        }

    def close(self) -> None:
        """Disconnect."""
        self._client.close()

    def _post(self, streams: dict[str, dict[str, Json]], points: dict[str, PiPoint]) -> dict[str, str]:
        """Send the values of each point by their stamps, and give the faults of the points that refuse any."""
        body = [
            {"WebId": points[name].web_id, "Items": [{"Timestamp": stamp, **item} for stamp, item in items.items()]}
            for name, items in streams.items()
        ]
        reply = self._client.post("streamsets/recorded", body, updateOption="Replace", bufferOption="BufferIfPossible")
        if reply is None:
            return {}
        faults = {}
        with self._client.understanding():
            outcomes = reply["Items"] if isinstance(reply, dict) else reply
            # The reference promises only their order, so take one for each point or one for each value.
            names = list(streams) if len(outcomes) == len(streams) else [n for n in streams for _ in streams[n]]
            for name, outcome in zip(names, outcomes, strict=True):
                for failure in _failures(outcome):
                    faults[name] = self._client.quoted(failure).rstrip(".") or f"status {failure['Substatus']}"
                    if failure["Substatus"] >= 500:
                        raise self._client.unavailable(f"cannot write {name!r}: {faults[name]}")
        return faults

    def _type_fault(self, name: str, point: PiPoint) -> str | None:
        if name not in self._texts:
            if point.kind.startswith("float") or (name in self._whole and point.is_numeric):
                return None
            return f"its type is {point.kind}, and these numbers need float32 or float64"
        if point.kind not in ("string", "digital"):
            return f"its type is {point.kind}, and text needs string or digital"
        states = {state.casefold() for state in self._directory.states(point)}
        lacking = [word for word in self._texts[name] if word.casefold() not in states]
        return f"its digital set lacks {listed(lacking)}" if states and lacking else None

    def _security_fault(self, point: PiPoint) -> str | None:
        """Read the point's data security. The API does not say which PI identities a user has, so the settings may."""
        try:
            items = self._client.items(f"points/{quote(point.web_id, safe='')}/attributes", name="datasecurity")
        except SourceUnavailableError:
            raise
        except InputError:  # this user may not see it, which says nothing about writing
            return None
        entries = _SECURITY_ENTRY.findall(" | ".join(str(item.get("Value")) for item in items))
        writers = {identity.strip().casefold(): identity.strip() for identity, rights in entries if "w" in rights}
        own = {identity.casefold() for identity in self.settings.identities}
        if entries and not writers:
            return "its data security lets no identity write"
        if entries and own and not writers.keys() & {*own, "piworld"}:
            return f"its data security lets only {listed(writers.values())} write"
        return None


def _item(point: PiPoint, value: float | str | None, *, questionable: bool) -> Json:
    if isinstance(value, str):
        return {"Value": value, "Good": True, "Questionable": questionable}
    if value is None or not math.isfinite(value):
        # PI looks a name up among its system states, except for a string point, which would keep it as good text.
        return {"Value": _BAD if point.kind == "string" else _BAD["Name"], "Good": False, "Questionable": False}
    number = float(value)
    is_whole = number.is_integer() and not point.kind.startswith("float")
    return {"Value": int(number) if is_whole else number, "Good": True, "Questionable": questionable}


def _failures(outcome: Any) -> Iterator[Json]:
    """Yield the failures in what a partial success says of one point or value."""
    if isinstance(outcome, list) or "Items" in outcome:
        for part in outcome if isinstance(outcome, list) else outcome["Items"]:
            yield from _failures(part)
    elif outcome["Substatus"] >= 300:
        yield outcome
