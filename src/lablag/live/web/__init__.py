"""The HTTP connection and the dashboard. docs/http.md describes them."""

from lablag.live.web.connection import Connection

__all__ = ["Connection"]
