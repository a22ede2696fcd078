"""The HTTP side. Scoring runs in worker threads, so the loop is free for health checks."""

import asyncio
import time
from collections.abc import Callable, Collection, Generator
from dataclasses import replace
from functools import partial
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic_core import to_json
from starlette.exceptions import HTTPException

from deepcross.data.batch import IN_MEMORY, InputError, RowError
from deepcross.data.names import name_key
from deepcross.errors import DeepcrossError
from deepcross.scoring.scorer import Scorer
from deepcross.serving.auth import RequireToken, token
from deepcross.serving.body import Refusal, received
from deepcross.serving.events import events
from deepcross.serving.feedback import feedback
from deepcross.serving.live.feed import Follower
from deepcross.serving.metrics import Metrics
from deepcross.serving.openapi import document
from deepcross.serving.request import ORIGIN
from deepcross.serving.routes import predict, rank, recommend
from deepcross.serving.served import Served
from deepcross.serving.store import Store, StoreError
from deepcross.serving.store.breaker import Breaker
from deepcross.serving.turns import Turns

MAX_IN_FLIGHT = 128
"""Each request holds its body while it waits, so this bounds the memory."""

Route = Callable[[Served, bytes, str], Any]
"""It takes the body and any `Idempotency-Key`. It gives the answer, or a generator that does."""
ROUTES: list[Route] = [predict, rank, recommend, events, feedback]


class Service:
    """Only the event loop's thread touches it, so it needs no lock."""

    def __init__(
        self,
        scorer: Scorer,
        follower: Follower | None = None,
        store: Store | None = None,
        times: Collection[str] = (),
    ) -> None:
        self.metrics, self._turns = Metrics(scorer), Turns()
        breaker = Breaker(store, self.metrics) if store else None
        self.served = Served(scorer, follower or Follower(), self.metrics, breaker, times)
        self._in_flight: set[asyncio.Timeout] = set()
        # The two pages that FastAPI would add load their scripts from another host.
        self.app = app = FastAPI(docs_url=None, redoc_url=None)
        app.openapi = self._describe  # type: ignore[method-assign]
        for route in ROUTES:
            # Starlette's own kind of route, which spends no time on FastAPI's dependencies.
            app.add_route(f"/{route.__name__}", partial(self._timed, route), ["POST"])
        app.get("/health")(self.health)
        app.get("/metrics", response_class=Response, name="metrics")(self.exposed)
        app.exception_handler(HTTPException)(_no_route)
        if token():
            app.add_middleware(RequireToken)

    @property
    def scorer(self) -> Scorer:
        return self.served.scorer

    def take_up(self, scorer: Scorer, follower: Follower) -> None:
        """Answer with another model. Requests in flight end with the one that they began with."""
        self.served = replace(self.served, scorer=scorer, follower=follower)
        self.app.openapi_schema = None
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
        app = self.app
        app.openapi_schema = app.openapi_schema or document(app, self.scorer, bool(token()))
        return app.openapi_schema

    async def _timed(self, route: Route, request: Request) -> Response:
        started, status = time.perf_counter(), 500
        try:
            response = await self._answer(route, request)
            status = response.status_code
            return response
        finally:
            self.metrics.answered(status, time.perf_counter() - started)

    async def _answer(self, route: Route, request: Request) -> Response:
        if len(self._in_flight) >= MAX_IN_FLIGHT:
            error = f"{MAX_IN_FLIGHT} requests are already waiting.\nTry again, or add servers."
            return _refused(error, HTTPStatus.TOO_MANY_REQUESTS)
        try:
            async with asyncio.timeout(None) as limit:
                self._in_flight.add(limit)
                body, key = await received(request), request.headers.get("idempotency-key", "")
                return await self._turns.run(_steps(route, self.served, body, key), len(body))
        except Refusal as refusal:
            return _refused(str(refusal), refusal.status)
        except TimeoutError:
            error = "The server is stopping, and did not get to this request.\nSend it again."
            return _refused(error, HTTPStatus.SERVICE_UNAVAILABLE)
        finally:
            self._in_flight.remove(limit)


def _steps(route: Route, served: Served, body: bytes, key: str) -> Generator[None, None, Response]:
    """An error becomes a response here, since across threads its traceback would keep the rows."""
    try:
        answer = route(served, body, key)
        return _json((yield from answer) if isinstance(answer, Generator) else answer)
    except StoreError:  # Its message is for the server's log.
        message = "The store is down or full.\nSend the request again, with the same key."
        return _refused(message, HTTPStatus.SERVICE_UNAVAILABLE)
    except DeepcrossError as error:
        if isinstance(error, RowError) and name_key(error.column) in served.private:
            return _refused(
                f"Column {error.column!r} {error.rule}, but has no such value in a row of this "
                "request.\nCorrect the request, or the table that the server joins to it."
            )
        if isinstance(error, InputError) and error.origin == IN_MEMORY:
            return _refused(error.reworded(ORIGIN))
        return _refused(str(error), getattr(error, "status", 422))


async def _no_route(request: Request, error: HTTPException) -> Response:
    posts = ", ".join(f"POST /{route.__name__}" for route in ROUTES)
    message = f"{error.detail}.\nThe routes are {posts}, GET /health, /metrics and /openapi.json."
    return _json({"error": message}, error.status_code, error.headers)


def _refused(message: str, status: int = 422) -> Response:
    retry = status in (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.SERVICE_UNAVAILABLE)
    return _json({"error": message[:2000]}, status, {"Retry-After": "1"} if retry else None)


def _json(content: Any, status: int = 200, headers: Any = None) -> Response:
    return Response(to_json(content), status, headers, "application/json")
