"""The tests that train a language model are in tests/integration/test_ulmfit_commands.py."""


def test_remat_is_refused(cli, corpus, tmp_path):
    code, _, stderr = cli("ulmfit", "pretrain", corpus, "--out", tmp_path, "--remat")
    assert code == 2 and "--remat applies only to transformers" in stderr
