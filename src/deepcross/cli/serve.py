"""The command that scores over HTTP."""

from contextlib import ExitStack
from typing import TYPE_CHECKING, Annotated

from typer import Option

from deepcross.cli import options as o
from deepcross.errors import require, warn

if TYPE_CHECKING:
    from deepcross.scoring.scorer import Scorer


def serve(
    model: o.ScorerPath,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="Where to listen. There is no authentication.")
    ] = "127.0.0.1",
    port: Annotated[
        int, Option(metavar="N", min=0, max=65535, help="The port; 0 takes any free one.")
    ] = 8000,
    join: o.Join = None,
    reload: Annotated[
        bool, Option("--reload", help="Take up a new model or changed tables, without a pause.")
    ] = False,
    threads: o.Threads = None,
) -> None:
    """Score rows over HTTP, with a model's folder or its ONNX file."""
    require("serve", "fastapi", "uvicorn", "prometheus_client")
    from deepcross.api.config import joined
    from deepcross.data.source import refuse_pipes
    from deepcross.runtime.threads import limited
    from deepcross.serving import server
    from deepcross.serving.reload import Watched
    from deepcross.storage.stores import is_url, shown_name

    config = joined(join or ())
    tables = list(config["data"].get("join", {}).values())
    if reload:
        refuse_pipes(tables, "which --reload cannot read again")
        for name in filter(is_url, tables):
            warn(f"--reload watches files, so it reads {shown_name(name)} only with a new model.")

    def load() -> "Scorer":
        # Scripts take the address from the first line, so no progress comes before it.
        with o.loaded(model, threads, config, progress=False) as loaded:
            scorer = loaded._scorer
        stack.enter_context(limited(threads))  # Each time, since a folder may follow an ONNX file.
        return scorer

    # The port comes first, so that a busy one is reported before a large model is read.
    with server.listen(host, port) as listener, ExitStack() as stack:
        server.serve(Watched(model, load, tables), listener, reload)
