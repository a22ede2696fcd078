"""A request's body, from its bytes to JSON, and the limits that hold before it is parsed."""

import asyncio
import codecs
from http import HTTPStatus
from typing import Any

import numpy as np
from pydantic_core import from_json
from starlette.requests import ClientDisconnect, Request

MAX_BODY_BYTES = 8 << 20
BODY_SECONDS = 20
MAX_CONTAINERS = 200_000
"""The parser holds the interpreter, and health checks with it. Lists and objects cost it most."""
MAX_DEPTH = 200
"""The parser's own limit on nesting."""

FORM = 'Send {"rows": [{"column": value, ...}, ...]}, with an optional "context" object.'
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))


class Refusal(Exception):
    """Why a request gets no scores, and the status of its answer."""

    def __init__(self, message: str, status: int = 422) -> None:
        super().__init__(message)
        self.status = status


def too_large(rule: str) -> Refusal:
    return Refusal(f"{rule}\nSplit it into smaller requests.", HTTPStatus.REQUEST_ENTITY_TOO_LARGE)


async def received(request: Request) -> bytes:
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


def parsed(body: bytes) -> Any:
    # Counting every bracket is quick, and nearly always enough.
    if body.count(b"[") + body.count(b"{") > MAX_CONTAINERS and (
        (containers := int(np.count_nonzero(brackets(body) > 0))) > MAX_CONTAINERS
    ):
        raise too_large(
            f"The body has {containers:,} opening brackets outside its strings, and the limit is "
            f"{MAX_CONTAINERS:,}."
        )
    try:
        return from_json(body.removeprefix(codecs.BOM_UTF8))
    except ValueError as error:
        message = f"The body is not JSON: {error}."
        depths = np.cumsum(brackets(body), dtype=np.int32)
        if (depth := depths.max(initial=0)) > MAX_DEPTH and depths[-1] == 0:
            message = (
                f"The body's lists and objects are nested {depth:,} deep, and the limit is "
                f"{MAX_DEPTH}."
            )
        raise Refusal(f"{message}\n{FORM}", HTTPStatus.BAD_REQUEST) from None


def brackets(body: bytes) -> np.ndarray:
    """1 for each bracket that opens a list or an object, and -1 for each that closes one."""
    unescaped = body.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = np.frombuffer(unescaped.translate(None, _NOT_STRUCTURE), np.uint8)
    quotes = marks == ord('"')
    outside = marks[~(quotes | np.logical_xor.accumulate(quotes))]
    return np.where((outside == ord("[")) | (outside == ord("{")), np.int8(1), np.int8(-1))
