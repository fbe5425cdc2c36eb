import shutil

import pytest

pytestmark = pytest.mark.usefixtures("fake_finetune", "skip_documents")


def test_paths_are_relative_to_recipe_directory(cli, fake_finetune, copy_model, data, tmp_path):
    model, train = copy_model("custom"), shutil.copytree(data, tmp_path / "d") / "train.csv"
    text = "[rows.a]\nmodel = 'custom'\n[data.x]\ntrain = 'd/train.csv'\ntest = 'd/test.csv'\n"
    (tmp_path / "r.toml").write_text(text + "valid = 'd/valid.csv'\n", encoding="utf-8-sig")
    assert cli("sweep", tmp_path / "r.toml", "--out", tmp_path / "out")[0] == 0
    assert (fake_finetune.calls[0]["model"], fake_finetune.calls[0]["train"]) == (
        str(model),
        str(train),
    )
