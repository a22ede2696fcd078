import json

from hypothesis import given
from hypothesis import strategies as st

from deepcross.serving.body import brackets

TEXT = st.text('[]{}"\\ é', max_size=6)
JSON = st.recursive(TEXT, lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner))


def expected(value):
    if isinstance(value, str):
        return []
    items = value.values() if isinstance(value, dict) else value
    return [1, *(step for item in items for step in expected(item)), -1]


@given(value=JSON)
def test_only_the_brackets_of_lists_and_objects_are_found(value):
    assert brackets(json.dumps(value, ensure_ascii=False).encode()).tolist() == expected(value)
