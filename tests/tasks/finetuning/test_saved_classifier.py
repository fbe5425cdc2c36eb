"""An exported model computes the same outputs in stock transformers."""

import numpy as np
import pytest
import torch
import transformers as hf

from electra_jax import load_classifier
from electra_jax.data.encoding import InputFormat
from electra_jax.hub.resolve import find_model
from electra_jax.models.params import get_param_shapes
from electra_jax.models.transformer import ComputeConfig
from electra_jax.tasks.finetuning.saved_classifier import ClassifierSpec
from tests.hub.hf_models import load_hf_model, write_random_encoder
from tests.tasks.finetuning.samples import TASKS

pytestmark = pytest.mark.slow

TEXTS = ["bada kila sumo", "de", "ga kilasu xyz mo tu bebi", "nupo " * 12 + "sa"]


def write_random_classifier(directory, model_type, task_name, pooling):
    source = find_model(write_random_encoder(directory / "encoder", model_type))
    spec = ClassifierSpec(source.config, "standard", TASKS[task_name], InputFormat(32), pooling)
    shapes, rng = get_param_shapes(spec.build_model(ComputeConfig())), np.random.default_rng(0)
    params = {name: rng.normal(0, 0.5, shape).astype("f4") for name, shape in shapes.items()}
    spec.write_model(params, source.vocabulary, directory)
    return directory


@pytest.mark.parametrize(
    ("model_type", "task_name", "pooling"),
    [
        ("bert", "classification", "cls"),
        *((name, "classification", "mean") for name in ("bert", "roberta", "electra")),
        ("roberta", "multi-label", "cls"),
        ("electra", "regression", "cls"),
    ],
)
def test_sequence_outputs_equal_transformers(tmp_path, model_type, task_name, pooling):
    classifier = load_classifier(write_random_classifier(tmp_path, model_type, task_name, pooling))
    model = load_hf_model(hf.AutoModelForSequenceClassification, tmp_path)
    inputs = hf.AutoTokenizer.from_pretrained(tmp_path)(TEXTS, padding=True, return_tensors="pt")
    with torch.no_grad():
        expected = model(**inputs).logits.numpy()
    assert expected.std(0).min() > 5e-3
    np.testing.assert_allclose(classifier.logits(TEXTS), expected, atol=1e-4)

    results = hf.pipeline("text-classification", str(tmp_path))(TEXTS, top_k=None, batch_size=4)
    by_label = [{item["label"]: item["score"] for item in result} for result in results]
    scores = np.array([[row[label] for label in classifier.task.labels] for row in by_label])
    predictions = classifier.predict(TEXTS)
    if task_name == "regression":
        np.testing.assert_allclose(predictions, scores[:, 0], atol=1e-4)
        return
    np.testing.assert_allclose(classifier.predict_proba(TEXTS), scores, atol=1e-4)
    if task_name == "classification":
        assert predictions == [result[0]["label"] for result in results]
    else:
        assert predictions == [sorted(k for k, p in row.items() if p >= 0.5) for row in by_label]


@pytest.mark.parametrize("model_type", ["bert", "roberta", "electra"])
def test_tags_equal_those_of_first_tokens_in_transformers(tmp_path, model_type):
    classifier = load_classifier(write_random_classifier(tmp_path, model_type, "tagging", "none"))
    load_hf_model(hf.AutoModelForTokenClassification, tmp_path)
    pipeline = hf.pipeline("token-classification", str(tmp_path), ignore_labels=[])
    outputs = pipeline(TEXTS, batch_size=4), classifier.predict(TEXTS)
    for tokens, tags, probabilities in zip(*outputs, classifier.predict_proba(TEXTS), strict=True):
        first_tokens = [token for token in tokens if not token["word"].startswith("##")]
        assert tags == [token["entity"] for token in first_tokens]
        expected = [token["score"] for token in first_tokens]
        np.testing.assert_allclose(probabilities.max(1), expected, atol=1e-4)
    assert list(map(len, classifier.predict([["bada"] * 200, ["de"]]))) == [200, 1]
    assert classifier.predict([]) == []
