"""Accepting connections, and closing those that do nothing.

uvicorn times a connection out only between an answer and the next byte. And at the limit of open
files, asyncio's own accept loop logs a traceback for each connection that waits.
"""

import asyncio
import errno
import socket
import time
from collections.abc import Callable
from typing import Any

from deepcross.errors import warn

IDLE_SECONDS = 10
"""How long a client may take to send a request's headers, or to read its answer."""


class Connections:
    def __init__(self, protocols: set[Any]) -> None:
        """`protocols` is uvicorn's own set, which has one for each open connection."""
        self._protocols = protocols
        self._idle: dict[tuple[Any, Any], float] = {}
        """Since when each connection has been idle after its last request, longest first."""

    async def accept(self, listener: socket.socket, protocol: Callable[[], Any]) -> None:
        loop = asyncio.get_running_loop()
        listener.setblocking(False)
        while True:
            try:
                connection, _ = await loop.sock_accept(listener)
                await loop.connect_accepted_socket(protocol, connection)
            except OSError as error:
                if error.errno in (errno.EMFILE, errno.ENFILE):
                    warn("Out of open files, so idle connections are closed. Raise ulimit -n.")
                    self.close_idle(0.5)
                await asyncio.sleep(0.01)

    def close_idle(self, share: float = 0) -> None:
        """Close those that have timed out, and at least this share of all the idle ones."""
        now = time.monotonic()
        idle = {
            (each, each.cycle): now
            for each in self._protocols
            if each.cycle is None or each.cycle.response_complete or each.flow.write_paused
        }
        known = {key: since for key, since in self._idle.items() if key in idle}
        self._idle = known | {key: now for key in idle if key not in known}
        for rank, ((each, _), since) in enumerate(self._idle.items()):
            # Even then, a new connection has a moment in which to send its request.
            if now - since > (0.1 if rank < share * len(idle) else IDLE_SECONDS):
                each.transport.abort()
