import pytest

from deepcross.errors import DeepcrossError
from deepcross.models.registry import MODELS
from deepcross.settings.models import model_settings


def test_the_default_model_is_auto():
    assert model_settings({}).name == "auto"


@pytest.mark.parametrize("name", MODELS)
def test_saved_settings_read_back_as_the_same_model(name):
    settings = MODELS[name][1]()
    assert model_settings(settings.model_dump(mode="json")) == settings


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"name": "DCNv2"}, "no model 'DCNv2'. Did you mean 'dcn-v2'"),
        ({"name": "dcn", "rank": 4}, "model.rank does not apply to the model 'dcn'.\n.*: dcn-v2."),
        ({"name": "logistic", "embedding_dim": 4}, "does not apply to the model 'logistic'"),
        ({"name": "dcn", "hiden": [4]}, "no setting model.hiden. Did you mean 'hidden'"),
        ({"name": "dcn-v2", "experts": 4}, "model.experts is 4: .* set model.rank too"),
        ({"name": "wide-deep", "crosses": [["ad", "ad"]]}, "two or more different columns"),
        ({"name": "mlp", "dropout": 1}, "model.dropout is 1"),
    ],
)
def test_a_faulty_setting_is_named(values, message):
    with pytest.raises(DeepcrossError, match=message):
        model_settings(values)


@pytest.mark.parametrize(
    ("values", "rows", "given", "width"),
    [
        ({"name": "dcn"}, 3, None, 16),
        ({"name": "dcn", "embedding_dim": "paper"}, 10_000, None, 60),
        ({"name": "logistic"}, 100, None, 1),
        ({"name": "fm"}, 100, None, 17),
        ({"name": "deepfm", "embedding_dim": 4}, 100, None, 5),
        ({"name": "wide-deep"}, 100, 8, 9),
        ({"name": "deep-crossing"}, 15, None, None),
        ({"name": "deep-crossing"}, 16, None, 16),
        ({"name": "deep-crossing"}, 3, 8, 8),
    ],
)
def test_each_model_asks_for_its_widths(values, rows, given, width):
    assert model_settings(values).width(rows, given) == width


def test_logistic_refuses_a_columns_own_width():
    with pytest.raises(DeepcrossError, match="does not apply to the model 'logistic'"):
        model_settings({"name": "logistic"}).width(100, 8)


def test_crosses_can_be_typed_on_the_command_line():
    settings = model_settings({"name": "wide-deep", "crosses": "[[site, ad], [ad, hour]]"})
    assert settings.crossed_ids() == [["site", "ad"], ["ad", "hour"]]
