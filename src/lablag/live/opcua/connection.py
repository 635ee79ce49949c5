"""Open a session with the OPC UA server, and another whenever it is lost."""

import asyncio
from contextlib import suppress
from pathlib import Path

from asyncua import ua
from asyncua.client.client import Client
from asyncua.crypto import security_policies
from asyncua.crypto.validator import CertificateValidator, CertificateValidatorOptions
from asyncua.ua.uaerrors import UaError
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from lablag._utils.errors import InputError, suggest
from lablag.live.opcua.settings import OpcUaSection
from lablag.live.opcua.subscription import NAME, Subscription
from lablag.live.opcua.writing import NodeWriter
from lablag.live.outgoing import keep_connected
from lablag.live.service import Service
from lablag.live.tasks import race
from lablag.options.connections import revealed

_SESSION_MS = 60_000  # servers allow few sessions, so a lost one must not linger


def _certificate(path: Path) -> x509.Certificate:
    """Load a certificate from a PEM or DER file."""
    try:
        content = path.read_bytes()
        return (x509.load_pem_x509_certificate if b"-----BEGIN" in content else x509.load_der_x509_certificate)(content)
    except OSError, ValueError:
        raise InputError(f"{path}: cannot be read as a certificate. Check the path, and use PEM or DER.") from None


def _private_key(path: Path, password: str | None) -> bytes:
    """Load a private key from a PEM or DER file, and give it as unencrypted DER."""
    try:
        content = path.read_bytes()
        load = serialization.load_pem_private_key if b"-----BEGIN" in content else serialization.load_der_private_key
        key = load(content, password.encode() if password else None)
    except OSError, ValueError, TypeError:
        raise InputError(f"{path}: cannot be read as a private key. Check the path and its password.") from None
    return key.private_bytes(Encoding.DER, PrivateFormat.PKCS8, NoEncryption())


def _application_uri(certificate: x509.Certificate) -> str | None:
    """Find the application's URI in its certificate, which the server compares with the client's."""
    for extension in certificate.extensions:
        if isinstance(extension.value, x509.SubjectAlternativeName):
            return next(iter(extension.value.get_values_for_type(x509.UniformResourceIdentifier)), None)
    return None


class OpcUaConnection:
    """The service's OPC UA client, which subscribes to tags and writes estimates back."""

    def __init__(self, service: Service) -> None:
        self.service, self.settings = service, service.config.section("opcua", OpcUaSection)
        for name in {output.sensor for output in self.settings.write} - service.config.sensors.keys():
            known = suggest(name, service.config.sensors)
            raise InputError(f"{service.config.source}, opcua.write: there is no sensor {name!r}. {known}")
        self._credentials()

    def _credentials(self) -> tuple[str | None, tuple[x509.Certificate, bytes, x509.Certificate] | None]:
        """Read the password, the certificates and the key. Each session does, so that renewing one needs no restart."""
        settings = self.settings
        password = revealed(settings.password)
        if not (settings.certificate and settings.private_key and settings.server_certificate):
            return password, None
        key = _private_key(settings.private_key, revealed(settings.private_key_password))
        return password, (_certificate(settings.certificate), key, _certificate(settings.server_certificate))

    async def run(self) -> None:
        """Keep a session connected until it is cancelled."""
        await keep_connected(self.service.links, NAME, self._session, UaError, self.settings.tags)

    async def _client(self) -> Client:
        """Make a client with the settings' login and security, not yet connected."""
        settings, (password, keys) = self.settings, await asyncio.to_thread(self._credentials)
        # The library's own reconnection stays off: it would hide a loss, during which no value may be confirmed.
        client = Client(settings.url, settings.timeout.total_seconds(), settings.timeout.total_seconds())
        client.name = client.description = "lablag"
        client.application_uri = (keys and _application_uri(keys[0])) or "urn:lablag"
        client.session_timeout = max(_SESSION_MS, int(3000 * settings.timeout.total_seconds()))
        if settings.username:
            client.set_user(settings.username)
        if password:
            client.set_password(password)
        if keys:
            own, key, server = keys
            client.certificate_validator = CertificateValidator(CertificateValidatorOptions.TIME_RANGE)
            await client.set_security(
                getattr(security_policies, f"SecurityPolicy{settings.policy}"),
                own.public_bytes(Encoding.DER),
                key,
                server_certificate=server.public_bytes(Encoding.DER),
                mode=ua.MessageSecurityMode[settings.mode],
            )
        return client

    async def _session(self) -> None:
        """Subscribe and write until the session fails or is cancelled, and then mark the outputs bad and disconnect."""
        client = await self._client()
        try:
            await client.connect()
            subscription = Subscription(self.service, self.settings, client)
            writer = NodeWriter(self.service, self.settings.write, client)
            try:
                await race(subscription.run(), writer.run())
            finally:
                await writer.sign_off()
        finally:
            try:
                with suppress(TimeoutError):
                    async with asyncio.timeout(1):
                        await client.disconnect()
            finally:
                client.disconnect_socket()
