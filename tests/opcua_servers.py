"""For tests of OPC UA: an independent server, and a plant's own certificate authority."""

import json
import shutil
import subprocess
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import cache
from ipaddress import ip_address
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from live_links import free_port

NODE = Path(__file__).parent / "node"
needs_node_opcua = pytest.mark.skipif(
    not (shutil.which("node") and (NODE / "node_modules" / "node-opcua").exists()), reason="run `npm ci` in tests/node"
)


class NodeServer(NamedTuple):
    process: subprocess.Popen
    port: int

    @property
    def url(self):
        return f"opc.tcp://127.0.0.1:{self.port}"

    def ask(self, command, argument=None):
        print(json.dumps([command, argument]), file=self.process.stdin, flush=True)
        return json.loads(next(line for line in self.process.stdout if line.startswith("="))[1:])

    def show(self, rows):
        cells = ((tag, time, value) for time, row in rows.to_dict("index").items() for tag, value in row.items())
        self.ask("show", [(tag, time.value // 10**6, None if pd.isna(value) else value) for tag, time, value in cells])


@contextmanager
def node_server(folder, secure=False):
    """node-opcua, with server.pem and server-key.pem from the folder. tests/node/server.js has its commands."""
    port = free_port()
    command = ["node", NODE / "server.js", json.dumps({"port": port, "folder": str(folder), "secure": secure})]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, cwd=folder) as process:
        try:
            yield NodeServer(process, port)
        finally:
            process.kill()


class Holder(NamedTuple):
    certificate: x509.Certificate
    key: rsa.RSAPrivateKey

    def save(self, folder, name, *chain):
        pems = (one.certificate.public_bytes(Encoding.PEM) for one in (self, *chain))
        (folder / f"{name}.pem").write_bytes(b"".join(pems))
        key = self.key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
        (folder / f"{name}-key.pem").write_bytes(key)
        return self

    def revoke(self, *holders, days=1):
        """A revocation list in PEM, which is due to be replaced in some days."""
        now = datetime.now(UTC)
        builder = x509.CertificateRevocationListBuilder(
            self.certificate.subject, now - timedelta(9), now + timedelta(days)
        )
        for one in holders:
            entry = x509.RevokedCertificateBuilder(one.certificate.serial_number, now - timedelta(9))
            builder = builder.add_revoked_certificate(entry.build())
        return builder.sign(self.key, hashes.SHA256()).public_bytes(Encoding.PEM)


@cache
def _key(_name):
    return rsa.generate_private_key(65537, 2048)


def issue(name, issuer=None, *, authority=False, host="127.0.0.1", days=1, key=None):
    """A certificate for the application urn:NAME or for an authority, signed by itself if it has no issuer."""
    key, now = _key(key or name), datetime.now(UTC)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    by, signer = (issuer.certificate.subject, issuer.key) if issuer else (subject, key)
    dates = now - timedelta(9), now + timedelta(days)
    builder = x509.CertificateBuilder(by, subject, key.public_key(), x509.random_serial_number(), *dates)
    extensions = [
        x509.BasicConstraints(authority, None),
        x509.KeyUsage(True, True, True, True, False, authority or not issuer, authority, False, False),
        x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
        x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()),
    ]
    if not authority:
        place = x509.IPAddress(ip_address(host)) if host[0].isdigit() else x509.DNSName(host)
        extensions.append(x509.SubjectAlternativeName([x509.UniformResourceIdentifier(f"urn:{name}"), place]))
        uses = [x509.ExtendedKeyUsageOID.SERVER_AUTH, x509.ExtendedKeyUsageOID.CLIENT_AUTH]
        extensions.append(x509.ExtendedKeyUsage(uses))
    for extension in extensions:
        builder = builder.add_extension(extension, critical=False)
    return Holder(builder.sign(signer, hashes.SHA256()), key)
