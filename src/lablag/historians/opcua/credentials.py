"""Read the password, keys and certificates that the settings name."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from lablag._utils.errors import InputError
from lablag.historians.opcua.settings import OpcUaSettings
from lablag.options.connections import revealed


def _load_all[T](path: Path, what: str, from_pem: Callable[[bytes], T], from_der: Callable[[bytes], T]) -> list[T]:
    """Load the one item of a DER file, or every item of that kind in a PEM file."""
    label = b"CERTIFICATE" if what == "certificate" else b"X509 CRL"
    try:
        content = path.read_bytes()
        blocks = re.findall(b"-----BEGIN %b-----.*?-----END %b-----" % (label, label), content, re.DOTALL)
        return [from_pem(block) for block in blocks] or [from_der(content)]
    except OSError, ValueError:
        raise InputError(f"{path}: cannot be read as a {what}. Check the path, and use PEM or DER.") from None


def _certificates(path: Path | None) -> list[x509.Certificate]:
    """Load the certificates of a file, if one is named."""
    loaders = x509.load_pem_x509_certificate, x509.load_der_x509_certificate
    return _load_all(path, "certificate", *loaders) if path else []


def _private_key(path: Path, password: str | None) -> bytes:
    """Load a private key from a PEM or DER file, and give it as unencrypted DER."""
    try:
        content = path.read_bytes()
        load = serialization.load_pem_private_key if b"-----BEGIN" in content else serialization.load_der_private_key
        key = load(content, password.encode() if password else None)
    except OSError, ValueError, TypeError:
        raise InputError(f"{path}: cannot be read as a private key. Check the path and its password.") from None
    return key.private_bytes(Encoding.DER, PrivateFormat.PKCS8, NoEncryption())


@dataclass(frozen=True)
class SessionCredentials:
    """What a client proves itself with, and what it trusts. Each session reads them, so renewing needs no restart."""

    password: str | None = field(repr=False)
    key: bytes | None = field(repr=False)
    own: list[x509.Certificate]  # the client's, and then any that vouch for it
    pinned: list[x509.Certificate]
    authorities: list[x509.Certificate]
    revocations: list[x509.CertificateRevocationList]

    @classmethod
    def read(cls, settings: OpcUaSettings) -> Self:
        """Read them from their files and environment variables."""
        key, lists = settings.private_key, settings.revocation_list
        return cls(
            revealed(settings.password),
            _private_key(key, revealed(settings.private_key_password)) if key else None,
            _certificates(settings.certificate),
            _certificates(settings.server_certificate),
            _certificates(settings.ca_certificate),
            _load_all(lists, "revocation list", x509.load_pem_x509_crl, x509.load_der_x509_crl) if lists else [],
        )
