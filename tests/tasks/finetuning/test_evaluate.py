import gzip
import json
import shutil

import pandas as pd
import pytest

from electra_jax import UserError, evaluate
from electra_jax.common.storage import read_json, write_json
from tests.samples import TABLE_TYPES
from tests.tasks.finetuning.samples import TASKS, generate_rows

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("task_name", TASKS)
def test_scores_and_baseline_equal_those_of_finetune(cli, get_finished_run, tmp_path, task_name):
    run = get_finished_run(task_name)
    files = {name: str(run.test_file.with_stem(name)) for name in ("valid", "test")}
    code, stdout, _ = cli("evaluate", run.directory, *files.values(), "--json", "--out", tmp_path)
    assert code == 0 and list(json.loads(stdout)) == list(files.values())
    expected = read_json(run.directory / "metrics.json")
    comparisons = read_json(tmp_path / "metrics.json")["comparison"]
    for name, file in files.items():
        assert json.loads(stdout)[file] == pytest.approx(expected[name], abs=1e-4)
        baseline_scores = expected["comparison"][name]["baseline"]["scores"]
        assert comparisons[file]["baseline"]["scores"] == pytest.approx(baseline_scores)
        assert file in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_output_directory_is_reused_only_by_same_evaluation(cli, get_finished_run, tmp_path):
    run = get_finished_run("tagging")
    command = "evaluate", run.directory / "model", run.test_file, "--out", tmp_path
    code, stdout, _ = cli(*command)
    assert code == 0 and "entity-level F1" in stdout and "lexical baseline (CRF" in stdout
    assert cli(*command)[:2] == (0, stdout)
    command = "evaluate", run.directory, run.test_file.with_stem("train"), "--out"
    assert cli(*command, tmp_path)[0] == 2
    code, _, stderr = cli(*command, tmp_path, "--overwrite")
    assert code == 0 and "90 text(s)" in stderr and "are training rows" in stderr
    code, _, stderr = cli(*command, run.directory, "--overwrite")
    assert code == 2 and "its command was `finetune`" in stderr


def test_in_memory_tables_and_label_names_give_same_scores(get_finished_run):
    run, rows = get_finished_run("classification"), generate_rows("classification", 30, 30)
    named_rows = [row | {"label": ("red", "Green", "blue")[row["label"]]} for row in rows]
    tables = [convert(rows) for convert in TABLE_TYPES.values()]
    scores = evaluate(run.directory, [run.test_file, *tables, named_rows])
    assert list(scores) == [str(run.test_file), "data 2", "data 3", "data 4", "data 5"]
    assert list(scores.values()) == [evaluate(run.directory, rows)["data"]] * 5


def test_integer_labels_are_ids_of_a_model_that_transformers_saved(get_finished_run, tmp_path):
    run, rows = get_finished_run("classification"), generate_rows("classification", 30, 30)
    model = shutil.copytree(run.directory / "model", tmp_path / "model")
    config = read_json(model / "config.json")
    del config["electra_jax"]
    write_json(model / "config.json", config)
    expected = read_json(run.directory / "metrics.json")["test"]
    assert evaluate(model, rows)["data"] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("labels", "message"), [([0, 7], "line 2: the label '7' is unknown"), ([1, 1], "one class")]
)
def test_unscorable_labels_are_refused(get_finished_run, labels, message):
    table = pd.DataFrame({"text": ["ba", "de"], "label": labels})
    with pytest.raises(UserError, match=message):
        evaluate(get_finished_run("classification").directory, table)


def test_hub_tagger_gets_seqeval_score_of_pytorch_predictions(hub_model, shared_data, tmp_path):
    import torch
    import transformers as hf
    from seqeval import metrics

    directory = hub_model("dslim/bert-base-NER")
    text = gzip.decompress((shared_data / "idner-news-2k/test.txt.gz").read_bytes()).decode()
    sentences = text.replace("\r", "").split("\n\n")[:40]
    (path := tmp_path / "test.txt").write_text("\n\n".join(sentences) + "\n", encoding="utf-8")
    tokenizer = hf.AutoTokenizer.from_pretrained(directory)
    model = hf.AutoModelForTokenClassification.from_pretrained(directory).eval()
    expected, predicted = [], []
    for sentence in sentences:
        words, _, tags = zip(*map(str.split, sentence.splitlines()), strict=True)
        inputs = tokenizer(list(words), is_split_into_words=True, return_tensors="pt")
        with torch.no_grad():
            ids = model(**inputs).logits[0].argmax(-1).tolist()
        first_tokens = map(inputs.word_ids().index, range(len(words)))
        predicted.append([model.config.id2label[ids[index]] for index in first_tokens])
        expected.append(list(tags))
    scores = evaluate(directory, path)[str(path)]
    assert scores["examples"] == 40 and scores["f1"] > 0.2
    assert scores["f1"] == pytest.approx(metrics.f1_score(expected, predicted))
    assert scores["accuracy"] == pytest.approx(metrics.accuracy_score(expected, predicted))
