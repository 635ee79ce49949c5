"""An OPC UA client: readings in by subscription, and estimates out to the nodes that the settings name."""

from lablag.live.opcua.connection import Connection

__all__ = ["Connection"]
