"""The dense part of a model: attention over histories, then the chosen architecture."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from deepcross.features.layout import InputLayout
from deepcross.features.stages.counts import logit
from deepcross.models.base import Layout
from deepcross.models.dcn import ScaledDCN
from deepcross.models.registry import NETWORKS
from deepcross.nn.attention import SHORTEST, TargetAttention
from deepcross.nn.first_linear import FirstLinear
from deepcross.settings.models import ModelSettings
from deepcross.settings.recipe import Recipe
from deepcross.trained.custom import CustomNetwork

MATCH_DROPOUT = 0.5
"""The share of training rows in which the match of an attended history with its id is masked.

Attention learns which ids are alike from those that recur, which the match would explain away.
"""


class Network(nn.Module):
    """Maps the stacked input to logits [B, outcomes]. The base rates' logits are added last."""

    centres: Tensor
    matched: Tensor | None

    def __init__(
        self,
        layout: InputLayout,
        priors: Sequence[float],
        settings: ModelSettings,
        recipe: Recipe,
        custom: type[nn.Module] | None,
    ) -> None:
        super().__init__()
        self.register_buffer("centres", torch.tensor([float(logit(p)) for p in priors]), False)
        spans, self.model_layout = layout.spans, _model_layout(layout, len(priors))
        self.embedded = sum(layout.widths[field.name] for field in layout.embedded)
        self.histories = [(spans[f.name], spans[str(f.shares)]) for f in layout.histories]
        self.attention = nn.ModuleList(
            TargetAttention(layout.widths[f.name]) for f in layout.histories
        )
        pairs = [{*f.columns, str(f.shares)} for f in layout.histories]
        numbers = [set(number.columns) in pairs for number in layout.contents.numbers]
        matched = torch.tensor([False] * (layout.width - len(numbers)) + numbers)
        self.register_buffer("matched", matched if any(numbers) else None, False)
        self.means = [
            (spans[field.name], spans[field.shares])
            for field in layout.embedded
            if field.shares and recipe.likens_means
        ]
        self.model = (
            CustomNetwork(custom, self.model_layout)
            if custom
            else NETWORKS[recipe.network](self.model_layout, settings, **recipe.options)
        )
        if isinstance(self.model, ScaledDCN):
            self.model.learned = self.model_layout.embedded + self.model_layout.crossed

    def forward(self, x: Tensor) -> Tensor:
        return self.model(self.model_input(x)).reshape(-1, len(self.centres)) + self.centres

    def model_input(self, x: Tensor, generator: torch.Generator | None = None) -> Tensor:
        """What the architecture gets. Without histories, that is `x` itself."""
        if self.training and self.matched is not None:
            dropped = torch.rand(len(x), 1, generator=generator, device=x.device) < MATCH_DROPOUT
            x = x.masked_fill(dropped & self.matched, 0)
        x = self._attended(x) if self.histories else x
        for mean, target in self.means:
            # Cosine similarity of the pooled history to the row's id, whatever their norms.
            similarity = nn.functional.cosine_similarity(x[:, mean], x[:, target], eps=SHORTEST)
            x = torch.cat(
                [x[:, : mean.start], x[:, mean] + similarity[:, None], x[:, mean.stop :]], 1
            )
        return x

    def first_linear(self) -> FirstLinear | None:
        """The network split after its first linear layer. None if anything comes before that."""
        linear = getattr(self.model, "first_linear", lambda: None)()
        if not linear or self.histories or self.means:
            return None
        rest, centres = linear.rest, self.centres
        return replace(linear, rest=lambda sums: rest(sums).reshape(-1, len(centres)) + centres)

    def _attended(self, x: Tensor) -> Tensor:
        """With each history reduced to one vector, which goes after the embedded fields."""
        sizes = [span.stop - span.start for span, _ in self.histories]
        rest = x.shape[1] - self.histories[-1][0].stop
        embedded, crossed, *histories, numbers = x.split(
            [self.embedded, self.model_layout.crossed, *sizes, rest], 1
        )
        attended = []
        for attention, history, (_, target) in zip(
            self.attention, histories, self.histories, strict=True
        ):
            history = history.unflatten(1, (-1, target.stop - target.start))
            # A place past the end of a history is an empty bag, which is exactly zero.
            present = history.abs().sum(dim=2) > 0
            attended.append(attention(history, embedded[:, target], present))
        return torch.cat([embedded, *attended, crossed, numbers], dim=1)


def _model_layout(layout: InputLayout, outcomes: int) -> Layout:
    """The layout of the architecture's input, after attention."""
    widths = tuple(layout.widths[field.name] for field in layout.embedded + layout.histories)
    crossed, one_hot = len(layout.crossed) * outcomes, sum(layout.one_hot.values())
    numbers = layout.contents.numbers
    places = enumerate(numbers, sum(widths) + crossed + one_hot)
    continuous = tuple(place for place, number in places if number.continuous)
    return Layout(widths, crossed, one_hot + len(numbers), continuous, outcomes)
