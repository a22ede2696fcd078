"""The output of `predict`: the kept columns, then the scores, one row for each input row."""

from collections.abc import Sequence

import pyarrow as pa

from deepcross.data.spelling import plain
from deepcross.scoring.outcomes import output_names
from deepcross.scoring.plan import Plan
from deepcross.scoring.predict import Stream
from deepcross.scoring.scorer import Scorer
from deepcross.scoring.writers import kept_beside, write_tables


def write_scores(scorer: Scorer, data: Sequence[str], out: str | None, keep: Sequence[str]) -> int:
    """Write to a file, or else to standard output. Gives the number of rows."""
    results = pa.schema((name, pa.float32()) for name in output_names(scorer.manifest.outcomes))
    keep = kept_beside(keep, results)
    stream = Stream(Plan(scorer, also=keep), data)
    tables = (
        pa.table([*(plain(batch.columns[n]) for n in keep), *scores.T], [*keep, *results.names])
        for batch, scores in stream.watched()
    )
    return write_tables(tables, keep, results, out, stream.source.inputs)
