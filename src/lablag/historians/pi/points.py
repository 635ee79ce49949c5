"""Find PI points by name, with their units, descriptions and digital states."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from urllib.parse import quote

from lablag._utils.errors import InputError, listed, suggest
from lablag.historians.pi.client import Json, PiClient, TooManyItemsError

_FIELDS = ("WebId", "Name", "Descriptor", "PointType", "EngineeringUnits", "DigitalSetName")
_SHORT_IDS = "IDOnly"  # the usual WebId also holds the point's path, so that few fit in a URL
_NO_SUCH_POINT = (400, 403, 404, 410)
_NO_CONNECTION = re.compile(r"\[-107\d\d\]|Cannot connect")  # how the API says that its data server is away


@dataclass(frozen=True)
class PiPoint:
    """A point of a data server. `kind` is its PointType in lower case."""

    web_id: str
    server: str
    name: str
    kind: str
    unit: str
    description: str
    digital_set: str

    @classmethod
    def of(cls, item: Json, server: str) -> "PiPoint":
        """Read a point from the API's description of it."""
        texts = (item.get(key) or "" for key in ("EngineeringUnits", "Descriptor", "DigitalSetName"))
        return cls(item["WebId"], server, item["Name"], item["PointType"].lower(), *texts)

    @property
    def is_numeric(self) -> bool:
        """Whether its good values are numbers."""
        return self.kind.startswith(("float", "int"))


class PointDirectory:
    """Looks points up, and remembers those that it has found."""

    def __init__(self, client: PiClient) -> None:
        self._client = client
        self._server_ids: dict[str, str] = {}
        self._found: dict[str, PiPoint] = {}
        self._listed: list[PiPoint] = []
        self._set_ids: dict[str, dict[str, str]] = {}
        self._states: dict[str, tuple[str, ...]] = {}

    def find(self, tags: Iterable[str]) -> tuple[dict[str, PiPoint], dict[str, str]]:
        """Give the points of these names or paths and, for each of the others, what the server says of it."""
        paths = {tag: tag if tag.startswith("\\\\") else f"\\\\{self._default_server()}\\{tag}" for tag in tags}
        faults: dict[str, str] = {}
        for batch in self._client.batches("path", sorted(set(paths.values()) - set(self._found))):
            faults |= self._look_up(batch)
        points = {tag: self._found[path] for tag, path in paths.items() if path not in faults}
        return points, {tag: faults[path] for tag, path in paths.items() if path in faults}

    def every_point(self) -> Iterator[PiPoint]:
        """Yield the points of the data server, and fetch only as many as are used."""
        server = self._default_server()
        path = f"dataservers/{quote(self._server_id(server), safe='')}/points"
        fields = ";".join(["WebException", *(f"Items.{field}" for field in _FIELDS)])
        yield from self._listed
        while True:  # a short page may have been cut off, so only an empty one is the end
            page = {"startIndex": len(self._listed), "maxCount": self._client.most_items}
            try:
                items = self._client.items(path, **page, selectedFields=fields, webIdType=_SHORT_IDS)
            except TooManyItemsError as refusal:
                self._client.ask_for_less(refusal)
                continue
            if not items:
                return
            with self._client.understanding():
                points = [PiPoint.of(item, server) for item in items]
            self._listed += points
            yield from points

    def states(self, point: PiPoint) -> tuple[str, ...]:
        """Give the states of a digital point, in the order of their codes."""
        if point.kind != "digital":
            return ()
        with self._client.understanding():
            if point.server not in self._set_ids:
                sets = self._client.items(
                    f"dataservers/{quote(self._server_id(point.server), safe='')}/enumerationsets"
                )
                self._set_ids[point.server] = {one["Name"].casefold(): one["WebId"] for one in sets}
            if not (set_id := self._set_ids[point.server].get(point.digital_set.casefold())):
                return ()
            if set_id not in self._states:
                states = self._client.items(f"enumerationsets/{quote(set_id, safe='')}/enumerationvalues")
                self._states[set_id] = tuple(one["Name"] for one in sorted(states, key=lambda one: one["Value"]))
        return self._states[set_id]

    def have_changed(self, points: dict[str, PiPoint]) -> bool:
        """Look points up afresh, and tell whether any is gone, or was made anew and so has another WebId."""
        self._found.clear()
        return self.find(points)[0] != points

    def _look_up(self, paths: list[str]) -> dict[str, str]:
        """Remember the points at these paths, and give the faults of the others."""
        try:
            items = self._client.items("points/multiple", path=paths, webIdType=_SHORT_IDS)
        except TooManyItemsError as refusal:
            self._client.ask_for_less(refusal)
            batches = self._client.batches("path", paths)
            return {path: fault for batch in batches for path, fault in self._look_up(batch).items()}
        faults = {}
        with self._client.understanding():
            by_path = {item["Identifier"].casefold(): item for item in items}
            for path in paths:
                item = by_path[path.casefold()]
                if item.get("Object"):
                    self._found[path] = PiPoint.of(item["Object"], path.split("\\")[2])
                    continue
                failure = item.get("Exception") or {}
                words = self._client.quoted(failure).rstrip(".")
                if failure.get("StatusCode", 404) not in _NO_SUCH_POINT or _NO_CONNECTION.search(words):
                    raise self._client.unavailable(f"cannot look up {path}: {words}")
                faults[path] = f"PI finds no such point ({words})" if words else "PI finds no such point"
        return faults

    def _servers(self) -> dict[str, str]:
        if not self._server_ids:
            with self._client.understanding():
                self._server_ids = {one["Name"]: one["WebId"] for one in self._client.items("dataservers")}
        return self._server_ids

    def _server_id(self, name: str) -> str:
        for known, web_id in self._servers().items():
            if known.casefold() == name.casefold():
                return web_id
        raise InputError(f"{self._client.settings.root} has no data server {name!r}. {suggest(name, self._servers())}")

    def _default_server(self) -> str:
        if named := self._client.settings.data_server:
            self._server_id(named)
            return named
        if len(servers := self._servers()) != 1:
            raise InputError(
                f"{self._client.settings.root} has {len(servers)} data servers. Name one at the end of the url, "
                f"or as server: {listed(servers, most=30) or 'it lists none for this user'}."
            )
        return next(iter(servers))


def refuse_unknown(faults: dict[str, str]) -> None:
    """Raise an error if any points were not found."""
    if faults:
        cause = next(iter(faults.values()))
        raise InputError(f"{listed(faults)}: {cause}. Check the name, and that this user may read the point.")
