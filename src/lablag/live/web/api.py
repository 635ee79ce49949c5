"""The routes of the HTTP API. Those that are plain functions run in threads, since the service's methods block."""

import asyncio
from typing import Annotated, Any

from fastapi import FastAPI, Path, Query, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import Field, FiniteFloat, WithJsonSchema
from pydantic_core import to_json
from starlette.concurrency import run_in_threadpool

from lablag.live import views
from lablag.live.lab.desk import Act
from lablag.live.lab.revisions import HTTP, OPERATOR
from lablag.live.messages import Comment, Message, Name, ReadingMessage, ResultMessage, RowMessage, Time
from lablag.live.service import Service
from lablag.live.web import replies
from lablag.live.web.metrics import registry
from lablag.sensor.explaining.explanation import Explanation

Most = Annotated[int, Query(ge=1, le=20_000, description="Only so many of the newest.")]

_WRITES: dict[int | str, dict[str, Any]] = {
    503: {"model": replies.Refusal, "description": "The journal cannot be written. Send it again later"}
}


class ReadingsMessage(Message):
    """Rows and single readings that are posted together."""

    rows: list[RowMessage] = Field(default_factory=list)
    readings: list[ReadingMessage] = Field(default_factory=list)


class OperatorMessage(Message):
    """The name of the operator who carries out an act, and a comment on it."""

    who: Name
    comment: Comment = ""


class RejectionMessage(OperatorMessage):
    """An operator's rejection of one sample's result."""

    sampled: Time
    target: Name | None = None


class TagMessage(OperatorMessage):
    """An engineer's act on one tag."""

    tag: Name


class RangeMessage(TagMessage):
    """The readings that a tag's instrument can truly give. An end that is null is the one that the fit learned."""

    low: FiniteFloat | None
    high: FiniteFloat | None


def _json(content: Any, status: int = 200) -> Response:
    """Make a JSON reply with null for NaN. FastAPI's own encoding is many times slower, and fails on NaN."""
    return Response(to_json(content, inf_nan_mode="null"), status, media_type="application/json")


def add_routes(app: FastAPI, service: Service) -> None:
    """Add the API's routes for one service to an application."""
    clock, metrics, explaining = service.clock, registry(service), asyncio.Lock()
    named = Path(), WithJsonSchema({"type": "string", "enum": list(service.config.sensors)})

    def parsed(*times: str | None) -> list[int | None]:
        """Read the optional times of a query."""
        return [None if time is None else clock.parse(time) for time in times]

    @app.post("/api/readings", response_model=replies.ReadingsReceipt, responses=_WRITES)
    def post_readings(body: ReadingsMessage) -> Response:
        """Take rows, each of which is a step at once, and single readings, which wait for their period to end."""
        rows, readings = [one.parse(clock) for one in body.rows], [one.parse(clock) for one in body.readings]
        return _json(service.post(rows, readings))

    @app.get("/api/estimates", response_model=list[replies.EstimateReply])
    def get_estimates() -> Response:
        """Give the current estimate of every target. An old one is bad."""
        return _json(views.estimates_json(service, service.current()))

    @app.get("/api/sensors", response_model=replies.OverviewReply)
    def get_sensors() -> Response:
        """Give every sensor at a glance, with the plant's time."""
        return _json(views.overview(service))

    @app.get("/api/sensors/{sensor}/history", response_model=replies.HistoryReply)
    def get_history(
        sensor: Annotated[str, *named],
        target: Name | None = None,
        since: Time | None = None,
        until: Time | None = None,
        most: Most = 1000,
    ) -> Response:
        """Give estimates as they were published, and lab results, oldest first. Both ends count."""
        start, end = parsed(since, until)
        return _json(views.history(service, sensor, target, start, end, most))

    @app.get("/api/sensors/{sensor}/results", response_model=list[replies.ResultReply])
    def get_results(
        sensor: Annotated[str, *named],
        target: Name | None = None,
        since: Time | None = None,
        until: Time | None = None,
        most: Most = 100,
        fit: bool = False,
    ) -> Response:
        """Give lab results, oldest first. With `fit`, those that the sensor was fitted on are among them.

        `since` and `until` are sample times, and both ends count.
        """
        return _json(views.results(service, sensor, target, most, views.time_span(*parsed(since, until)), fit=fit))

    @app.get("/api/sensors/{sensor}/result-check", response_model=list[replies.ResultCheckReply])
    def check_result(
        sensor: Annotated[str, *named], sampled: Time, value: Name, target: Name | None = None
    ) -> Response:
        """Say what is implausible in a result, without entering it. A time in the repeated hour gives two items."""
        return _json(views.result_check(service, sensor, target, sampled, value))

    @app.post("/api/sensors/{sensor}/results", response_model=replies.Receipt, responses=_WRITES)
    def post_results(sensor: Annotated[str, *named], body: list[ResultMessage], operator: bool = False) -> Response:
        """Enter, correct or withdraw lab results: all of them, or none.

        With `operator` they are a person's own entries, which need a name and count whatever came before.
        """
        return _json(service.lab.post(sensor, [one.parse(clock) for one in body], OPERATOR if operator else HTTP))

    @app.post("/api/sensors/{sensor}/reject", status_code=204, responses=_WRITES)
    def reject(sensor: Annotated[str, *named], body: RejectionMessage) -> None:
        """Withdraw a sample's result, so that sending it again does not bring it back."""
        service.lab.reject(sensor, clock.parse(body.sampled), body.target, body.who, body.comment)

    def add_act(act: Act, description: str) -> None:
        """Add the route for one of an operator's acts."""

        @app.post(
            f"/api/sensors/{{sensor}}/{act}", name=act, description=description, status_code=204, responses=_WRITES
        )
        def carry_out(sensor: Annotated[str, *named], body: OperatorMessage) -> None:
            """Carry out the act for the operator who is named."""
            service.lab.act(sensor, act, body.who, body.comment)

    add_act("freeze", "Journal new lab results, but keep them from the sensor.")
    add_act("unfreeze", "Hand the sensor the results that waited.")
    add_act("reset", "Make the sensor forget every result since its fit.")
    add_act("confirm", "Vouch for the results of an unconfirmed shift, so that the estimate is good again.")

    @app.get("/api/sensors/{sensor}/inputs", response_model=list[replies.InputReply])
    def get_inputs(sensor: Annotated[str, *named]) -> Response:
        """Give each input's health at the latest step, since when it has been so, and what stands in for it."""
        return _json(views.inputs(service, sensor))

    @app.post("/api/sensors/{sensor}/take-out-of-service", status_code=204, responses=_WRITES)
    def take_out_of_service(sensor: Annotated[str, *named], body: TagMessage) -> None:
        """Ignore a tag's readings from the next step on, and let the other tags stand in."""
        service.instruments.act(sensor, "out of service", body.tag, body.who, body.comment)

    @app.post("/api/sensors/{sensor}/return-to-service", status_code=204, responses=_WRITES)
    def return_to_service(sensor: Annotated[str, *named], body: TagMessage) -> None:
        """Use a tag's readings again from the next step on, and forget any offset or other fault found in it."""
        service.instruments.act(sensor, "in service", body.tag, body.who, body.comment)

    @app.post("/api/sensors/{sensor}/set-valid-range", status_code=204, responses=_WRITES)
    def set_valid_range(sensor: Annotated[str, *named], body: RangeMessage) -> None:
        """Set a tag's valid range from the next step on. The other tags stand in for a reading outside it."""
        service.instruments.act(sensor, "valid range", body.tag, body.who, body.comment, (body.low, body.high))

    @app.get("/api/sensors/{sensor}/notices", response_model=list[replies.NoticeReply])
    def get_notices(sensor: Annotated[str, *named], most: Most = 100) -> Response:
        """Give operators' acts and what the service noticed, newest first."""
        return _json(views.notices(service, sensor, most))

    @app.get("/api/sensors/{sensor}/explanation", response_model=Explanation)
    async def get_explanation(
        sensor: Annotated[str, *named], target: Name | None = None, at: Time | None = None, since: Time | None = None
    ) -> Response:
        """Explain why the estimate is what it is or, with `since`, why it moved."""
        end, start = parsed(at, since)
        async with explaining:  # one at a time, to leave a core for the readings
            return _json(await run_in_threadpool(views.explanation, service, sensor, target, end, start))

    @app.get("/health", response_model=replies.HealthReply, responses={503: {"model": replies.HealthReply}})
    def get_health() -> Response:
        """List the service's problems. The status is 503 while the journal cannot be written or no sensor runs."""
        health = views.health(service)
        return _json(health, 503 if health["status"] == "failing" else 200)

    @app.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
    def get_metrics() -> Response:
        """Give the service's metrics, for Prometheus."""
        return Response(generate_latest(metrics), media_type=CONTENT_TYPE_LATEST)
