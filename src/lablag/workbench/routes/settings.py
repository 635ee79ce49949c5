"""The routes of the folder and its settings files."""

from contextlib import suppress
from functools import cache
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body, Request, Response

import lablag
from lablag._utils.errors import InputError
from lablag.workbench.demo import add_demo
from lablag.workbench.draft import OF_THE_TARGET, fingerprint
from lablag.workbench.editing import SettingsChange
from lablag.workbench.folder import MOST_UPLOAD_BYTES
from lablag.workbench.routes.replying import NamedDraft, OpenProject, reply

router = APIRouter()
_schema = cache(lambda: lablag.options_schema())


@router.get("/schema")
def get_schema(project: OpenProject) -> Response:
    """Give the schema that the forms are made from."""
    return reply(project, _schema())


@router.get("/project")
def get_project(project: OpenProject) -> Response:
    """List the folder's exports, settings files and flowsheets."""
    folder = project.folder
    about = {"name": folder.root.name, "exports": folder.exports(), "most_upload_bytes": MOST_UPLOAD_BYTES}
    return reply(project, about | project.toml_files())


async def put_upload(request: Request) -> Response:
    """Store the request's body as the file that its query names."""
    project, size = request.app.state.project, request.headers.get("content-length", "")
    if not size.isdecimal():
        raise InputError("An upload must state its length.")
    name = await project.folder.receive(request.query_params.get("name", ""), int(size), request.stream())
    return reply(project, {"name": name})


@router.post("/demo")
def post_demo(project: OpenProject, plant: Annotated[Literal["column", "dryer"], Body(embed=True)]) -> Response:
    """Add a simulated plant, and give the name of its settings."""
    return reply(project, {"name": add_demo(project, plant)})


@router.post("/settings/{name}/copy")
def post_copy(project: OpenProject, draft: NamedDraft, to: Annotated[str, Body(embed=True)]) -> None:
    """Start another settings file as a copy of this one."""
    with project.editing:
        if (copy := project.draft(to).history).path.exists():
            raise InputError(f"There is already a file {copy.path.name}. Choose another name.")
        copy.edit(f"Copy {draft.history.path.name}", lambda _: draft.history.text() or "\n")


@router.get("/settings/{name}")
def get_settings(project: OpenProject, draft: NamedDraft, name: str, again: bool = False) -> Response:
    """Give a settings file's values, how the reading of its files stands, and its runs. The page polls this."""
    with project.editing:
        text, labels = draft.history.text(), draft.history.state()
    state: dict[str, Any] = {
        "text": text,
        "values": {},
        "pulls": {},
        "pulled_into": {},
        "reading": {"state": "absent"},
        "data": None,
        **labels,
    }
    with suppress(InputError):  # the fault below says why
        state["values"] = draft.values(text)
        chosen = draft.chosen(text)
        state["pulled_into"] = {role: source.folder for role, source in chosen.sources.items()}
        state["pulls"] = {role: project.pulls.state(job) for role, job in draft.pulling_jobs(chosen).items()}
        is_pulling = any(one["state"] in ("waiting", "running") for one in state["pulls"].values())
        if chosen.files and not is_pulling and all(source.folder.exists() for source in chosen.sources.values()):
            job = draft.reading_job(chosen)
            state["reading"] = draft.need(project.quick_jobs, job, again=again)
            if state["reading"]["state"] == "done":
                state["data"] = fingerprint(job.outcome, list(map(chosen.options.get, OF_THE_TARGET)))
    state["revision"] = fingerprint(state["data"], text)
    state["runs"] = [run.describe(project.long_jobs) for run in project.runs(name)]
    return reply(project, state | {"fault": draft.fault(text)})


@router.post("/settings/{name}/edits")
def post_edit(
    project: OpenProject,
    draft: NamedDraft,
    label: Annotated[str, Body(max_length=1000)],
    changes: Annotated[list[SettingsChange], Body(max_length=5000)],
) -> None:
    """Change the settings, as one edit that can be undone."""
    with project.editing:
        draft.edit(label, changes)


@router.post("/settings/{name}/history")
def post_move(project: OpenProject, draft: NamedDraft, steps: Annotated[Literal[-1, 1], Body(embed=True)]) -> None:
    """Undo or redo an edit."""
    with project.editing:
        draft.history.move(steps)
