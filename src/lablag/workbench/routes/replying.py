"""What the routes share: how they find the project, and how they write data."""

import re
from typing import Annotated, Any

import numpy as np
import pandas as pd
from fastapi import Depends, Query, Request, Response
from pydantic_core import to_json

import lablag
from lablag.workbench.draft import Draft
from lablag.workbench.project import Project
from lablag.workbench.runs import Run

_MOST_RESULTS = 3000
_THROUGH_A_RUN = re.compile(rb"runs/[^/\"]+/\d+/\.\./\.\./\.\./")  # as its settings name a file


async def _project(request: Request) -> Project:
    """Give the project that the application serves."""
    return request.app.state.project


OpenProject = Annotated[Project, Depends(_project)]


def _draft(project: OpenProject, name: str) -> Draft:
    """Give the settings file that a route's path names."""
    return project.draft(name)


def _run(project: OpenProject, name: str, number: int) -> Run:
    """Give the run that a route's path names."""
    return project.run(name, number)


NamedDraft = Annotated[Draft, Depends(_draft)]
NamedRun = Annotated[Run, Depends(_run)]
Milliseconds = Annotated[int | None, Query(ge=-(8 * 10**12), le=8 * 10**12)]
PointCount = Annotated[int, Query(ge=10, le=10_000)]


def reply(project: Project, content: Any) -> Response:
    """Reply with JSON, in which NaN is null and paths start from the project's folder."""
    top = to_json(str(project.folder.root / "x"))[1:-2]
    text = to_json(content, inf_nan_mode="null").replace(top, b"")
    return Response(_THROUGH_A_RUN.sub(b"", text), media_type="application/json")


def milliseconds(index: pd.Index) -> list[int]:
    """Give times as a browser counts them. Times without a zone count as UTC."""
    return (pd.DatetimeIndex(index).as_unit("ms").astype(np.int64)).tolist()


def thinned(results: pd.DataFrame, column: str, since: int | None, until: int | None) -> pd.DataFrame:
    """Give all of a table of results or, of an analyzer's many, the highs and lows of a period."""
    if len(results) <= _MOST_RESULTS:
        return results
    return results[results.index.isin(lablag.thin(results[column], _MOST_RESULTS, since, until).index)]


def as_line(series: pd.Series) -> dict[str, list[Any]]:
    """Give a series as the times and values of a line."""
    return {"times": milliseconds(series.index), "values": series.to_numpy(float).tolist()}
