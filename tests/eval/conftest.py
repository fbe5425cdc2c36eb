"""Tiny models, and a fake `finetune` for tests of the grid logic."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from electra_jax.corpus.files.tables import read_table, write_table
from electra_jax.corpus.subwords import SPECIAL_TOKENS
from electra_jax.data.encoding import InputFormat
from electra_jax.data.tokenizer import Vocabulary
from electra_jax.data.word_vocabulary import WordVocabulary
from electra_jax.eval import execution
from electra_jax.hub.ulmfit import UlmfitModel
from electra_jax.models.awd_lstm import LanguageModel
from electra_jax.models.params import initialize_params
from electra_jax.models.transformer import ComputeConfig
from electra_jax.settings.encoder import EncoderConfig
from electra_jax.settings.ulmfit import DropoutRates, LstmConfig
from electra_jax.tasks.finetuning import finetune
from electra_jax.tasks.finetuning.classification import ClassificationTask
from electra_jax.tasks.finetuning.encoder import EncoderFinetuner
from electra_jax.tasks.finetuning.finetuner import FinetuningResult
from electra_jax.tasks.finetuning.saved_classifier import ClassifierSpec
from electra_jax.tasks.finetuning.tagging import to_object_array
from tests.samples import WORDS

# Every example reaches --max-length, so that all runs have one shape and compile once.
QUICK_FLAGS = "--max-length", 16, "--batch-size", 4, "--dropout", 0
TASK = ClassificationTask(("s1", "s2"), ("0", "1"))


def make_pair_rows(count, seed):
    rng = np.random.default_rng(seed)
    texts = rng.choice(WORDS[2:20], (count, 2, 8))
    labels = rng.permutation(np.arange(count) % 2)
    return [
        [" ".join(first), " ".join([WORDS[label], *second]), label]
        for (first, second), label in zip(texts, labels, strict=True)
    ]


def read_csv_rows(path):
    with Path(path).open(encoding="utf-8", newline="") as stream:
        return list(csv.DictReader(stream))


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """The files that the built-in recipes name."""
    directory, columns = tmp_path_factory.mktemp("data"), ["s1", "s2", "label"]
    for seed, (name, count) in enumerate({"train": 400, "valid": 40, "test": 200}.items()):
        write_table(directory / f"{name}.csv", columns, make_pair_rows(count, seed))
    rows = [[*row, source, ""] for source, row in enumerate(make_pair_rows(400, 0))]
    edits = [[a, f"{b} {WORDS[9]}", 1, source, "MRI"] for a, b, label, source, _ in rows if label]
    write_table(directory / "augmented.csv", [*columns, "source_row", "operations"], rows + edits)
    return directory


@pytest.fixture(scope="session")
def split_flags(data):
    return [x for name in ("train", "valid", "test") for x in (f"--{name}", data / f"{name}.csv")]


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    words = [*SPECIAL_TOKENS.values(), "adalah", "parafrase", "dari", *WORDS[:20]]
    tokenizer = Tokenizer(models.WordLevel({word: i for i, word in enumerate(words)}, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    special_tokens = ((token, words.index(token)) for token in ("[SEP]", "[CLS]"))
    tokenizer.post_processor = processors.BertProcessing(*special_tokens)
    config = EncoderConfig(
        vocab_size=len(words),
        embedding_size=16,
        hidden_size=16,
        num_hidden_layers=1,
        num_attention_heads=1,
        intermediate_size=32,
    )
    spec = ClassifierSpec(config, "standard", TASK, InputFormat(16))
    directory = tmp_path_factory.mktemp("encoder")
    params = initialize_params(spec.build_model(ComputeConfig()), 7)
    spec.write_model(params, Vocabulary(tokenizer, SPECIAL_TOKENS), directory)
    return directory


@pytest.fixture(scope="session")
def lstm(tmp_path_factory):
    vocabulary = WordVocabulary().add_frequent_words(WORDS[:20] * 3, 100)
    config, directory = LstmConfig(len(vocabulary), 8, 8, 1), tmp_path_factory.mktemp("lstm")
    params = initialize_params(LanguageModel(config, DropoutRates()), 0)
    UlmfitModel(config, vocabulary, params).save(directory)
    return directory


@pytest.fixture
def copy_model(encoder, tmp_path):
    def copy_encoder(name):
        directory = shutil.copytree(encoder, tmp_path / name)
        (directory / "vocab.txt").write_text(name)
        return directory

    return copy_encoder


class FakeFinetune:
    """Scores `get_accuracy(settings, row_count, split)` without training, and records its calls."""

    def __init__(self):
        self.calls = []

    def get_accuracy(self, settings, row_count, split):
        return 0.55 if settings.random_init else 0.6 + 0.12 * np.log10(row_count)

    def __call__(self, model, train, out, settings, runtime, *, valid, test, versions, **options):
        call = {"model": model, "train": train, "valid": valid, "settings": settings}
        self.calls.append(call | {"versions": versions, **options})
        row_count, name = (
            len(read_table(train)),
            "as-published" if settings.as_published else "default",
        )
        recipe = {"name": name, "model": model, "training_examples": row_count}
        metrics = {
            "labels": ["0", "1"],
            "recipe": recipe,
            "recipe_version": versions.recipe_version,
        }
        for split, path in {"valid": valid, "test": test}.items():
            targets = np.array(read_table(path).get_column("label"), int)
            noise = np.random.default_rng(settings.seed).permutation(len(targets)) / len(targets)
            correct = noise < self.get_accuracy(settings, row_count, split)
            predicted = np.where(correct, targets, 1 - targets)
            scores = TASK.compute_scores(np.eye(2)[predicted], targets)
            metrics[split] = scores | {"majority_accuracy": 0.5, "examples": len(targets)}
        predictions = zip(predicted, correct * 1.0, strict=True)
        write_table(out / "test_predictions.csv", ["prediction", "correct"], predictions)
        return metrics


@pytest.fixture
def fake_finetune(monkeypatch):
    monkeypatch.setattr(execution, "run_finetuning", FakeFinetune())
    return execution.run_finetuning


class NoisyFinetuner(EncoderFinetuner):
    """Returns noisy targets as logits without training. A random model's logits are constant."""

    def __init__(self, source, data, settings, runtime, recipe_version):
        self.data, self.settings = data, settings

    def fit(self, directory):
        task, rng = self.data.task, np.random.default_rng(self.settings.seed)
        deviation, logits = 2 / len(self.data.splits["train"]) ** 0.35, {}
        for name in self.data.evaluation_names:
            targets = self.data.splits[name].targets
            values = task.get_target_matrix(targets) - 0.5
            values = (values + rng.normal(0, deviation, values.shape)) * (
                not self.settings.random_init
            )
            if task.is_token_level:
                values = to_object_array(np.split(values, np.cumsum([*map(len, targets)])[:-1]))
            logits[name] = values
        evaluations = [
            {
                "step": step,
                **task.compute_scores(logits["valid"], self.data.splits["valid"].targets),
            }
            for step in (1, 2)
        ]
        return FinetuningResult(logits, lambda _: None, {}, {"evaluations": evaluations})


@pytest.fixture
def skip_training(monkeypatch):
    """Run all of `run_finetuning` except the training, for any task."""
    monkeypatch.setattr(finetune, "get_finetuner_class", lambda _: NoisyFinetuner)


@pytest.fixture
def skip_documents(monkeypatch):
    """Skip plotting, which dominates the time of a test with the fake `finetune`."""
    monkeypatch.setattr("electra_jax.eval.report.write_documents", lambda *_: None)


@pytest.fixture
def recipe(data, encoder, tmp_path):
    def write_recipe(text, rows=("a",)):
        splits = "".join(f"{s} = '{data / s}.csv'\n" for s in ("train", "valid", "test"))
        tables = "".join(f"[rows.{row}]\nmodel = '{encoder}'\n" for row in rows)
        (tmp_path / "recipe.toml").write_text(f"{text}\n{tables}[data.pairs]\n{splits}")
        return tmp_path / "recipe.toml"

    return write_recipe
