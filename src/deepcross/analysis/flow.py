"""A model's data flow as a graph of boxes, from its columns to its predictions."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import groupby

from torch import nn

from deepcross.analysis.blocks import INPUT, Block, traced
from deepcross.analysis.summary import half_life, layers, list_features
from deepcross.nn import CrossNet, MaskedCrossNet
from deepcross.scoring.outcomes import Outcome, is_plain
from deepcross.trained.scorer import TorchScorer

TITLES = {
    "Periodic": "Periodic embeddings",
    "Scale": "Learned scales",
    "CrossNet": "Cross network",
    "CrossNetV2": "Cross network V2",
    "GatedCrossNet": "Gated crosses",
    "MaskedCrossNet": "Linear crosses",
    "FMInteraction": "Pairwise products",
    "MLP": "Deep network",
    "ResidualUnit": "Residual unit",
    "Logit": "Linear unit",
    "Logistic": "Linear model",
}
"""Any other block goes by the name of its class."""
NAMES_SHOWN = 12
TIMES = "\N{MULTIPLICATION SIGN}"


@dataclass(eq=False)
class Box:
    title: str
    lines: list[str]
    role: str
    sources: list["Box"] = field(default_factory=list)
    width: int | None = None
    """Its output width."""
    reads: int | None = None
    """Its input width, where that may be only a part of its source's output."""
    copies: int = 1


def flow(trained: TorchScorer) -> list[Box]:
    """Every box comes after its sources."""
    boxes = _inputs(trained)
    blocks, ends = traced(trained.network.model, trained.network.model_layout.dim)
    at, alike = {INPUT: boxes[-1]}, dict[object, Box]()

    def sources(paths: set[str]) -> list[Box]:
        feeding = {at.get(path) for path in paths}
        return [box for box in boxes if box in feeding] or [at[INPUT]]

    for path, block in blocks.items():
        box = _box(block, sources(block.sources))
        # Identical blocks of several heads are drawn once.
        at[path] = alike.setdefault((box.title, *box.lines, *box.sources), box)
        if at[path] is box:
            boxes.append(box)
        else:
            at[path].copies += 1

    outcomes = trained.manifest.outcomes
    what = "one logit" if len(outcomes) == 1 else "a logit for each outcome"
    logits = Box("Combination", [what], "join", sources(ends), len(outcomes))
    return [*boxes, logits, _output(outcomes, logits)]


def _output(outcomes: list[Outcome], logits: Box) -> Box:
    if is_plain(outcomes):
        slope, intercept = outcomes[0].calibration
        sign = "\N{MINUS SIGN}" if round(intercept, 2) < 0 else "+"
        formula = ["the sigmoid of", f"{slope:.2f} {TIMES} logit {sign} {abs(intercept):.2f}"]
        return Box("Probability", formula, "output", [logits])
    lines = [
        f"{outcome.name}: {'mean' if outcome.kind == 'amount' else 'probability'}"
        + ("" if outcome.after is None else f", after {outcomes[outcome.after].name}")
        for outcome in outcomes
    ]
    return Box("Predictions", lines, "output", [logits])


def _box(block: Block, sources: list[Box]) -> Box:
    module, kind = block.module, type(block.module).__name__
    box = Box(TITLES.get(kind, kind), _shapes(module), "network", sources, block.width, block.reads)
    if isinstance(module, CrossNet):
        # Its layers are the rows of one matrix, and DCN never materialises its output.
        depth, box.width = module.weight.shape
        box.lines = [f"{_counted(depth, 'layer')} of {box.width:,}"]
    elif isinstance(module, MaskedCrossNet) and module.exponential:
        box.title = "Exponential crosses"
    return box


def _inputs(trained: TorchScorer) -> list[Box]:
    """From the columns to the stack, which comes last."""
    whole, pipeline = trained.layout, trained.pipeline
    kinds = defaultdict(list)
    for name, column in pipeline.columns.by_name.items():
        kinds[column.settings.kind].append(name)
    lines = [f"{kind}: {_listed(names)}" for kind, names in kinds.items()]
    if time := trained.manifest.data.time:
        lines.append(f"the event's time: {time}")
    columns = Box(_counted(len(trained.columns), "column"), lines, "columns")

    def part(title: str, lines: dict[str, int]) -> Box:
        kept = [line for line, width in lines.items() if width]
        return Box(title, kept, "input", [columns], sum(lines.values()))

    layout, counts = trained.network.model_layout, pipeline.counts
    compared = [f for f in whole.embedded if len(f.columns) > 1]
    widths = Counter(layout.widths) - Counter(whole.widths[field.name] for field in compared)
    words = sum(whole.widths[field.name] for field in compared)
    embedded = {f"{_counted(n, 'field')} {TIMES} {width}": n * width for width, n in widths.items()}
    if len(embedded) > 3:
        span = f"{widths.total()} fields of {min(widths)} to {max(widths)}"
        embedded = {span: layout.embedded - words}
    embeddings = part("Embeddings", embedded | {f"{layout.crossed} crossed": layout.crossed})
    plain, one_hot = len(pipeline.columns.contents.numbers), sum(whole.one_hot.values())
    pairs = len(counts.crosses)
    counted = _counted(len(counts.singles), "field") + (
        f", {_counted(pairs, 'pair')}" if pairs else ""
    )
    width = len(counts.contents.numbers) - len(counts.before.numbers)
    time_decay = [f"half-life {life}"] if (life := half_life(trained)) else []
    parts = [
        embeddings,
        part("Numbers", {f"{plain:,} scaled": plain, f"{one_hot:,} one-hot": one_hot}),
        Box("Counts, rates", [counted, *time_decay], "input", [columns], width),
    ]
    pairs_matched = [" with ".join(pair) for pair in trained.manifest.matches]
    matched = words + len(pipeline.encoder.contents.numbers) - plain
    parts.append(Box("Matches", pairs_matched, "input", [columns], matched))
    standing = [_listed(list_features(trained)), "the list's length"]
    added = len(pipeline.lists.added)
    parts.append(Box("List features", [*filter(None, standing)], "input", [columns], added))
    parts = [box for box in parts if box.width]
    if whole.histories:
        attended = sum(whole.widths[history.name] for history in whole.histories)
        lines = [f"{history.name} against {history.shares}" for history in whole.histories]
        embeddings.width = layout.embedded + layout.crossed - attended - words
        reads = sum((1 + h.max_length) * whole.widths[h.name] for h in whole.histories)
        parts.append(Box("Attention", lines, "input", [embeddings], attended, reads))
    return [
        columns,
        *parts,
        Box("Stack", [f"{layout.dim:,} numbers a row"], "join", parts, layout.dim),
    ]


def _shapes(module: nn.Module) -> list[str]:
    """A line for each matrix of weights, with repeats counted."""
    shapes = []
    for layer in layers(module):
        if layer["type"] == "Linear":
            shapes.append("{1:,} \N{RIGHTWARDS ARROW} {0:,}".format(*layer["shape"]))
        elif len(layer["shape"]) > 1 or not layer["name"]:
            shapes.append(f" {TIMES} ".join(f"{size:,}" for size in layer["shape"]) + " weights")
    runs = [(shape, len(list(run))) for shape, run in groupby(shapes)]
    return [shape if count == 1 else f"{count} of {shape}" for shape, count in runs]


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - NAMES_SHOWN} more" if len(names) > NAMES_SHOWN else ""
    return ", ".join(names[:NAMES_SHOWN]) + more


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
