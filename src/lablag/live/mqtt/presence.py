"""Decide which of a gateway's values are of the present, by its presence topic and by what the broker retained."""

from lablag.live.mqtt.client import Delivery
from lablag.live.mqtt.gateways import GatewayReader, TagValue


class GatewayPresence:
    """Follows one gateway for the length of one connection."""

    def __init__(self, reader: GatewayReader) -> None:
        self.reader, self.settings = reader, reader.settings
        presence = self.settings.presence
        self.fault = f"nothing has been heard on {presence}" if presence else None
        self._is_heard = False
        self._early: dict[str, tuple[TagValue, bool]] = {}  # by tag: its last value, and whether that was retained

    def takes(self, message: Delivery) -> bool:
        """Tell whether a message's values may count. A retained one may be from a gateway that died long ago."""
        if not message.is_retained:
            return True
        return not (self._is_heard and self.fault) if self.settings.presence else self.settings.trust_retained

    def hear(self, message: Delivery) -> list[TagValue]:
        """Take a message on the presence topic, and give the values that came ahead of it and now stand."""
        is_online, early = self.reader.says_online(message), self._early.values()
        self.fault = None if is_online else f"{message.topic} does not say that the gateway is online"
        self._is_heard, self._early = True, {}
        # If it has only now come online, what was retained is from before its outage.
        return [one for one, is_retained in early if is_online and (message.is_retained or not is_retained)]

    def admit(self, values: list[TagValue], *, is_retained: bool) -> list[TagValue]:
        """Give the values that stand now. Others are kept, since a gateway may send them before it says it is up."""
        if not self.fault:
            return values
        self._early |= {one.tag: (one, is_retained) for one in values}
        return []
