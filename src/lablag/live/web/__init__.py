"""The HTTP connection and the dashboard. docs/reference/live/http.md describes them."""
