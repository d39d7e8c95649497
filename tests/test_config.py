import pytest

from tests.support import REPO
from trinity_tf import Config, InputError
from trinity_tf.schema.config import load_config


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[gate]\nmod = 'paper'", "gate: unknown key 'mod'; did you mean 'mode'"),
        ("[trainnig]\nseed = 1", "did you mean 'training'"),
        ("[log]\ntimezone = 'Mars/Olympus'", "log.timezone: 'Mars/Olympus' is not a time zone"),
        ("[log.columns]\nuid = 'user_id'", 'write ours = "theirs"'),
        ("[training]\nlearning_rate = -1", "training.learning_rate: .* greater than 0, not -1"),
        ("[model]\nname = 'bert'", "name must be one of ple, "),
        ("[log", "line 1|end of document"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, message):
    (tmp_path / "trinity.toml").write_text(text)
    with pytest.raises(InputError, match=f"trinity.toml: .*({message})"):
        load_config(None, tmp_path)


@pytest.mark.parametrize("data", ["", "day.csv", "*.csv", "**/*.csv"])
def test_the_config_beside_the_data_is_found(tmp_path, data):
    (tmp_path / "trinity.toml").write_text("\ufeff[log]\r\ntimezone = 'Asia/Tokyo'")
    assert load_config(None, tmp_path / data).log.timezone == "Asia/Tokyo"


def test_a_model_brings_its_defaults_and_the_users_keys_win():
    paper = Config(model={"name": "trinity-paper"}, training={"batch_size": 64})
    assert (paper.gate.mode, paper.training.learning_rate) == ("paper", 1e-4)
    ours = paper.for_model("trinity")
    assert (ours.gate.mode, ours.training.batch_size) == ("default", 64)
    assert ours.training.learning_rate == Config().training.learning_rate


@pytest.mark.parametrize("name", ["paper", "kuairand", "mind", "ebnerd"])
def test_the_shipped_configs_load(name):
    assert load_config(REPO / "pipeline" / f"{name}.toml") != Config()
