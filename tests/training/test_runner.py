"""`Runner`, with a fake `train` that writes placeholder model files."""

import shutil
from dataclasses import replace

import pytest

from electra_jax import UserError
from electra_jax.common.storage import parse_path, read_json
from electra_jax.hub.export import WORD_VOCABULARY_FILE
from electra_jax.training.runner import Runner, RunOutputs


class FakeTrain:
    """Writes its call count into the metrics and into every file."""

    def __init__(self):
        self.call_count = 0

    def __call__(self):
        self.call_count += 1
        model_writers = dict.fromkeys(("model", "generator"), self._write_model)
        return RunOutputs({"call": self.call_count}, model_writers, {"extra.txt": self._write_file})

    def _write_model(self, directory):
        for name in "config.json", "model.safetensors", WORD_VOCABULARY_FILE:
            self._write_file(directory / name)

    def _write_file(self, path):
        path.write_text(str(self.call_count))


@pytest.fixture
def train():
    return FakeTrain()


@pytest.fixture
def runner(tmp_path):
    (tmp_path / "text.txt").write_text("text")
    return Runner(
        command="fake",
        directory=parse_path(tmp_path / "run"),
        settings={"batch_size": 8},
        inputs={"TEXT": [tmp_path / "text.txt"]},
        output_names=["extra.txt"],
        model_names=["model", "generator"],
    )


def test_new_run_writes_outputs_and_deletes_temporary_paths(runner, train):
    temporary_path = runner.directory / "scratch"
    temporary_path.mkdir(parents=True)
    assert replace(runner, temporary_paths=[temporary_path]).run(train) == {"call": 1}
    assert read_json(runner.directory / "metrics.json") == {"call": 1}
    for name in "model/config.json", "generator/config.json", "extra.txt":
        assert (runner.directory / name).read_text() == "1"
    assert not temporary_path.exists()


def test_finished_run_returns_stored_metrics_without_training(runner, train, capsys):
    runner.run(train)
    assert runner.run(train) == {"call": 1} and train.call_count == 1
    assert "already finished" in capsys.readouterr().err


def test_failed_write_does_not_mark_run_finished(runner, train):
    def raise_error(_):
        raise OSError("write failed")

    with pytest.raises(OSError, match="write failed"):
        runner.run(lambda: RunOutputs({}, {"model": raise_error}))
    assert not (runner.directory / "metrics.json").exists()
    assert runner.run(train) == {"call": 1}


@pytest.mark.parametrize("has_final_checkpoint", [False, True])
def test_missing_model_is_written_again(runner, train, has_final_checkpoint):
    runner = replace(runner, has_final_checkpoint=has_final_checkpoint)
    runner.run(train)
    shutil.rmtree(runner.directory / "model")
    assert runner.run(train) == {"call": 2}
    assert (runner.directory / "model/model.safetensors").read_text() == "2"
    assert (runner.directory / "generator/model.safetensors").read_text() == "1"


def test_incomplete_model_without_final_checkpoint_is_refused(runner, train):
    runner.run(train)
    (runner.directory / "model/model.safetensors").unlink()
    with pytest.raises(UserError, match="lacks its config, weights or tokenizer"):
        runner.run(train)
    assert train.call_count == 1 and read_json(runner.directory / "metrics.json") == {"call": 1}


def test_incomplete_model_with_final_checkpoint_gets_only_its_missing_files(runner, train):
    runner = replace(runner, has_final_checkpoint=True)
    runner.run(train)
    (runner.directory / "model/model.safetensors").unlink()
    runner.run(train)
    assert (runner.directory / "model/model.safetensors").read_text() == "2"
    assert (runner.directory / "model/config.json").read_text() == "1"


def test_missing_generator_without_checkpoints_is_not_trained_again(runner, train):
    runner = replace(runner, has_final_checkpoint=True)
    runner.run(train)
    shutil.rmtree(runner.directory / "generator")
    assert runner.run(train) == {"call": 1}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"settings": {"batch_size": 16}}, "--batch-size was 8 and is now 16"),
        ({"inputs": {"TEXT": [__file__]}}, "contents of TEXT have changed"),
        ({"command": "other"}, "its command was `fake`"),
    ],
)
def test_different_run_in_same_directory_is_refused(runner, train, changes, message):
    runner.run(train)
    with pytest.raises(UserError, match=message):
        replace(runner, **changes).run(train)
    assert train.call_count == 1
