"""The report.html of the `run` command."""

from itertools import islice

from electra_jax.common import reporting
from electra_jax.common.reporting import Block, DataTable, Heading, Paragraph, Plot, Verdict
from electra_jax.common.score_text import format_score
from electra_jax.common.storage import StoragePath, read_json
from electra_jax.corpus.files.tables import stream_table
from electra_jax.corpus.nli.audit import compute_wilson_interval
from electra_jax.corpus.nli.output_files import AUDIT_FILE, read_summary
from electra_jax.corpus.nli.report import build_audit_blocks, build_size_table, format_accuracy
from electra_jax.corpus.nli.settings import LABEL_NAMES

SAMPLE_PAIR_COUNT = 6
HELD_OUT_SCORE_LABELS = {
    "mlm_loss": "generator: loss on masked tokens",
    "mlm_accuracy": "generator: accuracy on masked tokens",
    "disc_auc": "discriminator: AUC (chance is 0.5)",
    "disc_precision": "discriminator: precision",
    "disc_recall": "discriminator: recall",
    "disc_accuracy": "discriminator: accuracy",
    "always_original_accuracy": "accuracy of always predicting “original”",
}


def write_run_report(
    directory: StoragePath, metrics: dict, pretraining: dict, finetuning: dict
) -> None:
    recipe = pretraining["recipe"]
    introduction = (
        f"A {recipe['preset']} ELECTRA ({recipe['parameters']:,} parameters), pretrained for "
        f"{recipe['steps']:,} steps on {recipe['training_tokens']:,} tokens and finetuned to "
        f"predict whether one paragraph follows another (entailment) or is from another story "
        f"(contradiction). Recipe: {metrics['recipe']}."
    )
    if recipe["preset"] == "tiny":
        introduction += " A model this small only shows the workflow."
    blocks = [
        Paragraph(introduction),
        *_build_result_blocks(metrics),
        Heading("Training"),
        _plot_training_curves(pretraining, finetuning),
        _build_held_out_table(metrics["held_out"]),
        Heading("Sample test pairs"),
        _build_sample_table(directory),
        Heading("The benchmark"),
        build_size_table(read_summary(directory / "nli")),
        *build_audit_blocks(read_json(directory / "nli" / AUDIT_FILE)["editions"]),
    ]
    reporting.write_page(directory / "report.html", "electra-jax run", blocks)


def _build_result_blocks(metrics: dict) -> list[Block]:
    verdicts, rows = [], []
    if metrics["at_chance"]:
        text = "The classifier is at chance on the validation pairs. It has not learned the task."
        verdicts.append(Verdict(text, is_positive=False))
    for name, scores in metrics["test"].items():
        pair_count, baseline = scores["examples"], metrics["floors"][name]
        model = compute_wilson_interval(round(scores["accuracy"] * pair_count), pair_count)
        majority = scores["majority_accuracy"]
        accuracies = (
            format_accuracy(model),
            format_score("accuracy", majority),
            format_accuracy(baseline),
        )
        rows.append([name, f"{pair_count:,}", *accuracies])
        if beats_baseline := model["low"] > baseline["high"]:
            result = "beats every lexical baseline"
        elif model["low"] <= majority:
            result = "is not clearly better than the majority class"
        elif model["high"] < baseline["low"]:
            result = "beats the majority class, but is below the best lexical baseline"
        else:
            result = "beats the majority class, but not clearly the best lexical baseline"
        text = f"On the {name} test set the model scores {model['accuracy']:.1%}, which {result}."
        verdicts.append(Verdict(text, is_positive=beats_baseline))
    columns = ["test set", "pairs", "model (95% interval)", "majority", "best lexical baseline"]
    return [*verdicts, DataTable(columns, rows)]


def _plot_training_curves(pretraining: dict, finetuning: dict) -> Plot:
    figure, axes = reporting.create_figure(4)
    training, held_out = pretraining["curve"], pretraining["evaluations"]
    panels = {
        "Generator loss": [("training", training, "mlm_loss"), ("held out", held_out, "mlm_loss")],
        "Discriminator AUC, held out": [
            ("generator's replacements", held_out, "disc_auc"),
            ("unigram-sampled\nreplacements", held_out, "swap_auc"),
        ],
        "Finetuning loss": [
            ("training", finetuning["curve"], "cross_entropy"),
            ("validation", finetuning["evaluations"], "loss"),
        ],
        "Finetuning accuracy": [("validation", finetuning["evaluations"], "accuracy")],
    }
    for axis, (title, series) in zip(axes, panels.items(), strict=True):
        for label, points, key in series:
            style = "o-" if len(points) <= 20 else "-"
            steps, values = [point["step"] for point in points], [point[key] for point in points]
            axis.plot(steps, values, style, label=label, markersize=4, linewidth=1.2)
        axis.set(title=title, xlabel="step")
    majority_accuracy = finetuning["valid"]["majority_accuracy"]
    axes[3].axhline(majority_accuracy, color="gray", linestyle="--", label="majority class")
    for axis in axes:
        axis.legend(frameon=False)
    return Plot(figure, "Held-out and validation text is excluded from training.")


def _build_held_out_table(scores: dict) -> DataTable:
    rows = [[label, f"{scores[key]:.3f}"] for key, label in HELD_OUT_SCORE_LABELS.items()]
    return DataTable(["after pretraining, on held-out text", "value"], rows)


def _build_sample_table(directory: StoragePath) -> DataTable:
    pairs = next(stream_table(directory / "nli" / "test.csv"))
    predictions = next(stream_table(directory / "finetune" / "test_predictions.csv"))
    columns = [*map(pairs.get_column, ("s1", "s2", "label")), predictions.get_column("prediction")]
    names = {str(value): name for value, name in LABEL_NAMES.items()}
    rows = [
        # A classifier that was started without label names predicts the numbers.
        [s1, s2, names[label], names.get(prediction, prediction)]
        for s1, s2, label, prediction in islice(zip(*columns, strict=True), SAMPLE_PAIR_COUNT)
    ]
    return DataTable(["first paragraph", "second paragraph", "label", "model"], rows)
