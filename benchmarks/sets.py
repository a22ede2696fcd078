"""The real sets, and variants of them that stand for logs of other shapes."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from harness import Run, command, data_folder

import deepcross
from deepcross.api.config import assigned
from deepcross.data.synthetic import TRUTH, ad_log

PARTS = ("train", "valid", "test")
Frames = list[pd.DataFrame]


@dataclass(frozen=True)
class Set:
    label: str
    ids: tuple[str, ...] = ()
    """Integer columns that the boosters are told are ids. deepcross is told nothing."""
    folder: Path = Path()
    settings: str = ""
    """What deepcross must be told beside the label, as for --set, with spaces between."""

    def file(self, part: str) -> Path:
        return self.folder / f"{part}.csv.gz"

    def frames(self) -> Frames:
        """The three files as text, with the strays left empty."""
        options = {"dtype": str, "keep_default_na": False, "na_values": STRAYS}
        return [pd.read_csv(self.file(part), **options) for part in PARTS]

    def write(self, frames: Frames) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        for part, frame in zip(PARTS, frames, strict=True):
            frame.to_csv(self.file(part), index=False)

    def assignments(self) -> list[str]:
        return self.settings.format(folder=self.folder).split()

    def trained(self, out: Path, *flags: object) -> tuple[Run, dict]:
        """The run of `deepcross train`, and the figures of its model on the test file."""
        files = self.file("train"), "--valid", self.file("valid")
        flags += tuple(word for each in self.assignments() for word in ("--set", each))
        run = command("train", *files, "--label", self.label, "--out", out, "--json", *flags)
        with warnings.catch_warnings(action="ignore"):
            return run, self.figures(out, "test")

    def figures(self, model: Path, part: str) -> dict:
        joins = assigned(each for each in self.assignments() if each.startswith("data.join"))
        return deepcross.load(model, config=joins).evaluate(self.file(part))


FRAPPE = "user item daytime weekday isweekend homework cost weather country city"
STRAYS = {"release_year": ["unkonwn", "V"]}
"""MovieLens has these among its years. A subsample that holds just one would be refused for it."""
REAL = {
    "criteo": Set("label"),
    "kuairand": Set("is_click", ("tab", "user_id", "video_id", "author_id", "music_type", "tag")),
    "frappe": Set("label", tuple(FRAPPE.split())),
    "movielens": Set("liked", ("user_id", "movie_id", "zip_code", "release_year")),
}
JOINS = "data.join.user_id={folder}/users.csv.gz data.join.video_id={folder}/videos.csv.gz"
FEED = dict.fromkeys(["is_click", "long_view", "is_like", "is_profile_enter"], "binary")
FEED |= {"play_time_ms": "amount"}
COUNTED = "data.impressions=impressions data.bad_rows=skip"
OTHERS = {
    "qbqtc": Set("relevant"),
    "homedepot": Set("relevant"),
    "adwords": Set("clicks", settings=COUNTED),
    "upworthy": Set("clicks", settings=COUNTED),
    "feed": Set(
        "is_click",
        settings=" ".join(
            [JOINS, *(f"data.outcomes.{name}.kind={kind}" for name, kind in FEED.items())]
        ),
    ),
}


def real(name: str) -> Set:
    return replace((REAL | OTHERS)[name], folder=data_folder(name))


def _subsample(name: str, rows: int) -> tuple[Set, Frames]:
    """Few rows to train and validate on, so most ids are rare, and the whole test file."""
    train, _, test = real(name).frames()
    drawn = train.sample(rows + rows // 5, random_state=0)
    return REAL[name], [drawn[:rows].sort_index(), drawn[rows:].sort_index(), test]


def _split(rows: pd.DataFrame) -> Frames:
    first, second = len(rows) * 6 // 10, len(rows) * 8 // 10
    return [rows[:first], rows[first:second], rows[second:]]


def _bank(shuffled: bool) -> tuple[Set, Frames]:
    """The file runs in time, and its rate of success climbs from 5% to 31% over the parts."""
    rows = pd.read_csv(data_folder("bank") / "bank-additional-full.csv.gz", sep=";")
    rows = rows.drop(columns="duration").assign(y=(rows.y == "yes").astype(int))
    return Set("y"), _split(rows.sample(frac=1, random_state=0) if shuffled else rows)


def _ads(drift: float) -> tuple[Set, Frames]:
    """The demo's log, in which the odds of a click fall by `drift` from first row to last."""
    rows = ad_log(100_000, seed=1).to_pandas()
    truth, elapsed = rows.pop(TRUTH), np.linspace(0, 1, len(rows))
    odds = truth / (1 - truth) / drift**elapsed
    rows["click"] = (np.random.default_rng(0).random(len(rows)) < odds / (1 + odds)).astype(int)
    rows["ts"] = (1_700_000_000 + elapsed * 28 * 86_400).astype(int)
    return Set("click"), _split(rows)


def _numbers() -> tuple[Set, Frames]:
    """Twenty numbers, of which eight matter, through steps, curves and products."""
    random = np.random.default_rng(0)
    x = random.normal(size=(20, 30_000))
    logit = np.sin(2 * x[0]) + x[1] * x[2] * 0.7 + (x[3] > 0.5) * (x[4] < 0) * 1.5
    logit += 0.5 * x[5] + 0.6 * np.abs(x[6]) - 0.3 * x[7] ** 2 - 1.5
    rows = pd.DataFrame({f"x{i}": np.exp(c) if i % 2 else c for i, c in enumerate(x)}).round(5)
    rows["y"] = (random.random(len(rows)) < 1 / (1 + np.exp(-logit))).astype(int)
    return Set("y"), _split(rows)


VARIANTS: dict[str, Callable[[], tuple[Set, Frames]]] = {
    "criteo-5k": lambda: _subsample("criteo", 5_000),
    "kuairand-5k": lambda: _subsample("kuairand", 5_000),
    "movielens-5k": lambda: _subsample("movielens", 5_000),
    "frappe-20k": lambda: _subsample("frappe", 20_000),
    "bank": lambda: _bank(shuffled=True),
    "bank-in-time": lambda: _bank(shuffled=False),
    "drifting-ads": lambda: _ads(drift=2),
    "numbers": _numbers,
}


def find(name: str, scratch: Path) -> Set:
    """A real set where it lies, or a variant written under `scratch`."""
    if name in REAL | OTHERS:
        return real(name)
    found, frames = VARIANTS[name]()
    found = replace(found, folder=scratch / name)
    found.write(frames)
    return found
