"""Word what went wrong in a session, and tell whether trying again may help."""

from collections.abc import Iterator
from contextlib import contextmanager

from asyncua.ua.status_codes import get_name_and_doc
from asyncua.ua.uaerrors import UaError, UaStatusCodeError

from lablag._utils.errors import InputError
from lablag.historians.opcua.settings import OpcUaSettings
from lablag.historians.source import SourceUnavailableError

_PASSING = (
    "BadCommunicationError",
    "BadConnectionClosed",
    "BadNoCommunication",
    "BadNotConnected",
    "BadOutOfMemory",
    "BadRequestTimeout",
    "BadResourceUnavailable",
    "BadSecureChannel",
    "BadServerHalted",
    "BadServerNotConnected",
    "BadServerTooBusy",
    "BadSession",
    "BadShutdown",
    "BadTcpNotEnoughResources",
    "BadTcpSecureChannelUnknown",
    "BadTcpServerTooBusy",
    "BadTimeout",
    "BadTooManySessions",
)
_REMEDIES = {
    ("BadUserAccessDenied", "BadIdentityToken"): "Check username and password, and that user's rights.",
    (
        "BadCertificate",
        "BadSecurity",
        "BadTcpInternalError",
    ): "Check the certificates, policy and mode, and that the server trusts ours.",
    ("BadHistoryOperationUnsupported", "BadNotReadable"): "Check that the server keeps its history.",
}


def fault_name(error: Exception) -> str:
    """Name a fault in a few words: a status code's name, or what the error says."""
    if isinstance(error, UaStatusCodeError):
        return get_name_and_doc(error.code)[0]
    return "the server does not answer" if isinstance(error, TimeoutError) else str(error)[:200] or type(error).__name__


@contextmanager
def worded_faults(settings: OpcUaSettings, doing: str = "") -> Iterator[None]:
    """Turn a session's errors into an `InputError`, or a `SourceUnavailableError` if they may pass."""
    try:
        yield
    except (OSError, UaError) as error:
        name = fault_name(error)
        message = f"{settings.url}{doing and ', '}{doing}: {name.rstrip('.')}."
        if isinstance(error, OSError) or name.startswith(_PASSING):
            # A server cannot decrypt what was meant for another certificate, and many then just hang up.
            also = ", and that server_certificate is its own" if settings.server_certificate else ""
            raise SourceUnavailableError(f"{message} Check that the server can be reached{also}.") from None
        remedies = (remedy for starts, remedy in _REMEDIES.items() if name.startswith(starts))
        raise InputError(" ".join((message, *remedies))) from None
