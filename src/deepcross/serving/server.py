"""The process around the routes: its socket, and how it stops."""

import asyncio
import errno
import gc
import ipaddress
import signal
import socket
import sys
import time

import uvicorn

from deepcross.errors import DeepcrossError, warn
from deepcross.scoring.scorer import Scorer
from deepcross.serving.app import Service
from deepcross.serving.body import BODY_SECONDS
from deepcross.serving.reload import Watched
from deepcross.serving.request import needed_columns

GRACE_SECONDS = BODY_SECONDS + 5
"""How long the requests in flight have after SIGTERM."""
SENDING_SECONDS = 3
"""How long their clients then have to take the answers."""


def listen(host: str, port: int) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address, family=family, backlog=2048)
    except (OSError, UnicodeError) as error:
        if isinstance(error, OSError) and error.errno == errno.EADDRINUSE:
            raise DeepcrossError(
                f"Port {port} on {host} is already in use.\n"
                "Stop the program that has it, or pass another --port."
            ) from None
        raise DeepcrossError(
            f"Cannot listen on {host!r}, port {port}: {error}.\n"
            "Pass an address of this machine as --host, and a --port that you may use."
        ) from None
    # Connections inherit this. Without it an answer's body waits for the headers' ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener


def serve(model: Watched, listener: socket.socket, reload: bool = False) -> None:
    """Answer until SIGTERM or SIGINT, and then finish the requests in flight."""
    service = Service(model.ready())
    server = _Server(service, model if reload else None)
    gc.freeze()  # Collections during a request then pass over the libraries' many objects.
    # uvicorn raises the signal again when it is done. With these handlers, the status is then 0.
    for stop in (signal.SIGTERM, signal.SIGINT):
        signal.signal(stop, server.handle_exit)
    host, port = listener.getsockname()[:2]
    if not ipaddress.ip_address(host).is_loopback:
        warn(f"There is no authentication: whoever can reach {host} can use the model.")
    address = f"[{host}]" if ":" in host else host
    print(f"serving {service.scorer.manifest.model_id} on http://{address}:{port}", file=sys.stderr)
    _warn_of_forgotten_joins(service.scorer)  # Scripts take the address from the first line.
    server.run([listener])


def _warn_of_forgotten_joins(scorer: Scorer) -> None:
    needed = needed_columns(scorer)
    if options := [join.option for join in scorer.manifest.joins if needed & set(join.columns)]:
        warn(
            f"Training had {' '.join(options)}. Give that again, or each request must hold "
            "the joined columns itself."
        )


class _Server(uvicorn.Server):
    def __init__(self, service: Service, watched: Watched | None) -> None:
        config = uvicorn.Config(
            service.app,
            log_level="warning",
            access_log=False,
            ws="none",
            lifespan="off",
            timeout_graceful_shutdown=GRACE_SECONDS + SENDING_SECONDS,
        )
        super().__init__(config)
        self._service, self._watched = service, watched

    async def main_loop(self) -> None:
        following = self._watched and asyncio.create_task(self._watched.follow(self._service))
        await super().main_loop()
        if following:
            following.cancel()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        # Left to itself, uvicorn cancels what remains, with a 500 and a traceback for each.
        closing = asyncio.create_task(super().shutdown(sockets))
        deadline = time.monotonic() + GRACE_SECONDS
        while not (closing.done() or self.force_exit) and time.monotonic() < deadline:
            await asyncio.wait([closing], timeout=0.05)
        if unanswered := self._service.give_up():
            warn(f"Stopped with {unanswered:,} requests unfinished. Each got status 503.")
            await asyncio.wait(self.server_state.tasks, timeout=SENDING_SECONDS)
        await closing
