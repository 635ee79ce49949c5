"""Put the service's routes together, behind their guards."""

from fastapi import FastAPI

from lablag._utils.errors import InputError
from lablag.journal.store import JournalError
from lablag.live.registry import UnknownSensorError
from lablag.live.service import Service
from lablag.live.web.api import add_routes
from lablag.live.web.audit_route import add_audit_route
from lablag.live.web.replies import Refusal
from lablag.live.web.settings import HttpSection
from lablag.web.application import add_guards, new_application
from lablag.web.bundle import add_bundle


def make_app(service: Service, settings: HttpSection, token: str | None) -> FastAPI:
    """Make the web application: the API and the dashboard, behind the limits and the token of the settings."""
    app = new_application(
        {UnknownSensorError: 404, InputError: 422, JournalError: 503},
        description="Times are ISO 8601. One with no offset is in the plant's zone.",
        responses={"4XX": {"model": Refusal, "description": "Refused, with the cause"}},
    )
    add_routes(app, service)
    public = add_bundle(app, "lablag.live.web") | add_audit_route(app, service)
    limits = {"most_bytes": settings.max_request_bytes, "per_second": settings.max_requests_per_second}
    add_guards(app, public, host=settings.host, token=token, **limits)
    if token:  # last of all, since a new route makes FastAPI write its description afresh
        description = app.openapi()
        description["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        description["security"] = [{"token": []}]
    return app
