"""The routes that hand out a run's files."""

from typing import Literal

from fastapi import APIRouter, Response
from fastapi.responses import FileResponse

import lablag
from lablag.workbench import tasks
from lablag.workbench.routes.replying import NamedRun, OpenProject, reply

router = APIRouter(prefix="/settings/{name}/runs/{number}")
_PAGES = {"report": tasks.REPORT, "final": tasks.AUDIT_PAGE, "advice": tasks.ADVICE_PAGE}
# A page has its scripts inside it. The sandbox gives it an origin of its own, which the guard refuses.
_PAGE_POLICY = (
    "sandbox allow-scripts allow-modals allow-downloads; default-src 'none'; script-src 'unsafe-inline'; "
    "style-src 'unsafe-inline'; img-src data: blob:; frame-ancestors 'none'"
)


@router.get("/pages/{page}")
def get_page(run: NamedRun, page: Literal["report", "final", "advice"]) -> Response:
    """Show one of a run's pages."""
    # Chromium refuses a sandboxed page that also asks to be kept apart from its opener.
    headers = {"Content-Security-Policy": _PAGE_POLICY, "Cross-Origin-Opener-Policy": "unsafe-none"}
    return FileResponse(run.file(_PAGES[page]), headers=headers, media_type="text/html")


@router.get("/files/{kind}")
def get_file(run: NamedRun, name: str, kind: Literal["sensor", "report", "code"]) -> Response:
    """Download a run's sensor, its report or its exported code, under the name of its settings."""
    path = run.file({"sensor": tasks.SENSOR, "report": tasks.REPORT, "code": tasks.code_archive(run.path).name}[kind])
    return FileResponse(path, filename=f"{name}{path.suffix}", media_type="application/octet-stream")


@router.get("/service-settings")
def get_service_settings(
    project: OpenProject, run: NamedRun, name: str, timezone: str | None = None, opcua_url: str | None = None
) -> Response:
    """Give the text of a `plant.toml` that serves the downloaded sensor."""
    text = lablag.service_settings(run.sensor(), f"{name}.lablag", name=name, timezone=timezone, opcua_url=opcua_url)
    return reply(project, {"text": text})
