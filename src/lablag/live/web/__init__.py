"""The HTTP connection and the dashboard. docs/http.md describes them."""
