"""The process around the routes: its socket, and how it stops."""

import errno
import gc
import ipaddress
import signal
import socket
import sys

import uvicorn

from deepcross.errors import DeepcrossError, warn
from deepcross.scoring.predict import predict
from deepcross.scoring.scorer import Scorer
from deepcross.serving.app import BODY_SECONDS, application

GRACE_SECONDS = BODY_SECONDS + 5
"""How long the requests in flight have after SIGTERM."""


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


def serve(scorer: Scorer, listener: socket.socket) -> None:
    """Answer until SIGTERM or SIGINT, and then finish the requests in flight."""
    # The first call pays for imports and vocabulary indexes, which no client should wait for.
    predict(scorer, [dict.fromkeys(scorer.columns)], {})
    config = uvicorn.Config(
        application(scorer),
        log_level="warning",
        access_log=False,
        ws="none",
        timeout_graceful_shutdown=GRACE_SECONDS,
    )
    server = uvicorn.Server(config)
    gc.freeze()  # Collections during a request then pass over the libraries' many objects.
    # uvicorn raises the signal again when it is done. With these handlers, the status is then 0.
    for stop in (signal.SIGTERM, signal.SIGINT):
        signal.signal(stop, server.handle_exit)
    host, port = listener.getsockname()[:2]
    if not ipaddress.ip_address(host).is_loopback:
        warn(f"There is no authentication: whoever can reach {host} can use the model.")
    address = f"[{host}]" if ":" in host else host
    print(f"serving {scorer.manifest.model_id} on http://{address}:{port}", file=sys.stderr)
    server.run([listener])
