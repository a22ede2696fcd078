"""The commands that score over HTTP, and turn what was served into a training log."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from deepcross.cli import options as o
from deepcross.errors import DeepcrossError, require, warn

if TYPE_CHECKING:
    from deepcross.scoring.scorer import Scorer


def serve(
    model: o.ScorerPath,
    host: Annotated[
        str,
        Option(metavar="ADDRESS", help="Where to listen. Beyond loopback, set DEEPCROSS_TOKEN."),
    ] = "127.0.0.1",
    port: Annotated[
        int, Option(metavar="N", min=0, max=65535, help="The port; 0 takes any free one.")
    ] = 8000,
    join: o.Join = None,
    events: o.Events = None,
    times: Annotated[
        list[str] | None,
        Option(metavar="COL", help="A joined column that requests may multiply by; repeatable."),
    ] = None,
    store: Annotated[
        str | None,
        Option(metavar="PATH|URL", help="A SQLite file or redis:// URL for events and feedback."),
    ] = None,
    retention: Annotated[
        str, Option(metavar="TIME", help="How long the store keeps an entry.")
    ] = "7d",
    workers: Annotated[int, Option(metavar="N", min=1, help="How many processes answer.")] = 1,
    no_auth: Annotated[
        bool, Option("--no-auth", help="Listen beyond loopback with no token.")
    ] = False,
    reload: Annotated[
        bool, Option("--reload", help="Take up a new model or changed tables, without a pause.")
    ] = False,
    threads: o.Threads = None,
) -> None:
    """Score rows over HTTP, with a model's folder or its ONNX file."""
    require("serve", "fastapi", "uvicorn", "prometheus_client")
    from deepcross.api.config import joined, with_events
    from deepcross.data.source import refuse_pipes
    from deepcross.runtime.threads import granted
    from deepcross.serving import server
    from deepcross.storage.stores import is_url, shown_name

    tables = joined(join or ())["data"].get("join", {})
    files = with_events(events or ())["data"].get("events", {})
    if reload or workers > 1:
        names = [*tables.values(), *(name for each in files.values() for name in each)]
        refuse_pipes(names, "which --reload and --workers cannot read again")
    for name in filter(is_url, tables.values() if reload else ()):
        warn(f"--reload watches files, so it reads {shown_name(name)} only with a new model.")
    threads = threads or max(1, granted() // workers)
    kept = _seconds("--retention", retention, least=1)
    setup = server.Setup(model, _load, tables, files, times or [], store, kept, reload, threads)
    # The port comes first, so that a busy one is reported before a large model is read.
    with server.listen(host, port, no_auth) as listener:
        server.serve(setup, listener, workers)


def collect(
    store: Annotated[str, Argument(metavar="STORE", help="The server's --store.")],
    out: Annotated[
        Path, Option("--out", metavar="FOLDER", help="Gets log/, the events and settings.yaml.")
    ],
    wait: Annotated[
        str, Option(metavar="TIME", help="How long feedback may take. Newer rows are left.")
    ] = "1h",
) -> None:
    """Write what a server has shown since the last run, and its outcomes, as a training log."""
    from deepcross.serving import collect as collecting
    from deepcross.serving.store import open_store

    found = collecting.collect(open_store(store), out, _seconds("--wait", wait))
    for file, rows in found.written.items():
        print(f"Wrote {_rows(rows)} to {file}.", file=sys.stderr)
    if not (found.written or found.waiting):
        print("There are no new rows.", file=sys.stderr)
    if found.waiting:
        print(
            f"Left {_rows(found.waiting)} from the last {wait} for a later run, since feedback may "
            "still come. To wait less, pass --wait.",
            file=sys.stderr,
        )


def _rows(count: int) -> str:
    return f"{count:,} row{'s' * (count != 1)}"


def _load(path: Path) -> "Scorer":
    # Scripts take the address from the first line, so no progress comes before it.
    with o.loaded(path, None, progress=False) as loaded:
        return loaded._scorer


def _seconds(flag: str, text: str, least: int = 0) -> int:
    from deepcross.settings.durations import seconds_in

    seconds = 0 if text.rstrip("smhd") == "0" else seconds_in(text)
    if seconds is None or seconds < least:
        raise DeepcrossError(f"{flag} is {text!r}.\nGive a length of time, such as 30s, 1h or 7d.")
    return seconds
