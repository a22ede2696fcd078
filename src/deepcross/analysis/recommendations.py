"""Why a recommender gives the items that it gives, and the page that says how good they are."""

import copy
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from deepcross.analysis.each import explained_rows
from deepcross.analysis.explain import explain_sample
from deepcross.analysis.pages import write
from deepcross.analysis.privacy import aliases, described, redacted, without_values
from deepcross.analysis.sample import Sample, draw
from deepcross.data import values
from deepcross.data.source import Data
from deepcross.data.spelling import plain
from deepcross.outputs import check_file
from deepcross.retrieval.evaluate import Judged
from deepcross.retrieval.recommender import Recommender, ranker_rows, top_of
from deepcross.scoring.labelled import Labelled
from deepcross.settings import write_yaml
from deepcross.settings.durations import spelt
from deepcross.trained.scorer import TorchScorer


def explained_lists(recommender: Recommender, data: Data) -> Iterator[dict[str, Any]]:
    """For each context, its top items or, if it names an item, that one.

    `because` is the user's earlier item that did most to retrieve it, or None if it is only
    trending. The ranker's `base` and `contributions` add up to the `score`.
    """
    spec, log, ask = recommender.spec, recommender.log, recommender.ask()
    for batch in recommender.contexts(data, optional=[spec.item])[1]:
        users = plain(values.ids(batch, spec.user)).to_pylist()
        named = np.full(len(batch), -1, np.int32)
        if spec.item in batch.columns:
            named = log.items.find(values.ids(batch, spec.item))
            batch.refuse(named < 0, spec.item, "names the item to explain", "Name a known item")
        for user, item, query in zip(users, named, recommender.queries(batch), strict=True):
            queries = [query._replace(include=np.array([item] if item >= 0 else [], np.int32))]
            ((found, scores),) = recommender.scored(queries, ask)
            best, ranks = top_of(found.query, scores, ask.top if item < 0 else len(scores))
            if item >= 0:
                best, ranks = (each[found.item[best] == item] for each in (best, ranks))
            shares: list[dict[str, Any]] = [{}] * len(best)
            if not found.cold.all():
                rows = ranker_rows(log, found, queries, best, recommender.scorer.columns)
                shares = list(explained_rows(recommender.scorer, rows))
            for at, rank, own in zip(best, ranks.tolist(), shares, strict=True):
                because = log.items.ids[found.cause[at]] if found.cause[at] >= 0 else None
                pair = {"user": user, "item": log.items.ids[found.item[at]], "rank": rank + 1}
                yield pair | {"score": float(scores[at]), "because": because} | own


def ranker_sample(judged: Judged, seed: int) -> tuple[TorchScorer, Sample]:
    """The ranker and some retrieved candidates, for `explain_sample`."""
    ranker = copy.copy(judged.recommender.scorer)
    ranker.reading = None  # Those settings describe the user's files.
    return ranker, draw(Labelled(ranker, judged.candidates(seed)), ranker.pipeline.columns, seed)


def report(judged: Judged, out: Path, seed: int, baseline: Recommender | None) -> dict[str, Any]:
    """Write the page. Gives what it shows of `evaluate` and of `explain`."""
    spec, manifest = judged.recommender.spec, judged.recommender.scorer.manifest
    check_file(out, [*judged.source.paths, *judged.recommender.inputs])
    metrics, explained, hidden = judged.result(baseline), None, {}
    if metrics["new_users"] < metrics["lists"]:
        ranker, sample = ranker_sample(judged, seed)
        explained = explain_sample(ranker, sample)
        hidden = aliases(ranker.pipeline.columns.by_name, sample.batch, described(explained))
    joined = (name for join in manifest.joins for name in (join.key, *join.columns))
    names = {*judged.source.columns, *joined}
    write(
        out,
        "recommender.html",
        spec=spec,
        manifest=manifest,
        half_life=spelt(spec.half_life) if spec.time else None,
        source=redacted(judged.source.name),
        metrics=metrics,
        features=explained["features"] if explained else [],
        hidden=hidden,
        warnings=[without_values(each, names) for each in (*judged.warnings, *manifest.warnings)],
        settings=write_yaml(redacted(spec.settings)),
    )
    return {"evaluate": metrics, "explain": explained}
