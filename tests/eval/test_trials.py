import pytest

from electra_jax.eval.recipe import read_recipe
from electra_jax.eval.redirection import redirect_recipe
from electra_jax.eval.trials import TrialGrid
from electra_jax.settings.experiments import GridSettings, Redirection
from electra_jax.settings.finetune import FinetuneSettings
from tests.eval.conftest import read_csv_rows

pytestmark = pytest.mark.usefixtures("fake_finetune", "skip_documents")


def test_flags_override_recipe_settings(cli, fake_finetune, recipe, tmp_path):
    text = "seeds = 1\nsettings = {epochs = 9, head = 'ann'}\ntune.batch_size = [8, 16]"
    cli("sweep", recipe(text), "--out", tmp_path / "out", "--steps", 5, "--batch-size", 4)
    (settings,) = (call["settings"] for call in fake_finetune.calls)
    assert (settings.epochs, settings.steps, settings.batch_size, settings.head) == (
        None,
        5,
        4,
        "ann",
    )


@pytest.mark.slow
@pytest.mark.parametrize("published, runs", [(False, 7 * 2 * 3), (True, 7 * 2 * 4)])
def test_only_published_recipe_validates_on_test_set(
    cli, fake_finetune, encoder, data, tmp_path, published, runs
):
    arguments = "--model", encoder, "--data", data, "--out", tmp_path
    _, stdout, _ = cli("sweep", "qqp-table4", *arguments, *["--as-published"] * published)
    assert len(fake_finetune.calls) == runs
    assert {call["valid"] == str(data / "valid.csv") for call in fake_finetune.calls} == {published}
    assert {call["settings"].as_published for call in fake_finetune.calls} == {published}
    assert ("the scores are optimistic" in stdout) == published
    comparisons = read_csv_rows(tmp_path / "comparisons.csv")
    assert len(comparisons) == 2 * 21 + 7 and {row["metric"] for row in comparisons} == {"f1"}


def test_head_flag_at_default_value_overrides_recipe(cli, fake_finetune, recipe, tmp_path):
    command = "sweep", recipe("seeds = 1\nsettings.head = 'ann'"), "--out", tmp_path / "out"
    assert cli(*command, "--head", "standard")[0] == 0
    assert [call["settings"].head for call in fake_finetune.calls] == ["standard"]
    assert cli(*command)[0] == 2


RECIPE = """
seeds = 2
percents = [100, 12.5]
settings = { epochs = 2, dropout = 0, text_columns = "s1,s2" }
tune = { learning_rate = [1e-4] }
as_published = { seeds = 1, validate_on_test = true, settings = { steps = 5 } }
rows."My Model" = { model = "encoder", settings = { head = "ann" } }
data.pairs = { train = "train.csv", test = "test.csv" }
"""
OTHER_SETTINGS = FinetuneSettings(
    head="gru",
    steps=3,
    batch_size=4,
    learning_rate=0.1,
    layer_decay=0.5,
    patience=2,
    dropout=0.1,
    attention_dropout=0.2,
    max_length=16,
    text_length=8,
    prompt="p",
    label_columns="label",
    freeze=True,
    random_init=True,
    seed=7,
)


@pytest.mark.parametrize(
    ("flags", "options", "expected"),
    [
        (
            FinetuneSettings(),
            GridSettings(),
            {
                "my-model-100pc-seed0-65851a693711": "0ab26c1157a3",
                "my-model-100pc-seed1-c45c821d2a7a": "b919f5c5735f",
                "my-model-12.5pc-seed0-6ce605681fca": "acbb1846e425",
                "my-model-12.5pc-seed1-8c133be56a7f": "801afd1d143f",
            },
        ),
        (
            FinetuneSettings(as_published=True),
            GridSettings(),
            {
                "my-model-100pc-seed0-ca33754af202": "7e902d43759f",
                "my-model-12.5pc-seed0-603539ac646e": "9173260c99f1",
            },
        ),
        (
            OTHER_SETTINGS,
            GridSettings(seeds=1, subset_seed=3),
            {
                "my-model-100pc-seed7-c6576f228db3": "0460d94862e4",
                "my-model-12.5pc-seed7-a4518ed661a4": "ea1e79ae8c3e",
            },
        ),
    ],
)
def test_trial_names_and_keys_match_stored_sweeps(tmp_path, flags, options, expected):
    """`expected` is what existing sweeps store; with other values they would run again."""
    (path := tmp_path / "recipe.toml").write_text(RECIPE)
    (tmp_path / "train.csv").write_bytes(b"s1,s2,label\na,b,0\n")
    (tmp_path / "test.csv").write_bytes(b"s1,s2,label\nc,d,1\n")
    grid = TrialGrid(redirect_recipe(read_recipe(path), path, Redirection()), flags, options)
    assert {trial.name: trial.key for trial in grid.trials} == expected
