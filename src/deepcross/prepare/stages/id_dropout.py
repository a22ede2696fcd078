"""Id dropout, for columns whose ids are mostly new in validation."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from deepcross.features.encoded import Contents
from deepcross.features.vocabulary import UNKNOWN, Vocabulary
from deepcross.prepare.encoding import EncodedLog
from deepcross.prepare.process_group import ProcessGroup
from deepcross.prepare.sampling import DROPOUT, row_uniforms
from deepcross.prepare.shards import Rows
from deepcross.prepare.targets import list_numbers

GAP, MOST_DROPPED = 0.25, 0.9
"""A field is masked if validation has this much larger a share of new ids, but never always."""


def dropout_shares(log: EncodedLog, valid: Rows, process_group: ProcessGroup) -> dict[int, float]:
    """The share of the training rows in which to mask each field, by its place among the codes."""
    fields, shares = log.encoder.contents.singles, {}
    places = [at for at, field in enumerate(fields) if isinstance(field.coder, Vocabulary)]
    counts = {at: np.zeros(len(fields[at].rows)) for at in places}
    for rows in log.train:
        for at, seen in counts.items():
            seen += np.bincount(rows.encoded.codes[:, at], minlength=len(seen))
    for at, seen in counts.items():
        process_group.add_up(seen)
        # An id that occurs once is as good as new in its own row.
        old = np.sum(seen == 1) / seen.sum()
        new = np.mean(seen[valid.encoded.codes[:, at]] == 0)
        if new - old >= GAP:
            shares[at] = min(float((new - old) / (1 - old)), MOST_DROPPED)
    return shares


@dataclass(frozen=True)
class IdDropout:
    """Makes ids unknown in a share of the training rows, as they will be when rows are scored.

    Otherwise the network would lean on the id of a test or a session, which never comes again.
    """

    shares: Mapping[int, float]
    contents: Contents
    seed: int

    def __call__(self, rows: Rows) -> Rows:
        if not self.shares:
            return rows
        codes, fields = rows.encoded.codes.copy(), self.contents.singles
        # The sum gives each shard draws of its own.
        draws = row_uniforms(list_numbers(rows.metadata) + int(codes.sum()), self.seed, DROPOUT)
        for place, share in self.shares.items():
            users = [at for at, field in enumerate(fields) if at == place or place in field.crossed]
            codes[np.flatnonzero(draws < share)[:, None], users] = UNKNOWN
        return replace(rows, encoded=replace(rows.encoded, codes=codes))
