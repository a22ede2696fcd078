"""moto's S3 server on the loopback address, for the tests and for benchmarks/sources.py.

    python s3_server.py LOG

It prints its port, and ends when its standard input does. LOG gets a line for each part of an
object that is fetched. A key with `refused` in it is forbidden. One with `broken` in it loses its
connection past its first bytes, and past the first part of an upload. One with `busy` in it gets
`SlowDown` six times, twice what pyarrow tries.
"""

import json
import logging
import os
import re
import socket
import sys
import threading
from contextlib import contextmanager
from pathlib import Path
from subprocess import PIPE, Popen

REFUSAL = b"<Error><Code>AccessDenied</Code><Message>Access Denied</Message></Error>"
BUSY = b"<Error><Code>SlowDown</Code><Message>Reduce your request rate.</Message></Error>"


@contextmanager
def started(log):
    """Gives the environment that leads every client to the server, and nowhere else."""
    with Popen([sys.executable, __file__, log], stdin=PIPE, stdout=PIPE) as server:
        endpoint = f"http://127.0.0.1:{int(server.stdout.readline())}"
        yield {
            "AWS_ENDPOINT_URL": endpoint,
            "AWS_ENDPOINT_URL_S3": endpoint,
            "AWS_ACCESS_KEY_ID": "made-up-id",
            "AWS_SECRET_ACCESS_KEY": "made-up-secret",
            "AWS_REGION": "us-east-1",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "NO_PROXY": "127.0.0.1",
        }


def fetched(log):
    """For each object, the bytes fetched and the most times that any one was. Empties the log."""
    parts = {}
    for key, start, stop in map(json.loads, Path(log).read_text().splitlines()):
        parts.setdefault(key, []).append((start, stop))
    Path(log).write_text("")
    return {
        key: (
            sum(stop - start for start, stop in own),
            max(sum(start <= at < stop for start, stop in own) for at, _ in own),
        )
        for key, own in parts.items()
    }


def serve(log):
    from moto.moto_server.werkzeug_app import create_backend_app
    from werkzeug.serving import make_server

    moto = create_backend_app("s3")
    busy = iter(range(6))

    def app(request, respond):
        key, query = request["PATH_INFO"].lstrip("/"), request["QUERY_STRING"]
        if "refused" in key + query:
            respond("403 Forbidden", [("Content-Type", "application/xml")])
            return [REFUSAL]
        if "busy" in key and request["REQUEST_METHOD"] == "GET" and next(busy, None) is not None:
            respond("503 Slow Down", [("Content-Type", "application/xml")])
            return [BUSY]
        later = re.search("^bytes=[1-9]|partNumber=2", request.get("HTTP_RANGE", query))
        if "broken" in key and later:
            request["werkzeug.socket"].shutdown(socket.SHUT_RDWR)
            raise ConnectionResetError

        def noting(status, headers):
            named = {name.lower(): value for name, value in headers}
            if request["REQUEST_METHOD"] == "GET" and status[0] == "2" and "etag" in named:
                start = int(re.search(r"\d+", named.get("content-range", "0"))[0])
                with log.open("a") as file:
                    print(json.dumps([key, start, start + int(named["content-length"])]), file=file)
            return respond(status, headers)

        return moto(request, noting)

    log.touch()
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server("127.0.0.1", 0, app, threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(server.port, flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    serve(Path(sys.argv[1]))
