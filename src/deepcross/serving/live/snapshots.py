"""A table's state in the store, so that a restart reads only the entries that came after it.

It is saved in small parts, since one large value would hold up the other writers. A header names
them, and is written last.
"""

import io
import secrets
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic_core import from_json, to_json

from deepcross.derive.runs import Entries, Run
from deepcross.serving.live.table import State
from deepcross.serving.store import Store

PART_BYTES = 4 << 20


def header_of(store: Store, digest: str) -> dict[str, Any]:
    return from_json(store.get(f"snapshot:{digest}") or b'{"cursor": 0, "parts": {}}')


def save(store: Store, digest: str, state: State) -> None:
    arrays = {"times": np.array([state.earliest, state.newest]), "unmatched": state.unmatched}
    for stream, runs in enumerate(state.runs):
        for at, run in enumerate(runs):
            for name, array in (run.entries.arrays() | {"sums": run.sums}).items():
                if array.dtype == object:  # As JSON, since numpy would pickle it.
                    array = np.frombuffer(to_json(array.tolist()), np.uint8)
                arrays[f"{stream} {at} {name}"] = array
    np.savez(file := io.BytesIO(), **arrays)  # type: ignore[arg-type]
    whole, parts = file.getbuffer(), {}
    for start in range(0, len(whole), PART_BYTES):
        name, part = f"part:{secrets.token_hex(8)}", whole[start : start + PART_BYTES]
        store.put(name, pa.compress(part, "zstd", asbytes=True))
        parts[name] = len(part)
    earlier, shape = header_of(store, digest), [len(runs) for runs in state.runs]
    store.put(
        f"snapshot:{digest}", to_json({"cursor": state.cursor, "runs": shape, "parts": parts})
    )
    for name in earlier["parts"]:
        store.put(name, b"")


def load(store: Store, digest: str) -> State | None:
    header, file = header_of(store, digest), io.BytesIO()
    for name, size in header["parts"].items():
        if not (part := store.get(name)):
            # Another worker has just replaced it, or else it has expired.
            return load(store, digest) if header_of(store, digest) != header else None
        file.write(pa.decompress(part, size, "zstd"))
    if not header["parts"]:
        return None
    file.seek(0)
    arrays = dict(np.load(file))

    def run(prefix: str) -> Run:
        own = {n.removeprefix(prefix): a for n, a in arrays.items() if n.startswith(prefix)}
        if "values" in own and own["values"].dtype == np.uint8:
            own["values"] = np.array(from_json(own["values"].tobytes()), object)
        sums = own.pop("sums")
        return Run(Entries(**own), sums)

    runs = [
        tuple(run(f"{stream} {at} ") for at in range(count))
        for stream, count in enumerate(header["runs"])
    ]
    earliest, newest = arrays["times"]
    return State(header["cursor"], earliest, newest, runs, arrays["unmatched"])
