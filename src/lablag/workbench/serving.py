"""Serve the workbench on loopback until it is stopped, as `lablag workbench` does."""

import socket
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from fastapi import FastAPI
from filelock import FileLock, Timeout
from starlette.routing import Route

from lablag._utils.errors import InputError
from lablag._utils.files import write_bytes
from lablag.web.application import add_guards, new_application
from lablag.web.bundle import add_bundle
from lablag.web.server import WebServer, listen
from lablag.workbench.folder import MOST_UPLOAD_BYTES, ProjectFolder
from lablag.workbench.project import Project
from lablag.workbench.routes import data, downloads, runs, settings, sources

HOST, USUAL_PORT = "127.0.0.1", 8760
_MOST_REQUEST_BYTES, _MOST_REQUESTS_A_SECOND = 2_000_000, 500


def make_app(project: Project) -> FastAPI:
    """Make the web application of a project."""
    app = new_application({InputError: 422}, openapi_url=None)
    app.state.project = project
    for part in (settings, sources, data, runs, downloads):
        app.include_router(part.router, prefix="/api")
    app.routes.append(Route("/api/uploads", settings.put_upload, methods=["PUT"], max_body_size=MOST_UPLOAD_BYTES))
    public = add_bundle(app, "lablag.workbench")
    add_guards(app, public, host=HOST, most_bytes=_MOST_REQUEST_BYTES, per_second=_MOST_REQUESTS_A_SECOND)
    return app


def serve_workbench(path: Path, port: int | None, on_ready: Callable[[str], None]) -> None:
    """Serve a folder, which is made if need be. If a workbench has it open already, only give that one's address."""
    folder = ProjectFolder(path.resolve())
    try:
        folder.own.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder.inside(folder.own / "lock"), timeout=0).acquire()
    except Timeout:
        on_ready(_address_file(folder).read_text("ascii"))
        return
    except OSError as error:
        raise InputError(f"{path}: cannot be a project's folder ({error.strerror}). Choose another.") from None
    with lock, _listener(port) as listener:
        write_bytes(_address_file(folder), f"http://{HOST}:{listener.getsockname()[1]}/".encode())
        write_bytes(folder.inside(folder.own / ".gitignore"), b"*\n")
        with closing(Project(folder)) as project:
            WebServer(make_app(project), HOST, on_ready).run([listener])


def _address_file(folder: ProjectFolder) -> Path:
    """Give the file that says where the folder's workbench listens."""
    return folder.inside(folder.own / "address")


def _listener(port: int | None) -> socket.socket:
    """Listen on the given port. Without one, take the usual port if it is free, and otherwise any."""
    if port is None:
        with suppress(InputError):
            return listen(HOST, USUAL_PORT)
    try:
        return listen(HOST, port or 0)
    except InputError as error:
        raise InputError(f"The workbench {error} Give another --port.") from None
