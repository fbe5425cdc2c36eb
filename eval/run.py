"""The end-to-end pipeline: from articles to a benchmark, an encoder, a classifier and a report."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from electra_jax.common import storage
from electra_jax.common.errors import UserError
from electra_jax.common.logging import log_info
from electra_jax.common.run_directory import lock_output_directory, read_stored_settings
from electra_jax.common.storage import PathLike, StoragePath
from electra_jax.corpus.files.articles import Article, has_column, read_articles, write_articles
from electra_jax.corpus.files.examples import read_examples
from electra_jax.corpus.gensim_tools import SAMPLE_NEWS, download_sample
from electra_jax.corpus.nli.build import build_nli
from electra_jax.corpus.nli.held_out import exclude_held_out
from electra_jax.corpus.nli.output_files import TRAIN_ARTICLES_FILE
from electra_jax.eval.run_report import write_run_report
from electra_jax.hub.export import is_model_complete
from electra_jax.settings.run import RunSettings
from electra_jax.settings.runtime import Runtime
from electra_jax.tasks.finetuning.comparison import compute_split_scores
from electra_jax.tasks.finetuning.finetune import run_finetuning
from electra_jax.tasks.finetuning.predict import load_classifier
from electra_jax.tasks.finetuning.splits import Split
from electra_jax.tasks.pretraining.electra import pretrain

EXTRA_TEXT_FILE = "more_text.jsonl"
OUTPUT_NAMES = "nli", "pretrain", "finetune", "report.html", "metrics.json", EXTRA_TEXT_FILE
DEMO_STEPS = 300


def run(
    articles: Sequence[PathLike],
    out: PathLike,
    settings: RunSettings | None = None,
    runtime: Runtime | None = None,
    *,
    text: Sequence[PathLike] = (),
) -> dict[str, Any]:
    """Build a benchmark from news, pretrain ELECTRA, finetune it and write a report.

    Args:
        articles: Files or directories of articles. If empty, gensim's English sample is used.
        out: The output directory. An interrupted run resumes there.
        settings: The settings of all stages.
        runtime: Device and checkpoint settings.
        text: Additional pretraining text.

    Returns:
        The contents of `metrics.json`, in which `floors` holds the best lexical baselines, and
        `at_chance` is True if the classifier has not learned its task.

    Raises:
        UserError: An input or setting is invalid, or `out` has different settings.
    """
    settings, is_demo = settings or RunSettings(), not articles
    if is_demo:
        if settings.language not in (None, "en"):
            raise UserError("--language has no effect without ARTICLES: the sample is in English.")
        log_info("No ARTICLES: using 300 English news stories. This only shows the workflow.")
        articles = [_write_demo_articles()]
        steps = settings.steps or read_stored_settings(out).get("steps") or DEMO_STEPS
        settings = replace(settings, language="en", steps=steps)
    inputs = {"ARTICLES": articles, "--text": text}
    with lock_output_directory(out, "run", settings, inputs, OUTPUT_NAMES) as directory:
        if _is_finished(directory):
            log_info(f"{out} is already finished.")
            return storage.read_json(directory / "metrics.json")
        benchmark, nli_settings, column = directory / "nli", settings.nli, settings.text_column
        if not has_column(articles, column) and has_column(text, column):
            nli_settings = replace(nli_settings, text_column=None)
        summary = build_nli(articles, benchmark, nli_settings)
        corpus = [benchmark / TRAIN_ARTICLES_FILE]
        if text:
            corpus.append(directory / EXTRA_TEXT_FILE)
            if not corpus[-1].exists():
                extra_articles = read_articles(text, column, require_column=False)
                write_articles(corpus[-1], exclude_held_out(extra_articles, benchmark))
        pretraining = pretrain(corpus, directory / "pretrain", settings.pretraining, runtime)
        encoder, classifier = directory / "pretrain" / "model", directory / "finetune"
        train, valid, test = (benchmark / f"{split}.csv" for split in ("train", "valid", "test"))
        finetune_settings = settings.finetuning
        if stored := read_stored_settings(classifier):  # A started run keeps its labels.
            finetune_settings = replace(finetune_settings, label_names=stored.get("label_names"))
        finetuning = run_finetuning(
            encoder,
            train,
            classifier,
            finetune_settings,
            runtime,
            valid=valid,
            test=test,
            writes_report=False,
        )
        if not {"valid", "test"} <= finetuning.keys():
            raise UserError(
                "The benchmark's validation or test pairs have one label only, so they cannot be "
                "scored. Add articles or increase --pairs, and choose another --out."
            )
        scores = {"standard": finetuning["test"]}
        # As published, the training pairs contain the hard test set's paragraphs.
        if not settings.as_published:
            scores["hard"] = _score_pairs(classifier, benchmark / "hard" / "test.csv", runtime)
        metrics = {
            "recipe": finetuning["recipe"]["name"],
            "demo": is_demo,
            "at_chance": finetuning.get("at_chance", False),
            "held_out": pretraining["held_out"],
            "test": scores,
            "floors": summary["floors"],
        }
        write_run_report(directory, metrics, pretraining, finetuning)
        storage.write_json(directory / "metrics.json", metrics)
        return metrics


def _is_finished(directory: StoragePath) -> bool:
    has_results = all((directory / name).exists() for name in ("metrics.json", "report.html"))
    models = "pretrain/model", "pretrain/generator", "finetune/model"
    return has_results and all(is_model_complete(directory / name) for name in models)


def _write_demo_articles() -> Path:
    stories = download_sample(SAMPLE_NEWS).read_text(encoding="utf-8")
    path = storage.get_cache_directory("demo") / "lee_background.jsonl"
    lines = enumerate(stories.splitlines(), 1)
    write_articles(path, (Article(str(number), "", (line.strip(),)) for number, line in lines))
    return path


def _score_pairs(model: PathLike, pairs: PathLike, runtime: Runtime | None) -> dict[str, float]:
    classifier, examples = load_classifier(model, runtime), read_examples(pairs)
    split = Split(examples.texts, classifier.task.encode_targets(examples))
    return compute_split_scores(classifier.task, split, classifier.logits(split.texts), None)
