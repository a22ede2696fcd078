import pytest
import torch

from deepcross.models import MODELS, Layout
from deepcross.models.dcn import DCN
from deepcross.settings.models import AutoSettings


@pytest.mark.parametrize("continuous", [(), (7, 9)])
@pytest.mark.parametrize("batch_norm", [False, True])
@pytest.mark.parametrize(("learned", "outcomes"), [(None, 1), (6, 2)])
def test_the_fused_step_has_the_gradients_of_the_plain_layers(
    continuous, batch_norm, learned, outcomes
):
    torch.manual_seed(0)
    layout = Layout((3, 3), numbers=4, continuous=continuous, outcomes=outcomes)
    model = MODELS["auto"][0](layout, AutoSettings(hidden=[8, 4], batch_norm=batch_norm)).double()
    for weight in model.parameters():
        torch.nn.init.normal_(weight, std=0.3)
    x, model.learned = torch.randn(20, 10, dtype=torch.float64, requires_grad=True), learned

    def gradients(forward):
        torch.manual_seed(1)
        logits = forward(x)
        of_x, *others = torch.autograd.grad(logits.sin().sum(), [x, *model.parameters()])
        return logits, of_x[:, :learned], others

    plain = gradients(lambda x: DCN.forward(model, model.scale(model.periodic(x))))
    torch.testing.assert_close(gradients(model), plain)
