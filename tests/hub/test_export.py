"""Imported and exported models compute the same function as in transformers."""

import numpy as np
import pytest
import torch
import transformers as hf

from electra_jax import FinetuneSettings, finetune, load_classifier
from electra_jax.hub.resolve import find_model
from tests.hub.hf_models import (
    SMALL_CONFIG,
    TEXT_PAIRS,
    compute_hf_logits,
    load_hf_model,
    write_legacy_model,
)

pytestmark = pytest.mark.slow


def assert_round_trip_preserves_model(directory, pairs, output_directory, original_model=None):
    """Finetune at learning rate 0, which exports the imported encoder with a new head."""
    settings = FinetuneSettings(steps=1, learning_rate=0, freeze=True, batch_size=2, pooling="cls")
    finetune(directory, pairs["valid"], output_directory, settings)
    export_directory = output_directory / "model"
    original = (original_model or hf.AutoModel.from_pretrained(directory)).state_dict()
    exported = load_hf_model(hf.AutoModelForSequenceClassification, export_directory)
    assert exported.config.id2label == {0: "0", 1: "1"}
    for name, value in exported.base_model.state_dict().items():
        assert torch.equal(value, original[name]), name
    original_tokenizer = hf.AutoTokenizer.from_pretrained(directory)
    exported_tokenizer = hf.AutoTokenizer.from_pretrained(export_directory)
    imported_tokenizer = find_model(directory).vocabulary.tokenizer
    for pair in TEXT_PAIRS:
        expected_ids = original_tokenizer(*pair)["input_ids"]
        assert imported_tokenizer.encode(*pair).ids == expected_ids
        assert exported_tokenizer(*pair)["input_ids"] == expected_ids
    logits = load_classifier(output_directory).logits(TEXT_PAIRS)
    np.testing.assert_allclose(logits, compute_hf_logits(export_directory), atol=1e-4)


def test_classifier_runs_in_text_classification_pipeline(pretrained, pairs, tmp_path):
    finetune(pretrained, pairs["train"], tmp_path, FinetuneSettings(epochs=1), valid=pairs["valid"])
    logits = load_classifier(tmp_path).logits(TEXT_PAIRS)
    np.testing.assert_allclose(logits, compute_hf_logits(tmp_path / "model"), atol=1e-4)
    pipeline = hf.pipeline("text-classification", str(tmp_path / "model"))
    results = pipeline([{"text": first, "text_pair": second} for first, second in TEXT_PAIRS])
    assert [result["label"] for result in results] == [str(label) for label in logits.argmax(1)]


@pytest.mark.parametrize("layout", ["indobert", "tagalog-bert", "tagalog-electra"])
def test_legacy_layout_round_trips(layout, pairs, tmp_path):
    torch.manual_seed(0)
    bert = hf.BertConfig(vocab_size=500, **SMALL_CONFIG)
    electra = hf.ElectraConfig(vocab_size=107, embedding_size=8, **SMALL_CONFIG)
    stale_config = {"_num_labels": 5, "id2label": {i: f"LABEL_{i}" for i in range(5)}}
    model, options = {
        "indobert": (hf.BertModel(bert), {"extra_config": stale_config}),
        "tagalog-bert": (hf.BertForPreTraining(bert), {"lower_case": False}),
        "tagalog-electra": (hf.ElectraForPreTraining(electra), {}),
    }[layout]
    directory = write_legacy_model(tmp_path / layout, model, **options)
    # transformers cannot read IndoBERT's format, so the model in memory is its reference.
    original_model = model if layout == "indobert" else None
    assert_round_trip_preserves_model(directory, pairs, tmp_path / "out", original_model)
    assert "_num_labels" not in (tmp_path / "out/model/config.json").read_text()


@pytest.mark.parametrize(
    "name",
    [
        "sentence-transformers/all-MiniLM-L6-v2",
        "google-bert/bert-base-multilingual-cased",
        "FacebookAI/roberta-base",
        "FacebookAI/xlm-roberta-base",
    ],
)
def test_hub_model_round_trips(name, hub_model, pairs, tmp_path):
    assert_round_trip_preserves_model(hub_model(name), pairs, tmp_path)
