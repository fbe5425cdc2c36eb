import shutil

import pandas as pd
import pytest
from huggingface_hub import ModelCard

import electra_jax
from electra_jax.common.run_directory import hash_files
from electra_jax.common.storage import read_json, write_json
from electra_jax.corpus.files.articles import read_articles
from tests.corpus.nli.news import make_news, read_csv, read_pair_texts, write_news

SCRIPT = "<script>alert(1)"  # The reader would remove a closed element as HTML.
SETTINGS = electra_jax.RunSettings(language="tl", steps=4, epochs=1, text_column="isi")


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """A run whose added text repeats every article, the held-out ones too."""
    directory = tmp_path_factory.mktemp("run")
    news = [[p.replace(" ", f" {SCRIPT} ", 1) for p in article] for article in make_news(100)]
    articles = write_news(directory / "news.jsonl", news)
    extra_text = write_news(directory / "more.jsonl", news + make_news(5, seed=1))
    extra_text.write_text(extra_text.read_text().replace('"text":', '"isi":'))
    electra_jax.run(str(articles), directory / "out", SETTINGS, text=str(extra_text))
    return directory / "out"


@pytest.mark.slow
def test_pretraining_text_excludes_held_out_paragraphs(finished):
    held_out = read_pair_texts(
        *finished.glob("nli/**/valid.csv"), *finished.glob("nli/**/test.csv")
    )
    sources = finished / "nli/train_articles.jsonl", finished / "more_text.jsonl"
    training_texts = {text for article in read_articles(sources) for text in article.paragraphs}
    assert len(held_out) > 100 and not held_out & training_texts
    assert (
        read_pair_texts(finished / "nli/train.csv") | set(make_news(5, seed=1)[0]) <= training_texts
    )
    cached = read_json(finished / "pretrain/settings.json")["inputs"]["TEXT"]
    assert cached == hash_files(sources)


@pytest.mark.slow
def test_report_scores_both_test_sets_and_escapes_text(finished, tmp_path):
    metrics, page = read_json(finished / "metrics.json"), (finished / "report.html").read_text()
    assert "<script" not in page and "&lt;script&gt;" in page and 'src="data:image' in page
    for name, test in {"standard": "nli/test.csv", "hard": "nli/hard/test.csv"}.items():
        predictions = electra_jax.predict(
            finished / "finetune", finished / test, tmp_path / f"{name}.csv"
        )
        table = pd.read_csv(predictions)
        accuracy = (
            table.prediction == table.label.map({0: "entailment", 1: "contradiction"})
        ).mean()
        assert metrics["test"][name]["accuracy"] == pytest.approx(accuracy)
        assert len(table) == len(read_csv(finished / test))
        assert f"{name} test set the model scores {accuracy:.1%}" in page


@pytest.mark.slow
def test_command_detects_run_finished_by_api(cli, finished):
    command = "run", finished.parent / "news.jsonl", "--text", finished.parent / "more.jsonl"
    command = *command, "--text-column", "isi"
    command = *command, "--language", "tl", "--epochs", 1, "--out", finished, "--steps"
    code, stdout, stderr = cli(*command, 4)
    assert code == 0 and "already finished" in stderr and "Hard test set" in stdout
    baseline = read_json(finished / "metrics.json")["floors"]["hard"]["accuracy"]
    assert f"best lexical baseline: accuracy {baseline:.1%}" in stdout
    assert "--steps was 4 and is now 5" in cli(*command, 5)[2]


@pytest.mark.slow
def test_models_have_label_names_and_language(finished):
    config = read_json(finished / "finetune/model/config.json")
    assert config["id2label"] == {"0": "entailment", "1": "contradiction"}
    for stage in "finetune", "pretrain":
        assert ModelCard.load(finished / stage / "model/README.md").data.language in ("tl", ["tl"])
    assert not (finished / "finetune/report.html").exists()


@pytest.mark.parametrize("language", [None, "und"])
def test_undetermined_language_is_omitted_from_model_cards(language):
    settings = electra_jax.RunSettings(language=language)
    assert settings.pretraining.language is settings.finetuning.language is None


@pytest.mark.slow
@pytest.mark.parametrize("at_chance", [False, True])
def test_run_without_label_names_resumes_and_reports_chance(cli, finished, tmp_path, at_chance):
    out = shutil.copytree(finished, tmp_path / "out")
    (out / "metrics.json").unlink()
    for stage in "pretrain", "finetune":
        record = read_json(out / stage / "settings.json")
        for name in "label_names", "language":
            record["settings"].pop(name, None)
        write_json(out / stage / "settings.json", record)
    metrics = read_json(out / "finetune/metrics.json")
    del metrics["at_chance"]
    write_json(out / "finetune/metrics.json", metrics | ({"at_chance": True} if at_chance else {}))
    table = pd.read_csv(out / "finetune/test_predictions.csv")
    table["prediction"] = table.prediction.map({"entailment": 0, "contradiction": 1})
    table.to_csv(out / "finetune/test_predictions.csv", index=False)
    inputs = finished.parent / "news.jsonl", "--text", finished.parent / "more.jsonl"
    flags = "--text-column", "isi", "--language", "tl", "--epochs", 1, "--steps", 4
    code, stdout, stderr = cli("run", *inputs, *flags, "--out", out)
    assert code == 0, stderr
    page = (out / "report.html").read_text()
    assert ("is at chance" in stdout) == ("is at chance" in page) == at_chance
    assert page.count(">entailment<") + page.count(">contradiction<") == 12


def test_text_column_applies_to_each_extra_table_that_has_it(tmp_path):
    (tmp_path / "a.csv").write_text("text,isi\nheadline,first body\n")
    (tmp_path / "b.csv").write_text("id,text\n1,second body\n")
    articles = read_articles([tmp_path], "isi", require_column=False)
    assert [article.paragraphs for article in articles] == [("first body",), ("second body",)]
