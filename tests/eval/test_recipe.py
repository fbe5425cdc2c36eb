import pytest

from electra_jax.eval.recipe import read_recipe

pytestmark = pytest.mark.usefixtures("fake_finetune", "skip_documents")


@pytest.mark.parametrize(
    "text, flags, message",
    [
        ("seds = 3", (), "seds is not a known key. Did you mean seeds?"),
        ("settings.learning-rate = 1", (), "Did you mean learning_rate?"),
        ("settings.epochs = '3'", (), "settings.epochs: Expected `int | null`"),
        ("tune.head = ['ann', 'cnn']", (), "tune.head must be one of"),
        ("tune.seed = [1, 2]", (), "tune.seed is not allowed"),
        ("tune.epochs = []", (), "tune.epochs must be a list of distinct values"),
        ("[rows.b]", (), "rows.b: Object missing required field `model`"),
        ("tune.epochs = 3", (), "tune.epochs: Expected `array`"),
        ("report = 'chart'", (), "recipe.toml: report must be one of table, degradation"),
        ("as_published.sed = 1", (), "as_published.sed is not a known key. Did you mean seeds?"),
        ("[rows.b]\nmodel = 3", (), "recipe.toml: rows.b.model: Expected `str`"),
        ("[rows.b]\nmodel = 'm'\nprinted = [{test_f = 1}]", (), "rows.b.printed[0].test_f is not"),
        ("[data.b]\nxyz = 1", (), "data.b.xyz is not a known key. The keys are train, valid, test"),
        ("seeds = 0", (), "seeds must be at least 1"),
        ("percents = [150]", (), "at most 100"),
        ("format = 2", (), "Upgrade"),
        ("title = ", (), "line 1"),
        ("", ("--shard", "0/2"), "I from 1 to N"),
        ("", ("--percents", "half"), "takes numbers"),
        ("", ("--only", "b"), "has a, pairs"),
        ("", ("--model", "b=x"), "the names in this recipe are a"),
        ("", ("--test", "missing.csv"), "missing.csv does not exist"),
        ("", ("--label-columns", "kind"), "has no column 'kind'"),
        ("", ("--reuse", "missing"), "has no runs"),
        ("", ("--reuse", "missing", "--keep-models"), "no weights"),
        ("", ("--subset-seed", 1), "--subset-seed has no effect"),
        ("", ("--epochs", 0), "--epochs must be at least 1"),
    ],
)
def test_invalid_recipe_or_flag_is_rejected_before_any_trial(
    cli, fake_finetune, recipe, tmp_path, text, flags, message
):
    code, _, stderr = cli("sweep", recipe(text), "--out", tmp_path / "out", *flags)
    assert code == 2 and message in stderr and not fake_finetune.calls
    assert cli("sweep", recipe("seeds = 1"), "--out", tmp_path / "out")[0] == 0


def read_paper_text(shared_data, name):
    file = shared_data.parent / "papers" / name
    if not file.exists():
        pytest.skip("the papers are not beside this checkout")
    return " ".join(file.read_text().replace("%", "").lower().split())


def test_newsph_recipes_match_published_tables(shared_data):
    paper = read_paper_text(shared_data, "cruz-2020-newsph-nli.txt").replace(" tagalog", "")
    for name, row in read_recipe("newsph-table1").rows.items():
        (p,) = row.published_scores
        values = (
            f"{p.valid_loss:.4f} {p.valid_accuracy:.2f} {p.test_loss:.4f} {p.test_accuracy:.2f}"
        )
        assert f"{name.replace('-', ' ')} {values}" in paper
    for name, row in read_recipe("newsph-table2").rows.items():
        words = [name.replace("-", " ")]
        for p in row.published_scores:
            words.append(f"{p.percent:g} {p.test_loss:.4f} {p.test_accuracy:.2f}")
            if p.percent < 100:
                difference = p.test_accuracy - row.published_scores[0].test_accuracy
                words.append(f"{difference:.2f} {p.degradation_percentage:.2f}")
            words += [f"{row.published_speed:.2f}"] * (p.percent == 30)
        assert " ".join(words) in paper


@pytest.mark.parametrize(
    "number, names",
    [(3, "xgb rf svm"), (4, "bert ann spinalnet lstm bilstm gru bigru"), (5, "pi entailment")],
)
def test_qqp_recipes_match_published_tables(shared_data, number, names):
    rows = read_recipe(f"qqp-table{number}").rows.values()
    lines = []
    for name, row in zip(names.split(), rows, strict=True):
        a, b = row.published_scores
        assert (a.dataset, b.dataset) == ("original", "augmented")
        lines.append(f"{name} {a.test_accuracy} {b.test_accuracy} {a.test_f1} {b.test_f1}")
    assert " ".join(lines) in read_paper_text(shared_data, "kartika-2023-indobert-paraphrase.txt")
