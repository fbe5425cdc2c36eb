import shutil

import pytest

from electra_jax.common.errors import Preempted
from tests.samples import assert_same_params

pytestmark = pytest.mark.slow


def test_overwrite_deletes_every_output_unless_a_flag_is_refused(
    cli, corpus, pretrained, tmp_path, monkeypatch
):
    def raise_preempted(*_):
        raise Preempted

    run = shutil.copytree(pretrained, tmp_path / "run")
    (run / "notes.txt").write_text("user data")
    (tmp_path / "empty").mkdir()
    (tmp_path / "empty/config.json").write_text("{}")
    command = "pretrain", corpus, "--steps", 1, "--out", run, "--overwrite"
    for flags in ("--text-column", "body"), ("--tokenizer", tmp_path / "empty"):
        assert cli(*command, *flags)[0] == 2
        assert_same_params(run, pretrained)
    monkeypatch.setattr("electra_jax.tasks.pretraining.electra._train_electra", raise_preempted)
    assert cli(*command)[0] == 75
    assert {path.name for path in run.iterdir()} == {"settings.json", "notes.txt"}
