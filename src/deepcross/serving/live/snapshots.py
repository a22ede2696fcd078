"""Arrays in the store, so that a restart reads only the entries that came after them.

They are saved in small parts, since one large value would hold up the other writers. A header
names the parts, and is written last.
"""

import io
import secrets
import time
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic_core import from_json, to_json

from deepcross.serving.store import Store

PART_BYTES = 4 << 20

Arrays = dict[str, np.ndarray]


def header_of(store: Store, name: str) -> dict[str, Any]:
    """When the snapshot was saved, and how many `rows` it stands for. Empty if there is none."""
    return from_json(store.get(name) or b"{}")


def save(store: Store, name: str, arrays: Arrays, rows: int) -> None:
    # Text goes in the form of JSON, since numpy would pickle it.
    texts = {key: cells.tolist() for key, cells in arrays.items() if cells.dtype == object}
    numbers: Any = {key: cells for key, cells in arrays.items() if key not in texts}
    np.savez(file := io.BytesIO(), texts=np.frombuffer(to_json(texts), np.uint8), **numbers)
    whole, parts = file.getbuffer(), {}
    for start in range(0, len(whole), PART_BYTES):
        key, part = f"part:{secrets.token_hex(8)}", whole[start : start + PART_BYTES]
        store.put(key, pa.compress(part, "zstd", asbytes=True))
        parts[key] = len(part)
    earlier = header_of(store, name)
    store.put(name, to_json({"time": time.time(), "rows": rows, "parts": parts}))
    for key in earlier.get("parts", ()):
        store.put(key, b"")


def load(store: Store, name: str) -> Arrays:
    if not (header := header_of(store, name)):
        return {}
    file = io.BytesIO()
    for key, size in header["parts"].items():
        if not (part := store.get(key)):
            # Another worker has just replaced it, or else it has expired.
            return load(store, name) if header_of(store, name) != header else {}
        file.write(pa.decompress(part, size, "zstd"))
    file.seek(0)
    arrays = dict(np.load(file))
    texts = from_json(arrays.pop("texts").tobytes())
    return arrays | {key: np.array(cells, object) for key, cells in texts.items()}
