"""Files that a release stored open in every later release. Their text and models are generated."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import electra_jax as ej
from electra_jax.common.storage import read_json, write_json
from tests.samples import assert_same_params, copy_unfinished_run


@pytest.fixture(autouse=True)
def stored_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name("1"), tmp_path / "1"))


@pytest.mark.slow
def test_interrupted_run_resumes(capsys):
    ej.pretrain(
        "text.jsonl", "run", ej.PretrainSettings(init="start", steps=4, length=32, batch_size=2)
    )
    assert "Resuming from step 2" in capsys.readouterr().err
    shutil.rmtree("run/generator")
    assert_same_params(Path("run"), Path("finished"), 1e-5)


@pytest.mark.slow
def test_manifest_without_hold_fraction_resumes_with_linear_decay(
    cli, pretrained, pretrain_arguments
):
    run = copy_unfinished_run(pretrained, Path("earlier"), "200")
    manifest = read_json(run / "blueprint.json")
    del manifest["recipe"]["hold_share"]
    write_json(run / "blueprint.json", manifest)
    assert cli(*pretrain_arguments, "--out", run)[0] == 0
    assert read_json(pretrained / "metrics.json")["curve"][155]["rate"] == pytest.approx(1e-3)
    assert read_json(run / "metrics.json")["curve"][155]["rate"] == pytest.approx(1e-3 * 45 / 180)


def test_classifier_reproduces_stored_predictions():
    expected = pd.read_csv("predictions.csv")
    actual = pd.read_csv(ej.predict("classifier", "predictions.csv", "actual.csv"))
    assert list(actual.p_1) == pytest.approx(list(expected.p_1), abs=1e-5)


def test_newer_format_is_refused():
    config = read_json("classifier/config.json")
    config["electra_jax"]["format"] += 1
    write_json("classifier/config.json", config)
    with pytest.raises(ej.UserError, match="Upgrade electra-jax"):
        ej.load_classifier("classifier")
