import pytest

from tests.samples import STORED_ENCODER


@pytest.mark.parametrize(
    "flags",
    [
        "--head svm --epochs 2",
        "--head forest --learning-rate 0.1",
        "--head svm --accumulation 2",
        "--freeze --layer-decay 0.5",
        "--as-published --patience 2",
    ],
)
def test_flag_without_effect_is_refused(cli, pairs, tmp_path, flags):
    command = "finetune", STORED_ENCODER, "--train", pairs["train"], "--out", tmp_path
    code, _, stderr = cli(*command, *flags.split())
    assert code == 2 and f"{flags.split()[-2]} has no effect" in stderr
    assert not any(tmp_path.iterdir())
