import pytest

pytestmark = pytest.mark.usefixtures("fake_finetune", "skip_documents")


@pytest.mark.slow
def test_missing_model_can_be_supplied_on_resume(cli, fake_finetune, recipe, copy_model, tmp_path):
    command = "sweep", recipe("seeds = 1", "ab"), "--out", tmp_path / "out", "--model"
    assert cli(*command, tmp_path / "missing")[0] == 2
    assert not (tmp_path / "out" / "settings.json").exists()
    code, _, stderr = cli(*command, f"b={tmp_path / 'missing'}")
    assert code == 2 and "--model ROW=MODEL" in stderr and len(fake_finetune.calls) == 1
    assert cli(*command, f"b={copy_model('one')}")[0] == 0 and len(fake_finetune.calls) == 2
    code, _, stderr = cli(*command, f"b={copy_model('two')}")
    assert code == 2 and "runs of b from a model that differs" in stderr


def test_degrade_rejects_unsupported_head_before_any_trial(
    cli, fake_finetune, encoder, lstm, split_flags, tmp_path
):
    command = "degrade", encoder, lstm, *split_flags, "--out", tmp_path, "--percents", 100
    code, _, stderr = cli(*command, "--head", "ann")
    assert code == 2 and "Remove --head" in stderr and not fake_finetune.calls
    assert cli(*command)[0] == 0
