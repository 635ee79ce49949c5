"""The routes that show the data: trends, results, what is left out, lags, marks and the ranking."""

from typing import Annotated, Literal

import pandas as pd
from fastapi import APIRouter, Body, Query, Response

from lablag._utils.errors import InputError
from lablag.workbench.draft import OF_THE_TARGET
from lablag.workbench.routes.replying import (
    Milliseconds,
    NamedDraft,
    OpenProject,
    PointCount,
    as_line,
    milliseconds,
    reply,
    thinned,
)
from lablag.workbench.worker import described

router = APIRouter(prefix="/settings/{name}")
_MOST_TRENDS, _MOST_IN_A_SCATTER = 12, 5000


@router.get("/data")
def get_data(project: OpenProject, draft: NamedDraft) -> Response:
    """Say how the files were read, list their tags, and say why a target cannot be had from them."""
    data, options = draft.exploration()
    try:
        return reply(project, data.summary(**{name: options[name] for name in options.keys() & OF_THE_TARGET}))
    except InputError as error:
        return reply(project, {**data.summary(), "problem": described(error)})


@router.post("/trends")  # a dozen long names would not fit in an address
def post_trends(
    project: OpenProject,
    draft: NamedDraft,
    tags: Annotated[list[str], Body(embed=True, max_length=_MOST_TRENDS)],
    since: Milliseconds = None,
    until: Milliseconds = None,
    points: PointCount = 2000,
) -> Response:
    """Give each tag's line over a period, with its spikes."""
    data, options = draft.exploration()
    return reply(project, [as_line(data.trend(tag, since, until, points, **options)) for tag in tags])


@router.get("/results")
def get_results(
    project: OpenProject, draft: NamedDraft, target: str, since: Milliseconds = None, until: Milliseconds = None
) -> Response:
    """Give a target's results, and why any is left out."""
    data, options = draft.exploration()
    results = data.results(target, **options)
    shown = thinned(results, "value", since, until)
    more = {"left_out": shown["left_out"].tolist(), "stamps": [time.isoformat() for time in shown.index]}
    return reply(project, as_line(shown["value"]) | more | {"is_thinned": len(shown) < len(results)})


@router.get("/left-out")
def get_left_out(project: OpenProject, draft: NamedDraft) -> Response:
    """Give the periods that the settings leave out, and what that costs."""
    data, options = draft.exploration()
    return reply(project, data.left_out(**options))


@router.get("/relation")
def get_relation(
    project: OpenProject,
    draft: NamedDraft,
    tag: str,
    target: str,
    lag_s: Annotated[float | None, Query(ge=0, le=1e9)] = None,
) -> Response:
    """Give a tag's correlation with a target by lag, and their scatter at one lag: by default the strongest."""
    data, options = draft.exploration()
    profile = data.lag_profile(tag, target, **options).fillna(0)
    lags = pd.TimedeltaIndex(profile.index)
    lag = lags[int(profile.abs().argmax())] if lag_s is None else pd.Timedelta(seconds=lag_s)
    pairs = data.scatter(tag, target, lag, **options).dropna()
    pairs = pairs[:: len(pairs) // _MOST_IN_A_SCATTER + 1]
    by_lag = {"lags_s": lags.total_seconds().tolist(), "correlations": profile.tolist()}
    points = {"times": milliseconds(pairs.index), "readings": pairs["reading"].tolist()}
    return reply(project, {"lag_s": lag.total_seconds(), **by_lag, **points, "values": pairs["value"].tolist()})


@router.get("/findings/{kind}")
def get_findings(
    project: OpenProject, draft: NamedDraft, kind: Literal["faults", "leaks", "ranking"], again: bool = False
) -> Response:
    """Give the state of a search of the data, and start it if it has not run for these settings."""
    job = {"faults": draft.faults_job, "leaks": draft.leaks_job, "ranking": draft.ranking_job}[kind]()
    return reply(project, draft.need(project.long_jobs, job, again=again))
