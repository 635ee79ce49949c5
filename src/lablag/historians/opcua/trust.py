"""Decide whether a server's certificate is to be trusted."""

from datetime import UTC, datetime
from ipaddress import ip_address
from itertools import pairwise
from typing import Any

from cryptography import x509
from cryptography.x509.oid import ExtendedKeyUsageOID
from cryptography.x509.verification import Criticality, ExtensionPolicy, PolicyBuilder, Store, VerificationError

from lablag._utils.errors import InputError, some
from lablag.historians.opcua.credentials import SessionCredentials


class UntrustedServerError(InputError):
    """The server's certificate was refused, before any password was sent."""

    def __init__(self, why: str) -> None:
        super().__init__(f"The server's certificate is not trusted: {why}.")


def alternative_names(certificate: x509.Certificate, *kinds: Any) -> list[str]:
    """List a certificate's alternative names of some kinds, such as URIs."""
    names = (one.value for one in certificate.extensions if isinstance(one.value, x509.SubjectAlternativeName))
    return [str(name.value) for every in names for name in every if isinstance(name, kinds)]


def check_dates(certificate: x509.Certificate) -> None:
    """Refuse a certificate that has expired, or is not yet valid."""
    start, end = certificate.not_valid_before_utc, certificate.not_valid_after_utc
    if not start <= datetime.now(UTC) <= end:
        raise UntrustedServerError(f"it is valid from {start:%Y-%m-%d} to {end:%Y-%m-%d}. Renew it, or set the clock")


def check_application(certificate: x509.Certificate, uri: str | None) -> None:
    """Refuse a certificate that was issued to another application than the one that shows it."""
    if uri not in (issued := alternative_names(certificate, x509.UniformResourceIdentifier)):
        raise UntrustedServerError(f"it was issued to the application {some(issued, 3) or 'of no URI'}, not to {uri}")


def _split(chain: bytes) -> list[x509.Certificate]:
    """Part the DER certificates that a server sends end to end. Each starts with its length, in two bytes."""
    found = []
    while chain:
        size = 4 + int.from_bytes(chain[2:4])
        found.append(x509.load_der_x509_certificate(chain[:size]))
        chain = chain[size:]
    return found


def _may_issue(_policy: Any, _certificate: Any, use: x509.BasicConstraints | x509.KeyUsage | None) -> None:
    """Refuse an issuer whose own certificate does not let it issue others."""
    if use is not None and not (use.ca if isinstance(use, x509.BasicConstraints) else use.key_cert_sign):
        raise ValueError("its issuer is no authority")


def _may_serve(_policy: Any, _certificate: Any, uses: x509.ExtendedKeyUsage | None) -> None:
    """Refuse a certificate that was issued only for other uses than a server's."""
    if uses is not None and ExtendedKeyUsageOID.SERVER_AUTH not in uses:
        raise ValueError("it was not issued for a server")


# The web's rules on other extensions would refuse many a plant's certificates, which OPC UA allows.
_ISSUER = (
    ExtensionPolicy.permit_all()
    .require_present(x509.BasicConstraints, Criticality.AGNOSTIC, _may_issue)
    .may_be_present(x509.KeyUsage, Criticality.AGNOSTIC, _may_issue)
)
_SERVER = (
    ExtensionPolicy.permit_all()
    .require_present(x509.SubjectAlternativeName, Criticality.AGNOSTIC, None)
    .may_be_present(x509.ExtendedKeyUsage, Criticality.AGNOSTIC, _may_serve)
)


def vouched_for(shown: bytes, host: str, credentials: SessionCredentials) -> x509.Certificate:
    """Give the certificate that a server shows, if a trusted authority issued it for this host and stands by it."""
    try:
        certificate, *between = _split(shown)
    except ValueError:
        raise UntrustedServerError("it cannot be read") from None
    check_dates(certificate)
    name: x509.IPAddress | x509.DNSName
    try:
        name = x509.IPAddress(ip_address(host))
    except ValueError:
        name = x509.DNSName(host.encode("idna").decode())
    # A chain goes on to a root if there is one, so that an authority beneath it can be revoked too.
    roots = [one for one in credentials.authorities if one.issuer == one.subject] or credentials.authorities
    policy = PolicyBuilder().store(Store(roots)).extension_policies(ca_policy=_ISSUER, ee_policy=_SERVER)
    try:
        chain = policy.build_server_verifier(name).verify(certificate, between + credentials.authorities)
    except VerificationError as error:
        hosts = some(alternative_names(certificate, x509.DNSName, x509.IPAddress), 5) or "no host"
        raise UntrustedServerError(
            f"it must be issued for {host} under ca_certificate, and is issued for {hosts} by "
            f"{certificate.issuer.rfc4514_string()} ({str(error).partition(' (encountered')[0]})"
        ) from None
    if credentials.revocations:
        _check_revocations(chain, credentials.revocations)
    return certificate


def _check_revocations(chain: list[x509.Certificate], lists: list[x509.CertificateRevocationList]) -> None:
    """Refuse a chain with a revoked link. The list of the server's own issuer must be there."""
    for certificate, issuer in pairwise(chain):
        key: Any = issuer.public_key()
        name = issuer.subject.rfc4514_string()
        signed = [one for one in lists if one.issuer == issuer.subject and one.is_signature_valid(key)]
        if any(one.get_revoked_certificate_by_serial_number(certificate.serial_number) is not None for one in signed):
            raise UntrustedServerError(f"{name} has revoked {certificate.subject.rfc4514_string()}")
        if not signed and certificate == chain[0]:
            raise UntrustedServerError(f"revocation_list holds no list that {name} has signed. Add one")
        if signed and all(one.next_update_utc and one.next_update_utc < datetime.now(UTC) for one in signed):
            raise UntrustedServerError(f"the revocation list of {name} is out of date. Fetch a new one")
