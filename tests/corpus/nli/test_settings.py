from electra_jax.corpus.nli.settings import NliSettings


def test_base_language_normalizes_three_letter_codes():
    codes = "hau", "fil", "tgl", "IND", "pt-BR", "ceb"
    expected = ["ha", "tl", "tl", "id", "pt", "ceb"]
    assert [NliSettings(code).base_language for code in codes] == expected
