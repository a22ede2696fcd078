"""The routes. Parsing and scoring run in worker threads, so the loop is free for health checks."""

import asyncio
import time
from http import HTTPStatus
from typing import Any

from anyio import CapacityLimiter, to_thread
from fastapi import FastAPI, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic_core import to_json
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from deepcross.data.batch import IN_MEMORY
from deepcross.errors import DeepcrossError
from deepcross.scoring.predict import predict
from deepcross.scoring.scorer import Scorer, Scores
from deepcross.serving.metrics import Metrics
from deepcross.serving.openapi import document
from deepcross.serving.request import MAX_BODY_BYTES, ORIGIN, Query, Refusal, too_large

WORKERS = 2
"""Enough for small requests to pass a large one. More would only contend for the interpreter."""
MAX_IN_FLIGHT = 128
"""Each request holds its body while it waits, so this bounds the memory."""
BODY_SECONDS = 20


def application(scorer: Scorer) -> FastAPI:
    service = _Service(scorer)
    # The two pages that FastAPI would add load their scripts from another host.
    app = FastAPI(
        title="deepcross", version=scorer.manifest.model_id, docs_url=None, redoc_url=None
    )
    app.post("/predict", include_in_schema=False)(service.predict)
    app.get("/health")(service.health)
    app.get("/metrics", response_class=Response)(service.metrics)
    app.exception_handler(HTTPException)(_no_route)
    document(app, scorer)
    return app


class _Service:
    def __init__(self, scorer: Scorer) -> None:
        self._scorer, self._model_id = scorer, scorer.manifest.model_id
        self._metrics = Metrics(scorer)
        self._workers = CapacityLimiter(WORKERS)
        self._in_flight = 0

    async def predict(self, request: Request) -> Response:
        """The probability of a click for each row."""
        started, status = time.perf_counter(), 500
        self._in_flight += 1
        try:
            response = await self._answer(request)
            status = response.status_code
            return response
        finally:
            self._in_flight -= 1
            self._metrics.answered(status, time.perf_counter() - started)

    async def health(self) -> dict[str, str]:
        """Answers once the model is loaded, however busy the server is."""
        return {"status": "ok", "model_id": self._model_id}

    async def metrics(self) -> Response:
        """Requests, latency, and each column's missing and unseen values, for Prometheus."""
        return Response(generate_latest(self._metrics.registry), media_type=CONTENT_TYPE_LATEST)

    async def _answer(self, request: Request) -> Response:
        if self._in_flight > MAX_IN_FLIGHT:
            error = f"{MAX_IN_FLIGHT} requests are already waiting.\nTry again, or add servers."
            return _json({"error": error}, HTTPStatus.TOO_MANY_REQUESTS, {"Retry-After": "1"})
        try:
            body = await _body(request)
        except Refusal as refusal:
            return _refused(refusal)
        result = await to_thread.run_sync(self._score, body, limiter=self._workers)
        if isinstance(result, Response):
            return result
        self._metrics.scored(result)
        return _json(
            {"probabilities": result.predictions[:, 0].tolist(), "model_id": self._model_id}
        )

    def _score(self, body: bytes) -> Scores | Response:
        # A refusal is not raised across threads, where its traceback would keep the rows alive.
        try:
            query = Query.parse(body, self._scorer)
            return predict(self._scorer, query.rows, query.context)
        except Refusal as refusal:
            return _refused(refusal)
        except DeepcrossError as error:
            return _refused(Refusal(str(error).replace(IN_MEMORY, ORIGIN, 1)))


async def _body(request: Request) -> bytes:
    def check(size: int) -> None:
        if size > MAX_BODY_BYTES:
            raise too_large(f"The body is over the limit of {MAX_BODY_BYTES:,} bytes.")

    check(int(request.headers.get("content-length", 0)))
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_SECONDS):
            async for chunk in request.stream():
                body += chunk
                check(len(body))
    except (TimeoutError, ClientDisconnect):
        message = f"The body did not arrive whole within {BODY_SECONDS} seconds.\nSend it again."
        raise Refusal(message, HTTPStatus.REQUEST_TIMEOUT) from None
    return bytes(body)


async def _no_route(request: Request, error: HTTPException) -> Response:
    routes = "POST /predict, GET /health, GET /metrics and GET /openapi.json"
    message = f"{error.detail}.\nThe routes are {routes}."
    return _json({"error": message}, error.status_code, error.headers)


def _refused(refusal: Refusal) -> Response:
    return _json({"error": str(refusal)[:2000]}, refusal.status)


def _json(content: Any, status: int = 200, headers: Any = None) -> Response:
    return Response(to_json(content), status, headers, "application/json")
