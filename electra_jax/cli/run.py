"""The `run` command."""

from typing import Annotated

from cyclopts import App

import electra_jax
from electra_jax.cli.training import FLATTENED, RuntimeFlags
from electra_jax.common.score_text import format_scores
from electra_jax.settings.run import RunSettings

SCORE_NAMES = {"accuracy": "accuracy"}


def register(app: App, corpus: App) -> None:
    app.command(run, sort_key=0)


def run(
    articles: list[str] | None = None,
    /,
    *,
    out: str,
    text: list[str] | None = None,
    settings: Annotated[RunSettings | None, FLATTENED] = None,
    runtime: RuntimeFlags = None,
) -> None:
    """Build a benchmark from news, pretrain ELECTRA, finetune it and write a report.

    Parameters
    ----------
    articles
        Files or directories of articles. Without any, a small English sample shows the workflow.
    out
        The output directory. The same command resumes there.
    text
        Additional pretraining text. Copies of validation and test stories are removed from it.
    """
    metrics = electra_jax.run(articles or [], out, settings, runtime, text=text or [])
    print(f"Held-out discriminator AUC: {metrics['held_out']['disc_auc']:.3f}")
    for name, scores in metrics["test"].items():
        print(f"{name.capitalize()} test set: {format_scores(scores, SCORE_NAMES)}")
        print(f"  best lexical baseline: {format_scores(metrics['floors'][name], SCORE_NAMES)}")
    if metrics.get("at_chance"):
        print("The classifier is at chance on the validation pairs. It has not learned the task.")
    if metrics["demo"]:
        print("A model this small, on so little text, only shows the workflow.")
    print(f"Report: {out.rstrip('/')}/report.html")
