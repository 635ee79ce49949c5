"""The routes that search a historian's or a LIMS's tags, and pull them into the project."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body, Response

import lablag
from lablag._utils.errors import InputError
from lablag.options.files import NamedSource
from lablag.workbench.routes.replying import NamedDraft, OpenProject, reply

router = APIRouter(prefix="/settings/{name}/sources/{role}")
Role = Literal["source", "lab_source"]
_ONLY_FOR_PULLING = ("tags", "since", "until", "recheck")


@router.post("/search")
def post_search(
    project: OpenProject,
    draft: NamedDraft,
    role: Role,
    table: Annotated[dict[str, Any], Body()],
    words: Annotated[str, Body(max_length=200)] = "",
) -> Response:
    """Search the tags of a source that need not be in the settings yet."""
    source = NamedSource.of(role, table, draft.history.path)
    for path in source.local_paths:
        project.folder.inside(path)
    keys = {key: value for key, value in source.keys.items() if key not in _ONLY_FOR_PULLING}
    return reply(project, lablag.search_tags(source.url, words, settings_file=source.file, **keys))


@router.post("/{act}")
def post_pull(project: OpenProject, draft: NamedDraft, role: Role, act: Literal["pull", "cancel"]) -> None:
    """Start to pull a source that the settings name, or stop that. The next pull resumes."""
    if not (job := draft.pulling_jobs(draft.chosen()).get(role)):
        raise InputError("The settings name no such source. Add it first.")
    (project.pulls.start if act == "pull" else project.pulls.cancel)(job)
