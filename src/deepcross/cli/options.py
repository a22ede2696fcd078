"""The arguments that several commands share."""

import inspect
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Context, Option
from typer.core import TyperCommand

from deepcross.errors import DeepcrossError, warn

if TYPE_CHECKING:
    from deepcross.api.model import Model

Data = Annotated[
    list[str],
    Argument(
        metavar="DATA",
        help="CSV, Parquet, JSON or Excel: files, folders, globs, URLs, or - for a pipe.",
    ),
]
ModelPath = Annotated[Path, Argument(metavar="MODEL", help="A model's folder.")]
ScorerPath = Annotated[Path, Argument(metavar="MODEL", help="A model's folder, or its ONNX file.")]
Label = Annotated[
    list[str] | None,
    Option(
        "--label",
        metavar="COL",
        help="The column to predict. Repeat it for further outcomes.",
    ),
]
Group = Annotated[
    str | None,
    Option("--group", metavar="COL", help="Rows with one value are one list, and ranked as one."),
]
Valid = Annotated[
    list[str] | None,
    Option(
        "--valid",
        metavar="DATA",
        help="Validation rows; repeatable. Without it, some are held out.",
    ),
]
ScoresOut = Annotated[
    str | None,
    Option(
        "--out",
        metavar="FILE",
        help="A file or URL: CSV, or Parquet by its extension. Without it, standard output.",
    ),
]
ModelOut = Annotated[
    Path, Option("--out", metavar="MODEL", help="The folder to save the model in.")
]
ModelName = Annotated[
    str | None,
    Option("--model", metavar="NAME", help="Such as auto, dcn, deep-crossing or dcn-v2."),
]
Resume = Annotated[
    bool, Option("--resume", help="Go on from the last checkpoint, if there is one.")
]
Repeats = Annotated[
    bool | None,
    Option(
        "--repeats/--no-repeats",
        help="Whether a recommender may give a user's own items. Without it, as its log suggests.",
    ),
]
Within = Annotated[
    str | None,
    Option(metavar="COL", help="Also measure the ranking within each value, such as a query."),
]
Baseline = Annotated[
    Path | None, Option(metavar="OTHER_MODEL", help="A model to compare with, row by row.")
]
BaselineColumn = Annotated[
    str | None, Option(metavar="COL", help="A column of scores to compare with instead.")
]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Config = Annotated[Path | None, Option("--config", metavar="FILE", help="A settings file (YAML).")]
ReadingConfig = Annotated[
    Path | None,
    Option("--config", metavar="FILE", help="A settings file that says how DATA is read."),
]
Set = Annotated[
    list[str] | None,
    Option(
        "--set", metavar="KEY=VALUE", help="One setting, such as training.epochs=3; repeatable."
    ),
]
Preset = Annotated[
    str | None,
    Option("--preset", metavar="NAME", help="criteo, avazu, dcn-paper or deep-crossing-paper."),
]
Join = Annotated[
    list[str] | None,
    Option("--join", metavar="KEY=DATA", help="Add a table's columns by its key; repeatable."),
]
Events = Annotated[
    list[str] | None,
    Option(
        "--events",
        metavar="NAME=DATA",
        help="Things that happened, such as views or the log itself; repeatable.",
    ),
]
Seed = Annotated[int | None, Option("--seed", metavar="N", help="The seed of all randomness.")]
Threads = Annotated[
    int | None,
    Option("--threads", metavar="N", min=1, help="How many CPU threads to use. Without it, all."),
]
Device = Annotated[str | None, Option("--device", metavar="auto|cpu|cuda", help="Where to train.")]


@dataclass(kw_only=True)
class Log:
    """The options of every command that reads rows."""

    data: Data
    join: Join = None
    events: Events = None
    config: Config = None
    assignments: Set = None
    preset: Preset = None
    threads: Threads = None

    def check_before(self, model: Path) -> None:
        """Report absent data at once: loading a model's folder imports torch, which is slow."""
        from deepcross.data.places.finding import check_present

        if model.is_dir():
            check_present(self.data)

    def flags(self) -> list[Any]:
        """The layers of settings that `--set`, `--join` and `--events` give."""
        from deepcross.api.config import assigned, joined, with_events

        return [
            assigned(self.assignments or ()),
            joined(self.join or ()),
            with_events(self.events or ()),
        ]


@dataclass(kw_only=True)
class ToScore(Log):
    """The options of a command that scores rows with a saved model."""

    config: ReadingConfig = None

    def loaded(self, path: Path, out: str | Path | None = None) -> AbstractContextManager["Model"]:
        """The model at `path`, set to read files as the options say."""
        from deepcross.api.config import READING, layered, preset

        spare(out, path, self.config)
        self.check_before(path)
        given = layered(preset(self.preset), self.config)["data"]
        reading = {"data": {key: given[key] for key in given.keys() & READING}}
        return loaded(path, self.threads, layered(reading, *self.flags()))


@dataclass(kw_only=True)
class ToRank(ToScore):
    data: Annotated[
        list[str], Argument(metavar="CONTEXTS", help="A row for each user or query, as DATA is.")
    ]


@dataclass(kw_only=True)
class ToTables(ToScore):
    """The options of a command that reads only a model's tables."""

    data: Data = field(default_factory=list)


@dataclass(kw_only=True)
class ToLearn(Log):
    """The options of a command that trains."""

    context: Context
    label: Label = None
    group: Group = None
    valid: Valid = None
    seed: Seed = None
    device: Device = None

    def arguments(self) -> dict[str, Any]:
        """The keywords for the Python function of the same name."""
        from deepcross.api.config import labelled, only

        training = only("training", seed=self.seed, threads=self.threads, device=self.device)
        config = labelled(self.config, *self.flags(), only("data", group=self.group), training)
        _warn_of_expanded_glob(self.context, self.data)
        optional = {"label": self.label, "valid": self.valid, "preset": self.preset}
        given = {key: value for key, value in optional.items() if value not in (None, [])}
        return {"config": config, "progress": True, **given}


def grouped(*without: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Let a command take one of the classes above as its parameter `log`.

    Typer knows only flat parameters, so it is shown the class's fields, except those in `without`.
    """

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        own = dict(inspect.signature(command).parameters)
        group = own.pop("log").annotation
        shared = {n: p for n, p in inspect.signature(group).parameters.items() if n not in without}

        @wraps(command)
        def run(**given: Any) -> None:
            _refuse_shared_pipes(given)
            command(log=group(**{name: given.pop(name) for name in shared}), **given)

        run.__signature__ = inspect.Signature([*own.values(), *shared.values()])  # type: ignore[attr-defined]
        run.__annotations__ = {name: p.annotation for name, p in (own | shared).items()}
        return run

    return decorate


class Command(TyperCommand):
    """A command that refuses a repeated single-value option. By default the last would win."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(given).items():
            if count > 1 and not (option.multiple or getattr(option, "is_flag", False)):
                raise DeepcrossError(
                    f"{option.opts[0]} is given {count} times, but takes one value.\nGive it once."
                )
        return super().parse_args(ctx, args)


def _refuse_shared_pipes(given: dict[str, Any]) -> None:
    """Two readers of one pipe would each get some of its rows."""
    from deepcross.data.places.fetched import is_pipe

    names = [
        option.partition("=")[2] for key in ("join", "events") for option in given.get(key) or ()
    ]
    for key in ("data", "valid", "candidates"):
        names += [value] if isinstance(value := given.get(key), str) else value or ()
    for name, count in Counter(filter(is_pipe, names)).items():
        if count > 1:
            raise DeepcrossError(
                f"The pipe {name} is given {count} times, but can be read only once.\n"
                "Give the other rows as a file, or through a pipe of their own."
            )


def _warn_of_expanded_glob(context: Context, data: list[str]) -> None:
    """A shell turns `--valid days/*.csv` into one validation file and many training files."""
    from deepcross.storage.stores import shown_name

    words, data = ([*map(shown_name, names)] for names in (context.obj or [], data))
    for flag, value, after in zip(words, words[1:], words[2:], strict=False):
        if flag == "--valid" and after in data[1:]:
            warn(
                f"--valid takes one value, {value}, so {after} is trained on. To validate on "
                "several files, repeat --valid, or give a folder or a glob in quotes."
            )


def spare(out: str | Path | None, *inputs: Path | None) -> None:
    """Refuse an output that would replace the settings file, or one of the model's own."""
    from deepcross.outputs import check_file

    if out and out != "-":
        check_file(out, [path for path in inputs if path])


@contextmanager
def loaded(
    path: Path, threads: int | None, config: Any = None, progress: bool = True
) -> Iterator["Model"]:
    """The model at `path`. While it is in use, the threads are limited and progress is shown."""
    from deepcross.api.model import load
    from deepcross.data.places.files import format_suffix
    from deepcross.runtime.progress import Progress
    from deepcross.runtime.threads import limited

    if not path.is_dir() and format_suffix(path) in (".csv", ".tsv", ".parquet", ".jsonl"):
        raise DeepcrossError(f"{path} is data, not a model.\nGive the model first, then the data.")
    with Progress(shown=progress).running():
        model = load(path, config=config)
        with limited(threads):
            yield model
