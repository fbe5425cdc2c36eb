import shutil
from typing import get_args

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file

from electra_jax import FinetuneSettings, finetune, predict
from electra_jax.common.storage import read_json, write_json
from electra_jax.corpus.files.tables import write_table
from electra_jax.settings.finetune import CLASSICAL_HEADS, HeadName
from electra_jax.tasks.finetuning.finetune import RunVersions, run_finetuning
from tests.samples import (
    STORED_ENCODER,
    WORDS,
    assert_same_params,
    build_split_flags,
    copy_unfinished_run,
    generate_sentence,
    list_checkpoint_steps,
    write_pairs,
    write_splits,
)

pytestmark = pytest.mark.slow


def get_training_options(head, epochs):
    return {} if head in CLASSICAL_HEADS else {"epochs": epochs, "learning_rate": 2e-3}


def read_frame(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def assert_same_probabilities(predictions_path, run, tolerance):
    actual, expected = map(read_frame, (predictions_path, run / "test_predictions.csv"))
    np.testing.assert_allclose(actual.p_1.astype(float), expected.p_1.astype(float), atol=tolerance)


@pytest.mark.parametrize("head", get_args(HeadName))
def test_head_learns_and_saved_model_reproduces_predictions(cli, pretrained, pairs, tmp_path, head):
    flags, run = ("--epochs", 8, "--learning-rate", 2e-3), tmp_path / "run"
    if head in CLASSICAL_HEADS:
        # Three repetitions barely affect the frozen [CLS] vector of a 200-step model.
        flags, pairs = (), write_splits(tmp_path, repeat_count=9)
    flags += "--head", head, *build_split_flags(pairs)
    assert cli("finetune", pretrained / "model", *flags, "--out", run)[0] == 0
    scores = read_json(run / "metrics.json")["test"]
    assert scores["accuracy"] > scores["majority_accuracy"] + 0.1
    assert {path.suffix for path in (run / "model").iterdir()} == {".json", ".safetensors", ".md"}

    assert cli("predict", run / "model", pairs["test"], "--out", tmp_path / "out.csv")[0] == 0
    table = read_frame(tmp_path / "out.csv")
    assert table[["s1", "s2", "label"]].equals(read_frame(pairs["test"]))
    assert (table.prediction == table.label).mean() == scores["accuracy"]
    assert_same_probabilities(tmp_path / "out.csv", run, 0.02 if head == "forest" else 1e-4)


@pytest.mark.parametrize("head", ["standard", "svm", "xgboost"])
def test_label_and_column_spellings_are_preserved(pretrained, tmp_path, head):
    labels = "NA", "007", "null"
    train = write_pairs(tmp_path / "train.tsv", 300, 0, labels, ("Noise", "Body", "Kind"))
    settings = FinetuneSettings(
        head=head, text_columns="body", label_columns="kind", **get_training_options(head, 8)
    )
    finetune(pretrained, train, tmp_path / "run", settings)
    table = read_frame(predict(tmp_path / "run", train, tmp_path / "out.csv"))
    assert list(table)[3:] == ["prediction", "p_007", "p_NA", "p_null"]
    assert (table.prediction == table.Kind).mean() > 0.9
    np.testing.assert_allclose(table.iloc[:, 4:].astype(float).sum(axis=1), 1)


@pytest.mark.parametrize("head", ["standard", "svm"])
def test_head_learns_multi_label_task(pretrained, tmp_path, head):
    rng = np.random.default_rng(0)
    rows = [
        [f"{WORDS[a]} {WORDS[2 + b]} " * 3 + generate_sentence(rng, 1, 2), a, b]
        for a, b in rng.integers(2, size=(300, 2))
    ]
    write_table(train := tmp_path / "train.csv", ["text", "sick", "dengue"], rows)
    settings = FinetuneSettings(
        head=head, label_columns="sick,dengue", **get_training_options(head, 12)
    )
    assert finetune(pretrained, train, tmp_path / "run", settings)["valid"]["accuracy"] > 0.85
    table = read_frame(predict(tmp_path / "run", train, tmp_path / "out.csv"))
    assert set(table.prediction) == {"", "sick", "dengue", "sick|dengue"}
    assert ((table.p_dengue.astype(float) > 0.5) == (table.dengue == "1")).mean() > 0.85


@pytest.mark.parametrize("random_init", [False, True])
def test_frozen_encoder_keeps_initial_params_and_predict_uses_prompt(
    pretrained, pairs, tmp_path, random_init
):
    prompt, run = "adalah parafrase dari", tmp_path / "run"
    settings = FinetuneSettings(steps=2, freeze=True, random_init=random_init, prompt=prompt)
    finetune(pretrained, pairs["train"], run, settings, test=pairs["test"])
    original, finetuned = (
        load_file(path / "model/model.safetensors") for path in (pretrained, run)
    )
    names = [name for name, value in original.items() if name in finetuned and value.ndim == 2]
    assert {(finetuned[name] == original[name]).all() for name in names} == {not random_init}
    assert_same_probabilities(predict(run, pairs["test"], tmp_path / "out.csv"), run, 1e-6)


def test_training_used_embedding_rows_equals_training_full_table(
    cli, pretrained, pairs, tmp_path, monkeypatch
):
    command = "finetune", pretrained, "--train", pairs["valid"], "--as-published"
    command += "--checkpoint-every", 6, "--out"
    full_run, compact_run = tmp_path / "full", tmp_path / "compact"
    assert cli(*command, full_run)[0] == 0
    monkeypatch.setattr("electra_jax.tasks.finetuning.encoder.TABLE_SIZE_MULTIPLE", 1)
    assert cli(*command, compact_run)[0] == 0
    assert_same_params(compact_run, full_run, 1e-6)
    assert cli("export", compact_run, "--step", 6, "--out", tmp_path / "exported/model")[0] == 0
    assert_same_params(tmp_path / "exported", compact_run)


def test_unknown_tokens_and_constant_predictions_cause_warnings(cli, pretrained, tmp_path):
    columns = ["text", "label"]
    write_table(train := tmp_path / "train.csv", columns, [["中文", i % 2] for i in range(20)])
    write_table(valid := tmp_path / "valid.csv", columns, [["日本", 0], ["日本", 1]])
    flags = "--train", train, "--valid", valid, "--head", "svm", "--out", tmp_path / "run"
    code, stdout, stderr = cli("finetune", pretrained, *flags)
    assert "of the tokens are unknown" in stderr and "predicts the same label" in stderr
    assert code == 2 and "at chance on the train rows" in stderr and "accuracy" not in stdout
    scores = read_json(tmp_path / "run/metrics.json")["valid"]
    assert scores["accuracy"] == scores["majority_accuracy"] == 0.5


def test_pair_with_empty_text_stays_in_predictions(pretrained, pairs, tmp_path):
    finetune(pretrained, pairs["valid"], tmp_path / "run", FinetuneSettings(head="svm"))
    (tmp_path / "in.csv").write_text("s1,s2\nba,de\nba,\nga,ki\n")
    table = read_frame(predict(tmp_path / "run", tmp_path / "in.csv", tmp_path / "out.csv"))
    assert table.s2.tolist() == ["de", "", "ki"]


def test_single_class_test_file_gets_predictions_but_no_score(cli, pretrained, pairs, tmp_path):
    (test := tmp_path / "test.csv").write_text("premise,hypothesis,label\na,b,1\nc,d,\ne,f,1.0\n")
    flags = "--train", pairs["valid"], "--test", test, "--head", "svm", "--out", tmp_path / "run"
    code, stdout, stderr = cli("finetune", pretrained, *flags)
    assert code == 0 and "test:" not in stdout and "predictions but no score" in stderr
    assert "test" not in read_json(tmp_path / "run/metrics.json")
    predictions = read_frame(tmp_path / "run/test_predictions.csv")
    assert predictions[["line", "premise", "hypothesis", "label"]].to_numpy().tolist() == [
        ["2", "a", "b", "1"],
        ["4", "e", "f", "1.0"],
    ]


def test_deleted_model_is_restored_and_checkpoints_are_removed(cli, pretrained, pairs, tmp_path):
    command = "finetune", pretrained, "--train", pairs["train"], "--steps", 2, "--freeze", "--out"
    assert cli(*command, tmp_path / "first", "--checkpoint-every", 1)[0] == 0
    assert list_checkpoint_steps(tmp_path / "first") == [1, 2]
    run = shutil.copytree(tmp_path / "first", tmp_path / "second")
    (run / "model/model.safetensors").unlink()
    code, _, stderr = cli(*command, run)
    assert code == 2 and "lacks its config, weights or tokenizer" in stderr
    shutil.rmtree(run / "model")
    code, _, stderr = cli(*command, run)
    assert code == 0 and "Resuming from step 2" in stderr and not (run / "checkpoints").exists()
    assert_same_params(run, tmp_path / "first")
    assert "already finished" in cli(*command, run)[2]


def test_split_version_1_run_resumes_on_original_rows(
    cli, pretrained, pairs, tmp_path, monkeypatch
):
    command = "finetune", pretrained, "--train", pairs["train"], "--test", pairs["train"]
    command += "--steps", 2, "--freeze", "--checkpoint-every", 1, "--out"
    with monkeypatch.context() as patch:
        patch.setitem(run_finetuning.__kwdefaults__, "versions", RunVersions(1, 1))
        assert cli(*command, tmp_path / "first")[0] == 0
    run = copy_unfinished_run(tmp_path / "first", tmp_path / "second", "2")
    record = read_json(run / "settings.json")
    del record["settings"]["split_version"], record["settings"]["recipe_version"]
    write_json(run / "settings.json", record)
    code, _, stderr = cli(*command, run)
    assert code == 0 and "Resuming from step 1" in stderr and "scores are optimistic" in stderr
    assert_same_params(run, tmp_path / "first")


def test_resumed_run_uses_stored_attention_dropout(cli, pairs, tmp_path):
    command = "finetune", STORED_ENCODER, "--train", pairs["valid"], "--steps", 2, "--out", tmp_path
    assert cli(*command)[0] == 0
    manifest = read_json(tmp_path / "blueprint.json")
    assert manifest["spec"]["sizes"]["attention_dropout"] == 0
    manifest["spec"]["sizes"]["attention_dropout"] = 0.1
    write_json(tmp_path / "blueprint.json", manifest)
    shutil.rmtree(tmp_path / "model")
    assert cli(*command)[0] == 0
    assert read_json(tmp_path / "model/config.json")["attention_probs_dropout_prob"] == 0.1
