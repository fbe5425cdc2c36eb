"""A finetuning run of each task: its outputs, resumption and export."""

import shutil

import numpy as np
import pandas as pd
import pytest
from huggingface_hub import ModelCard

from electra_jax import FinetuneSettings, export, finetune, load_classifier, predict
from electra_jax.common.storage import read_json, write_json
from electra_jax.hub.resolve import find_model
from electra_jax.tasks.finetuning.finetune import RunVersions, run_finetuning
from tests.samples import TABLE_TYPES, assert_same_params, copy_unfinished_run, load_run_params
from tests.tasks.finetuning.samples import TASKS, generate_rows

pytestmark = pytest.mark.slow


def read_rows(path):
    return pd.read_json(path, lines=True, dtype=False).to_dict("records")


@pytest.mark.parametrize(
    ("task_name", "score_name"),
    [
        ("classification", "accuracy"),
        ("multi-label", "macro_f1"),
        ("regression", "spearman"),
        ("tagging", "f1"),
    ],
)
def test_task_is_inferred_and_learned(get_finished_run, task_name, score_name):
    metrics = read_json(get_finished_run(task_name).directory / "metrics.json")
    assert metrics["recipe"]["task"] == task_name and not metrics["at_chance"]
    assert metrics["test"][score_name] > 0.8
    assert metrics["comparison"]["test"]["baseline"]["scores"][score_name] > 0.8
    if task_name == "regression":  # The scores have a mean of 110.5 and a variance of 67.
        assert metrics["test"]["mse"] < 20


@pytest.mark.parametrize("task_name", TASKS)
def test_exported_checkpoint_equals_final_model(get_finished_run, tmp_path, task_name):
    run = get_finished_run(task_name).directory
    assert read_json(run / "metrics.json")["best_step"] == 12
    export(run, tmp_path / "model", step=12)
    assert_same_params(tmp_path, run)
    assert read_json(tmp_path / "model/config.json") == read_json(run / "model/config.json")
    card = ModelCard.load(tmp_path / "model/README.md")
    assert card.data.pipeline_tag == TASKS[task_name].pipeline_tag
    assert "private-directory" not in card.content


@pytest.mark.parametrize("task_name", ["regression", "tagging"])
def test_resumed_run_equals_uninterrupted(cli, get_finished_run, tmp_path, task_name):
    run = get_finished_run(task_name)
    copy_unfinished_run(run.directory, tmp_path, "12")
    code, _, stderr = cli(*run.command, "--out", tmp_path)
    assert code == 0 and "Resuming from step 6" in stderr
    assert_same_params(tmp_path, run.directory)


def test_run_without_recipe_version_resumes_with_version_1(
    cli, get_finished_run, tmp_path, monkeypatch
):
    command = *get_finished_run("classification").command, "--out"
    with monkeypatch.context() as patch:
        patch.setitem(run_finetuning.__kwdefaults__, "versions", RunVersions(2, 1))
        assert cli(*command, tmp_path / "first")[0] == 0
    run = copy_unfinished_run(tmp_path / "first", tmp_path / "second", "12")
    record = read_json(run / "settings.json")
    for name in "recipe_version", "task", "weight_decay", "class_weights", "pooling":
        del record["settings"][name]
    write_json(run / "settings.json", record)
    code, _, stderr = cli(*command, run, "--weight-decay", 0.1)
    assert code == 2 and "--weight-decay has no effect" in stderr
    assert "Resuming from step 6" in cli(*command, run)[2]
    assert_same_params(run, tmp_path / "first")
    assert read_json(run / "metrics.json")["recipe"]["layer_decay"] == 0.8


def test_mean_pooled_export_is_finetuned_without_its_pooling_layer(
    cli, encoder, get_finished_run, tmp_path
):
    run = get_finished_run("regression")
    flags = [flag for flag in run.command[2:] if flag not in ("--pooling", "mean")]
    assert cli("finetune", run.directory, *flags, "--out", tmp_path)[0] == 0
    metrics = read_json(tmp_path / "metrics.json")
    assert metrics["recipe"]["pooling"] == "mean" and metrics["test"]["spearman"] > 0.8
    layer_count = find_model(encoder).config.num_hidden_layers
    assert read_json(tmp_path / "model/config.json")["num_hidden_layers"] == layer_count + 1


@pytest.mark.parametrize("task_name", TASKS)
def test_model_card_has_hub_metadata_and_no_local_path(get_finished_run, task_name):
    run = get_finished_run(task_name).directory
    card, metrics = ModelCard.load(run / "model/README.md"), read_json(run / "metrics.json")
    assert card.data.pipeline_tag == TASKS[task_name].pipeline_tag
    assert card.data.language == ("no" if task_name == "classification" else None)
    scores = {result.metric_type: result.metric_value for result in card.data.eval_results}
    assert scores == pytest.approx(
        {k: metrics["test"][k] for k in metrics["score_names"]}, abs=1e-4
    )
    for name in "README.md", "config.json", "tokenizer_config.json":
        assert str(run.parents[1]) not in (run / "model" / name).read_text()


def test_label_names_replace_class_values(get_finished_run):
    run = get_finished_run("classification")
    assert find_model(run.directory).hf_config["id2label"] == {
        "0": "red",
        "1": "green",
        "2": "blue",
    }
    predictions = load_classifier(run.directory).predict(read_rows(run.test_file))
    assert np.mean(np.array(predictions) == ["red", "green", "blue"] * 10) > 0.8


def test_weight_decay_shrinks_only_matrices_outside_embeddings(cli, get_finished_run, tmp_path):
    run = get_finished_run("classification")
    assert cli(*run.command, "--weight-decay", 30, "--out", tmp_path)[0] == 0
    decayed, reference = load_run_params(tmp_path), load_run_params(run.directory)
    for name, value in decayed.items():
        norm, reference_norm = np.linalg.norm(value), np.linalg.norm(reference[name])
        if "embeddings" in name and name.endswith("weight"):
            assert norm == pytest.approx(reference_norm, rel=0.02), name
        elif value.ndim == 2:
            assert norm < 0.9 * reference_norm, name


def test_class_weights_raise_probability_of_rare_class(encoder, tmp_path):
    rows = generate_rows("classification", 90, 0)
    rows = [row | {"label": {0: 2, 1: 1}.get(i // 9, 0)} for i, row in enumerate(rows)]

    def measure_probability(class_weights):
        settings = FinetuneSettings(steps=2, freeze=True, class_weights=class_weights)
        finetune(encoder, rows, tmp_path / class_weights, settings)
        return load_classifier(tmp_path / class_weights).predict_proba(rows)[:, 2].mean()

    assert measure_probability("none") < 0.15 and measure_probability("balanced") > 0.22


@pytest.mark.parametrize("table_type", TABLE_TYPES)
def test_in_memory_tables_give_same_run_as_files(encoder, get_finished_run, tmp_path, table_type):
    run = get_finished_run("tagging")
    tables = {
        name: TABLE_TYPES[table_type](read_rows(run.test_file.with_stem(name)))
        for name in ("train", "valid", "test")
    }
    settings = FinetuneSettings(epochs=1, batch_size=8, learning_rate=3e-3)
    metrics = finetune(encoder, out=tmp_path, settings=settings, **tables)
    assert metrics["test"] == read_json(run.directory / "metrics.json")["test"]
    assert_same_params(tmp_path, run.directory)
    assert finetune(encoder, out=tmp_path, settings=settings, **tables) == metrics


@pytest.mark.parametrize("task_name", ["multi-label", "tagging"])
def test_predictions_are_independent_of_table_type(get_finished_run, tmp_path, task_name):
    run = get_finished_run(task_name)
    rows, classifier = read_rows(run.test_file), load_classifier(run.directory)
    texts = [row.get("text") or row["tokens"] for row in rows]
    expected = classifier.predict(texts)
    for convert in TABLE_TYPES.values():
        assert classifier.predict(convert(rows)) == expected
        np.testing.assert_equal(
            *(list(classifier.predict_proba(x)) for x in (convert(rows), texts))
        )
    output_rows = read_rows(predict(run.directory, pd.DataFrame(rows), tmp_path / "out.jsonl"))
    expected = expected if task_name == "tagging" else list(map("|".join, expected))
    assert [row["prediction"] for row in output_rows] == expected


def list_contents(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_overwrite_replaces_run_and_keeps_user_files(cli, get_finished_run, tmp_path):
    run = get_finished_run("classification")
    shutil.copytree(run.directory, tmp_path, dirs_exist_ok=True)
    (tmp_path / "notes.txt").write_text("user data")
    command = *run.command, "--seed", 1, "--out", tmp_path
    assert cli(*command)[0] == 2
    code, _, stderr = cli(*command, "--overwrite")
    assert code == 0 and "Resuming" not in stderr
    assert read_json(tmp_path / "metrics.json")["recipe"]["seed"] == 1
    assert (tmp_path / "notes.txt").read_text() == "user data"


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ("user file", "notes.txt, which electra-jax did not write"),
        ("model inside", "would delete MODEL"),
        ("other command", "its command was `pretrain`"),
        ("unused flag", "has no effect"),
        ("corrupt model", "cannot be read"),
    ],
)
def test_refused_overwrite_deletes_nothing(cli, encoder, get_finished_run, tmp_path, case, message):
    run = get_finished_run("classification")
    directory, command = shutil.copytree(run.directory, tmp_path / "run"), list(run.command)
    if case == "user file":
        (directory / "model/notes.txt").write_text("user data")
    elif case == "model inside":
        command[1] = directory / "model"
    elif case == "other command":
        record = read_json(directory / "settings.json")
        write_json(directory / "settings.json", record | {"command": "pretrain"})
    elif case == "unused flag":
        command += "--freeze", "--layer-decay", 0.5
    else:
        command[1] = shutil.copytree(encoder, tmp_path / "corrupt")
        (command[1] / "model.safetensors").write_text("truncated")
    expected = list_contents(directory)
    code, _, stderr = cli(*command, "--out", directory, "--overwrite")
    assert code == 2 and message in stderr
    assert list_contents(directory) == expected
