"""A request's body, from its bytes to JSON, and the limits that hold before it is parsed."""

import asyncio
import codecs
from collections.abc import Collection
from http import HTTPStatus
from typing import Any

import numpy as np
from pydantic_core import from_json, to_json
from starlette.requests import ClientDisconnect, Request

from deepcross.data.batch import shown
from deepcross.errors import DeepcrossError, suggest

MAX_BODY_BYTES = 8 << 20
BODY_SECONDS = 20
MAX_CONTAINERS = 200_000
"""Parsing holds the GIL, which stalls health checks. Lists and objects take the longest."""
MAX_DEPTH = 200
"""The parser's own limit on nesting."""

NESTED = {list, dict}
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))


class Refusal(DeepcrossError):
    """An error that a client is told, with its HTTP status."""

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


def fields(body: bytes, keys: Collection[str], form: str) -> dict[str, Any]:
    """A body that is an object with no other keys than these. `form` shows a valid one."""
    given = _parsed(body, form)
    if not isinstance(given, dict):
        raise Refusal(f"The body is {shown_json(given)}, not an object.\n{form}")
    for key in (key for key in given if key not in keys):
        raise Refusal(f"The body has the key {shown(key)}. {suggest(key[:60], keys)}\n{form}")
    return given


def is_flat(value: Any) -> bool:
    """Whether it can be a cell: a scalar, or a list of scalars."""
    return NESTED.isdisjoint(map(type, value if isinstance(value, list) else [value]))


def shown_json(value: Any) -> str:
    text = to_json(value).decode()
    return text if len(text) <= 60 else text[:57] + "..."


def _parsed(body: bytes, form: str) -> Any:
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
        raise Refusal(f"{message}\n{form}", HTTPStatus.BAD_REQUEST) from None


def brackets(body: bytes) -> np.ndarray:
    """1 for each bracket that opens a list or an object, and -1 for each that closes one."""
    unescaped = body.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = np.frombuffer(unescaped.translate(None, _NOT_STRUCTURE), np.uint8)
    quotes = marks == ord('"')
    outside = marks[~(quotes | np.logical_xor.accumulate(quotes))]
    return np.where((outside == ord("[")) | (outside == ord("{")), np.int8(1), np.int8(-1))
