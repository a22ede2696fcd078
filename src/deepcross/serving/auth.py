"""The bearer token, which every route but the health check needs."""

import hmac
import os
from http import HTTPStatus

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

TOKEN = "DEEPCROSS_TOKEN"


def token() -> str:
    """Empty if none is set."""
    return os.environ.get(TOKEN, "").strip()


class RequireToken:
    """ASGI middleware. It refuses a request before any of its body is read."""

    def __init__(self, app: ASGIApp) -> None:
        self._app, self._token = app, os.fsencode(token())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scheme, _, given = Headers(scope=scope).get("authorization", "").partition(" ")
        known = hmac.compare_digest(given.strip().encode("latin-1"), self._token)
        if scope["path"] == "/health" or (known and scheme.lower() == "bearer"):
            return await self._app(scope, receive, send)
        error = f"The token is absent or wrong.\nSend 'Authorization: Bearer' and the {TOKEN}."
        challenge = {"WWW-Authenticate": "Bearer"}
        refusal = JSONResponse({"error": error}, HTTPStatus.UNAUTHORIZED, challenge)
        await refusal(scope, receive, send)
