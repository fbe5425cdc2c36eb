import numpy as np
import pytest

from electra_jax import PretrainSettings
from electra_jax.common.storage import read_json
from tests.samples import QUICK_PRETRAINING, assert_same_params


@pytest.mark.slow
def test_generator_and_discriminator_learn(cli, corpus, tmp_path):
    # With the batch size of `pretrained`, 8, the mean swap_auc over seeds is only the threshold.
    options = "--length", 32, "--batch-size", 32, "--vocab-size", 300, "--steps", 200
    assert cli("pretrain", corpus, *options, "--out", tmp_path)[0] == 0
    metrics = read_json(tmp_path / "metrics.json")
    first, last = metrics["evaluations"][0], metrics["held_out"]
    assert last["mlm_loss"] < first["mlm_loss"] - 0.3 and last["swap_auc"] > 0.6
    assert 0.85 < last["always_original_accuracy"] < 0.95
    assert metrics["recipe"]["name"] == "default" and metrics["skipped_steps"] == 0
    for model_name in "model", "generator":
        assert '"learning_rate"' in (tmp_path / model_name / "README.md").read_text()


@pytest.mark.slow
def test_published_recipe_starts_at_loss_of_uniform_predictions(cli, corpus, tmp_path):
    options = *QUICK_PRETRAINING, "--steps", 2, "--as-published"
    assert cli("pretrain", corpus, *options, "--out", tmp_path)[0] == 0
    metrics = read_json(tmp_path / "metrics.json")
    assert metrics["curve"][0]["loss"] == pytest.approx(np.log(300) + 50 * np.log(2), rel=0.1)
    assert metrics["recipe"]["name"] == "as-published"


@pytest.mark.slow
def test_finished_run_accepts_only_its_original_command(
    cli, pretrain_arguments, pretrained, tmp_path
):
    code, stdout, stderr = cli(*pretrain_arguments, "--out", pretrained)
    assert code == 0 and "already finished" in stderr and "AUC" in stdout
    code, _, stderr = cli(*pretrain_arguments, "--seed", 1, "--out", pretrained)
    assert code == 2 and "--seed was 0 and is now 1" in stderr
    (other_text := tmp_path / "other.txt").write_text("Other text.")
    code, _, stderr = cli("pretrain", other_text, *pretrain_arguments[2:], "--out", pretrained)
    assert code == 2 and "contents of TEXT have changed" in stderr


@pytest.mark.slow
def test_init_loads_generator_and_discriminator(cli, corpus, pretrained, tmp_path):
    command = "pretrain", corpus, "--init", pretrained / "model", "--out", tmp_path
    assert (
        cli(*command, "--length", 32, "--batch-size", 8, "--steps", 1, "--learning-rate", 0)[0] == 0
    )
    assert_same_params(tmp_path, pretrained)
    recipe = read_json(tmp_path / "metrics.json")["recipe"]
    assert (recipe["dropout"], recipe["attention_dropout"]) == (0.1, 0)


@pytest.mark.parametrize(("preset", "rate"), [("tiny", 1e-3), ("small", 5e-4), ("base", 2e-4)])
def test_init_derives_learning_rate_and_dropout_from_model(preset, rate):
    config = PretrainSettings(preset=preset, dropout=0.25).build_configs(100)[0]
    resolved = PretrainSettings(init="model").apply_model_defaults(config, {}).resolved
    assert (resolved.learning_rate, resolved.dropout) == (rate, 0.25)
    stored = {"learning_rate": 0.125, "dropout": 0}
    resumed = PretrainSettings(init="model", dropout=0.5).apply_model_defaults(config, stored)
    assert (resumed.learning_rate, resumed.dropout) == (0.125, 0.5)


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        ("", (), "text.txt"),
        ("Only one document here.", (), "one document"),
        ("A b.\n\nC d.", ("--steps", 0), "--steps must be at least 1"),
        ("A b.\n\nC d.", ("--dropout", 1), "--dropout must be"),
        ("A b.\n\nC d.", ("--init", "/no/model"), "not a model"),
        ("A b.\n\nC d.", ("--init", "m", "--vocab-size", 99), "--vocab-size applies to a new"),
        ("A b.\n\nC d.", ("--tokenizer", "t", "--uncased"), "--uncased applies to a new"),
        ("A b.\n\nC d.", ("--preset", "huge"), "huge"),
    ],
)
def test_invalid_input_exits_2(cli, tmp_path, content, flags, message):
    (tmp_path / "text.txt").write_text(content)
    code, _, stderr = cli("pretrain", tmp_path / "text.txt", "--out", tmp_path / "out", *flags)
    assert code == 2 and message in stderr


@pytest.mark.parametrize("command", [["tokenizer"], ["pretrain"], ["ulmfit", "pretrain"]])
def test_text_column_without_table_is_refused(cli, tmp_path, command):
    (text := tmp_path / "text.txt").write_text("One document.\n\nAnother document.")
    code, _, stderr = cli(*command, text, "--out", tmp_path / "out", "--text-column", "body")
    assert code == 2 and "--text-column body has no effect" in stderr


def test_unwritable_output_path_exits_2(cli, corpus):
    code, _, stderr = cli("pretrain", corpus, "--out", corpus.with_name("x" * 300))
    assert code == 2 and "File name too long" in stderr


@pytest.mark.parametrize("output_path", ["text/run", "link-target/run"])
def test_output_inside_input_directory_is_refused(cli, tmp_path, output_path):
    for name in "text", "link-target":
        (tmp_path / name).mkdir()
    (tmp_path / "text/link").symlink_to(tmp_path / "link-target")
    code, _, stderr = cli("pretrain", tmp_path / "text", "--out", tmp_path / output_path)
    assert code == 2 and "is inside" in stderr


def test_existing_model_directory_is_not_overwritten(cli, corpus, tmp_path):
    (tmp_path / "model").mkdir()
    assert "would be overwritten" in cli("pretrain", corpus, "--out", tmp_path)[2]
    assert [path.name for path in tmp_path.iterdir()] == ["model"]
