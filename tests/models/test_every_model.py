"""The contract that every model keeps."""

from dataclasses import replace

import onnxruntime
import pytest
import torch
from torch.nn.functional import binary_cross_entropy_with_logits as log_loss

from deepcross.models import MODELS, Layout
from deepcross.settings.models import model_settings

VARIANTS = [
    *({"name": name} for name in MODELS),
    {"name": "dcn", "batch_norm": True},
    {"name": "dcn", "cross_layers": 0, "hidden": []},
    {"name": "dcn-v2", "rank": 2, "structure": "stacked"},
    {"name": "dcn-v2", "rank": 2, "experts": 3},
    {"name": "wide-deep", "crosses": [["site", "ad"]]},
]
every_model = pytest.mark.parametrize(
    "values", VARIANTS, ids=lambda values: "-".join(map(str, values.values()))
)


def build(values, fields=3, numbers=2):
    """A model, and 64 rows for it."""
    torch.manual_seed(0)
    settings = model_settings(values)
    widths = (settings.width(1000, None),) * fields
    layout = Layout(widths, len(settings.crossed_ids()), numbers)
    layout = replace(layout, continuous=(layout.dim - 1,) * bool(numbers))
    return MODELS[settings.name][0](layout, settings), torch.randn(64, layout.dim) / 2


@every_model
@pytest.mark.parametrize(("fields", "numbers"), [(3, 3), (2, 0), (1, 0), (0, 4), (0, 1)])
@pytest.mark.parametrize("rows", [1, 5])
def test_any_layout_and_batch_gives_every_weight_a_gradient(values, fields, numbers, rows):
    model, x = build(values, fields, numbers)
    x = x[:rows].requires_grad_()
    logits = model(x)
    logits.sum().backward()
    assert logits.shape == (rows,)
    assert logits.dtype == torch.float32
    assert x.grad.isfinite().all()
    assert all(weight.grad.isfinite().all() for weight in model.parameters() if weight.numel())


@every_model
def test_a_row_scores_the_same_alone_as_in_a_batch(values):
    model, x = build(values)
    model.eval()
    torch.testing.assert_close(model(x[3:4]), model(x)[3:4])


@every_model
def test_the_input_is_left_as_it_was(values):
    model, x = build(values)
    before = x.clone()
    model(x)
    assert torch.equal(x, before)


@every_model
def test_float64_agrees_with_float32(values):
    model, x = build(values)
    single = model.eval()(x)
    torch.testing.assert_close(model.double()(x.double()), single.double(), atol=1e-4, rtol=1e-4)


@every_model
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_autocast_trains_and_gives_float32_logits(values, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs an NVIDIA GPU")
    model, x = build(values)
    expected = model.eval()(x)
    model, x = model.to(device), x.to(device).requires_grad_()
    with torch.autocast(device, torch.bfloat16):
        torch.testing.assert_close(model(x).cpu(), expected, atol=0.03, rtol=0.03)
        loss = model.train()(x).sum() + model(x[:1]).sum()
    loss.backward()
    assert x.grad.isfinite().all()


@every_model
def test_training_lowers_the_loss(values):
    model, x = build(values, fields=1)
    x[:, :-2] /= 50  # Embeddings start tiny.
    clicks = (x[:, -1] > 0).float()
    optimizer = torch.optim.Adam(model.parameters(), 0.03)
    for _ in range(40):
        optimizer.zero_grad()
        log_loss(model(x), clicks).backward()
        optimizer.step()
    assert log_loss(model.eval()(x), clicks) < 0.55  # Guessing gives 0.69.


class SideBySide(torch.nn.ModuleList):
    def forward(self, inputs):
        return [model(x) for model, x in zip(self, inputs, strict=True)]


@pytest.mark.filterwarnings("ignore:.*(LeafSpec|The axis name)")
def test_onnx_gives_the_same_logits_at_any_batch_size():
    # Each export takes seconds, so one graph holds just enough models to cover every layer.
    built = [
        build({"name": "dcn", "batch_norm": True, "hidden": [4], "cross_layers": 2}),
        build({"name": "dcn-v2", "rank": 2, "experts": 3, "hidden": [], "cross_layers": 1}),
        build({"name": "gdcn", "hidden": [], "cross_layers": 1}),
        build({"name": "fcn", "cross_layers": 1, "exponential_layers": 1}, numbers=3),
        build({"name": "deep-crossing", "hidden": [4]}, fields=0),
        build({"name": "deepfm", "hidden": []}, numbers=0),
    ]
    models, inputs = SideBySide(model for model, _ in built).eval(), [x for _, x in built]
    batch = {0: torch.export.Dim("batch")}
    program = torch.onnx.export(
        models, (inputs,), dynamo=True, dynamic_shapes=([batch] * len(inputs),), verbose=False
    )
    session = onnxruntime.InferenceSession(program.model_proto.SerializeToString())
    for rows in (1, 7):
        few = [x[:rows] for x in inputs]
        feed = {slot.name: x.numpy() for slot, x in zip(session.get_inputs(), few, strict=True)}
        torch.testing.assert_close(list(map(torch.tensor, session.run(None, feed))), models(few))
