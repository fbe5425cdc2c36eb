"""`predict` and the Python classifier: the rows, columns and meaning of their output."""

import json
import random
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from electra_jax import UserError, load_classifier, predict
from electra_jax.common.storage import read_json, write_json
from electra_jax.data.encoding import InputFormat
from electra_jax.hub.resolve import find_model
from electra_jax.models.params import initialize_params
from electra_jax.models.transformer import ComputeConfig
from electra_jax.tasks.finetuning.classification import ClassificationTask
from electra_jax.tasks.finetuning.predict import LoadedClassifier
from electra_jax.tasks.finetuning.saved_classifier import ClassifierSpec
from tests.samples import STORED_ENCODER


def write_classifier(directory, labels=("no", "yes"), head="standard", output_bias=None):
    source = find_model(STORED_ENCODER)
    spec = ClassifierSpec(
        source.config, head, ClassificationTask(("text",), labels), InputFormat(32)
    )
    params = initialize_params(spec.build_model(ComputeConfig()), 0)
    if output_bias:
        params["head.output.weight"] = 0 * params["head.output.weight"]
        params["head.output.bias"] = np.float32(output_bias)
    directory.mkdir(exist_ok=True)
    spec.write_model(params, source.vocabulary, directory)
    return directory


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_classifier(tmp_path_factory.mktemp("model"))


@pytest.fixture
def length_classifier(monkeypatch):
    """Predicts "yes" for texts of odd length, so that a misaligned row is detected."""
    classifier = LoadedClassifier(
        ClassificationTask(("text",), ("no", "yes")),
        lambda texts: np.eye(2)[[len(text) % 2 for (text,) in texts]],
    )
    monkeypatch.setattr(
        "electra_jax.tasks.finetuning.predict.load_classifier", lambda *_: classifier
    )


def read_frame(path):
    if path.suffix in (".csv", ".tsv"):
        separator = "," if path.suffix == ".csv" else "\t"
        return pd.read_csv(path, sep=separator, dtype=str, keep_default_na=False)
    if path.suffix == ".parquet":
        return pd.read_parquet(path).astype(object).fillna("")
    return pd.read_json(path, lines=path.suffix == ".jsonl", dtype=False).astype(object).fillna("")


WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "tsv": lambda frame, path: frame.to_csv(path, index=False, sep="\t", lineterminator="\r\n"),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "json": lambda frame, path: frame.to_json(path, orient="records"),
    "parquet": lambda frame, path: frame.to_parquet(path),
}


@pytest.mark.parametrize("input_format", WRITERS)
def test_output_rows_equal_input_rows(model, length_classifier, tmp_path, input_format):
    rng = random.Random(input_format)
    fragments = [*'ab ,;|\t"\n=ñ語', "NA", "007", "1,5"]

    def make_cell():
        return "".join(rng.choices(fragments, k=rng.choice([0, 0, 1, 3, 9])))

    for trial in range(25):
        columns = ["text", *rng.sample(["id", "label", "note"], rng.randrange(4))]
        rows = [[make_cell() for _ in columns] for _ in range(rng.randint(1, 12))]
        rows.append(["last"] * len(columns))
        path = tmp_path / f"in{trial}.{input_format}"
        WRITERS[input_format](pd.DataFrame(rows, columns=columns), path)
        if len(columns) == 1 and not rows[0][0].strip():
            rows[0][0] = ""  # A blank line directly under the header is no row; "" is one.
            WRITERS[input_format](pd.DataFrame(rows, columns=columns), path)
        predict(model, path, output_path := tmp_path / f"out{trial}.{rng.choice(list(WRITERS))}")
        actual = read_frame(output_path)
        assert list(actual) == [*columns, "prediction", "p_no", "p_yes"]
        assert actual[columns].to_numpy().tolist() == rows, path.read_bytes()
        texts = [row[0].strip() for row in rows]
        assert actual.prediction.tolist() == [
            text and ("no", "yes")[len(text) % 2] for text in texts
        ]


def test_json_values_keep_their_keys(model, length_classifier, tmp_path):
    last = {"note": "checked", "text": "abc", "tags": ["a b"], "id": 7}
    last |= {"prediction": "old", "input_prediction": "older"}
    records = [{"text": "ab"}] * 4096 + [last]
    (path := tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, records)))
    actual = read_json(predict(model, path, tmp_path / "out.json"))
    expected = last | {"prediction": "yes", "input_input_prediction": "old"}
    assert len(actual) == 4097 and expected.items() < actual[-1].items()
    assert actual[0].keys() == actual[-1].keys()


@pytest.mark.parametrize(
    "arguments",
    [("--out", "p.xlsx"), ("--out", "p.csv", "--remat"), ("--out", "p.csv", "--accumulation", 2)],
)
def test_unsupported_format_and_flags_are_refused(cli, model, tmp_path, monkeypatch, arguments):
    monkeypatch.chdir(tmp_path)
    Path("in.csv").write_text("text\nbaba\n")
    assert cli("predict", model, "in.csv", *arguments)[0] == 2
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]


@pytest.mark.parametrize("texts", [{"text": "baba"}, None, Path("in.csv")])
def test_classifier_refuses_input_that_is_no_list_of_examples(model, texts):
    with pytest.raises(UserError, match="texts must be a string, a list of examples"):
        load_classifier(model).predict(texts)


def test_overwrite_replaces_only_predictions_and_only_if_the_model_loads(cli, model, tmp_path):
    for name in "first", "second":
        (tmp_path / f"{name}.csv").write_text(f"text\n{name}\n")
    flags = "--out", (output_path := tmp_path / "out.csv"), "--overwrite"
    assert cli("predict", model, tmp_path / "first.csv", *flags)[0] == 0
    (write_classifier(tmp_path / "corrupt") / "model.safetensors").write_text("truncated")
    assert cli("predict", tmp_path / "corrupt", tmp_path / "second.csv", *flags)[0] == 2
    assert cli("predict", model, tmp_path / "second.csv", *flags[:2])[0] == 2
    assert read_frame(output_path).text.tolist() == ["first"]
    assert cli("predict", model, tmp_path / "second.csv", *flags)[0] == 0
    assert read_frame(output_path).text.tolist() == ["second"]
    assert (
        cli("predict", model, output_path, "--out", tmp_path / "first.csv", "--overwrite")[0] == 2
    )
    assert (tmp_path / "first.csv").read_text() == "text\nfirst\n"


def test_classifier_accepts_strings_and_an_empty_list(model):
    classifier = load_classifier(model)
    expected = classifier.logits([("Baba bido.",), ("Bedi",)])
    assert not np.array_equal(expected[0], classifier.logits([("B",)])[0])
    np.testing.assert_array_equal(classifier.logits(["Baba bido.", "Bedi"]), expected)
    np.testing.assert_array_equal(classifier.logits(pd.Series(["Baba bido.", "Bedi"])), expected)
    np.testing.assert_allclose(classifier.logits("Baba bido."), expected[:1], atol=1e-6)
    assert classifier.logits([]).shape == (0, 2)
    for invalid in None, ("a", "b", "c"), {"text": "a"}:
        with pytest.raises(UserError, match=r"texts\[1\] must be a string"):
            classifier.logits(["a", invalid])


@pytest.mark.parametrize(
    ("problem_type", "output_bias", "expected"),
    [
        ("regression", [3.5], {"prediction": 3.5}),
        (None, [3.5], {"prediction": 3.5}),
        ("regression", [3.5, -1], {"prediction_a": 3.5, "prediction_b": -1}),
        ("multi_label_classification", [0], {"prediction": "a", "p_a": 0.5}),
    ],
)
def test_problem_type_determines_output_columns(tmp_path, problem_type, output_bias, expected):
    model = write_classifier(tmp_path / "model", "ab"[: len(output_bias)], output_bias=output_bias)
    config = read_json(model / "config.json") | {"problem_type": problem_type}
    del config["electra_jax"]
    write_json(model / "config.json", config)
    (tmp_path / "in.csv").write_text("text\nbaba\n")
    (actual,) = read_json(predict(model, tmp_path / "in.csv", tmp_path / "out.json"))
    assert actual == pytest.approx({"text": "baba"} | expected)


@pytest.mark.slow
def test_pipeline_fails_on_a_head_that_transformers_lacks(tmp_path):
    pytest.importorskip("torch")
    import transformers

    model = write_classifier(tmp_path / "model", head="linear")
    with pytest.raises(ValueError, match="Could not load model"):
        transformers.pipeline("text-classification", str(model))
    _, loading_info = transformers.AutoModel.from_pretrained(model, output_loading_info=True)
    assert not loading_info["missing_keys"]


def test_model_without_classifier_is_refused(cli, pairs, tmp_path):
    code, _, stderr = cli("predict", STORED_ENCODER, pairs["test"], "--out", tmp_path / "out.csv")
    assert code == 2 and "has no classifier" in stderr


def test_existing_file_is_not_overwritten(cli, model, tmp_path):
    (tmp_path / "in.csv").write_text("text\nbaba\n")
    (tmp_path / "out.csv").write_text("user data")
    code, _, stderr = cli("predict", model, tmp_path / "in.csv", "--out", tmp_path / "out.csv")
    assert code == 2 and "overwritten" in stderr
    assert (tmp_path / "out.csv").read_text() == "user data"
