"""Questions of accuracy, each answered by a table of means over seeds.

    python benchmarks/studies.py [STUDY]... [--seeds 3] [--sets A,B]

The studies are family, bars, levers, precision, text and history. Each training has one thread,
and as many run at once as there are CPUs. Seconds run from the files to the model.
"""

import argparse
import tempfile
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import sets
from fits import Fit, mean, results
from harness import table
from torch.nn import Identity

from deepcross.features.encoded import Number
from deepcross.models import MODELS
from deepcross.settings.recipe import Recipe

BARS = {"dcn": 0.9839, "dcn-v2": 0.9845}
"""The test AUCs that the BARS benchmark publishes for Frappe_x1."""
BARS_SETUP = "".join(f"features.{name}.kind=categorical " for name in sets.FRAPPE.split()) + (
    "features.*.min_count=1 model.counting=false "
    "model.embedding_dim=10 model.cross_layers=3 model.hidden=[400,400,400] model.batch_norm=true "
    "model.dropout=0.2 training.batch_size=4096 training.epochs=7 training.embedding_l2=200"
)
"""BARS stops by AUC, which peaks before the log loss. The last two settings are where it does."""


def plain_number(columns, continuous):
    return Number(columns)


def without_muon(**recipe):
    return Recipe(**recipe | {"muon": False})


LEVERS = {
    "the defaults": {},
    "no counting features": {"settings": "model.counting=false"},
    "no counted crosses": {"settings": "model.counted_crosses=0"},
    "one smoothing strength": {"settings": "model.smoothing=[20]"},
    "rare ids embedded": {"settings": "features.*.min_count=5"},
    "no learned scales": {"constants": {"deepcross.models.dcn.Scale": Identity}},
    "no periodic embeddings": {
        "constants": {"deepcross.features.kinds.numeric.Number": plain_number}
    },
    "Adam in place of Muon": {"constants": {"deepcross.settings.models.Recipe": without_muon}},
    "one embedding rate for all logs": {"settings": "training.embedding_learning_rate=0.06"},
    "no weight decay": {"settings": "training.embedding_l2=0"},
    "no averaged weights": {"constants": {"deepcross.training.learner.AVERAGED_STEPS": 1}},
}
HISTORY = 50


def spread(runs):
    return f"{mean(runs).auc:.4f} ± {np.ptp([run.auc for run in runs]) / 2:.4f}"


def family(options, _):
    fits = [Fit(sets.real("criteo"), f"model.name={name}") for name in MODELS]
    table(
        ["model", "test AUC", "log loss", "parameters", "seconds"],
        (
            (
                f"`{name}`",
                spread(runs),
                f"{m.log_loss:.4f}",
                f"{m.parameters:,.0f}",
                round(m.seconds),
            )
            for name, runs in zip(MODELS, results(fits, options.seeds), strict=True)
            for m in [mean(runs)]
        ),
    )


def bars(options, _):
    fits = [Fit(sets.real("frappe"), f"model.name={name} {BARS_SETUP}") for name in BARS]
    table(
        ["model", "test AUC", "published", "seconds"],
        (
            (f"`{name}`", spread(runs), BARS[name], round(mean(runs).seconds))
            for name, runs in zip(BARS, results(fits, options.seeds), strict=True)
        ),
    )


def by_set(title, variants, options, scratch):
    """A row for each variant of the settings, and a column for each set."""
    found = [sets.find(name, scratch) for name in options.sets]
    fits = [Fit(data, **variant) for variant in variants.values() for data in found]
    done = results(fits, options.seeds)
    table([title, *options.sets], ((name, *(mean(next(done)) for _ in found)) for name in variants))


def levers(options, scratch):
    variants = {name: lever | {"scored_on": "valid"} for name, lever in LEVERS.items()}
    by_set("validation AUC / log loss", variants, options, scratch)


def precision(options, scratch):
    variants = {
        name: {"settings": f"training.precision={name}"} for name in ("float32", "bfloat16")
    }
    by_set("test AUC / log loss", variants, options, scratch)


def compared(title, data, variants, options):
    fits = [Fit(data, settings) for settings in variants.values()]
    table(
        [title, "test AUC", "log loss", "seconds"],
        (
            (name, spread(runs), f"{mean(runs).log_loss:.4f}", round(mean(runs).seconds))
            for name, runs in zip(variants, results(fits, options.seeds), strict=True)
        ),
    )


def text(options, scratch):
    """Each movie lies in just one of the three files, so no title is ever seen again."""
    source = sets.real("movielens")
    rows = pd.concat(source.frames())
    titles = rows.title.drop_duplicates().sample(frac=1, random_state=0)
    tenth = rows.title.map(dict(zip(titles, np.arange(len(titles)) % 10, strict=True)))
    data = replace(source, folder=scratch / "movies")
    data.write([rows[tenth < 8], rows[tenth == 8], rows[tenth == 9]])
    kinds = {"an id": "categorical", "text": "text"}
    variants = {name: f"features.title.kind={kind}" for name, kind in kinds.items()}
    compared("`title` as", data, variants, options)


def history(options, scratch):
    source = sets.real("kuairand")
    frames = source.frames()
    rows = pd.concat(frames, ignore_index=True)
    earlier, clicks = np.full(len(rows), "", object), {}
    videos, clicked = rows.video_id.to_numpy(), (rows.is_click == "1").to_numpy()
    instants = rows.groupby([rows.time_ms.astype(int), "user_id"]).indices
    # Rows of one instant are shown together, so none may see another's click.
    for (_, user), shown in sorted(instants.items()):
        past = clicks.setdefault(user, [])
        earlier[shown] = "|".join(past[-HISTORY:])
        past.extend(videos[shown[clicked[shown]]])
    rows["history"] = earlier
    ends = np.cumsum([0, *map(len, frames)])
    data = replace(source, folder=scratch / "history")
    data.write([rows[start:end] for start, end in pairwise(ends)])
    print(f"{(earlier != '').mean():.0%} of the rows have an earlier click.\n")
    ids = "features.video_id.kind=categorical"
    sequence = f"{ids} features.history.kind=sequence features.history.shares=video_id"
    variants = {
        "none": f"{ids} features.history.kind=ignore",
        **{name: f"{sequence} features.history.pooling={name}" for name in ("mean", "attention")},
    }
    compared("history", data, variants, options)


def main():
    studies = {study.__name__: study for study in (family, bars, levers, precision, text, history)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("studies", nargs="*", metavar="STUDY", help=", ".join(studies))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--sets", type=lambda text: text.split(","), default=list(sets.REAL))
    options = parser.parse_args()
    for study in [studies[name] for name in options.studies or studies]:
        with tempfile.TemporaryDirectory() as scratch:
            study(options, Path(scratch))


if __name__ == "__main__":
    main()
