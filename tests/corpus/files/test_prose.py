import tracemalloc

import pytest

from electra_jax.corpus.files.articles import read_articles
from tests.corpus.files.samples import read_paragraphs, write_files


@pytest.mark.slow
@pytest.mark.parametrize("prefix", ["", "{}\t"])
def test_text_without_boundaries_is_chunked_in_bounded_memory(tmp_path, prefix):
    lines = [f"Ito ang pangungusap bilang {index}" + ", at iba pa" * 20 for index in range(20_000)]
    paths = write_files(
        tmp_path,
        {"a.txt": "\n".join(prefix.format(index) + line for index, line in enumerate(lines))},
    )
    tracemalloc.start()
    max_length = max(sum(map(len, article.paragraphs)) for article in read_articles(paths))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert max_length < 4_300 and peak_bytes < paths[0].stat().st_size / 4
    assert [line for story in read_paragraphs(paths) for line in story] == lines
