"""The templates. All that is written into one is escaped, so users' text stays text."""

import math
import re
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from deepcross.outputs import whole_file
from deepcross.scoring.outcome_metrics import is_worse

_CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\x7f\u202a-\u202e\u2066-\u2069\ufffe\uffff]")


def legible(text: str) -> str:
    """With the characters spelt out that XML forbids, or that would reverse the text after them."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def _finalize(value: Any) -> Any:
    if isinstance(value, float):
        return round(value, 2)  # Coordinates. Metrics go through the filter `as`.
    return legible(value) if isinstance(value, str) and not isinstance(value, Markup) else value


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("deepcross.analysis"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    finalize=_finalize,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters["as"] = lambda value, spec: (
    "\N{EN DASH}" if value is None else format(value, spec)
)
_TEMPLATES.globals.update(log=math.log, is_worse=is_worse)
_TEMPLATES.globals["amount_spec"] = lambda typical: ",.0f" if (typical or 0) >= 1000 else "#.4g"


def render(template: str, **values: Any) -> Markup:
    return Markup(_TEMPLATES.get_template(template).render(values))


def write(out: Path, template: str, **values: Any) -> None:
    with whole_file(out) as draft:
        draft.write_text(render(template, **values), encoding="utf-8")
