"""Make a web application that turns errors into replies, and put it behind the guards."""

import logging
from collections.abc import Collection, Mapping
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.middleware.trustedhost import TrustedHostMiddleware

from lablag._utils.errors import first_error
from lablag._utils.version import __version__
from lablag.web.guard import RequestGuard, refusal
from lablag.web.link_pass import LinkPasses

log = logging.getLogger("lablag")


def new_application(statuses: Mapping[type[Exception], int], **more: Any) -> FastAPI:
    """Make an application that answers each kind of error in `statuses` with its message and that status."""

    async def refuse(request: Request, error: Exception) -> Response:
        """Turn an exception into a JSON reply. An unexpected one is only logged."""
        if isinstance(error, RequestValidationError):
            return refusal(422, first_error(error.errors()))
        for kind, status in statuses.items():
            if isinstance(error, kind):
                return refusal(status, str(error), {"Retry-After": "5"} if status == 503 else None)
        log.error("http: a request failed", exc_info=error)
        return refusal(500, "This is a fault in lablag. Its log has the details.")

    return FastAPI(
        title="lablag",
        version=__version__,
        docs_url=None,  # these pages load their scripts from the internet
        redoc_url=None,
        redirect_slashes=False,
        exception_handlers=dict.fromkeys((*statuses, RequestValidationError, Exception), refuse),
        generate_unique_id_function=lambda route: route.name,
        **more,
    )


def add_guards(
    app: FastAPI, public: Collection[str], *, host: str, most_bytes: int, per_second: int, token: str | None = None
) -> None:
    """Limit the size and rate of requests, and refuse those of other sites and those without any `token`."""
    passes = LinkPasses()
    passes.add_route(app)
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=most_bytes)
    app.add_middleware(RequestGuard, token=token, per_second=per_second, public=public, passes=passes)
    if not token:  # a site that points its own name at loopback would count as the same origin
        names = ["localhost", "127.0.0.1", "[::1]", host]
        app.add_middleware(TrustedHostMiddleware, allowed_hosts=names, www_redirect=False)
