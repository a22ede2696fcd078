"""The HTTP side. Scoring runs in worker threads, so the loop is free for health checks."""

import asyncio
import time
from collections.abc import Collection
from dataclasses import replace
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic_core import to_json
from starlette.exceptions import HTTPException

from deepcross.scoring.scorer import Scorer
from deepcross.serving.auth import RequireToken
from deepcross.serving.body import Refusal, received
from deepcross.serving.live.follower import Follower
from deepcross.serving.metrics import Metrics
from deepcross.serving.openapi import document
from deepcross.serving.routes import ROUTES, Route, work
from deepcross.serving.served import Served
from deepcross.serving.store import Store
from deepcross.serving.store.breaker import Breaker
from deepcross.serving.turns import Turns

MAX_IN_FLIGHT = 128
"""Each request holds its body while it waits, so this bounds the memory."""


class Service:
    """Only the event loop's thread touches it, so it needs no lock."""

    def __init__(
        self,
        scorer: Scorer,
        store: Store | None = None,
        times: Collection[str] = (),
        token: str = "",
        follower: Follower | None = None,
    ) -> None:
        self.metrics, self._turns, self._token = Metrics(scorer), Turns(), token
        breaker = Breaker(store, self.metrics) if store else None
        self.served = Served(scorer, self.metrics, breaker, follower, times)
        self._in_flight: set[asyncio.Timeout] = set()
        self._description: dict[str, Any] | None = None
        # The two pages that FastAPI would add load their scripts from another host.
        self.app = app = FastAPI(docs_url=None, redoc_url=None)
        app.openapi = self._describe  # type: ignore[method-assign]
        for path, route in ROUTES.items():
            self._add(path, route)
        app.get("/health")(self.health)
        app.get("/metrics", response_class=Response, name="metrics")(self.exposed)
        app.exception_handler(HTTPException)(_no_route)
        if token:
            app.add_middleware(RequireToken, token)

    @property
    def scorer(self) -> Scorer:
        return self.served.scorer

    def take_up(self, scorer: Scorer, follower: Follower | None = None) -> None:
        """Answer with another model. Requests in flight end with the one that they began with."""
        self.served = replace(self.served, scorer=scorer, follower=follower)
        self._description = None
        self.metrics.reloaded(scorer)

    def give_up(self) -> int:
        """Answer every request in flight with 503. Gives their number."""
        waiting = [limit for limit in self._in_flight if limit.when() is None]
        for limit in waiting:
            limit.reschedule(0)
        return len(waiting)

    async def health(self) -> dict[str, str]:
        """Answers once the model is loaded, however busy the server is."""
        return {"status": "ok", "model_id": self.scorer.manifest.model_id}

    async def exposed(self) -> Response:
        """Requests, latency, and each column's missing and unseen values, for Prometheus."""
        return Response(generate_latest(self.metrics), media_type=CONTENT_TYPE_LATEST)

    def _describe(self) -> dict[str, Any]:
        self._description = self._description or document(self.app, self.scorer, bool(self._token))
        return self._description

    def _add(self, path: str, route: Route) -> None:
        async def timed(request: Request) -> Response:
            started, status = time.perf_counter(), 500
            try:
                response = await self._admitted(route, request)
                status = response.status_code
                return response
            finally:
                self.metrics.answered(status, time.perf_counter() - started)

        # Starlette's own kind of route, which spends no time on FastAPI's dependencies.
        self.app.add_route(path, timed, ["POST"], include_in_schema=False)

    async def _admitted(self, route: Route, request: Request) -> Response:
        if len(self._in_flight) >= MAX_IN_FLIGHT:
            error = f"{MAX_IN_FLIGHT} requests are already waiting.\nTry again, or add servers."
            return _json({"error": error}, HTTPStatus.TOO_MANY_REQUESTS, {"Retry-After": "1"})
        try:
            async with asyncio.timeout(None) as limit:
                self._in_flight.add(limit)
                return await self._answer(route, request)
        except TimeoutError:
            error = "The server is stopping, and did not get to this request.\nSend it again."
            return _json({"error": error}, HTTPStatus.SERVICE_UNAVAILABLE, {"Retry-After": "1"})
        finally:
            self._in_flight.remove(limit)

    async def _answer(self, route: Route, request: Request) -> Response:
        try:
            body = await received(request)
        except Refusal as refusal:
            return _refused(refusal)
        steps = work(route, self.served, body, request.headers.get("idempotency-key"))
        result = await self._turns.run(steps, len(body))
        return _refused(result) if isinstance(result, Refusal) else _json(result)


async def _no_route(request: Request, error: HTTPException) -> Response:
    posts = ", ".join(f"POST {path}" for path in ROUTES)
    routes = f"{posts}, GET /health, GET /metrics and GET /openapi.json"
    message = f"{error.detail}.\nThe routes are {routes}."
    return _json({"error": message}, error.status_code, error.headers)


def _refused(refusal: Refusal) -> Response:
    retry = {"Retry-After": "1"} if refusal.status == HTTPStatus.SERVICE_UNAVAILABLE else None
    return _json({"error": str(refusal)[:2000]}, refusal.status, retry)


def _json(content: Any, status: int = 200, headers: Any = None) -> Response:
    return Response(to_json(content), status, headers, "application/json")
