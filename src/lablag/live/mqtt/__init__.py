"""An MQTT client: readings and lab results in, and estimates and status out."""

from lablag.live.mqtt.connection import Connection

__all__ = ["Connection"]
