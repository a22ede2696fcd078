"""The kinds of column, in the order in which type inference tries them."""

from typing import Any

from deepcross.features.kinds.base import Column
from deepcross.features.kinds.categorical import Categorical
from deepcross.features.kinds.ignore import Ignore
from deepcross.features.kinds.numeric import Numeric
from deepcross.features.kinds.sequence import Sequence
from deepcross.features.kinds.tags import Tags
from deepcross.features.kinds.text import Text
from deepcross.features.kinds.time import Time
from deepcross.features.kinds.vector import Vector

KINDS: dict[str, type[Column[Any]]] = {
    "sequence": Sequence,
    "vector": Vector,
    "time": Time,
    "tags": Tags,
    "numeric": Numeric,
    "text": Text,
    "ignore": Ignore,
    "categorical": Categorical,
}
