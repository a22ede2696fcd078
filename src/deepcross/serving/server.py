"""The process around the routes: its socket, and how it starts and stops."""

import asyncio
import errno
import gc
import ipaddress
import math
import multiprocessing
import shlex
import signal
import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import uvicorn

from deepcross.errors import DeepcrossError
from deepcross.runtime.threads import limited
from deepcross.scoring.scorer import Scorer
from deepcross.serving.app import Service
from deepcross.serving.auth import TOKEN, token
from deepcross.serving.body import BODY_SECONDS
from deepcross.serving.connections import Connections
from deepcross.serving.console import log
from deepcross.serving.live.table import LiveTable
from deepcross.serving.loading import Setup
from deepcross.serving.records import description_in
from deepcross.serving.reload import Reloader
from deepcross.serving.request import needed_columns
from deepcross.serving.store import Store, open_store
from deepcross.serving.upkeep import Upkeep
from deepcross.serving.workers import Ready, Workers
from deepcross.settings.durations import spelt

GRACE_SECONDS = BODY_SECONDS + 5
"""How long the requests in flight have after SIGTERM."""
SENDING_SECONDS = 3
"""How long their clients then have to take the answers."""
_STOPS = [signal.SIGTERM, signal.SIGINT]


def listen(host: str, port: int, no_auth: bool = False) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        if not (ipaddress.ip_address(address[0]).is_loopback or token() or no_auth):
            raise DeepcrossError(
                f"Whoever can reach {host} could use the model, since no token is set.\n"
                f"Set one with: export {TOKEN}=$(openssl rand -hex 32)\n"
                "If a gateway or the network keeps others out, pass --no-auth."
            )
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


def serve(setup: Setup, listener: socket.socket, workers: int = 1) -> None:
    """Answer until SIGTERM or SIGINT, and then finish the requests in flight."""
    # A store that cannot be opened is reported before a large model is read.
    notes = _checked(open_store(setup.store, setup.retention)) if setup.store else []

    def announce(lines: list[str]) -> None:
        for line in [*lines, *(f"warning: {note}" for note in notes)]:
            log(line)

    if workers == 1:
        _work(setup, listener, announce)
    else:
        Workers(partial(_work, setup), listener).run(workers, announce, _STOPS + _hangup(setup))


def _checked(store: Store) -> list[str]:
    description_in(store)
    return store.warnings()


def _hangup(setup: Setup) -> list[signal.Signals]:
    """The signal that takes up a table which has shrunk. Windows has none."""
    return [signal.SIGHUP] if setup.reload and hasattr(signal, "SIGHUP") else []


def _work(setup: Setup, listener: socket.socket, ready: Ready) -> None:
    with ExitStack() as stack:

        def load(path: Path) -> Scorer:
            scorer = setup.load(path)
            # Each time, since a folder may follow an ONNX file, and bring torch.
            stack.enter_context(limited(setup.threads))
            return scorer

        reloader = Reloader(replace(setup, load=load))
        for number in _hangup(setup):
            signal.signal(number, lambda *_: reloader.insist())
        jobs = [Upkeep(reloader.service, setup.join).run, *[reloader.follow] * setup.reload]
        _run(_Server(reloader.service, listener, jobs), reloader.service, listener, ready)


def _run(server: uvicorn.Server, service: Service, listener: socket.socket, ready: Ready) -> None:
    gc.freeze()  # Collections during a request then pass over the libraries' many objects.
    # uvicorn raises the signal again when it is done. With these handlers, the status is then 0.
    for number in _STOPS:
        signal.signal(number, server.handle_exit)
    host, port = listener.getsockname()[:2]
    address = f"http://{f'[{host}]' if ':' in host else host}:{port}"
    # Scripts take the address from the first line.
    ready([f"serving {service.scorer.manifest.model_id} on {address}", *_forgotten(service)])
    server.run([])


def _forgotten(service: Service) -> Iterator[str]:
    scorer = service.scorer
    needed = needed_columns(scorer)
    options = " ".join(join.option for join in scorer.manifest.joins if needed & set(join.columns))
    if options:
        remedy = "Give that again, or each request must hold the joined columns itself."
        yield f"warning: Training had {options}. {remedy}"
    for name, table in service.served.follower.feeds.items():
        if not table.paths:
            remedy = f"For earlier ones, pass --events {shlex.quote(name)}=DATA."
            yield f"warning: The table {name!r} has only the store's events. {remedy}"
        if isinstance(table, LiveTable) and table.spec.max_age < table.age() < math.inf:
            remedy = "Its features are stale until /events brings newer ones."
            yield f"warning: The newest event of {name!r} is {spelt(table.age())} old. {remedy}"


class _Server(uvicorn.Server):
    def __init__(self, service: Service, listener: socket.socket, jobs: Sequence[Any]) -> None:
        config = uvicorn.Config(
            service.app,
            log_level="warning",
            access_log=False,
            ws="none",
            lifespan="off",
            timeout_graceful_shutdown=GRACE_SECONDS + SENDING_SECONDS,
        )
        super().__init__(config)
        self._service, self._listener, self._jobs = service, listener, jobs
        self._connections = Connections(self.server_state.connections)

    async def main_loop(self) -> None:
        kind: Any = self.config.http_protocol_class
        protocol = partial(kind, config=self.config, server_state=self.server_state, app_state={})
        jobs = [partial(self._connections.accept, self._listener, protocol), *self._jobs]
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(job()) for job in jobs]
            await super().main_loop()
            for task in tasks:
                task.cancel()
        self._listener.close()

    async def on_tick(self, counter: int) -> bool:
        if counter % 10 == 0:
            self._connections.close_idle()
        parent = multiprocessing.parent_process()
        return await super().on_tick(counter) or bool(parent and not parent.is_alive())

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        # Left to itself, uvicorn cancels what remains, with a 500 and a traceback for each.
        closing = asyncio.create_task(super().shutdown(sockets))
        deadline = time.monotonic() + GRACE_SECONDS
        while not (closing.done() or self.force_exit) and time.monotonic() < deadline:
            await asyncio.wait([closing], timeout=0.05)
        if unanswered := self._service.give_up():
            log(f"warning: Stopped with {unanswered:,} requests unfinished. Each got status 503.")
            await asyncio.wait(self.server_state.tasks, timeout=SENDING_SECONDS)
        await closing
