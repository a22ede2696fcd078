"""Limits on the input, and the size of a batch."""

MAX_COLUMNS = 10_000
MAX_CELL_BYTES = 1_000_000
MAX_ROW_CHARACTERS = 16_000_000
MAX_ARRAY_BYTES = 256 << 20  # of a file that is one JSON array
MAX_TOKENS = 50_000  # in one cell: tags, ids of a sequence, words, or the numbers of a vector
MAX_LIST_ROWS = 10_000  # in one list of `data.group`, or among the candidates of such a model

BATCH_ROWS = 32_768
BATCH_BYTES = 4 << 20


def batch_rows(row_bytes: float) -> int:
    """How many rows of that size make a batch."""
    return max(1, min(BATCH_ROWS, int(4 * BATCH_BYTES / max(row_bytes, 1))))
