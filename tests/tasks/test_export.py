import pytest

pytestmark = pytest.mark.slow


def read_tensor_bytes(directory):
    return (directory / "model.safetensors").read_bytes()


def test_export_writes_final_model_or_requested_checkpoint(cli, pretrained, tmp_path):
    for name, flags in {"final": (), "200": ("--step", 200), "100": ("--step", 100)}.items():
        assert cli("export", pretrained, "--out", tmp_path / name, *flags)[0] == 0
    expected = read_tensor_bytes(pretrained / "model")
    assert read_tensor_bytes(tmp_path / "final") == read_tensor_bytes(tmp_path / "200") == expected
    assert read_tensor_bytes(tmp_path / "100") != expected
    expected = read_tensor_bytes(pretrained / "generator")
    assert read_tensor_bytes(tmp_path / "200/generator") == expected


def test_export_is_idempotent_and_refuses_to_overwrite(cli, pretrained, tmp_path):
    command = "export", pretrained, "--out", tmp_path / "model"
    for _ in range(2):
        assert cli(*command, "--step", 100)[0] == 0
    code, _, stderr = cli(*command)
    assert code == 2 and "overwritten" in stderr


def test_unknown_step_error_lists_available_steps(cli, pretrained, tmp_path):
    code, _, stderr = cli("export", pretrained, "--out", tmp_path / "model", "--step", 7)
    assert code == 2 and "Its steps: 100, 200" in stderr
