"""`ulmfit pretrain`, and its model in `finetune` and `predict`."""

import shutil

import numpy as np
import pytest

from electra_jax import evaluate
from electra_jax.cli import main
from electra_jax.common.errors import Preempted
from electra_jax.common.storage import read_json
from electra_jax.corpus.files.tables import read_table, write_table
from electra_jax.data.example_batches import ExampleLoader
from electra_jax.data.streams import StreamLoader
from tests.samples import (
    WORDS,
    assert_same_params,
    build_split_flags,
    generate_sentence,
    load_run_params,
    start_hosts,
    wait_for_exit,
    write_pairs,
)

pytestmark = pytest.mark.slow


def run_command(arguments, output_path, *flags):
    return main([*map(str, (*arguments, "--out", output_path, *flags))])


def raise_preempted(*_):
    raise Preempted


def run_until_preempted(loader_class, stop_step, arguments, output_directory):
    """Run a command until it requests the batch of `stop_step` from a `loader_class`."""
    get_batch = loader_class.get_batch

    def get_batch_or_preempt(loader, step, row_indices):
        if step == stop_step:
            raise Preempted
        return get_batch(loader, step, row_indices)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(loader_class, "get_batch", get_batch_or_preempt)
        assert run_command(arguments, output_directory, "--checkpoint-every", stop_step - 1) == 75


@pytest.fixture(scope="module")
def pretrain_command(corpus):
    return "ulmfit", "pretrain", corpus, "--steps", 120, "--batch-size", 7, "--length", 12


@pytest.fixture(scope="module")
def language_model(pretrain_command, tmp_path_factory):
    directory = tmp_path_factory.mktemp("language-model")
    assert run_command(pretrain_command, directory) == 0
    return directory


@pytest.fixture(scope="module")
def finetune_command(language_model, pairs):
    return "finetune", language_model / "model", *build_split_flags(pairs), "--epochs", 3


@pytest.fixture(scope="module")
def classifier(finetune_command, tmp_path_factory):
    directory = tmp_path_factory.mktemp("classifier")
    assert run_command(finetune_command, directory) == 0
    return directory


@pytest.fixture
def fastai_directory(tmp_path):
    """A random three-layer language model, in the files that fastai saves."""
    torch_lstm = pytest.importorskip("tests.models.torch_lstm")
    return torch_lstm.TorchLanguageModel().write_fastai_model(tmp_path / "fastai")


def test_language_model_outperforms_unigram_model(language_model):
    scores = read_json(language_model / "metrics.json")["held_out"]
    assert scores["perplexity"] < scores["unigram_perplexity"] / 2


def test_resumed_pretraining_equals_uninterrupted(
    pretrain_command, language_model, tmp_path, capsys
):
    run_until_preempted(StreamLoader, 51, pretrain_command, tmp_path)
    assert run_command(pretrain_command, tmp_path) == 0
    assert "Resuming from step 50" in capsys.readouterr().err
    assert_same_params(tmp_path, language_model)
    assert run_command(pretrain_command, tmp_path, "--seed", 1) == 2
    assert "--seed was 0 and is now 1" in capsys.readouterr().err


def test_deleted_model_is_exported_again(pretrain_command, language_model, tmp_path, capsys):
    shutil.copytree(language_model, tmp_path, dirs_exist_ok=True)
    shutil.rmtree(tmp_path / "model")
    assert run_command(pretrain_command, tmp_path) == 0
    assert "Resuming from step 120" in capsys.readouterr().err
    assert_same_params(tmp_path, language_model)
    assert run_command(pretrain_command, tmp_path) == 0
    assert "already finished" in capsys.readouterr().err


def test_classifier_learns_and_predict_reproduces_probabilities(classifier, pairs, tmp_path):
    assert read_json(classifier / "metrics.json")["test"]["accuracy"] > 0.9
    assert run_command(["predict", classifier / "model", pairs["test"]], tmp_path / "out.csv") == 0
    expected = read_table(classifier / "test_predictions.csv").get_column("p_1")
    assert read_table(tmp_path / "out.csv").get_column("p_1") == expected


def test_finetuning_resumes_in_both_stages(finetune_command, classifier, tmp_path, capsys):
    run_until_preempted(StreamLoader, 3, finetune_command, tmp_path)
    run_until_preempted(ExampleLoader, 15, finetune_command, tmp_path)
    assert run_command(finetune_command, tmp_path) == 0
    messages = [line for line in capsys.readouterr().err.splitlines() if "Resuming" in line]
    assert messages == ["Resuming from step 2", "Resuming from step 14"]
    assert_same_params(tmp_path, classifier)


def test_params_are_independent_of_test_rows(finetune_command, classifier, tmp_path):
    rows = [["unseen words", "quite new", index % 2] for index in range(9)]
    write_table(test_path := tmp_path / "other.csv", ["s1", "s2", "label"], rows)
    arguments = list(finetune_command)
    arguments[arguments.index("--test") + 1] = test_path
    assert run_command(arguments, tmp_path / "run") == 0
    assert_same_params(tmp_path / "run", classifier)


def test_random_init_discards_pretrained_params(
    finetune_command, language_model, classifier, tmp_path
):
    def correlate_with_pretrained(run):
        name = "model/encoder.layers.0.weight_hh"
        matrices = (load_run_params(path)[name].ravel() for path in (run, language_model))
        return np.corrcoef(*matrices)[0, 1]

    assert run_command(finetune_command, tmp_path, "--random-init", "--seed", 1) == 0
    assert read_json(tmp_path / "metrics.json")["test"]["accuracy"] > 0.9
    assert abs(correlate_with_pretrained(tmp_path)) < 0.1
    assert correlate_with_pretrained(classifier) > 0.5


def test_fastai_model_learns_multi_label_task_as_published(fastai_directory, tmp_path):
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=(300, 2))
    rows = [[f"{generate_sentence(rng, 1, 2)} {WORDS[a]} {WORDS[2 + b]}", a, b] for a, b in labels]
    write_table(table := tmp_path / "table.csv", ["text", "a", "b"], rows)
    command = "finetune", fastai_directory, "--train", table, "--test", table, "--as-published"
    assert run_command(command, tmp_path / "run", "--label-columns", "a,b", "--batch-size", 16) == 0
    metrics = read_json(tmp_path / "run/metrics.json")
    assert metrics["recipe"]["name"] == "as-published"
    assert sorted({point["unfrozen"] for point in metrics["curve"]}) == [1, 2, 3, 4, 5]
    assert metrics["test"]["accuracy"] > 0.8


def test_regression_fits_scores_with_any_offset_and_unit(language_model, tmp_path):
    train, test = (
        write_pairs(tmp_path / f"{count}.csv", count, count, ("1900.5", "2000.5"))
        for count in (320, 100)
    )
    command = "finetune", language_model, "--train", train, "--test", test, "--epochs", 3
    assert run_command(command, tmp_path / "run") == 0
    metrics = read_json(tmp_path / "run/metrics.json")
    # Predicting the mean has an error of 2,500.
    assert metrics["test"]["mse"] < 800 and metrics["test"]["pearson"] > 0.85
    (best,) = (x for x in metrics["evaluations"] if x["step"] == metrics["best_step"])
    assert best["mse"] == pytest.approx(metrics["valid"]["mse"], rel=1e-3)
    assert evaluate(tmp_path / "run", test)[str(test)] == pytest.approx(metrics["test"], rel=1e-3)


def test_tagging_is_refused(cli, language_model, tmp_path):
    (train := tmp_path / "train.csv").write_text("tokens,tags\na b,B-PER O\nc d,O B-PER\n")
    code, _, stderr = cli("finetune", language_model, "--train", train, "--out", tmp_path / "run")
    assert code == 2 and "Tagging needs a transformer" in stderr


def test_overwrite_deletes_both_stages(finetune_command, classifier, tmp_path):
    shutil.copytree(classifier, tmp_path, dirs_exist_ok=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("electra_jax.tasks.finetuning.ulmfit.UlmfitFinetuner.fit", raise_preempted)
        assert run_command(finetune_command, tmp_path, "--overwrite", "--seed", 1) == 75
    assert [path.name for path in tmp_path.iterdir()] == ["settings.json"]


def test_pretraining_with_refused_flag_overwrites_nothing(
    pretrain_command, language_model, tmp_path
):
    shutil.copytree(language_model, tmp_path, dirs_exist_ok=True)
    assert run_command(pretrain_command, tmp_path, "--overwrite", "--text-column", "body") == 2
    assert_same_params(tmp_path, language_model)


def test_two_hosts_finetune_like_one(finetune_command, classifier, tmp_path):
    for host in start_hosts(*finetune_command, "--out", tmp_path):
        assert "over 2 hosts" in wait_for_exit(host)
    assert_same_params(tmp_path / "language_model", classifier / "language_model", 1e-4)
    actual, expected = (
        [point["loss"] for point in read_json(run / "metrics.json")["curve"]]
        for run in (tmp_path, classifier)
    )
    np.testing.assert_allclose(actual, expected, atol=2e-3)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--head", "bilstm"], "Remove --head"),
        (["--batch-size", 1], "--batch-size must be 2 or more"),
        (["--as-published", "--patience", 2], "Remove --patience"),
    ],
)
def test_inapplicable_flags_are_refused(cli, finetune_command, tmp_path, flags, message):
    code, _, stderr = cli(*finetune_command, "--out", tmp_path, *flags)
    assert code == 2 and message in stderr
    assert not list(tmp_path.iterdir())


def test_predict_refuses_language_model(cli, language_model, pairs, tmp_path):
    code, _, stderr = cli("predict", language_model, pairs["test"], "--out", tmp_path / "out.csv")
    assert code == 2 and "has no classifier" in stderr
