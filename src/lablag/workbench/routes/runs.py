"""The routes that start, compare and explain runs."""

from typing import Annotated, Literal

import pandas as pd
from fastapi import APIRouter, Body, Query, Response

import lablag
from lablag._utils.errors import InputError
from lablag.workbench import tasks
from lablag.workbench.routes.replying import (
    Milliseconds,
    NamedDraft,
    NamedRun,
    OpenProject,
    PointCount,
    as_line,
    milliseconds,
    reply,
    thinned,
)

router = APIRouter(prefix="/settings/{name}")
Study = Literal["fit", "unused", "final", "advice", "export", "replay"]


@router.post("/runs")
def post_run(project: OpenProject, name: str, like: Annotated[int | None, Body(embed=True)] = None) -> Response:
    """Start a run, and give its number."""
    return reply(project, {"number": project.start_run(name, like).number})


@router.get("/comparison")
def get_comparison(
    project: OpenProject,
    draft: NamedDraft,
    name: str,
    runs: Annotated[str, Query(pattern=r"^\d{1,6}(,\d{1,6}){0,49}$")],
    again: bool = False,
) -> Response:
    """Give the state of the comparison of some runs, and start it if need be."""
    sensors = {f"Run {number}": project.run(name, int(number)).file(tasks.SENSOR) for number in runs.split(",")}
    job = draft.cached_job(tasks.compare, list(map(project.folder.stamps, sensors.values())), sensors)
    return reply(project, draft.need(project.quick_jobs, job, again=again))


@router.post("/runs/{number}/restore")
def post_restore(project: OpenProject, draft: NamedDraft, run: NamedRun) -> None:
    """Make a run's settings the present ones."""
    with project.editing:
        draft.edit(f"Go back to the settings of run {run.number}", list(run.changes_from(draft.values())))


@router.get("/runs/{number}/jobs/{study}")
def get_job(project: OpenProject, run: NamedRun, study: Study) -> Response:
    """Give the state of a run's fit, or of a study of its sensor."""
    return reply(project, (project.replays if study == "replay" else project.long_jobs).state(run.study(study)))


@router.post("/runs/{number}/jobs/{study}")
def post_job(
    project: OpenProject,
    draft: NamedDraft,
    run: NamedRun,
    name: str,
    study: Study,
    target: Annotated[str | None, Body()] = None,
    dialect: Annotated[Literal["iec", "siemens", "rockwell", "c"], Body()] = "iec",
    objective: Annotated[Literal["energy", "cost", "co2e"], Body()] = "energy",
) -> None:
    """Start a study of a run's sensor, or its fit again if that did not end well."""
    own = run.chosen()
    if study == "fit":
        if project.long_jobs.state(run.fit)["state"] != "done":
            project.long_jobs.start(run.fit)
        return
    run.file(tasks.SENSOR)
    if study == "replay":
        readings = draft.readings(present := draft.chosen())
        project.replays.clear()
        project.replays.start(run.study(study, tasks.replay, present, readings, project.scratch))
        return
    newest = run.with_newest_files(draft)
    calls = {
        "unused": (tasks.rank_unused, own),
        "final": (tasks.test_on_final_period, newest),
        "advice": (tasks.advise, newest, objective),
        "export": (tasks.export, own, name, target, dialect),
    }
    project.long_jobs.start(run.study(study, *calls[study]))


@router.post("/runs/{number}/jobs/{study}/cancel")
def post_cancel(project: OpenProject, run: NamedRun, study: Study) -> None:
    """Stop a run's fit, or a study of its sensor."""
    (project.replays if study == "replay" else project.long_jobs).cancel(run.study(study))


@router.get("/runs/{number}/backtest")
def get_backtest(
    project: OpenProject,
    run: NamedRun,
    target: str,
    since: Milliseconds = None,
    until: Milliseconds = None,
    points: PointCount = 2000,
) -> Response:
    """Give the backtest's estimates and intervals over a period, and its results."""
    sensor = run.sensor()
    steps, results = sensor.backtest(target)
    line = lablag.thin(steps["estimate"], points, since, until)
    band = {end: steps[end].reindex(line.index).tolist() for end in ("lower", "upper")}
    shown = thinned(results.dropna(subset="estimate"), "result", since, until)
    marks = as_line(shown["result"]) | {"distrusted": shown["distrusted"].tolist()}
    span = milliseconds(steps.index[[0, -1]])
    return reply(project, as_line(line) | band | {"results": marks, "span": span, "coverage": sensor.coverage})


@router.get("/runs/{number}/explanation")
def get_explanation(project: OpenProject, draft: NamedDraft, run: NamedRun, target: str, at: Milliseconds) -> Response:
    """Say why the backtest's estimate was what it was, at the step nearest to a time."""
    sensor = run.sensor()
    times = pd.DatetimeIndex(sensor.backtest(target)[0].index)
    moment = pd.Timestamp(at or 0, unit="ms", tz="UTC").tz_convert(times.tz)
    step = times[times.get_indexer(pd.DatetimeIndex([moment]), method="nearest")[0]]
    with project.using_sensors:
        try:
            [found] = sensor.explanations(at=step, target=target)
        except InputError:  # it is older than the steps that a sensor keeps
            measured = [tag.name for tag in sensor.fitted.engine.tags]
            [found] = sensor.explanations(draft.exploration()[0].table(measured, step), at=step, target=target)
    return reply(project, found)


@router.get("/runs/{number}/spreads")
def get_spreads(project: OpenProject, run: NamedRun) -> Response:
    """Give each numeric tag's robust standard deviation in training, which is a fair size for a step in it."""
    with project.using_sensors:
        inputs = run.sensor().fitted.engine.inputs
    scales = zip((inputs.tags[place] for place in inputs.channels.tag), inputs.channels.scale.tolist(), strict=True)
    return reply(project, {tag.name: scale for tag, scale in scales if not tag.levels})


@router.get("/runs/{number}/what-if")
def get_what_if(
    project: OpenProject, run: NamedRun, target: str, tag: str, by: float | None = None, level: str | None = None
) -> Response:
    """Give the estimate's response to a step in one tag: `by` an amount or, for a category, to a `level`."""
    if (move := level or by) is None:
        raise InputError("Give the size of the step.")
    with project.using_sensors:
        response = run.sensor().what_if({tag: move})
    response = response[response["target"] == target] if "target" in response else response
    lines = {name: response[name].tolist() for name in ("estimate", "without_moves")}
    reasons = sorted(set(filter(None, response["reason"])))
    return reply(project, lines | {"times": milliseconds(response.index), "reasons": reasons})
