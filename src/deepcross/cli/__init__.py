"""The `deepcross` command: arguments in, text out. Commands import the library only when run."""

import gc
import os
import sys
import time
import warnings
from collections.abc import Callable
from functools import cache
from importlib import metadata
from typing import Annotated

import typer

from deepcross.cli import (
    analysis,
    backtest,
    demo,
    evaluate,
    export,
    fitting,
    options,
    recommend,
    scoring,
    serve,
)
from deepcross.errors import DeepcrossError, DeepcrossWarning, EchoedError
from deepcross.runtime.signals import unwinding_on_sigterm

COMMANDS: list[Callable[..., None]] = [
    demo.demo,
    fitting.inspect,
    fitting.train,
    scoring.predict,
    scoring.rank,
    recommend.recommend,
    recommend.similar,
    evaluate.evaluate,
    analysis.summary,
    analysis.explain,
    analysis.report,
    export.export,
    serve.serve,
    serve.collect,
    fitting.update,
    backtest.backtest,
    fitting.tune,
    fitting.compare,
]

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in COMMANDS:
    # Left to itself, the list of commands cuts each sentence short.
    app.command(cls=options.Command, short_help=command.__doc__)(command)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"deepcross {metadata.version('deepcross')}")
        raise typer.Exit


@app.callback()
def _deepcross(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """From a raw click log to a calibrated click-through-rate model.

    To see the whole job, run: deepcross demo
    """


def _each_warning_once() -> Callable[..., None]:
    """A `warnings.showwarning`. Every batch of a long log may raise the same warning."""
    show = cache(lambda text: print(f"warning: {text}", file=sys.stderr))
    return lambda message, *_, **__: show(str(message))


def program() -> None:
    """The command, in a process of its own."""
    # torch brings a million objects that never die. Searching them for cycles takes seconds.
    gc.set_threshold(100_000)
    try:
        main()
    finally:
        gc.freeze()


def main(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        with warnings.catch_warnings(), unwinding_on_sigterm():
            warnings.simplefilter("always", DeepcrossWarning)
            warnings.showwarning = _each_warning_once()
            app(arguments, prog_name="deepcross", obj=list(arguments))
    except ModuleNotFoundError as error:  # As in the install for scoring alone.
        remedy = "In a clone of deepcross, run: pip install ."
        print(f"error: This needs {error.name}, which is not installed.\n{remedy}", file=sys.stderr)
        sys.exit(2)
    except DeepcrossError as error:
        # torchrun stops every process when one ends, so the others let the first report an error
        # that they share. One that is still running after that has an error of its own.
        echoed = isinstance(error, EchoedError)
        if echoed or os.environ.get("LOCAL_RANK", "0") != "0":
            time.sleep(5)
        if not echoed:
            print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
