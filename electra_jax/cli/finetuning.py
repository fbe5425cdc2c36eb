"""Commands that finetune, score and run a model."""

from json import dumps
from typing import Annotated, Any, Literal

from cyclopts import App

import electra_jax
from electra_jax.cli.training import FLATTENED, RuntimeFlags
from electra_jax.common.score_text import describe_difference, format_scores
from electra_jax.settings.finetune import FinetuneSettings
from electra_jax.settings.runtime import Runtime

Precision = Literal["auto", "f32", "bf16"]


def register(app: App, corpus: App) -> None:
    for command in (finetune, evaluate, predict, embed):
        app.command(command)


def finetune(
    model: str,
    /,
    *,
    train: str,
    out: str,
    valid: str | None = None,
    test: str | None = None,
    overwrite: bool = False,
    settings: Annotated[FinetuneSettings | None, FLATTENED] = None,
    runtime: RuntimeFlags = None,
) -> None:
    """Train a model for classification, multi-label classification, regression or tagging.

    Parameters
    ----------
    model
        A model directory, or a name on the Hugging Face Hub.
    train
        A table of texts and labels, or a CoNLL or CoNLL-U file.
    out
        The run directory. The same command resumes there.
    valid
        Selects the best epoch. Without it, a tenth of --train is held out.
    test
        Scored once, at the end.
    overwrite
        Delete the outputs of an earlier run in --out, instead of resuming it.
    """
    metrics = electra_jax.finetune(
        model, train, out, settings, runtime, valid=valid, test=test, overwrite=overwrite
    )
    _print_scores({name: metrics[name] for name in ("valid", "test") if name in metrics}, metrics)
    if metrics.get("at_chance"):
        print("The model is at chance: it has not learned the task.")
    if "comparison" in metrics:
        print(f"Report: {out}/report.html")


def evaluate(
    model: str,
    files: list[str],
    /,
    *,
    out: str | None = None,
    train: str | None = None,
    json: bool = False,
    text_columns: str | None = None,
    label_columns: str | None = None,
    overwrite: bool = False,
    seed: int = 0,
    precision: Precision = "auto",
) -> None:
    """Score a finetuned model on labeled files.

    Parameters
    ----------
    model
        A finetuned model's directory, or a name on the Hugging Face Hub.
    files
        Tables of texts and labels, or CoNLL or CoNLL-U files.
    out
        A directory for report.html and metrics.json.
    train
        The rows for the lexical baseline. Default: those that finetune stored with MODEL.
    json
        Print only a JSON object with each file's scores.
    text_columns
        One or two column names, if they differ from those used in training.
    label_columns
        The column of labels, scores or tags, or several 0/1 columns.
    overwrite
        Replace the outputs of another evaluation in --out.
    seed
        Has no effect: the intervals use a fixed seed.
    precision
        The activation dtype. auto is bf16 on accelerators and f32 on a CPU.
    """
    from electra_jax.tasks.finetuning.evaluate import run_evaluation

    options = out, Runtime(precision=precision), train, overwrite, bool(out) or not json
    results = run_evaluation(
        model, files, *options, text_columns=text_columns, label_columns=label_columns
    )
    if json:
        print(dumps(results["scores"], indent=2))
        return
    _print_scores(results["scores"], results)
    if out:
        print(f"Report: {out}/report.html")


def predict(
    model: str,
    file: str,
    /,
    *,
    out: str,
    text_columns: str | None = None,
    overwrite: bool = False,
    seed: int = 0,
    precision: Precision = "auto",
) -> None:
    """Add a prediction, with its probabilities, to every row of a table.

    Parameters
    ----------
    model
        A finetuned model's directory, or a name on the Hugging Face Hub.
    file
        A table of texts, or a CoNLL or CoNLL-U file.
    out
        The file to write: .csv, .tsv, .jsonl, .json or .parquet.
    text_columns
        One or two column names, if they differ from those used in training.
    overwrite
        Replace an --out that predict wrote from other inputs.
    seed
        Has no effect: prediction draws no random numbers.
    precision
        The activation dtype. auto is bf16 on accelerators and f32 on a CPU.
    """
    runtime = Runtime(precision=precision)
    print(electra_jax.predict(model, file, out, text_columns, runtime, overwrite=overwrite))


def embed(
    model: str,
    file: str,
    /,
    *,
    out: str,
    text_column: str | None = None,
    overwrite: bool = False,
    seed: int = 0,
    precision: Precision = "auto",
) -> None:
    """Write one vector for each row of a table, with the model's own pooling.

    Parameters
    ----------
    model
        A model directory, or a name on the Hugging Face Hub.
    file
        A table of texts, or a .txt file with one text on each line.
    out
        The .npy file to write.
    text_column
        The column that holds the text, where a table has several.
    overwrite
        Replace an --out that embed wrote from other inputs.
    seed
        Has no effect: embedding draws no random numbers.
    precision
        The activation dtype. auto is bf16 on accelerators and f32 on a CPU.
    """
    runtime = Runtime(precision=precision)
    vectors = electra_jax.embed(model, file, out, text_column, runtime, overwrite=overwrite)
    print(f"{len(vectors):,} vectors of size {vectors.shape[1]} in {out}")


def _print_scores(scores: dict[str, dict[str, float]], results: dict[str, Any]) -> None:
    # The metrics of a run that release 0.1.0 finished have neither key.
    score_names = results.get("score_names", {"accuracy": "accuracy", "f1": "F1"})
    for name, values in scores.items():
        comparison = results.get("comparison", {}).get(name, {})
        print(f"{name}: {format_scores(values, score_names, comparison.get('intervals'))}")
        if "baseline" in comparison:
            print(f"  {describe_difference(comparison, score_names)}")
