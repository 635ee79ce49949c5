"""A stand-in for the PI Web API on loopback, with the traps of the real one. It shares no code with lablag.

with PiStandIn() as pi:                         # PiStandIn(tls=folder) serves HTTPS, with its own authority
    pi.add_point("FI101", unit="t/h")
    pi.add("FI101", "2024-01-01T00:00Z", 80.5)  # also while it runs
    source = PiSource(PiSettings(**pi.settings))
    pi.values("FI101"), pi.requests, pi.writes
    pi.down = True
"""

import base64
import ipaddress
import json
import socket
import ssl
import sys
from bisect import bisect_left, bisect_right, insort
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from fnmatch import fnmatchcase
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from operator import itemgetter
from threading import RLock, Thread
from typing import NamedTuple
from urllib.parse import parse_qs, urlsplit

import pandas as pd
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

SYSTEM_STATES = {"I/O Timeout": 246, "No Data": 248, "Pt Created": 253, "Shutdown": 254, "Bad Input": 255, "Bad": 307}
ZONE = "America/Chicago"  # the server's, in which it reads a time that has none
STAMP = itemgetter(0)


def system_state(name):
    return {"Name": name, "Value": SYSTEM_STATES[name], "IsSystem": True}


def write_authority(folder, name="authority"):
    """Writes NAME.pem, and NAME-server.pem with a key and a certificate for 127.0.0.1. Gives both paths."""
    now, pem = datetime.now(UTC), serialization.Encoding.PEM
    signer, key = ec.generate_private_key(ec.SECP256R1()), ec.generate_private_key(ec.SECP256R1())

    def signed(subject, owner, *extensions):
        issuer, subject = (x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, one)]) for one in (name, subject))
        dates = now - timedelta(1), now + timedelta(1)
        builder = x509.CertificateBuilder(issuer, subject, owner.public_key(), x509.random_serial_number(), *dates)
        builder = builder.add_extension(x509.SubjectKeyIdentifier.from_public_key(owner.public_key()), False)
        builder = builder.add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), False)
        for extension in extensions:
            builder = builder.add_extension(extension, True)
        return builder.sign(signer, hashes.SHA256()).public_bytes(pem)

    signs = x509.KeyUsage(*[False] * 5, True, True, False, False)
    host = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    authority, server = folder / f"{name}.pem", folder / f"{name}-server.pem"
    authority.write_bytes(signed(name, signer, x509.BasicConstraints(True, None), signs))
    server.write_bytes(private + signed("pi", key, host))
    return authority, server


class Request(NamedTuple):
    method: str
    path: str  # under /piwebapi/
    query: dict
    headers: dict
    body: object


@dataclass
class Point:
    server: str
    name: str
    number: int
    kind: str
    unit: str
    description: str
    states: tuple
    writable: bool
    events: list = field(default_factory=list)  # of (nanoseconds, the value as the API gives it), in order

    def web_id(self, query):
        short = f"I1DP{self.number:028d}"
        return short if query.get("webIdType") == ["IDOnly"] else f"F{short[1:]}{self.name.encode().hex()}"

    def described(self, query):
        return {
            "WebId": self.web_id(query),
            "Name": self.name,
            "Path": f"\\\\{self.server}\\{self.name}",
            "Descriptor": self.description,
            "PointType": self.kind,
            "EngineeringUnits": self.unit,
            "DigitalSetName": f"set{self.number}" if self.states else "",
            "Step": False,
        }


class RefusedError(Exception):
    pass


def nanoseconds(time, zone="UTC"):
    stamp = pd.Timestamp(time)
    return (stamp if stamp.tzinfo else stamp.tz_localize(zone)).value // 100 * 100


def stamp_text(time):
    seconds, rest = divmod(time, 10**9)
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%S}{f'.{rest:09d}'.rstrip('0').rstrip('.')}Z"


class PiStandIn:
    """`login` is a username and password, and `token` a bearer token. With neither, anyone is let in."""

    def __init__(self, *, tls=None, login=None, token=None, servers=("PISRV",)):
        self.servers, self.login, self.token = list(servers), login, token
        self.points, self.requests = {}, []
        self.most_items = 150_000  # asking for more gives 400
        self.stream_cap = None  # each stream, or list of points, is cut here with no sign
        self.reply_cap = None  # so is a whole reply, where the first streams use it up
        self.shared_cap = None  # and here the streams get equal shares
        self.longest_url = 2048
        self.down = False  # every request gets 503
        self.next_replies = deque()  # of (status, body, headers), given in place of the next replies
        self.spoilers = deque()  # functions that each change the body of one reply with values
        self._lock, self._numbers, self._by_number, self._connections = RLock(), count(1), {}, set()
        self._http = _Server(("127.0.0.1", 0), _Handler)
        self._http.stand_in, self.port, self.authority = self, self._http.server_port, None
        if tls:
            self.authority, own = write_authority(tls)
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(own)
            self._http.socket = context.wrap_socket(self._http.socket, server_side=True, do_handshake_on_connect=False)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}/piwebapi"

    def __enter__(self):
        Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        for connection in list(self._connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        self._http.server_close()

    @property
    def settings(self):
        """A table of settings that reaches it at full speed, without a login."""
        trust = {"ca_certificate": str(self.authority)} if self.authority else {}
        return {"url": self.url, "requests_per_second": 10_000, **trust}

    @property
    def writes(self):
        return [request for request in self.requests if request.method != "GET"]

    def add_point(self, name, kind="Float64", *, unit="", description="", states=(), writable=True, server=None):
        """Makes a point, in place of any of that name. One with `states` is digital."""
        with self._lock:
            server, kind = server or self.servers[0], "Digital" if states else kind
            point = Point(server, name, next(self._numbers), kind, unit, description, tuple(states), writable)
            if old := self.points.get(path := self._path(name, server)):
                del self._by_number[old.number]
            self.points[path] = self._by_number[point.number] = point
            return point

    def remove_point(self, name):
        with self._lock:
            del self._by_number[self.points.pop(self._path(name)).number]

    def add(self, name, time, value, **flags):
        """Records a value after any at that time (UTC or nanoseconds), and makes the point if it is new.

        A state is given by its name. `flags` are the API's own, such as `Good=False` or `Questionable=True`.
        """
        with self._lock:
            point = self.points.get(self._path(name)) or self.add_point(name)
            self._record(point, nanoseconds(time), value, flags)

    def add_frame(self, frame):
        """Records every cell that is not empty of a table that is indexed by time."""
        for name, column in frame.items():
            for time, value in column.dropna().items():
                self.add(name, time, value)

    def values(self, name):
        """Lists a point's values as (nanoseconds, number or text, good)."""
        with self._lock:
            return [
                (time, one["Value"]["Name"] if isinstance(one["Value"], dict) else one["Value"], one["Good"])
                for time, one in self.points[self._path(name)].events
            ]

    def _path(self, name, server=None):
        return (name if name.startswith("\\\\") else f"\\\\{server or self.servers[0]}\\{name}").lower()

    def _record(self, point, time, value, flags):
        if isinstance(value, str) and value in point.states:
            value = {"Name": value, "Value": point.states.index(value), "IsSystem": False}
        elif isinstance(value, str) and value in SYSTEM_STATES and point.kind != "String":
            value = system_state(value)
        good = not (isinstance(value, dict) and value.get("IsSystem", True))
        item = {"Timestamp": stamp_text(time), "Value": value, "Good": good, "Questionable": False}
        insort(point.events, (time, item | {"Substituted": False} | flags), key=STAMP)

    def answer(self, method, target, headers, body):
        parts = urlsplit(target)
        request = Request(method, parts.path.removeprefix("/piwebapi/"), parse_qs(parts.query), headers, body)
        with self._lock:
            self.requests.append(request)
            if self.next_replies:
                return self.next_replies.popleft()
            if self.down:
                return 503, {"Errors": ["The service is unavailable."]}, {}
            if len(self.url) + len(target) > self.longest_url:
                return 414, b"<h2>Request URL Too Long</h2>", {}
            allowed = [f"Bearer {self.token}"] if self.token else []
            allowed += [f"Basic {base64.b64encode(':'.join(self.login).encode()).decode()}"] if self.login else []
            if allowed and headers.get("authorization") not in allowed:
                return 401, {"Message": "Authorization has been denied."}, {"WWW-Authenticate": "Basic"}
            try:
                return *self._route(request), {}
            except RefusedError as refusal:
                return refusal.args[0], {"Errors": [refusal.args[1]]}, {}

    def _route(self, request):
        query = request.query
        match request.method, *request.path.split("/"):
            case "GET", "dataservers":
                return 200, {"Items": [{"Name": name, "WebId": f"DS{name}"} for name in self.servers]}
            case "GET", "dataservers", server, "points":
                pattern, start = query.get("nameFilter", ["*"])[0].lower(), int(query.get("startIndex", [0])[0])
                points = [one for one in self._on(server) if fnmatchcase(one.name.lower(), pattern)]
                page = points[start:][: self._count(query)][: self.stream_cap]
                return 200, {"Items": [point.described(query) for point in page]}
            case "GET", "dataservers", server, "enumerationsets":
                digital = [point for point in self._on(server) if point.states]
                return 200, {"Items": [{"Name": f"SET{one.number}", "WebId": one.web_id({})} for one in digital]}
            case "GET", "enumerationsets", web_id, "enumerationvalues":
                states = [{"Name": name, "Value": code} for code, name in enumerate(self._point(web_id).states)]
                return 200, {"Items": states[::-1]}
            case "GET", "points", "multiple":
                items = [self._looked_up(path, query) for path in query["path"]]
                return 207 if any("Exception" in item for item in items) else 200, {"Items": items[::-1]}
            case "GET", "points", web_id, "attributes":
                rights = "r,w" if self._point(web_id).writable else "r"
                entries = f"piadmin: A(r,w) | SoftSensors: A({rights}) | PIWorld: A(r)"
                return 200, {"Items": [{"Name": "datasecurity", "Value": entries}]}
            case "GET", "streams", web_id, "recorded":
                return 200, {"Items": self._recorded([web_id], query)["Items"][0]["Items"]}
            case "GET", "streamsets", "recorded":
                return 200, self._recorded(query["webId"], query)
            case "POST", "streamsets", "recorded":
                return self._write(request)
        raise RefusedError(404, "No such resource.")

    def _on(self, server_id):
        return [point for point in self.points.values() if f"DS{point.server}" == server_id]

    def _point(self, web_id):
        if not (point := self._by_number.get(int(web_id[4:32]))):
            raise RefusedError(404, f"Unknown or invalid WebID: {web_id}.")
        return point

    def _looked_up(self, path, query):
        if point := self.points.get(path.lower()):
            return {"Identifier": path, "IdentifierType": "Path", "Object": point.described(query)}
        return {"Identifier": path, "Exception": {"Errors": [f"PI Point not found '{path}'."]}}

    def _count(self, query, streams=1):
        if (asked := int(query.get("maxCount", [1000])[0])) * streams > self.most_items:
            raise RefusedError(400, f"Parameter 'maxCount' is greater than the maximum allowed ({self.most_items}).")
        return asked

    def _recorded(self, web_ids, query):
        start, end = (nanoseconds(query[key][0], ZONE) for key in ("startTime", "endTime"))
        share = self.shared_cap and self.shared_cap // len(web_ids)
        most, room, streams = self._count(query, len(web_ids)), self.reply_cap or sys.maxsize, []
        for point in map(self._point, web_ids):
            low = bisect_left(point.events, min(start, end), key=STAMP)
            events = point.events[low : bisect_right(point.events, max(start, end), key=STAMP)]
            page = (events if start <= end else events[::-1])[:most][: self.stream_cap][:share][:room]
            room -= len(page)
            streams.append({"WebId": point.web_id(query), "Name": point.name, "Items": [one for _, one in page]})
        body = {"Items": streams[::-1]}
        if self.spoilers:
            self.spoilers.popleft()(body := json.loads(json.dumps(body)))
        return body

    def _write(self, request):
        if "x-requested-with" not in request.headers:
            raise RefusedError(403, "The request lacks the header X-Requested-With.")
        replace = request.query.get("updateOption", ["Replace"]) == ["Replace"]
        outcomes = [
            self._take(self._point(stream["WebId"]), item, replace)
            for stream in request.body
            for item in stream["Items"]
        ]
        return (207, {"Items": outcomes}) if any(one["Substatus"] > 299 for one in outcomes) else (202, b"")

    def _take(self, point, item, replace):
        """Like PI, it judges a value by what it is, and ignores a `Good` that is sent with it."""
        time, value = nanoseconds(item["Timestamp"], ZONE), item["Value"]
        if not point.writable:
            return {"Substatus": 403, "Message": "[-10401] No Write Access - Secure Object"}
        if isinstance(value, str) and point.kind != "String" and value not in (*point.states, *SYSTEM_STATES):
            return {"Substatus": 409, "Message": f"The value cannot be converted to {point.kind}."}
        low, high = (find(point.events, time, key=STAMP) for find in (bisect_left, bisect_right))
        if replace:
            del point.events[low:high]
        flags = {"Questionable": item.get("Questionable", False), "Substituted": replace and high > low}
        self._record(point, time, value, flags)
        return {"Substatus": 202}


class _Server(ThreadingHTTPServer):
    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), OSError):  # tests cut connections, and refuse certificates
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.stand_in._connections.add(self.connection)
        try:
            super().handle()
        finally:
            self.server.stand_in._connections.discard(self.connection)

    def do_GET(self):
        sent = self.rfile.read(size := int(self.headers.get("Content-Length", 0)))
        if len(sent) < size:
            raise ConnectionError
        headers = {key.lower(): value for key, value in self.headers.items()}
        status, body, extra = self.server.stand_in.answer(self.command, self.path, headers, sent and json.loads(sent))
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for key, value in {"Content-Type": "application/json", "Content-Length": len(content), **extra}.items():
            self.send_header(key, str(value))
        self.end_headers()
        self.wfile.write(content)

    do_POST = do_PUT = do_PATCH = do_DELETE = do_GET

    def log_message(self, *_):
        pass
