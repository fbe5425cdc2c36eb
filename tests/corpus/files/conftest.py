import pytest

from electra_jax.corpus.files.examples import read_examples


@pytest.fixture
def parse_examples(tmp_path):
    """A function that writes `content` to a CSV file and reads its examples."""

    def write_and_read(content, *arguments, **options):
        (tmp_path / "data.csv").write_text(content, encoding="utf-8")
        return read_examples(tmp_path / "data.csv", *arguments, **options)

    return write_and_read
